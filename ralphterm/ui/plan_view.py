"""Shows how a plan was read, to programs and to people."""

from typing import Any

from rich.text import Text

from ralphterm.plan.model import Plan, Task
from ralphterm.text import printable

_MAX_NAMED = 12


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "tasks_by": plan.tasks_by,
        "rule": plan.rule,
        "validation_commands": list(plan.validation_commands),
        "criteria": list(plan.criteria),
        "unowned_boxes": list(plan.unowned_boxes),
        "notices": list(plan.notices),
        "tasks": [
            {
                "id": task.id,
                "title": task.title,
                "line": task.line,
                "pending": task.pending,
                "depends_on": list(task.depends_on),
                "checkpoint": task.checkpoint,
                "boxes": [step.line for step in task.steps],
            }
            for task in plan.tasks
        ],
    }


def plan_lines(plan: Plan, name: str) -> list[Text]:
    total, pending = len(plan.tasks), sum(task.pending for task in plan.tasks)
    width = max((len(task.id) for task in plan.tasks), default=0)
    lines = [
        Text.assemble(
            (_one_line(name), "bold"), f": {total:,} task{'s' * (total != 1)}, {pending:,} pending"
        ),
        Text(f"Read with {plan.rule} as a task (--tasks-by {plan.tasks_by}).", "dim"),
        Text(),
        *(_task_line(task, width) for task in plan.tasks),
    ]
    commands = [line for command in plan.validation_commands for line in _command_lines(command)]
    lines += _section("Validation", commands or ["None in the plan."])
    lines += _section("Acceptance criteria", [f"{n}. {text}" for n, text in enumerate(plan.criteria, 1)])
    if plan.unowned_boxes:
        where = f"line{'s' * (len(plan.unowned_boxes) > 1)} {', '.join(map(str, plan.unowned_boxes))}"
        lines += _section("Open boxes that belong to no task, and are not run", [where], "bold yellow")
    return lines + _section("Notices", list(plan.notices), "bold yellow")


def _task_line(task: Task, width: int) -> Text:
    details = [f"line {task.line}"]
    if len(task.steps) > 1:
        details.append(f"{sum(step.done for step in task.steps)} of {len(task.steps)} boxes ticked")
    if task.depends_on:
        more = len(task.depends_on) - _MAX_NAMED
        details.append(f"after {', '.join(task.depends_on[:_MAX_NAMED])}{f' and {more} more' * (more > 0)}")
    return Text.assemble(
        ("  pending  ", "cyan") if task.pending else ("  done     ", "green"),
        (task.id.ljust(width), "bold"),
        f"  {_one_line(task.title)}",
        (" [checkpoint]" * task.checkpoint, "yellow"),
        (f"  ({'; '.join(details)})", "dim"),
    )


def _command_lines(command: str) -> list[str]:
    first, *rest = command.split("\n")
    return [f"$ {first.removeprefix('$ ')}", *(f"| {line}" for line in rest)]


def _section(title: str, entries: list[str], style: str = "bold") -> list[Text]:
    return [Text(), Text(title, style), *(Text(f"  {_one_line(e)}") for e in entries)] if entries else []


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
