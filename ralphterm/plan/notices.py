"""Points out what looks like work but is not run, and refuses a plan whose markup hides a task."""

import re
from collections.abc import Iterator, Sequence

from ralphterm.errors import Refusal
from ralphterm.plan.boxes import MISTYPED_BOX
from ralphterm.plan.coverage import idle_phases
from ralphterm.plan.fences import FENCE, Fences, could_close
from ralphterm.plan.labels import read_label
from ralphterm.plan.model import HEADING, Plan, Source, Task
from ralphterm.plan.outline import Item, Outline, Verbatim
from ralphterm.plan.status import is_marked_done, status_says_done
from ralphterm.plan.tasks import FoundTasks
from ralphterm.plan.topics import NEVER_WORK, is_open_list
from ralphterm.text import list_lines, one_line

_ALMOST_HEADING = re.compile(r"(?i)(?:#{1,6} ?|\*\*)task ?[0-9]")
_COLOUR_CODES = re.compile(r"\s*(?:\x1b\[[0-9;]*m)+")
_CHECKS_NAMED = 3


def refuse_hidden_tasks(outline: Outline, found: FoundTasks, fences: Fences, name: str) -> None:
    """Refuse a plan in which a fence or comment that was left open hides a task."""
    kinds = {"task"} | {each.label.kind for each in found.tasks if each.label.kind}
    boxes_are_tasks = found.tasks_by == "box" or not found.tasks
    source = outline.source
    ids = {each.label.id for each in found.tasks}
    for block in outline.verbatim:
        left_open = _is_left_open(source, block, fences)
        # A missing closing line shifts every later pair, and only the last fence is seen to be open.
        if not left_open and (fences.balanced or block.kind != "fence"):
            continue
        for line in block.content:
            body = source.bodies[line]
            label = read_label(body if HEADING.match(body) else "")
            # One `#` and a number is more likely a comment in a script.
            is_heading = label.kind in kinds and (label.kind == "task" or body.startswith("##"))
            is_task = is_heading and (left_open or label.id not in ids)
            if is_task or (boxes_are_tasks and source.has_box(line)):
                raise Refusal(
                    f"The {block.kind} on line {block.line} of {name} is not closed, "
                    f"and hides the task on line {line}.",
                    "Close it." if block.kind == "comment" else "Close it, or make an outer fence longer.",
                )


def refuse_colour_codes(outline: Outline, name: str) -> None:
    """Refuse a plan that was copied from a terminal, where a colour code hides a heading or a list item."""
    source = outline.source
    if "\x1b" not in source.text:
        return
    for line in outline.prose:
        if found := _COLOUR_CODES.match(source.bodies[line]):
            rest = Source(source.prefixes[line] + source.bodies[line][found.end() :])
            if rest.has_bullet(1) or rest.has_box(1) or HEADING.match(rest.bodies[1]):
                raise Refusal(
                    f"Line {line} of {name} begins with a terminal's colour code, which hides what it is.",
                    "Remove the colour codes.",
                )


def reading_notices(
    outline: Outline, found: FoundTasks, fences: Fences, used_lines: set[int]
) -> Iterator[str]:
    """Yield a sentence for each kind of text that looks like work or validation, and is not run.

    `used_lines` are those of tasks and of validation commands.
    """
    source = outline.source
    for block in outline.verbatim:
        hidden = [line for line in block.content if source.has_box(line)]
        if hidden and _is_left_open(source, block, fences):
            yield (
                f"The {block.kind} on line {block.line} is not closed, and hides boxes: {list_lines(hidden)}."
            )
        elif hidden and block.kind in ("indented", "html"):
            where = "indented as code" if block.kind == "indented" else "in HTML with no blank line above"
            yield f"Boxes that are {where} are not work: {list_lines(hidden)}."
    if nested := [span[0] for span in fences.spans if not fences.inner.isdisjoint(span)]:
        yield f"Fences that hold others of the same length are read as whole examples: {list_lines(nested)}."
    prose = [line for line in outline.prose if not source.has_box(line)]
    if lines := [line for line in prose if MISTYPED_BOX.match(source.bodies[line])]:
        yield f"These are not read as boxes, which are written `- [ ] Text`: {list_lines(lines)}."
    html = (line for block in outline.verbatim if block.kind == "html" for line in block.content)
    lines = [line for line in sorted([*prose, *html]) if _ALMOST_HEADING.match(source.lines[line])]
    if lines and found.tasks_by == "heading":
        yield f"These are not tasks, as a heading needs `#` and a space, outside HTML: {list_lines(lines)}."
    if lines := [heading.line for heading in idle_phases(outline, found, used_lines)]:
        yield f"These headings look like work, but no task is at or under them: {list_lines(lines)}."
    if lines := _sections_passed_over(outline, found, used_lines):
        yield f"These numbered sections are not tasks, as their titles ask for no work: {list_lines(lines)}."


def left_out_steps(outline: Outline, tasks: Sequence[Task], used_lines: set[int]) -> list[Item]:
    """Return the open items under Next Steps or the like that are in no task.

    A list under Remaining or To do often repeats the open tasks, so it counts only once there are none.
    """
    is_finished = not any(task.pending for task in tasks)

    def is_left_out(item: Item) -> bool:
        if (item.step and item.step.done) or item.parent or item.line in used_lines:
            return False
        above = outline.caption_over(item.line) or (item.heading and item.heading.label)
        is_left = outline.nearest_topic(item.line) == "next" or (
            is_finished and above and is_open_list(above.title)
        )
        is_work = outline.topics_at(item.line).isdisjoint({*NEVER_WORK, "checks"})
        return bool(is_left) and is_work and not is_marked_done(item.text)

    return list(filter(is_left_out, outline.items))


def step_notices(left_out: Sequence[Item]) -> Iterator[str]:
    """Yield a sentence for those of the steps that have no box. A run points out open boxes itself."""
    if lines := [item.line for item in left_out if not item.step]:
        yield f"These steps are in no task, and are not run: {list_lines(lines)}."


def calls_itself_done(outline: Outline, used_lines: set[int]) -> bool:
    """Return whether a status line that belongs to no task or phase says done."""
    lines = (
        line for line in outline.prose.keys() - used_lines if status_says_done(outline.source.bodies[line])
    )
    return any(
        not heading or heading is outline.title or not heading.label.kind
        for heading in map(outline.heading_over, lines)
    )


def status_notices(outline: Outline, plan: Plan) -> Iterator[str]:
    """Yield a sentence where words, and not boxes, say that work is done."""
    if lines := [task.line for task in plan.tasks if _is_done_with_no_box(task, plan)]:
        yield f"These tasks have no box, and count as done because they are marked so: {list_lines(lines)}."
    if all(task.pending for task in plan.tasks):
        preface = range(1, outline.headings[1].line if len(outline.headings) > 1 else 0)
        above = plan.tasks[0].line if plan.tasks_by != "file" else preface.stop
        if line := next((n for n in preface if n < above and status_says_done(outline.source.bodies[n])), 0):
            yield f"Line {line} says that the plan is done, but no task is marked so, and all are pending."


def _is_done_with_no_box(task: Task, plan: Plan) -> bool:
    return not task.pending and not task.steps and plan.tasks_by != "file"


def check_notices(plan: Plan) -> Iterator[str]:
    """Yield a sentence for the plan's checks, and one for those of its pending tasks."""
    if plan.checks:
        named = [
            f'"{one_line(check.title, 60)}" (line {check.line})' for check in plan.checks[:_CHECKS_NAMED]
        ]
        if others := [check.line for check in plan.checks[_CHECKS_NAMED:]]:
            named.append(list_lines(others))
        yield (
            f"What is under {', '.join(named)} is not run, but given to the agents to check. "
            'Only commands under "Validation Commands" are run.'
        )
    if lines := [check.line for task in plan.tasks if task.pending for check in task.checks]:
        yield f"The tasks' own checks are not run, but given to the agents to check: {list_lines(lines)}."


def _sections_passed_over(outline: Outline, found: FoundTasks, used_lines: set[int]) -> list[int]:
    """Return the lines of the numbered headings beside the tasks that are no tasks, and have no topic."""
    if not found.are_steps:
        return []
    sections = {each.section for each in found.tasks if each.label.kind == "number"}
    return [
        heading.line
        for heading in outline.headings
        if heading.label.kind == "number"
        and heading.parent in sections
        and not heading.topic
        and used_lines.isdisjoint(range(heading.line, heading.stop))
    ]


def _is_left_open(source: Source, block: Verbatim, fences: Fences) -> bool:
    if not block.closed:
        return True
    # A fence that was never closed ends where the next one does, and has that one's opening inside it.
    opening = FENCE.match(source.bodies[block.line]) if block.kind == "fence" else None
    return opening is not None and any(
        line not in fences.inner and could_close(source, line, block.line, opening[0])
        for line in block.content
    )
