"""The Textual screen. It draws snapshots and holds no arithmetic on money."""
