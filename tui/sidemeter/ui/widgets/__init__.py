"""The parts of the screen. Each draws from a frozen snapshot or a table, and speaks by messages."""
