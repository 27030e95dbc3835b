"""The commands, their wiring and the one error boundary."""
