"""Goals: turns of work until a condition holds."""
