"""Records the steps that a plan's run leaves for a person, and holds the run for them."""

from collections.abc import Collection
from contextlib import suppress

from ralphterm.errors import HoldReason, Refusal, Why
from ralphterm.events import StepForPerson, StepsLeft, TaskEnded
from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.files import shown
from ralphterm.plan.manual_steps import manual_steps_of
from ralphterm.plan.model import Plan, Task
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.reports.hold_text import held_for
from ralphterm.run.context import RunContext
from ralphterm.run.plan_file import PlanFile


def announce_waiting_tasks(run: RunContext, config: PlanRunConfig) -> None:
    """Record the tasks that no agent will work on, since only steps for a person are open in them."""
    to_run = {task.id for task in config.tasks}
    for task in config.plan.tasks:
        if task.pending and not task.needs_agent and task.id not in {*to_run, *config.settings.skip}:
            announce_waiting_task(run, task)
    _record(run, config, config.plan, ())


def announce_waiting_task(run: RunContext, task: Task) -> None:
    reason = f"Task {task.id} has only steps for a person left."
    run.records.emit(TaskEnded(task_id=task.id, status="held", reason=reason))


def record_manual_steps(run: RunContext, config: PlanRunConfig, file: PlanFile) -> None:
    """Record the steps that wait for a person, now that the run's tasks have ended."""
    if not run.target.checkout.exists:
        return
    plan, summary = None, run.records.summary
    if file.path.exists() and file.path.read_bytes() != file.text.encode():
        with suppress(Refusal):
            plan = read_plan(file.path, file.tasks_by)
    elif not (
        file.has_left_steps or any(task.status == "held" for task in summary.tasks) or summary.manual_steps
    ):
        return
    plan = plan or parse_plan(file.text, file.tasks_by, file.name)
    accepted = {task.id for task in summary.tasks if task.status == "accepted"}
    _record(run, config, config.with_left_steps(plan), accepted)


def hold_for_manual_steps(run: RunContext, config: PlanRunConfig) -> None:
    """Raise Held if a step waits for a person, unless the run was for one other task of several."""
    summary = run.records.summary
    waiting = {step.task_id for step in summary.manual_steps}
    asked_for = {task.id for task in summary.tasks if task.status == "accepted"} | {config.settings.task}
    is_for_others = config.settings.task and summary.open_tasks - waiting and not waiting & asked_for
    if waiting and not is_for_others:
        # The lines are those of the copy that was run.
        root = config.workspace.link if config.workspace else config.caller.root
        path = shown(root / config.name, config.request.cwd)
        steps = summary.manual_steps
        names = [
            f"{step.text} (the implementer: {step.remark})" if step.remark else step.text for step in steps
        ]
        why: Why = "manual" if all(step.has_box for step in steps) else "manual-without-box"
        raise held_for([HoldReason(why, None, path, names, lines=[step.line for step in steps])])


def _record(run: RunContext, config: PlanRunConfig, plan: Plan, accepted: Collection[str]) -> None:
    steps = [
        StepForPerson(**step._asdict())
        for task in plan.tasks
        if (task.id in accepted or not task.needs_agent) and task.id not in config.settings.skip
        for step in manual_steps_of(task)
    ]
    if steps != run.records.summary.manual_steps:
        run.records.emit(StepsLeft(steps=steps))
