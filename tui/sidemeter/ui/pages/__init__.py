"""What the views show, read from the store off the screen's thread. Nothing here knows a widget."""
