"""in_terminal.py TEXT KEYS COMMAND... runs the command in a PTY, and types KEYS once it shows TEXT."""

import contextlib
import os
import sys
import termios

text, keys, *command = sys.argv[1:]
child, terminal = os.forkpty()
if not child:
    termios.tcsetwinsize(0, (40, 120))
    os.execv(command[0], command)
shown = b""
# Linux reports the end of a PTY's output as an error.
with contextlib.suppress(OSError):
    while piece := os.read(terminal, 1 << 16):
        shown += piece
        if keys and text.encode() in shown:
            os.write(terminal, keys.encode())
            keys = ""
sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
