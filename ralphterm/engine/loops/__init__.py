"""Loops: a prompt that is repeated, each time as a run of its own."""
