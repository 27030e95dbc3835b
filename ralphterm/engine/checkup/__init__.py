"""Gets a repository ready for its first run, and finds what would spoil one."""
