"""Lays out one frame of the live view, within the terminal's size."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rich.text import Text

from ralphterm.events import format_usage
from ralphterm.model import Mode, display_name
from ralphterm.reports.history import Activity
from ralphterm.reports.logs import last_lines
from ralphterm.reports.summary import Summary, TaskSummary
from ralphterm.text import one_line
from ralphterm.ui.progress import clock, full_activity, short_activity, tasks_done, wait_text

# A mark, the same in ASCII, and a style. Each state can be told without colour.
_MARKS = {
    "accepted": ("✓", "x", "green"),
    "already_done": ("✓", "x", "dim"),
    "failed": ("✗", "F", "bold red"),
    "blocked": ("✗", "F", "bold red"),
    "held": ("!", "!", "yellow"),
    "pending": ("·", ".", "dim"),
    "skipped": ("-", "-", "dim"),
    "current": ("▸", ">", "bold cyan"),
}
_MOST_LISTED = 20
_SHORTEST_TITLE = 20
_MOST_LOG_LINES = 6


@dataclass
class ViewOptions:
    """The settings of the live view that keys change."""

    list_is_open: bool = True
    full_output: bool = False
    mode: Mode = "Auto"


@dataclass
class Frame:
    """The rows that show a run at one moment."""

    summary: Summary
    activities: Mapping[str, Activity]
    options: ViewOptions
    now: float
    has_keys: bool
    is_unicode: bool

    def rows(self, width: int, height: int) -> list[Text]:
        if height >= 16:
            # The latest warnings and verdicts stay in sight above.
            height -= height // 4
        hints = [self._hints(width)] if self.has_keys and height >= 5 else []
        return [self._heading(width), *self._body(width, height - 1 - len(hints)), *hints]

    @cached_property
    def _current(self) -> dict[str, Activity]:
        return {task.id: task for task in self.activities.values() if task.is_under_way}

    @cached_property
    def _listed(self) -> list[TaskSummary]:
        return [*self.summary.tasks, *(stage for stage in self.summary.stages if stage.id in self._current)]

    def _body(self, width: int, room: int) -> list[Text]:
        """Return the task list. Current tasks get room first, and their logs share the rest with others."""
        tasks, current = self._listed, [task for task in self._listed if task.id in self._current]
        if 2 * len(current) > room:
            return self._crowded(current, width, room)
        room -= 2 * len(current)
        others = min(len(tasks) - len(current), _MOST_LISTED) if self.options.list_is_open else 0
        log_lines = 0
        if current and not self.options.full_output:
            log_lines = min(_MOST_LOG_LINES, max(room - others, (room + 1) // 2) // len(current))
        listed = self._window(min(others, room - log_lines * len(current)))
        rows = []
        for entry in listed:
            if isinstance(entry, str):
                rows.append(Text(f"  {entry}", "dim"))
            else:
                rows += [self._task(entry, width), *self._details(entry, log_lines)]
        return rows

    def _crowded(self, current: list[TaskSummary], width: int, room: int) -> list[Text]:
        """Return one row for each current task, as far as there is room."""
        rows = [
            self._task(task, width, f"{short_activity(self._current[task.id], self.now)}: ")
            for task in current[:room]
        ]
        if len(current) > room > 0:
            rows[-1] = Text(f"  and {len(current) - room + 1} more under way", "dim")
        return rows

    def _window(self, room: int) -> list[TaskSummary | str]:
        """Return the current tasks, and `room` rows of the other tasks around the first of them."""
        tasks = self._listed
        others = [task for task in tasks if task.id not in self._current]
        start, note = 0, []
        if 0 < room < len(others):
            room -= 1
            start = max(0, min(self._front() - room // 3, len(others) - room))
            counts = (start, "above"), (len(others) - start - room, "below")
            note = ["more: " + ", ".join(f"{count:,} {where}" for count, where in counts if count)]
        shown = {*self._current, *(task.id for task in others[start : start + room])}
        return [*(task for task in tasks if task.id in shown), *note]

    def _front(self) -> int:
        """Return the position of the first current task, or else of the next to run."""
        tasks = list(enumerate(self._listed))
        places = [place for place, task in tasks if task.id in self._current]
        places += [place for place, task in tasks if task.status == "pending" and not task.skipped]
        return places[0] if places else len(tasks)

    def _heading(self, width: int) -> Text:
        summary = self.summary
        figures = f"{tasks_done(summary)}/{len(summary.tasks)} done  {clock(self.now - summary.started_at)}"
        figures += f"  {self.options.mode}"
        spend = format_usage(summary.usage)
        if len(f"{figures}  {spend}") > width and summary.usage.cost_usd is not None:
            spend = f"${summary.usage.cost_usd:.2f}"
        heading = Text.assemble((figures, "bold"))
        if spend:
            heading.append(f"  {spend}")
        plan = f"  {one_line(display_name(summary.plan))}"
        return heading.append(plan, "dim") if len(heading) + len(plan) <= width else heading

    def _task(self, task: TaskSummary, width: int, before_title: str = "") -> Text:
        state: str = task.status
        if task.id in self._current:
            state = "current"
        elif task.skipped:
            state = "skipped"
        mark, ascii_mark, style = _MARKS.get(state, _MARKS["pending"])
        notes = [state] if state in ("failed", "blocked", "held", "skipped") else []
        activity = self.activities.get(task.id)
        if activity and activity.wait and not activity.is_under_way:
            notes.append(wait_text(activity.wait))
        note = f" ({', '.join(notes)})" if notes else ""
        label = f" {one_line(task.id, 40)} {before_title}"
        # A long title gives way to the note, which the terminal's edge would otherwise cut off.
        title = one_line(task.title, max(_SHORTEST_TITLE, width - len(mark + label + note)))
        return Text.assemble(
            (mark if self.is_unicode else ascii_mark, style),
            (label + title, {"current": "bold", "already_done": "dim"}.get(state, "")),
            (note, style),
        )

    def _details(self, task: TaskSummary, log_lines: int) -> list[Text]:
        if not (activity := self._current.get(task.id)):
            return []
        lines = last_lines(Path(activity.log), log_lines) if activity.log and log_lines else []
        style = "yellow" if activity.outage or activity.wait else "cyan"
        return [
            Text.assemble((f"    {full_activity(activity, self.now)}", style)),
            *(Text(f"    | {line[:500].expandtabs(4)}", "dim") for line in lines),
        ]

    def _hints(self, width: int) -> Text:
        tasks = "hide" if self.options.list_is_open else "show"
        output = "latest" if self.options.full_output else "full"
        hints = f"t {tasks} tasks  o {output} output  m mode"
        if width >= 44:
            hints += "  s say"
        if width >= 57:
            hints += "  ctrl-c stop"
        return Text(hints, "dim")
