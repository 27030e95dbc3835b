"""`events.jsonl`: the one account of a run."""

import errno
import json
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from ralphterm.events import Event
from ralphterm.secrets import Secrets

Listener = Callable[[Event], None]


class Journal:
    def __init__(self, path: Path, secrets: Secrets, listeners: list[Listener]) -> None:
        self._secrets, self._listeners = secrets, listeners
        self._file = path.open("ab", buffering=0)
        self._lock = threading.Lock()

    def append(self, event: Event) -> None:
        line = json.dumps(event.model_dump())
        # A secret is also known in its JSON spelling, and undecodable bytes show as `\udc..`.
        if "\\ud" in line or self._secrets.redact(line) != line:
            fields = self._cleaned(event.model_dump())
            event, line = type(event).model_validate(fields), json.dumps(fields)
        with self._lock:
            try:
                _append_line(self._file, line)
            finally:
                # Even on a full disk, the person is told.
                for listener in self._listeners:
                    listener(event)

    def close(self) -> None:
        self._file.close()

    def _cleaned(self, value: Any) -> Any:
        """Without secrets, and without the undecodable bytes that a file name can hold."""
        if isinstance(value, str):
            return self._secrets.redact(value).encode(errors="backslashreplace").decode()
        if isinstance(value, list):
            return [self._cleaned(item) for item in value]
        if isinstance(value, dict):
            return {key: self._cleaned(item) for key, item in value.items()}
        return value


def _append_line(file: BinaryIO, line: str) -> None:
    """Write the whole line or none of it."""
    data = f"{line}\n".encode()
    written = file.write(data)
    if written < len(data):
        file.truncate(file.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), file.name)


def read_events(path: Path, repair: bool = False) -> list[Event]:
    """The events that were written whole. `repair` cuts off a torn last line, so more can be added."""
    content = path.read_bytes()
    whole = content[: content.rfind(b"\n") + 1]
    if repair and len(whole) < len(content):
        with path.open("r+b") as file:
            file.truncate(len(whole))
    return list(filter(None, map(parse_event, whole.splitlines())))


def parse_event(line: bytes) -> Event | None:
    """None for a line that is torn, or of a kind that this version does not know."""
    try:
        return _event_adapter().validate_json(line)
    except ValueError:
        return None


@cache
def _event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
