"""Brings events in: the bus, the tailer and watcher, the OTLP receiver, and the import of history."""
