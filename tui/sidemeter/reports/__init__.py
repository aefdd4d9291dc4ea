"""Stored facts as tables, JSON and CSV, for the shell and the screen alike."""
