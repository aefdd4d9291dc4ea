"""Outside formats in, events out."""
