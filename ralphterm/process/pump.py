"""Moves a terminal's output along, and says when to stop waiting for its process."""

import asyncio
from typing import Literal, Protocol

from ralphterm.process.terminal import Terminal

# Seconds that a process has to exit after it gave its final result.
LINGER = 2.0
# Seconds between looks at a silent process, whose end may be known from something other than its output.
POLL = 0.25
# A longer gap between two looks means that ralphterm was stopped, as by Ctrl-Z, and counts only this much.
_LONGEST_GAP = 2.0

Cut = Literal["timeout", "idle", "lingered", "interrupted"]


class Output(Protocol):
    def feed(self, data: bytes) -> None: ...

    @property
    def finished(self) -> bool:
        """Whether the output says that there is nothing more to wait for."""


class Pump:
    def __init__(self, terminal: Terminal, output: Output, timeout: float, idle_timeout: float) -> None:
        self._terminal, self._output = terminal, output
        self._timeout, self._idle_timeout = timeout, idle_timeout
        self._loop = asyncio.get_running_loop()
        self.was_cut: asyncio.Future[Cut] = self._loop.create_future()
        self.error: Exception | None = None
        self._looked_at = self._loop.time()
        self._elapsed = self._last_output = 0.0
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._look()
        self._loop.add_reader(terminal.fd, self._move)

    def cut(self, reason: Cut) -> None:
        if not self.was_cut.done():
            self.was_cut.set_result("lingered" if self._output.finished and not self.error else reason)

    def stop(self) -> None:
        self._loop.remove_reader(self._terminal.fd)
        self._move()
        for timer in self._timers.values():
            timer.cancel()

    def _move(self) -> None:
        data = self._terminal.read()
        if not data or self.error:
            return
        self._last_output = self._clock()
        try:
            self._output.feed(data)
        except Exception as error:  # A full disk, say. The event loop would only log it.
            self.error = error
            self.cut("interrupted")
        self._check_finished()

    def _check_finished(self) -> None:
        if self._output.finished and "lingered" not in self._timers:
            self._timers["lingered"] = self._loop.call_later(LINGER, self.cut, "lingered")

    def _clock(self) -> float:
        now = self._loop.time()
        self._elapsed += min(now - self._looked_at, _LONGEST_GAP)
        self._looked_at = now
        return self._elapsed

    def _look(self) -> None:
        self._check_finished()
        now, idle_at = self._clock(), self._last_output + self._idle_timeout
        if (left := min(self._timeout, idle_at) - now) > 0:
            self._timers["look"] = self._loop.call_later(min(left, POLL), self._look)
        else:
            self.cut("timeout" if now >= self._timeout else "idle")
