"""Moves a terminal's output along, and says when to stop waiting for its process."""

import asyncio
from typing import Literal, Protocol

from ralphterm.process.terminal import Terminal

# Seconds that a process has to exit after it gave its final result.
LINGER = 2.0
# Seconds between looks at a silent process, whose end may be known from something other than its output.
POLL = 0.25

Cut = Literal["timeout", "idle", "lingered", "interrupted"]


class Output(Protocol):
    def feed(self, data: bytes) -> None: ...

    @property
    def finished(self) -> bool:
        """Whether the output says that there is nothing more to wait for."""


class Pump:
    def __init__(self, terminal: Terminal, output: Output, timeout: float, idle_timeout: float) -> None:
        self._terminal, self._output, self._idle_timeout = terminal, output, idle_timeout
        self._loop = asyncio.get_running_loop()
        self.was_cut: asyncio.Future[Cut] = self._loop.create_future()
        self.error: Exception | None = None
        self._last_output = self._loop.time()
        self._timers = {"timeout": self._loop.call_later(timeout, self.cut, "timeout")}
        self._check_idle()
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
        self._last_output = self._loop.time()
        try:
            self._output.feed(data)
        except Exception as error:  # A full disk, say. The event loop would only log it.
            self.error = error
            self.cut("interrupted")
        self._check_finished()

    def _check_finished(self) -> None:
        if self._output.finished and "lingered" not in self._timers:
            self._timers["lingered"] = self._loop.call_later(LINGER, self.cut, "lingered")

    def _check_idle(self) -> None:
        self._check_finished()
        deadline = self._last_output + self._idle_timeout
        if self._loop.time() >= deadline:
            self.cut("idle")
        else:
            self._timers["idle"] = self._loop.call_at(
                min(deadline, self._loop.time() + POLL), self._check_idle
            )
