"""Events in, facts out. No I/O; the clock is passed in."""
