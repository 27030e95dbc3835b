"""Removes the validation commands from a draft that was written from an issue.

ralphterm runs those commands itself, as the user, so an issue's author must have no say in them.
"""

import re
from itertools import pairwise

from ralphterm.errors import Refusal
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.model import HEADING, Plan, Source, TasksBy
from ralphterm.plan.parse import parse_plan
from ralphterm.text import fenced

_LABEL = re.compile(r"(?i)[\W\d_]*validation[ _-]commands?")


def with_only_commands(plan: Plan, allowed: tuple[str, ...], tasks_by: TasksBy | None) -> Plan:
    """Return the plan with the `allowed` commands, which a person wrote, in place of its own.

    Refuse a draft that would change in any other way.
    """
    if plan.validation_commands == allowed:
        return plan
    text = _without_commands(plan)
    if allowed:
        text += "\n## Validation Commands\n" + "".join(f"\n{fenced(each, 'sh')}\n" for each in allowed)
    cleaned = parse_plan(text, tasks_by, "the draft")
    if cleaned.validation_commands != allowed or _work_of(cleaned) != _work_of(plan):
        raise Refusal(
            "A plan for an issue may have no validation commands of the planner's.", "Leave them out."
        )
    return cleaned


def _without_commands(plan: Plan) -> str:
    """Return the text without each Validation Commands section, and its subsections that hold commands."""
    source = Source(plan.text)
    hidden = pair_fences(source).lines()
    visible = [line for line in range(1, source.last + 1) if line not in hidden]
    work = {line for task in plan.tasks for line in (task.line, *(step.line for step in task.steps))}
    labels = {line for line in visible if line not in work and _LABEL.match(source.bodies[line])}
    headings = {line for line in visible if HEADING.match(source.bodies[line])}
    commands = [command.partition("\n")[0] for command in plan.validation_commands]
    kept, is_dropped = [], False
    for start, stop in pairwise(sorted({1, source.last + 1} | work | labels | headings)):
        part = "\n".join(source.written[start:stop])
        continues = is_dropped and start not in work and any(command in part for command in commands)
        is_dropped = start in labels or (continues and "criteri" not in source.lines[start].lower())
        if not is_dropped:
            kept.append(part)
    return "\n".join(kept).strip("\n") + "\n"


def _work_of(plan: Plan) -> object:
    tasks = [(task.title, task.depends_on, [step.text for step in task.steps]) for task in plan.tasks]
    return tasks, plan.criteria
