"""SQLite in WAL mode: the one place that every process reads and writes."""
