"""Reads logs that are still being written, in bounded memory: one can be 200 MB in a single line."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from ralphterm.text import printable

_PIECE = 64 * 1024


def last_lines(path: Path, count: int, window: int = 8192) -> list[str]:
    """The last lines that say something, safe to show."""
    try:
        with path.open("rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - window))
            text = file.read(window).decode(errors="replace")
    except OSError:
        return []
    lines = [line for line in printable("…" * bool(start) + text).split("\n") if line.strip()]
    return lines[max(0, len(lines) - count) :]


class Tail:
    """Gives each part of a growing file once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode, self._offset, self._open_line = 0, 0, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self, is_complete: bool, limit: int | None = None) -> Iterator[list[str]]:
        """The new lines, in batches. Of more than `limit` new bytes, only the last are read."""
        for piece in self._pieces(limit):
            *lines, self._open_line = (self._open_line + piece).split("\n")
            if len(self._open_line) >= _PIECE:
                lines, self._open_line = [*lines, self._open_line], ""
            if lines:
                yield lines
        if is_complete and self._open_line:
            line, self._open_line = self._open_line, ""
            yield [line]

    def _pieces(self, limit: int | None) -> Iterator[str]:
        try:
            file = self.path.open("rb")
        except OSError:  # It is announced before it is made.
            return
        with file:
            now = os.fstat(file.fileno())
            # A repeated validation moves the earlier log away.
            if now.st_ino != self._inode:
                self._inode, self._offset = now.st_ino, 0
            if limit and (left_out := now.st_size - self._offset - limit) > 0:
                self._offset += left_out
                yield "\n" * bool(self._open_line) + f"[{left_out:,} bytes are only in {self.path}]\n"
            file.seek(self._offset)
            while self._offset < now.st_size and (data := file.read(min(_PIECE, now.st_size - self._offset))):
                self._offset += len(data)
                yield self._decoder.decode(data)
