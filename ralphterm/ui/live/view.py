"""Keeps the picture up to date from a thread of its own, since git steps can block the event loop."""

import os
import select
import signal
import threading
from collections import deque
from contextlib import ExitStack
from typing import Self, TextIO

from ralphterm.events import Event
from ralphterm.records.mode import RunMode
from ralphterm.records.summary import Summary
from ralphterm.ui.live.canvas import Canvas
from ralphterm.ui.live.keyboard import Keyboard
from ralphterm.ui.live.scene import Scene

_SECONDS_PER_PICTURE = 0.1


class LiveView:
    def __init__(self, stream: TextIO, in_colour: bool, mode: RunMode) -> None:
        self._canvas, self._keyboard, self._scene = Canvas(stream, in_colour), Keyboard(), Scene(mode)
        self._events: deque[Event] = deque()
        # Re-entrant, as a signal's handler can interrupt another's.
        self._terminal = threading.RLock()
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        for number in (signal.SIGTSTP, signal.SIGQUIT):
            if signal.getsignal(number) == signal.SIG_DFL:
                self._undo.callback(signal.signal, number, signal.signal(number, self._step_aside))
        ended, end = os.pipe()
        painter = threading.Thread(target=self._paint_until, args=(ended,), name="live view", daemon=True)
        painter.start()
        self._undo.callback(os.close, ended)
        self._undo.callback(painter.join)
        self._undo.callback(os.close, end)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def follow(self, event: Event, _: Summary) -> None:
        """For any thread. It never waits, so a terminal that is slow or stopped cannot hold up the run."""
        self._events.append(event)

    def _paint_until(self, ended: int) -> None:
        # Being sent to the background between a check and a read or write must not stop the run.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN, signal.SIGTTOU})
        ready: list[int] = []
        try:
            while ended not in ready:
                with self._terminal:
                    self._keyboard.take()
                    if self._keyboard.is_taken and self._keyboard.fd in ready:
                        for key in self._keyboard.read():
                            self._scene.press(key)
                    self._paint(with_rows=True)
                    watched = [ended, self._keyboard.fd] if self._keyboard.is_taken else [ended]
                ready = select.select(watched, [], [], _SECONDS_PER_PICTURE)[0]
        finally:
            with self._terminal:
                self._leave()

    def _paint(self, with_rows: bool) -> None:
        canvas, scene, lasting = self._canvas, self._scene, []
        is_ours = canvas.is_ours
        for _ in range(len(self._events)):
            lasting += scene.take(self._events.popleft(), is_ours)
        lasting += scene.new_output()
        shown = with_rows and is_ours
        canvas.draw(
            lasting, scene.rows(canvas.room, self._keyboard.is_taken, canvas.is_unicode) if shown else []
        )

    def _leave(self) -> None:
        self._keyboard.give_back()
        self._paint(with_rows=False)

    def _step_aside(self, number: int, _: object) -> None:
        """Hand the terminal back as it was, and then let Ctrl-Z or Ctrl-\\ do what it always does."""
        with self._terminal:
            self._keyboard.give_back()
            self._canvas.draw([], [])
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, self._step_aside)
