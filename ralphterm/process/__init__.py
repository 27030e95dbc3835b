"""Starting a process in a PTY, pumping its output and ending all that it started."""
