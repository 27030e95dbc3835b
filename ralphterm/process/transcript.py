"""Writes a process's output as it came and as people can read it, both without secrets."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ralphterm.process.log_file import LogFile
from ralphterm.process.redraws import FinalLines
from ralphterm.secrets import Secrets, StreamRedactor
from ralphterm.text import ESCAPE_CODE, LONGEST_ESCAPE_CODE

_ESCAPE_CODE = re.compile(ESCAPE_CODE.encode())
_CONTROL_BYTES = bytes({*range(32), 127} - set(b"\t\n\r"))
# In bytes. Output that is longer than this without its redrawn frames is not held in memory to drop them.
_LONGEST_FINAL = 2_000_000


class Transcript:
    """Writes output to a readable file and, if given one, to a raw file. Each is cut if it grows large.

    It holds back only what the next piece of output could complete, so memory does not grow with the
    output.
    """

    def __init__(self, readable: Path, raw: Path | None, secrets: Secrets) -> None:
        with ExitStack() as files:
            self.readable = files.enter_context(LogFile(readable))
            self._raw = files.enter_context(LogFile(raw)) if raw else None
            self._files = files.pop_all()
        self._raw_redactor = StreamRedactor(secrets)
        self._readable_redactor = StreamRedactor(secrets)
        self._held = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._files:
            self.feed(b"", last=True)

    @property
    def finished(self) -> bool:
        return False

    def feed(self, data: bytes, last: bool = False) -> None:
        data = self._raw_redactor.feed(data, last)
        if self._raw:
            self._raw.write(data)
        self._write_readable(self.interpret(data, last), last)

    def flush(self) -> None:
        """Bring the files up to date, for those who follow them."""
        self.readable.flush()
        if self._raw:
            self._raw.flush()

    def interpret(self, data: bytes, last: bool) -> bytes:
        """Return the text for the readable file. A subclass turns an agent's events into text here."""
        return data

    def _write_readable(self, data: bytes, last: bool = False) -> None:
        data = self._held + data
        if b"\x1b" in data:
            data = _ESCAPE_CODE.sub(b"", data)
        ready = _complete_length(data, last)
        data, self._held = data[:ready], data[ready:]
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Redacted again, since colour codes may have stood inside a secret.
        self.readable.write(self._readable_redactor.feed(data.translate(None, _CONTROL_BYTES), last))


class CommandTranscript(Transcript):
    """Adds a command's output to a log. If it redraws any, a second file gets the log without those frames.

    The log itself keeps them, since it is followed while it grows.
    """

    def __init__(self, log: Path, secrets: Secrets) -> None:
        self._final_file, self._secrets = _final_file(log), secrets
        # Read now, since this command's output may have it cut.
        self._earlier = log.read_bytes() if log.exists() else b""
        if not self._earlier:
            self._final_file.unlink(missing_ok=True)
        self._final = FinalLines()
        self._unfinished = b""
        super().__init__(log, None, secrets)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._final.size > _LONGEST_FINAL:
            self._final_file.unlink(missing_ok=True)
        elif self._final.was_redrawn or self._final_file.exists():
            self._write_final()

    def note(self, text: str) -> None:
        """Add ralphterm's own words, which the command cannot draw over."""
        data = text.encode(errors="replace")
        super().feed(data)
        self._final.add_fixed(data)

    def feed(self, data: bytes, last: bool = False) -> None:
        super().feed(data, last)
        if self._final.size <= _LONGEST_FINAL:
            data = self._unfinished + data
            ready = _without_unfinished_code(data)
            self._final.feed(data[:ready])
            self._unfinished = data[ready:]

    def _write_final(self) -> None:
        if not self._final_file.exists():
            self._final_file.write_bytes(self._earlier)
        with LogFile(self._final_file) as file:
            file.write(self._secrets.redact_bytes(self._final.text()))


def without_redrawn_frames(log: Path) -> Path:
    """Return the file that has a log of commands without the frames that they drew over."""
    return _final_file(log) if _final_file(log).exists() else log


def _final_file(log: Path) -> Path:
    return log.with_name(f"final-{log.stem}.txt")


def _without_unfinished_code(data: bytes) -> int:
    """Return the length of the data without an escape code that the next piece may complete."""
    start = data.rfind(b"\x1b", -LONGEST_ESCAPE_CODE)
    if start == -1 or _ESCAPE_CODE.match(data, start) or b"\n" in data[start:]:
        return len(data)
    return start


def _complete_length(data: bytes, last: bool) -> int:
    """Return the length of the data without an unfinished escape code or line end at its end."""
    if last:
        return len(data)
    last_line = max(data.rfind(b"\n", -LONGEST_ESCAPE_CODE), len(data) - LONGEST_ESCAPE_CODE, 0)
    start = data.find(b"\x1b", last_line)
    if start != -1:
        return start
    return len(data.removesuffix(b"\r"))
