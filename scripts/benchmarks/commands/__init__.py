"""Every command, typed in turn in repositories of several sizes."""
