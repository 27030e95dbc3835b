"""Snapshots, commits, restore points and worktrees. Everything here blocks."""
