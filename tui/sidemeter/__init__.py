"""A live spend monitor for Claude Code agents."""
