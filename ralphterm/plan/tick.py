"""Records finished tasks in a plan's text, and changes nothing else in it."""

import re
from collections.abc import Collection

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.matching import match_task, same_work
from ralphterm.plan.model import ADDED_STEP, Plan
from ralphterm.plan.source import LINE_END

__all__ = ["carry_ticks", "match_task", "tick", "untick"]

ADDED_LINE = lazy_pattern(rf"(?:\r\n|\r|\n)- \[x\] {re.escape(ADDED_STEP)}")


def tick(plan: Plan, task_ids: Collection[str]) -> str:
    """The plan's text with these tasks ticked. It works by offsets, and does not parse again."""
    wanted = set(task_ids)
    text = plan.text
    edits: list[tuple[int, int, str]] = []
    for task in plan.tasks:
        if task.id not in wanted:
            continue
        edits += [(step.offset, step.offset + 1, "x") for step in task.steps if not step.done]
        if not task.steps:
            found = LINE_END.match(text, task.heading_end) or LINE_END.search(text)
            line_end = found[0] if found else "\n"
            edits.append((task.heading_end, task.heading_end, f"{line_end}- [x] {ADDED_STEP}"))
    return _edited(text, edits)


def untick(plan: Plan, task_ids: Collection[str]) -> str:
    """The plan's text with these tasks open again, and without any box that `tick` added to them."""
    edits: list[tuple[int, int, str]] = []
    for task in plan.tasks:
        if task.id not in task_ids:
            continue
        if len(task.steps) == 1 and (added := ADDED_LINE.match(plan.text, task.heading_end)):
            edits.append((*added.span(), ""))
        else:
            edits += [(step.offset, step.offset + 1, " ") for step in task.steps if step.done]
    return _edited(plan.text, edits)


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def carry_ticks(source: Plan, target: Plan) -> str:
    """The target's text, with the tasks ticked that are done in the source."""
    return tick(target, [new.id for old, new in same_work(source, target) if not old.pending])
