"""Single keys from the terminal, whose settings are only borrowed."""

import os
import stat
import termios
from contextlib import suppress
from typing import Any

_LOCAL_MODES, _CHARACTERS = 3, 6
_LINE_EDITING = termios.ICANON | termios.ECHO


def is_in_foreground(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) == os.getpgrp()
    except OSError:  # Not our controlling terminal, so no shell shares it with us.
        return True


class Keyboard:
    fd = 0

    def __init__(self) -> None:
        # The other end of a pipe may be a pager, which needs the keys and the settings itself.
        self._is_usable = os.isatty(self.fd) and not stat.S_ISFIFO(os.fstat(1).st_mode)
        # Noted once: after a stop, what the terminal has may still be our own.
        self._found: list[Any] | None = None
        self.is_taken = False

    def take(self) -> None:
        """Can be repeated: a shell puts its own settings back whenever the run is stopped."""
        self.is_taken = self._is_usable and is_in_foreground(self.fd)
        if not self.is_taken:
            return
        with suppress(termios.error):
            modes = termios.tcgetattr(self.fd)
            self._found = self._found or termios.tcgetattr(self.fd)
            if modes[_LOCAL_MODES] & _LINE_EDITING:
                # Ctrl-C and Ctrl-Z stay the terminal's business.
                modes[_LOCAL_MODES] &= ~_LINE_EDITING
                modes[_CHARACTERS][termios.VMIN], modes[_CHARACTERS][termios.VTIME] = 0, 0
                termios.tcsetattr(self.fd, termios.TCSANOW, modes)

    def give_back(self) -> None:
        self.is_taken = False
        if self._found and is_in_foreground(self.fd):
            with suppress(termios.error):
                termios.tcsetattr(self.fd, termios.TCSANOW, self._found)

    def read(self) -> str:
        keys = b""
        with suppress(OSError):
            keys = os.read(self.fd, 1024)
        # A terminal that has closed is always ready, and never has a key.
        self._is_usable = os.isatty(self.fd)
        # What follows an escape is an arrow or function key's name, not letters that were typed.
        return keys.partition(b"\x1b")[0].decode(errors="ignore").lower()
