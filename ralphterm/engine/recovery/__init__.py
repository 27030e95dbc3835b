"""Finishes what a killed run or rewind left, before anything else is done in its checkout."""
