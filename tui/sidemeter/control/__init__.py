"""What acts on Claude Code: stopping agents, setup and its checks."""
