"""Whose change is whose: keeps the user's work, the task's work and what no call may touch apart."""
