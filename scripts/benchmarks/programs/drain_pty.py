"""Runs a command in a PTY and throws its output away, which is as fast as a PTY delivers."""

import contextlib
import os
import sys

ours, theirs = os.openpty()
outputs = [(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_DUP2, theirs, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=outputs)
os.close(theirs)
# Linux reports the end of a PTY's output as an error.
with contextlib.suppress(OSError):
    while os.read(ours, 1 << 16):
        pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
