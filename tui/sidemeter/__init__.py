"""A live spend monitor for coding agents."""
