"""Starts tasks, and gives each a working tree. One job is the same scheduler with one slot."""
