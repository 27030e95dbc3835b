"""The transcript of interactive Claude Code, whose drawn screen is never read for a result."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralphterm.agents.claude_session import ClaudeSession
from ralphterm.agents.fields import parse_object
from ralphterm.agents.screen import Screen
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets

# Seconds that a screen may stand still before the first hook. Dialogs at the start have no hook of their own.
PATIENCE = 5.0
# The dialog about an API key shows the key's end.
_END_OF_KEY = re.compile(r"(?<=sk-ant-\.\.\.)\S+")


class InteractiveTranscript(Transcript):
    def __init__(self, readable: Path, raw: Path, secrets: Secrets, adapter: ClaudeSession) -> None:
        super().__init__(readable, raw, secrets)
        self._adapter, self._secrets = adapter, secrets
        self._screen = Screen()
        self._drawn_at = time.monotonic()
        self._positions: dict[Path, int] = {}
        self._unwritten: list[str] = []

    @property
    def finished(self) -> bool:
        # Also asked while nothing is printed, which is when hooks have run or a dialog waits.
        self._catch_up()
        return self._adapter.report.finished

    def interpret(self, data: bytes, last: bool) -> bytes:
        if data:
            self._screen.feed(data)
            self._drawn_at = time.monotonic()
        if last:
            # Its usage is logged as it exits.
            self._catch_up()
            if not self._adapter.report.finished:
                self._unwritten.append(self._screen_text())
        said, self._unwritten = self._unwritten, []
        return "".join(f"{text.rstrip()}\n" for text in said if text.strip()).encode(errors="replace")

    def _catch_up(self) -> None:
        adapter = self._adapter
        for hook in self._new_records(adapter.hook_file):
            adapter.read_hook(hook)
        self._unwritten += map(adapter.read_event, self._new_records(adapter.session_log))
        if not adapter.report.finished and self._waits_at_a_dialog():
            self._unwritten.append(screen := self._screen_text())
            adapter.give_up_at_dialog(screen)

    def _waits_at_a_dialog(self) -> bool:
        if self._adapter.has_started:
            return self._adapter.shows_dialog
        return time.monotonic() - self._drawn_at > PATIENCE and bool(self._screen.text())

    def _screen_text(self) -> str:
        return _END_OF_KEY.sub("", self._secrets.redact(self._screen.text()))

    def _new_records(self, path: Path | None) -> Iterator[dict[str, Any]]:
        """The whole lines that were added to a file of JSON lines."""
        if not path:
            return
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._positions.get(path, 0))
            while (line := file.readline()).endswith(b"\n"):
                self._positions[path] = file.tell()
                if record := parse_object(self._secrets.redact_bytes(line)):
                    yield record
