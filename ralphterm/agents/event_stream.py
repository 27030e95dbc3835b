"""The transcript of a built-in agent, whose output is JSON lines with other text between them."""

from pathlib import Path
from typing import Any, Protocol

from ralphterm.agents.fields import parse_object
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets

LONGEST_EVENT = 16 << 20


class EventReader(Protocol):
    @property
    def finished(self) -> bool: ...

    def read_event(self, event: dict[str, Any]) -> str: ...

    def read_text(self, line: str) -> None: ...


class EventStream(Transcript):
    def __init__(self, readable: Path, raw: Path, secrets: Secrets, reader: EventReader) -> None:
        super().__init__(readable, raw, secrets)
        self._reader = reader
        self._line = bytearray()
        self._overlong = False

    @property
    def finished(self) -> bool:
        return self._reader.finished

    def interpret(self, data: bytes, last: bool) -> bytes:
        *ends, rest = (data + b"\n" if last else data).split(b"\n")
        said = []
        for end in ends:
            self._collect(end)
            said.append(
                "[an overlong line is only in the raw transcript]" if self._overlong else self._read()
            )
            self._line.clear()
            self._overlong = False
        self._collect(rest)
        return "".join(f"{text.rstrip()}\n" for text in said if text.strip()).encode(errors="replace")

    def _collect(self, piece: bytes) -> None:
        self._overlong = self._overlong or len(self._line) + len(piece) > LONGEST_EVENT
        if not self._overlong:
            self._line += piece

    def _read(self) -> str:
        line = self._line.decode(errors="replace")
        if (event := parse_object(line)) is not None:
            return self._reader.read_event(event)
        self._reader.read_text(line)
        return line
