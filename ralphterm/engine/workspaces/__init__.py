"""Managed worktrees."""
