"""The live view of a run. It is drawn in a thread of its own, since git can block the event loop."""

import os
import re
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self, TextIO

from rich.cells import cell_len
from rich.text import Text

from ralphterm import events
from ralphterm.errors import RalphtermError
from ralphterm.events import Event
from ralphterm.reports.history import ActivityFold
from ralphterm.reports.logs import GateOutput
from ralphterm.reports.progress import narrate
from ralphterm.reports.summary import Summary, SummaryFold
from ralphterm.state.plan_store import RunMode, mode_of
from ralphterm.text import printable
from ralphterm.ui.live.frame import Frame, ViewOptions
from ralphterm.ui.live.terminal import Canvas, Keyboard
from ralphterm.ui.output import STYLES

# For each log and frame. A terminal that was sent all of a huge output would fall minutes behind.
_MOST_OUTPUT = 256 * 1024
_SECONDS_PER_FRAME = 0.1

# Stores guidance, for one task if an id is given, and returns what to tell the person.
Say = Callable[[str | None, str], str]
ESCAPE = "\x1b"
_BACKSPACES, _DELETE_WORD, _DELETE_ALL = ("\x7f", "\x08"), "\x17", "\x15"
_HINT = "enter sends  esc cancels  start with @ID for one task"
_FOR_TASK = re.compile(r"@(\S+?):?\s+(.*)")


class TypedLine:
    """The text so far, which keys change."""

    def __init__(self) -> None:
        self.text = ""

    @property
    def task_and_text(self) -> tuple[str | None, str]:
        """The id of the task that the line is for, if it names one, and the rest of it."""
        found = _FOR_TASK.fullmatch(self.text.strip())
        return (found[1], found[2]) if found else (None, self.text)

    def press(self, key: str) -> None:
        if key in _BACKSPACES:
            self.text = self.text[:-1]
        elif key == _DELETE_WORD:
            self.text = self.text.rstrip().rpartition(" ")[0]
        elif key == _DELETE_ALL:
            self.text = ""
        elif key.isspace():
            self.text += " "
        elif key.isprintable():
            self.text += key

    def rows(self, width: int) -> list[Text]:
        """Return the end of the text, and a row on the keys."""
        visible = self.text[-width:]
        while visible and cell_len(f"say: {visible}_") > width:
            visible = visible[1:]
        return [Text.assemble(("say: ", "bold cyan"), visible, "_"), Text(_HINT, "dim")]


class _ViewState:
    """What the live view knows of the run, and what the keys have changed."""

    def __init__(self, mode: RunMode, say: Say) -> None:
        self._mode = mode
        self._say = say
        self._typed: TypedLine | None = None
        # Folds of its own, because the run's summary changes in other threads.
        self._summary = SummaryFold()
        self._activity = ActivityFold()
        self._output = GateOutput(_MOST_OUTPUT)
        self._options = ViewOptions()
        self._is_running = False

    def press(self, keys: str) -> list[Text]:
        """Apply keys that came together, and return any lines for the scrollback."""
        for index, key in enumerate(keys):
            if not self._typed:
                try:
                    self._press_command(key.lower())
                except (RalphtermError, OSError) as error:
                    return [Text(printable(f"The mode was not changed: {error}"), STYLES["warning"])]
            elif key == ESCAPE:
                self._typed = None
            elif key in "\r\n" and not keys[index:].strip():
                # A line break with more text behind it was pasted, and that text must not act as keys.
                return self._send(self._typed)
            else:
                self._typed.press(key)
        return []

    def unsent(self) -> list[Text]:
        """Return a line that shows what was still being typed as the run ended."""
        if not (self._typed and self._typed.text):
            return []
        return [Text(f"The run ended before this was sent: {self._typed.text}", STYLES["warning"])]

    def _send(self, typed: TypedLine) -> list[Text]:
        try:
            lines = [Text(printable(self._say(*typed.task_and_text)))] if typed.text.strip() else []
        except (RalphtermError, OSError) as error:
            return [Text(printable(f"Not sent: {error}"), STYLES["warning"])]
        self._typed = None
        return lines

    def _press_command(self, key: str) -> None:
        if key == "s":
            self._typed = TypedLine()
        elif key == "t":
            self._options.list_is_open = not self._options.list_is_open
        elif key == "o":
            self._options.full_output = not self._options.full_output
        elif key == "m":
            self._mode.switch()

    def read_mode(self) -> None:
        """Read the mode, which another terminal can change. The run itself reports a failing database."""
        with suppress(RalphtermError, OSError):
            self._options.mode = mode_of(False, self._mode.edits)

    def take(self, event: Event, rows_are_shown: bool) -> list[Text]:
        """Apply the event, and return its lines for the scrollback."""
        full_output = self._options.full_output
        lines = [Text(block) for block in self._output.before(event)] if full_output else []
        self._summary(event)
        self._activity(event)
        self._output.note(event)
        if isinstance(event, events.RunStarted | events.RunEnded):
            self._is_running = isinstance(event, events.RunStarted)
        if rows_are_shown and not full_output and _is_routine(event):
            return lines
        said = narrate(event, self._summary.summary)
        return lines + [
            Text.assemble((f"{line.clock} ", "dim"), (line.text, STYLES[line.tone])) for line in said
        ]

    def new_output(self) -> list[Text]:
        return [Text(block) for block in self._output.so_far()] if self._options.full_output else []

    def rows(self, room: tuple[int, int], has_keys: bool, is_unicode: bool) -> list[Text]:
        if not self._is_running:
            return []
        summary, current = self._summary.summary, self._activity.current
        width, height = room
        typed = self._typed.rows(width)[: height - 1] if self._typed and has_keys else []
        frame = Frame(summary, current, self._options, time.time(), has_keys and not typed, is_unicode)
        return [*frame.rows(width, height - len(typed)), *typed]


def _is_routine(event: Event) -> bool:
    """Return whether the rows show the event well enough, so that the scrollback can do without it."""
    if isinstance(event, events.GateEnded):
        return event.status == "passed" and not event.detail
    return isinstance(event, events.GateStarted)


class LiveView:
    """Draws a run's events and reads keys, for as long as its `with` block lasts."""

    def __init__(self, stream: TextIO, in_colour: bool, mode: RunMode, say: Say) -> None:
        self._canvas = Canvas(stream, in_colour)
        self._keyboard = Keyboard()
        self._state = _ViewState(mode, say)
        self._events: deque[Event] = deque()
        # Re-entrant, as a signal's handler can interrupt another's.
        self._terminal = threading.RLock()
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        for number in (signal.SIGTSTP, signal.SIGQUIT):
            if signal.getsignal(number) == signal.SIG_DFL:
                self._undo.callback(signal.signal, number, signal.signal(number, self._on_stop_signal))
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
        """Queue an event, from any thread. It never waits, so a slow terminal cannot hold up the run."""
        self._events.append(event)

    def _paint_until(self, ended: int) -> None:
        # Being sent to the background between a check and a read or write must not stop the run.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN, signal.SIGTTOU})
        ready: list[int] = []
        try:
            while ended not in ready:
                with self._terminal:
                    self._keyboard.take()
                    has_input = self._keyboard.is_taken and self._keyboard.fd in ready
                    keys = self._keyboard.read() if has_input else ""
                # Not under the lock: Ctrl-Z waits for that, and may come while the run has the database.
                replies = self._state.press(keys)
                self._state.read_mode()
                with self._terminal:
                    self._paint(replies, with_rows=True)
                    watched = [ended, self._keyboard.fd] if self._keyboard.is_taken else [ended]
                ready = select.select(watched, [], [], _SECONDS_PER_FRAME)[0]
        finally:
            with self._terminal:
                self._leave()

    def _paint(self, replies: list[Text], with_rows: bool) -> None:
        canvas, state = self._canvas, self._state
        lasting: list[Text] = []
        is_in_foreground = canvas.is_in_foreground
        for _ in range(len(self._events)):
            lasting += state.take(self._events.popleft(), is_in_foreground)
        lasting += [*state.new_output(), *replies]
        rows = []
        if with_rows and is_in_foreground:
            rows = state.rows(canvas.room, self._keyboard.is_taken, canvas.is_unicode)
        canvas.draw(lasting, rows)

    def _leave(self) -> None:
        self._keyboard.give_back()
        self._paint(self._state.unsent(), with_rows=False)

    def _on_stop_signal(self, number: int, _: object) -> None:
        """Hand the terminal back as it was, and then let Ctrl-Z or Ctrl-\\ do what it always does."""
        with self._terminal:
            self._keyboard.give_back()
            self._canvas.draw([], [])
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, self._on_stop_signal)
