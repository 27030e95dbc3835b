"""Turns events and keys into the lines that stay and the rows that are redrawn."""

import time
from contextlib import suppress

from rich.text import Text

from ralphterm import events
from ralphterm.events import Event
from ralphterm.records.activity import ActivityFold
from ralphterm.records.gate_output import GateOutput
from ralphterm.records.mode import RunMode, mode_of
from ralphterm.records.narration import narrate
from ralphterm.records.summary import SummaryFold
from ralphterm.ui.live.frame import Choices, Frame
from ralphterm.ui.tones import STYLES

# For each log and picture. A terminal that was sent a whole flood would fall minutes behind.
_MOST_OUTPUT = 256 * 1024


class Scene:
    def __init__(self, mode: RunMode) -> None:
        self._mode = mode
        # Folds of its own, because the run's summary changes in other threads.
        self._summary, self._activity, self._output = SummaryFold(), ActivityFold(), GateOutput(_MOST_OUTPUT)
        self._choices = Choices()
        self._is_running = False

    def press(self, key: str) -> None:
        if key == "t":
            self._choices.list_is_open = not self._choices.list_is_open
        elif key == "o":
            self._choices.full_output = not self._choices.full_output
        elif key == "m":
            with suppress(OSError):
                self._mode.switch()

    def take(self, event: Event, rows_are_shown: bool) -> list[Text]:
        """The lines that stay of this event."""
        full_output = self._choices.full_output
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
        return [Text(block) for block in self._output.so_far()] if self._choices.full_output else []

    def rows(self, room: tuple[int, int], has_keys: bool, is_unicode: bool) -> list[Text]:
        if not self._is_running:
            return []
        summary, current = self._summary.summary, self._activity.current
        self._choices.mode = mode_of(False, self._mode.edits)
        return Frame(summary, current, self._choices, time.time(), has_keys, is_unicode).rows(*room)


def _is_routine(event: Event) -> bool:
    """The rows tell of these, and nobody scrolls back for them."""
    if isinstance(event, events.GateEnded):
        return event.status == "passed" and not event.detail
    return isinstance(event, events.GateStarted)
