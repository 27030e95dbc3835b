"""Ticks and opens the boxes in a plan's text.

No other module changes a box. Each function here returns the new text, and keeps every other byte.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from ralphterm.plan.boxes import (
    ADDED_LINE_PATTERN,
    ADDED_STEP,
    Box,
    all_boxes,
    as_typed,
    mark_when,
)
from ralphterm.plan.matching import is_part_of, plain_words, tasks_ahead
from ralphterm.plan.model import LINE_END, Plan, Step, Task
from ralphterm.secrets import unredacted


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


def tick(plan: Plan, task_ids: Collection[str]) -> str:
    """Return the plan's text with these tasks ticked. A task with no box gets one below its title."""
    return _apply(plan.text, (edit for task in _tasks(plan, task_ids) for edit in _tick_task(plan, task)))


def tick_accepted(plan: Plan, accepted: Iterable[tuple[Task, str, Mapping[str, str]]]) -> str:
    """Return the plan's text with these tasks ticked, except for the steps that are for a person.

    Each task comes with its text as it was implemented, and with the steps that it left.
    """
    edits: list[_Edit] = []
    for task, earlier_text, left in accepted:
        by_wording = [step for step in task.steps if step.manual != "no"]
        staying = {*by_wording, *steps_to_leave(task, earlier_text, left)}
        is_left = ADDED_STEP in left or (bool(left) and not task.steps)
        edits += _tick_task(plan, task, staying, adds_open_line=is_left)
    return _apply(plan.text, edits)


def steps_to_leave(task: Task, earlier_text: str, left: Mapping[str, str]) -> dict[Step, str]:
    """Return the task's steps that `left` has by their earlier wording, each with its value there."""
    unchanged = _earlier_boxes(list(task.steps), earlier_text) if left else {}
    left = {unredacted(text, (step.text for step in task.steps)): remark for text, remark in left.items()}
    return {
        step: remark
        for step in task.steps
        for text, remark in left.items()
        if step.text == text or (step not in unchanged and is_part_of(step.text, text))
    }


def untick(plan: Plan, task_ids: Collection[str], earlier_texts: Mapping[str, str] | None = None) -> str:
    """Return the plan's text with these tasks open again, and without the box that `tick` added to any.

    `earlier_texts` has, by id, how a task read before it was ticked. Its boxes then get their old marks back.
    """
    edits: list[_Edit] = []
    for task in _tasks(plan, task_ids):
        edits += _untick_task(plan, task, (earlier_texts or {}).get(task.id, ""))
    return _apply(plan.text, edits)


def untick_all(plan: Plan) -> str:
    """Return the plan's text with every task open."""
    return untick(plan, [task.id for task in plan.tasks])


def carry_ticks(source: Plan, target: Plan, task_ids: Collection[str] | None = None) -> str:
    """Return the target's text, with the tasks ticked that are done in the source, or those with these ids.

    Steps that wait for a person in the source stay open.
    """
    edits: list[_Edit] = []
    for old, new in tasks_ahead(source, target):
        if task_ids is None or new.id in task_ids:
            # In doubt a step stays open, so only those are ticked that read the same.
            ticked = {plain_words(step.text) for step in old.steps if step.done}
            ticked -= {plain_words(step.text) for step in old.steps if not step.done}
            staying = [step for step in new.steps if old.pending and plain_words(step.text) not in ticked]
            if new.steps or old.steps or not old.pending:
                is_left = old.pending and plain_words(ADDED_STEP) not in ticked
                edits += _tick_task(target, new, staying, adds_open_line=is_left)
    return _apply(target.text, edits)


def merge_boxes(source: str, target: str) -> str | None:
    """Return the target with the source's ticks too, or None if they differ in more than their ticks."""
    if open_all_boxes(source) != open_all_boxes(target):
        return None
    edits = [
        _set_mark(ours.mark_offset, ours.mark, theirs.mark)
        for theirs, ours in zip(all_boxes(source), all_boxes(target), strict=True)
        if theirs.is_ticked and not ours.is_ticked
    ]
    return _apply(target, edits)


def count_ticks(plan: bytes) -> int:
    """Return how many ticked boxes a file has, without parsing it."""
    return sum(box.is_ticked for box in all_boxes(plan.decode(errors="replace")))


def open_all_boxes(text: str) -> str:
    """Return the text with every box open, whether or not it is part of a task."""
    return _apply(
        text, (_set_state(text, box.mark_offset, box.mark, ticked=False) for box in all_boxes(text))
    )


def _tasks(plan: Plan, task_ids: Collection[str]) -> list[Task]:
    wanted = set(task_ids)
    return [task for task in plan.tasks if task.id in wanted]


def _tick_task(
    plan: Plan, task: Task, staying_open: Collection[Step] = (), adds_open_line: bool = False
) -> list[_Edit]:
    steps = [step for step in task.steps if not (step.done or step in staying_open)]
    edits = [_set_state(plan.text, step.offset, step.mark, ticked=True) for step in steps]
    if task.line_to_add and task.pending:
        edits.append(_add_line(plan, task, is_open=adds_open_line))
    return edits


def _untick_task(plan: Plan, task: Task, earlier_text: str) -> Iterator[_Edit]:
    steps = list(task.steps)
    if not steps and not task.pending:
        # Only a box outweighs the words that say that it is done.
        yield _add_line(plan, task, is_open=True)
    added = None if ADDED_STEP in earlier_text or task.has_done_status else _added_line(plan, task)
    if added:
        yield _Edit(added.start, added.stop, "")
        steps = [step for step in steps if step.offset not in added]
    earlier = _earlier_boxes(steps, earlier_text)
    # The task must end up open, even if all the steps that it has now were ticked from the start.
    if not added and all(step.done and step in earlier and earlier[step].is_ticked for step in steps):
        earlier = {}
    for step in steps:
        if step.done and step in earlier:
            yield _set_mark(step.offset, step.mark, earlier[step].mark)
        elif step.done:
            yield _set_state(plan.text, step.offset, step.mark, ticked=False)


def _added_line(plan: Plan, task: Task) -> range | None:
    """Return the offsets of the line that `tick` added to the task, unless someone has written more on it."""
    found = ADDED_LINE_PATTERN.match(plan.text, task.heading_end)
    if not found:
        return None
    line_end = LINE_END.search(plan.text, found.end())
    rest = plan.text[found.end() : line_end.start() if line_end else None]
    return None if rest.strip() else range(*found.span())


def _earlier_boxes(steps: list[Step], earlier_text: str) -> dict[Step, Box]:
    """Return the box that each step had in the earlier text. Steps that read the same pair up in order."""
    boxes_by_text: dict[str, list[Box]] = {}
    text = as_typed(earlier_text)
    reached = 0
    for box in all_boxes(text, among_symbols=True):
        if box.start >= reached:
            line_end = LINE_END.search(text, box.end)
            reached = line_end.start() if line_end else len(text)
            words = unredacted(text[box.end : reached].strip(), (step.text for step in steps))
            boxes_by_text.setdefault(words, []).append(box)
    return {step: boxes_by_text[step.text].pop(0) for step in steps if boxes_by_text.get(step.text)}


def _add_line(plan: Plan, task: Task, *, is_open: bool) -> _Edit:
    line = open_all_boxes(task.line_to_add) if is_open else task.line_to_add
    found = LINE_END.match(plan.text, task.heading_end) or LINE_END.search(plan.text)
    return _Edit(task.heading_end, task.heading_end, (found[0] if found else "\n") + line)


def _set_state(text: str, offset: int, mark: str, *, ticked: bool) -> _Edit:
    return _set_mark(offset, mark, mark_when(mark, text, offset, ticked=ticked))


def _set_mark(offset: int, old: str, new: str) -> _Edit:
    return _Edit(offset, offset + len(old), new)


def _apply(text: str, edits: Iterable[_Edit]) -> str:
    pieces = []
    position = 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])
