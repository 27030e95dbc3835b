"""Edits one step of a plan, and keeps every other byte."""

import re

from ralphterm.errors import Refusal
from ralphterm.plan.boxes import NEW_BOX
from ralphterm.plan.labels import flags
from ralphterm.plan.model import LINE_END, Plan, Source, Task


def add_step(plan: Plan, line: int, text: str) -> str:
    """Return the plan's text with a new step below the one on this line, or last in the line's task."""
    source, task = Source(plan.text), _task_at(plan, line)
    steps = [step.line for step in task.steps]
    neighbour = line if line in steps else max(steps, default=0)
    prefix = source.prefixes[neighbour] if neighbour else "- "
    end = source.end_of(_last_line_of(source, neighbour) if neighbour else task.last_line)
    line_end = found[0] if (found := LINE_END.search(plan.text)) else "\n"
    return f"{plan.text[:end]}{line_end}{prefix}{NEW_BOX} {_one_line(text)}{plan.text[end:]}"


def edit_step(plan: Plan, line: int, text: str) -> str:
    """Return the plan's text with the step on this line replaced by a new one, which is open."""
    source = Source(plan.text)
    _require_step(source, line)
    start = source.starts[line] + len(source.prefixes[line])
    return f"{plan.text[:start]}{NEW_BOX} {_one_line(text)}{plan.text[source.end_of(line) :]}"


def drop_step(plan: Plan, line: int) -> str:
    """Return the plan's text without the step on this line, and the lines nested in it."""
    source = Source(plan.text)
    _require_step(source, line)
    end = source.start_of_next(_last_line_of(source, line))
    return plan.text[: source.starts[line]] + plan.text[end:]


def mark_checkpoint(plan: Plan, line: int) -> str:
    """Return the plan's text with the task that this line is in marked as a checkpoint."""
    source, task = Source(plan.text), _task_at(plan, line)
    if "checkpoint" in flags(source.bodies[task.line]):
        return plan.text
    words = re.sub(r"(?:[ \t]+#+)?[ \t]*$", "", source.lines[task.line])
    end = source.starts[task.line] + len(words)
    return f"{plan.text[:end]} [checkpoint]{plan.text[end:]}"


def edited_task(plan: Plan, edited: str) -> tuple[Task, str] | None:
    """Return the one task in which the edited text differs from the plan's, with its new lines."""
    source, text = Source(plan.text), plan.text
    pairs = enumerate(zip(text, edited, strict=False))
    same = next((index for index, (old, new) in pairs if old != new), min(len(text), len(edited)))
    for task in plan.tasks:
        start, end = _span(source, task)
        new_end = end + len(edited) - len(text)
        if start <= min(same, new_end) and edited[new_end:] == text[end:]:
            return task, edited[start:new_end]
    return None


def replace_task(plan: Plan, task: Task, new_lines: str) -> str:
    """Return the plan's text with these lines in place of the task's."""
    start, end = _span(Source(plan.text), task)
    line_end = plan.text[start:end].removeprefix(plan.text[start:end].rstrip("\r\n"))
    if new_lines and not new_lines.endswith(("\r", "\n")):
        new_lines += line_end
    return plan.text[:start] + new_lines + plan.text[end:]


def _span(source: Source, task: Task) -> tuple[int, int]:
    """Return where the task's lines begin and end in the text, with the last line end."""
    return source.starts[task.line], source.start_of_next(task.last_line)


def step_text(text: str, line: int) -> str | None:
    """Return the words of the step on this line, if there is one."""
    source = Source(text)
    if 0 < line <= source.last and source.has_box(line):
        return source.text_after_box(line)
    return None


def _task_at(plan: Plan, line: int) -> Task:
    for task in plan.tasks:
        if task.line <= line <= task.last_line:
            return task
    raise Refusal(f"Line {line} is in no task.", "`ralphterm plan show` gives each task's line.")


def _require_step(source: Source, line: int) -> None:
    if step_text(source.text, line) is None:
        raise Refusal(f"Line {line} is not a step.", "Give the line of a `- [ ]` box.")


def _last_line_of(source: Source, line: int) -> int:
    """Return the last line that is nested in this one, or the line itself."""

    def margin(number: int) -> int:
        text = source.lines[number].expandtabs(4)
        return len(text) - len(text.lstrip())

    last = line
    for later in range(line + 1, source.last + 1):
        if source.lines[later].strip():
            if margin(later) <= margin(line):
                break
            last = later
    return last


def _one_line(text: str) -> str:
    if not text.strip():
        raise Refusal("The step has no text.", "Say what is to be done, or drop the step.")
    return " ".join(text.split())
