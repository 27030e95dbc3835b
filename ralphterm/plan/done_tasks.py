"""Finds out whether a task with no box is done, from what the plan says in it, above it or about it."""

from functools import cached_property

from ralphterm.plan.labels import Label
from ralphterm.plan.outline import Heading, Outline, enclosing
from ralphterm.plan.status import are_symbols_decoration, is_marked_done, status_says_done, task_row
from ralphterm.plan.tasks import FoundTask


class DoneMarks:
    """The status lines and marked titles of one plan."""

    def __init__(self, outline: Outline, tasks: list[FoundTask]) -> None:
        self._outline = outline
        self._tasks = tasks
        self._groups: dict[Heading, bool] = {}

    def says_done(self, task: FoundTask, lines: range) -> bool:
        """Return whether the task is marked done. Its status line decides, if it has one."""
        start = task.start
        if isinstance(start, Heading):
            lines = range(lines.start, min(lines.stop, self._next_heading[start]))
        if (status := self._status(lines[1:])) is not None:
            return status
        if is_marked_done(start.text, self._are_symbols_decoration):
            return True
        rows = [row for line in lines if (row := task_row(self._outline.source.bodies[line]))]
        if rows:
            return all(is_done for _, is_done in rows)
        if start.label.kind in ("task", "phase") and self._ticked_elsewhere.get(_key(start.label)):
            return True
        groups = (h for h in enclosing(task.section) if h.label.kind and h is not self._outline.title)
        group = next(groups, None)
        return group is not None and self._is_group_done(group)

    def _is_group_done(self, heading: Heading) -> bool:
        """Return whether a heading over tasks, such as a phase, is marked done."""
        if heading not in self._groups:
            status = self._status(range(heading.line + 1, self._next_heading[heading]))
            if status is None:
                status = is_marked_done(heading.text, self._are_symbols_decoration)
            self._groups[heading] = status
        return self._groups[heading]

    def _status(self, lines: range) -> bool | None:
        """Return whether all status lines among these say done, or None if there is none."""
        source = self._outline.source
        prose = (line for line in lines if line in self._outline.prose)
        # `- status: done` is more likely a field of some record that the task describes.
        written = (n for n in prose if not (source.has_bullet(n) and source.bodies[n].startswith("status")))
        found = [status_says_done(source.bodies[line]) for line in written]
        statuses = [status for status in found if status is not None]
        return all(statuses) if statuses else None

    @cached_property
    def _next_heading(self) -> dict[Heading, int]:
        headings = self._outline.headings
        stops = [*(heading.line for heading in headings[1:]), self._outline.source.last + 1]
        return dict(zip(headings, stops, strict=False))

    @cached_property
    def _are_symbols_decoration(self) -> bool:
        named = [h for h in self._outline.headings if h.label.kind and h is not self._outline.title]
        return are_symbols_decoration(each.text for each in [*named, *(task.start for task in self._tasks)])

    @cached_property
    def _ticked_elsewhere(self) -> dict[Label, bool]:
        """Return, by task or phase, whether all boxes outside the tasks that name it are ticked."""
        owned = {box for task in self._tasks for box in task.boxes}
        ticked: dict[Label, bool] = {}
        for item in self._outline.items:
            if item.step and item not in owned and item.label.kind in ("task", "phase"):
                key = _key(item.label)
                ticked[key] = ticked.get(key, True) and item.step.done
        return ticked


def _key(label: Label) -> Label:
    return Label(label.kind, label.id, label.title.casefold().rstrip("."))
