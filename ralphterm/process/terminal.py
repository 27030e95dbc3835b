"""Runs one process in a PTY of its own, and reads its output."""

import asyncio
import fcntl
import os
import re
import subprocess
import sys
import termios
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from ptyprocess import PtyProcess

from ralphterm.process.access import DEFAULT_ACCESS, Access

ROWS, COLUMNS = 50, 200
_BATCH = 256 * 1024

# Seconds that a process has to exit after it gave its final result.
_EXIT_GRACE = 2.0
# Seconds between polls of a silent process, whose end may be known from something other than its output.
_POLL = 0.25
# A longer gap between two polls means that ralphterm was stopped, as by Ctrl-Z, and counts only this much.
_LONGEST_GAP = 2.0
# How often a process is looked at within its idle time-out.
_LOOKS = 4

# "finished" is for a process that gave its final result and then did not exit.
StopReason = Literal["timeout", "idle", "finished", "interrupted"]


@dataclass(frozen=True)
class Command:
    """A program to start, with its arguments, folder, environment and input."""

    arguments: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: Path = Path(os.devnull)
    # Without one, its output goes to a pipe, and it cannot open /dev/tty to ask a question.
    has_terminal: bool = True
    # What it may reach if there is a sandbox. None is for the user's own commands, which run outside it.
    access: Access | None = DEFAULT_ACCESS
    # With a spinner, its output is no sign that it is still working.
    has_spinner: bool = False


class Terminal:
    """A running process and its PTY, which is its controlling terminal, stdout and stderr."""

    def __init__(self, command: Command) -> None:
        self.has_spinner = command.has_spinner
        # Our copy of the child's end stays open, so that reading never fails and no last output is dropped.
        self.fd, self._child_end = os.openpty() if command.has_terminal else os.pipe()
        try:
            if command.has_terminal:
                _pass_output_unchanged(self._child_end)
                termios.tcsetwinsize(self.fd, (ROWS, COLUMNS))
            os.set_blocking(self.fd, False)
            with command.stdin.open("rb") as stdin:
                arguments, before_exec = _with_controlling_terminal(command)
                # `PtyProcess.spawn` runs Python after the fork, which can deadlock beside threads.
                self._child = subprocess.Popen(
                    arguments,
                    cwd=command.cwd,
                    env=command.env,
                    stdin=stdin,
                    stdout=self._child_end,
                    stderr=self._child_end,
                    start_new_session=True,
                    preexec_fn=before_exec,
                )
        except BaseException:
            os.close(self.fd)
            os.close(self._child_end)
            raise
        self.pid = self._child.pid
        # Completes at the exit, not at end of file, which a background child can put off for ever.
        self.exited: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._pty = PtyProcess(self.pid, self.fd) if command.has_terminal else None
        if self._pty:
            self._pty.delayafterclose = 0
            # Only `Popen` may reap the child: a second reaper would turn its failure into exit 0.
            self._pty.terminated = True

    def check_exit(self) -> None:
        """Complete `exited` if the process has exited."""
        if not self.exited.done() and (code := self._child.poll()) is not None:
            self.exited.set_result(code)

    def read(self) -> bytes:
        """Return the output that is waiting, up to one batch, without blocking."""
        pieces, room = [], _BATCH
        try:
            while room and (piece := os.read(self.fd, room)):
                pieces.append(piece)
                room -= len(piece)
        except OSError:  # Nothing more for now, or the child hung the terminal up.
            pass
        return b"".join(pieces)

    def close(self) -> None:
        os.close(self._child_end)
        if self._pty:
            self._pty.close()
        else:
            os.close(self.fd)


class Output(Protocol):
    """Where a process's output goes, such as a transcript."""

    def feed(self, data: bytes) -> None: ...

    def flush(self) -> None:
        """Write what was put off. It is called a few times a second."""

    @property
    def finished(self) -> bool:
        """Whether the output says that there is nothing more to wait for."""


class OutputReader:
    """Copies a process's output to an `Output`, and sets `stop_reason` when the process must be ended."""

    def __init__(
        self,
        terminal: Terminal,
        output: Output,
        timeout: float,
        idle_timeout: float,
        seconds_quiet: Callable[[float], float] | None = None,
    ) -> None:
        """With `seconds_quiet`, as `Activity` has it, other signs of work count as output does."""
        self._terminal, self._output, self._seconds_quiet = terminal, output, seconds_quiet
        self._timeout, self._idle_timeout = timeout, idle_timeout
        self._loop = asyncio.get_running_loop()
        self.stop_reason: asyncio.Future[StopReason] = self._loop.create_future()
        self.error: Exception | None = None
        self._polled_at = self._loop.time()
        self._elapsed = self._last_life = self._last_look = 0.0
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._poll()
        self._loop.add_reader(terminal.fd, self._read)

    def request_stop(self, reason: StopReason) -> None:
        if not self.stop_reason.done():
            self.stop_reason.set_result("finished" if self._output.finished and not self.error else reason)

    def close(self) -> None:
        """Read the last output, and stop watching."""
        self._loop.remove_reader(self._terminal.fd)
        self._read()
        for timer in self._timers.values():
            timer.cancel()

    def _read(self) -> None:
        data = self._terminal.read()
        if not data or self.error:
            return
        if not self._terminal.has_spinner:
            self._last_life = self._last_look = self._running_time()
        self._write(partial(self._output.feed, data))
        self._check_finished()

    def _write(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # A full disk, say. The event loop would only log it.
            self.error = self.error or error
            self.request_stop("interrupted")

    def _check_finished(self) -> None:
        if self._output.finished and "finished" not in self._timers:
            self._timers["finished"] = self._loop.call_later(_EXIT_GRACE, self.request_stop, "finished")

    def _running_time(self) -> float:
        """Return the seconds since the start, without those in which ralphterm was stopped."""
        now = self._loop.time()
        self._elapsed += min(now - self._polled_at, _LONGEST_GAP)
        self._polled_at = now
        return self._elapsed

    def _look_for_life(self, now: float) -> None:
        """Look for other signs of work a few times in a silence, and before it ends the process."""
        interval = max(self._idle_timeout / _LOOKS, _POLL)
        if self._seconds_quiet and now >= min(
            self._last_look + interval, self._last_life + self._idle_timeout
        ):
            self._last_look = now
            self._last_life = max(self._last_life, now - self._seconds_quiet(interval))

    def _poll(self) -> None:
        self._write(self._output.flush)
        self._check_finished()
        now = self._running_time()
        self._look_for_life(now)
        idle_at = self._last_life + self._idle_timeout
        if (left := min(self._timeout, idle_at) - now) > 0:
            self._timers["poll"] = self._loop.call_later(min(left, _POLL), self._poll)
        else:
            self.request_stop("timeout" if now >= self._timeout else "idle")


def _with_controlling_terminal(command: Command) -> tuple[Sequence[str], Callable[[], object] | None]:
    """Return the arguments and the `preexec_fn` that make the PTY the controlling terminal.

    A new session has no controlling terminal until its leader takes one.
    """
    if not command.has_terminal:
        return command.arguments, None
    # On Linux, opening it is enough. A shell that does so and becomes the program spares us a full fork,
    # which costs more than all else in a call. But a shell drops variables whose names it cannot spell.
    if sys.platform == "linux" and all(name.isidentifier() and name.isascii() for name in command.env):
        return ["/bin/sh", "-c", ': </proc/self/fd/1; exec "$@"', "sh", *command.arguments], None
    return command.arguments, partial(fcntl.ioctl, 1, termios.TIOCSCTTY, 0)


def _pass_output_unchanged(fd: int) -> None:
    attributes = termios.tcgetattr(fd)
    attributes[1] &= ~termios.OPOST
    termios.tcsetattr(fd, termios.TCSANOW, attributes)


def needs_terminal(output: str) -> bool:
    """Return whether a command's output says that it found no terminal."""
    return bool(re.search(r"/dev/tty|not a (tty|terminal)", output, re.I))
