"""Restore points: saving them, listing them, and going back to one."""
