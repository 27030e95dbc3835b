"""Log groups and annotations for GitHub Actions."""

from collections.abc import Callable, Mapping
from typing import Literal, TextIO

from ralphterm import events
from ralphterm.events import Event
from ralphterm.model import is_label
from ralphterm.reports.history import History
from ralphterm.reports.summary import Summary
from ralphterm.text import cut_middle, one_line, printable
from ralphterm.ui.output import send

Level = Literal["error", "warning"]
_LEVELS: dict[str, Level] = {"failed": "error", "blocked": "error", "held": "warning"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def workflow_command(name: str, message: str = "", **properties: str | int | None) -> str:
    """Return a line such as `::error file=x::message`, escaped as GitHub requires."""
    pairs = ",".join(
        f"{key}={printable(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value
    )
    return f"::{f'{name} {pairs}'.strip()}::{printable(message).translate(_IN_MESSAGE)}\n"


class LogGroups:
    """Puts the lines of each attempt in a group, and leaves how its task ended outside.

    Groups cannot nest or interleave. So with several jobs, an attempt's start and its rate limits show
    at once, and its other lines are held back until it ends.
    """

    def __init__(self, stream: TextIO, show: Callable[[Event, Summary], None]) -> None:
        self._stream, self._show = stream, show
        # For each attempt under way, its title and what is held back.
        self._open: dict[str, tuple[str, list[Event]]] = {}

    def follow(self, event: Event, summary: Summary) -> None:
        task_id = getattr(event, "task_id", None) or ""
        if isinstance(event, events.RunEnded):
            self.close(summary)
        elif isinstance(event, events.AttemptStarted | events.TaskEnded) and task_id in self._open:
            self._close_one(task_id, summary)
        if isinstance(event, events.AttemptStarted):
            title = one_line(f"Task {task_id}: {event.title}") + f" (attempt {event.attempt})"
            self._open[task_id] = title, []
            if summary.jobs == 1:
                send(self._stream, workflow_command("group", title))
        elif summary.jobs > 1 and task_id in self._open and not isinstance(event, events.Waiting):
            self._open[task_id][1].append(event)
            return
        self._show(event, summary)

    def close(self, summary: Summary) -> None:
        for task_id in list(self._open):
            self._close_one(task_id, summary)

    def _close_one(self, task_id: str, summary: Summary) -> None:
        title, held_back = self._open.pop(task_id)
        if summary.jobs > 1:
            send(self._stream, workflow_command("group", title))
        for event in held_back:
            self._show(event, summary)
        send(self._stream, workflow_command("endgroup"))


def annotations(summary: Summary, history: History, lines: Mapping[str, int]) -> list[str]:
    """Return an annotation for each task that stopped, and one for the run if no task explains it.

    `lines` has each task's line in the plan.
    """
    # A plan outside the repository is no file that GitHub could show.
    file = None if summary.plan.startswith("/") or is_label(summary.plan) else summary.plan
    found, levels = [], set()
    for task in summary.tasks:
        if level := _LEVELS.get(task.status):
            gate = history.last_failure(task.id) if level == "error" else None
            message = f"{task.reason or task.status}\n{cut_middle(gate.detail, 2000) if gate else ''}".strip()
            title = one_line(f"Task {task.id} {task.status}: {task.title}")
            line = lines.get(task.id) if file else None
            found.append(workflow_command(level, message, file=file, line=line, title=title))
            levels.add(level)
    level = _LEVELS.get(summary.result, "error")
    if summary.result != "passed" and level not in levels:
        message = f"{summary.reason or summary.result}\n{summary.remedy or ''}".strip()
        found.append(workflow_command(level, message, file=file, title=f"ralphterm: {summary.result}"))
    return found
