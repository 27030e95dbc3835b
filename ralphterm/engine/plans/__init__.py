"""Running a plan: its tasks, their ticks, and what follows the last one."""
