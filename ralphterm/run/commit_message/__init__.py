"""A task's commit message: its text, and the search for a form that the hooks accept."""
