"""A log of limited size, which keeps its start and its end and says how much was cut between them."""

import os
import re
from collections import deque
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from ralphterm.errors import RalphtermError
from ralphterm.text import byte_size

# In bytes. An agent's call has two logs.
LARGEST_LOG = 5_000_000
# Of output that is kept whole beside its log. A command that never stops printing must not fill the disk.
LARGEST_WHOLE = 250_000_000
# What a cut leaves of each end. Prompts and reports quote less than this.
_KEPT = 1_000_000
# A cut may move by this much, so that the end starts with a whole line.
_LONGEST_PART_LINE = 4096
_LONGEST_CHARACTER = 4
_LONGEST_NOTE = 100
_NOTE = re.compile(rb"\n\[\.\.\. ralphterm cut ([\d,]+) bytes of this log here \.\.\.\]\n")


class Cut(NamedTuple):
    """Where a log's note about its cut starts and ends, and how many bytes of output are missing there."""

    start: int = 0
    end: int = 0
    missing: int = 0

    @property
    def shift(self) -> int:
        """How much earlier the bytes after the note stand than they would in the whole output."""
        return self.missing - (self.end - self.start)


def cut_in(file: IO[bytes]) -> Cut:
    """Return the log's cut, in which nothing is missing if it has none."""
    offset = _KEPT - _LONGEST_CHARACTER
    found = _NOTE.search(os.pread(file.fileno(), _LONGEST_NOTE, offset))
    if not found:
        return Cut()
    return Cut(offset + found.start(), offset + found.end(), int(found[1].replace(b",", b"")))


def length_of_output(log: Path) -> int:
    """Return how many bytes were written to the log, with those that were cut."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        return os.fstat(file.fileno()).st_size + cut_in(file).shift
    return 0


class LogFile:
    """Appends to a log, and cuts its middle out to stay within `LARGEST_LOG`.

    Output that does not fit waits for `flush`, so most of a flood is never written. What it is given must be
    redacted already, since a cut could split a secret.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("a+b")
        self._whole_path: Path | None = None
        self._whole: IO[bytes] | None = None
        # The last pieces of the output that did not fit, their length, and the length of those before them.
        self._waiting: deque[bytes] = deque()
        self._waiting_size = self._dropped = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, self._whole or nullcontext():
            self.flush()

    @property
    def whole(self) -> Path:
        """The file that has all of the output, if the log is uncut or `keep_whole_in` was called."""
        return self._whole_path if self._whole_path and self._whole else self._path

    def keep_whole_in(self, path: Path) -> None:
        """Have all of the output written to this new file too. It is made only if the log is cut.

        Beyond `LARGEST_WHOLE`, `write` raises an error.
        """
        self._whole_path = path

    def write(self, data: bytes) -> None:
        if not data:
            return
        size = os.fstat(self._file.fileno()).st_size
        room = 0 if self._waiting else max(0, LARGEST_LOG - size)
        if len(data) > room and self._whole_path and not self._whole:
            self._whole = self._whole_path.open("xb")
            self._whole.write(os.pread(self._file.fileno(), size, 0))
        if self._whole:
            if self._whole.tell() + len(data) > LARGEST_WHOLE:
                raise RalphtermError(
                    f"The agent's output or reply passed the limit of {byte_size(LARGEST_WHOLE)}, "
                    "so the call does not count.",
                    f"See what it wrote in {self._path}, and have it write less.",
                )
            self._whole.write(data)
        if room:
            self._file.write(data[:room])
            self._file.flush()
        if rest := data[room:]:
            self._keep_for_end(rest)

    def flush(self) -> None:
        """Cut the log if output waits. It is rewritten in place, so those who follow it keep it open."""
        if not self._waiting:
            return
        descriptor, earlier = self._file.fileno(), cut_in(self._file)
        size, border = os.fstat(descriptor).st_size, _KEPT - _LONGEST_CHARACTER
        start = earlier.start or border + _start_of_character(
            os.pread(descriptor, _LONGEST_CHARACTER, border)
        )
        length = _KEPT + _LONGEST_PART_LINE
        written = max(0, length - self._waiting_size)
        ending = b"".join([os.pread(descriptor, written, size - written), *self._waiting])[-length:]
        ending = ending[ending.find(b"\n", 0, _LONGEST_PART_LINE) + 1 or _start_of_character(ending) :]
        missing = size + earlier.shift + self._dropped + self._waiting_size - start - len(ending)
        self._waiting.clear()
        self._waiting_size = self._dropped = 0
        self._file.truncate(start)
        self._file.write(f"\n[... ralphterm cut {missing:,} bytes of this log here ...]\n".encode() + ending)
        self._file.flush()

    def _keep_for_end(self, data: bytes) -> None:
        """Add to the output that waits, and drop what the next cut would not keep."""
        self._waiting.append(data)
        self._waiting_size += len(data)
        while self._waiting_size - len(self._waiting[0]) >= _KEPT + _LONGEST_PART_LINE:
            dropped = len(self._waiting.popleft())
            self._waiting_size -= dropped
            self._dropped += dropped


def _start_of_character(data: bytes) -> int:
    """Return the offset of the first byte that does not continue a character of UTF-8."""
    return next((at for at, byte in enumerate(data[:_LONGEST_CHARACTER]) if byte & 0xC0 != 0x80), 0)
