"""A simulated Claude Code, for the demo and the screenshots."""
