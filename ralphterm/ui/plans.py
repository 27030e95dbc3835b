"""Shows plans: the list, how one was read, and a diff that waits for sign-off."""

from pathlib import Path
from typing import Any, NamedTuple

from ralphterm.features.plan_review.listing import PlanInfo
from ralphterm.git.patches import without_binary_data
from ralphterm.plan.manual_steps import manual_steps
from ralphterm.plan.model import Check, Plan, Task
from ralphterm.text import diff_lines, one_line, printable
from ralphterm.ui.screen import Screen, StyledLine, show_table

_MAX_NAMED = 12
_DIFF_TONES = {"+": "good", "-": "removed", "@": "quote", "d": "heading"}
_MOST_DIFF_LINES = 2000
_NO_COMMANDS = "None in the plan. A run takes those of the config, or else the project's own test command."


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "tasks_by": plan.tasks_by,
        "rule": plan.rule,
        "validation_commands": list(plan.validation_commands),
        "criteria": list(plan.criteria),
        "checks": [check._asdict() for check in plan.checks],
        "unowned_boxes": list(plan.unowned_boxes),
        "manual_steps": [step._asdict() for step in manual_steps(plan)],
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
                "checks": [check._asdict() for check in task.checks],
            }
            for task in plan.tasks
        ],
    }


class PlanParts(NamedTuple):
    """The lines that show how a plan was read, by subject."""

    heading: list[StyledLine]
    tasks: list[StyledLine]
    validation: list[StyledLine]
    criteria: list[StyledLine]
    warnings: list[StyledLine]


def plan_lines(plan: Plan, name: str) -> list[StyledLine]:
    """Return the lines that show how the plan was read: its tasks, commands, criteria and notices."""
    return [line for part in plan_parts(plan, name) for line in part]


def plan_parts(plan: Plan, name: str) -> PlanParts:
    total = len(plan.tasks)
    pending = sum(task.pending for task in plan.tasks)
    width = max((len(task.id) for task in plan.tasks), default=0)
    flag = f" (--tasks-by {plan.tasks_by})" if plan.tasks_by else ""
    heading = [
        [
            (_join_lines(name), "bold"),
            (f": {total:,} {'task' if total == 1 else 'tasks'}, {pending:,} pending", ""),
        ],
        [(f"Read with {plan.rule} as a task{flag}.", "dim")],
    ]
    tasks = [[], *(_task_line(task, width) for task in plan.tasks)]
    commands = [line for command in plan.validation_commands for line in _command_lines(command)]
    validation = _section("Validation", commands or [_NO_COMMANDS])
    criteria = _section("Acceptance criteria", [f"{n}. {text}" for n, text in enumerate(plan.criteria, 1)])
    checks = [_check_line(check) for check in plan.checks]
    checks += [f"Task {task.id}: {_check_line(check)}" for task in plan.tasks for check in task.checks]
    criteria += _section("Checks that the agents are given, and that are not run", checks)
    steps = [f"line {step.line}, task {step.task_id}: {step.text}" for step in manual_steps(plan)]
    warnings = _section("Steps for a person, which ralphterm does not tick", steps, "bold yellow")
    if plan.unowned_boxes:
        noun = "line" if len(plan.unowned_boxes) == 1 else "lines"
        where = f"{noun} {', '.join(map(str, plan.unowned_boxes))}"
        warnings += _section("Open boxes that belong to no task, and are not run", [where], "bold yellow")
    warnings += _section("Notices", list(plan.notices), "bold yellow")
    return PlanParts(heading, tasks, validation, criteria, warnings)


def _task_line(task: Task, width: int) -> StyledLine:
    details = [f"line {task.line}"]
    if len(task.steps) > 1:
        details.append(f"{sum(step.done for step in task.steps)} of {len(task.steps)} boxes ticked")
    if task.checkpoint and not task.is_marked:
        details.append("checkpoint inferred from its words")
    if task.depends_on:
        named = ", ".join(task.depends_on[:_MAX_NAMED])
        if len(task.depends_on) > _MAX_NAMED:
            named += f" and {len(task.depends_on) - _MAX_NAMED} more"
        details.append(f"after {named}")
    return [
        ("  pending  ", "cyan") if task.pending else ("  done     ", "green"),
        (task.id.ljust(width), "bold"),
        (f"  {_join_lines(task.title)}", ""),
        (" [checkpoint]" if task.checkpoint else "", "yellow"),
        (f"  ({'; '.join(details)})", "dim"),
    ]


def _check_line(check: Check) -> str:
    return f"{one_line(check.title, 60)} (line {check.line})"


def _command_lines(command: str) -> list[str]:
    first, *rest = command.split("\n")
    return [f"$ {first.removeprefix('$ ')}", *(f"| {line}" for line in rest)]


def _section(title: str, entries: list[str], style: str = "bold") -> list[StyledLine]:
    return [[], [(title, style)], *([(f"  {_join_lines(e)}", "")] for e in entries)] if entries else []


def _join_lines(text: str) -> str:
    return printable(text).replace("\n", " ")


def show_plans(plans: list[PlanInfo], screen: Screen) -> None:
    if screen.as_json:
        screen.document([plan._asdict() for plan in plans])
    elif not plans:
        screen.say("There is no plan in docs/plans/. `ralphterm plan new REQUEST` drafts one.")
    else:
        rows = [
            (
                plan.status,
                f"{plan.done}/{plan.tasks}"
                + "".join(f", +{done} in {name}" for name, done in plan.done_in_workspaces.items()),
                str(plan.comments),
                one_line(plan.path),
                one_line(plan.problem or plan.title),
            )
            for plan in plans
        ]
        show_table(screen, ("STATUS", "DONE", "COMMENTS", "PLAN", "TITLE"), rows)


def show_patch(screen: Screen, path: Path) -> None:
    lines = diff_lines(
        without_binary_data(path.read_bytes()).decode(errors="replace") or "The diff is empty."
    )
    for line in lines[:_MOST_DIFF_LINES]:
        screen.say(line, _DIFF_TONES.get(line[:1], "plain"))
    if len(lines) > _MOST_DIFF_LINES:
        screen.say(f"{len(lines) - _MOST_DIFF_LINES:,} more lines are in {path}", "warning")
