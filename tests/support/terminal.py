"""ralphterm at a terminal of its own, with someone typing."""

import os
import select
import sys
from contextlib import suppress

TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); os.execv(sys.argv[1], "
    "sys.argv[1:])"
)


class AtTerminal:
    def __init__(self, project, *arguments):
        self._fd, theirs = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self._process = project.start(*arguments, through=[sys.executable, "-c", TAKE_TERMINAL], **streams)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._fd)

    def answer(self, prompt, keys):
        """Type once the prompt has appeared, and return what was shown up to then."""
        shown = b""
        while prompt.encode() not in shown:
            assert select.select([self._fd], [], [], 60)[0], shown
            shown += os.read(self._fd, 65536)
        os.write(self._fd, keys.encode())
        return shown.decode(errors="replace")

    def exit_code(self):
        with suppress(OSError):
            while os.read(self._fd, 65536):
                pass
        return self._process.wait()
