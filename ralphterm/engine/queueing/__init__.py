"""Whose turn it is: dependencies, slots, speculation and the merge queue."""
