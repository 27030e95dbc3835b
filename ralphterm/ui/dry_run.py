"""Shows what a run would do, for `run --dry-run`."""

from collections.abc import Sequence

from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.plan.model import Task
from ralphterm.reports.hold_text import describe, why_not_approved
from ralphterm.run.approvals import why_held, why_maybe_moved
from ralphterm.run.config import RunConfig
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.text import counted, one_line
from ralphterm.ui.screen import Screen


def show_dry_run(config: RunConfig) -> None:
    assert isinstance(config, PlanRunConfig)
    screen = Screen(config.request.env, config.settings.as_json, config.secrets)
    graph = TaskGraph(config.plan.tasks, config.tasks)
    if kept_order := config.kept_order:
        graph.reorder(kept_order)
    if screen.as_json:
        screen.document(_document(config, graph))
        return
    screen.say(f"Dry run of {one_line(config.name)}: {counted(len(graph.tasks), 'task')} to run", "heading")
    for task in graph.tasks:
        screen.say(_task_line(task, graph, config.jobs))
    for name, value in _facts(config):
        if value:
            screen.say(f"{name}: " + "\n  | ".join(value.splitlines()))
    for warning in _warnings(config):
        screen.say(f"warning: {one_line(warning, 1000)}", "warning")
    screen.say("Nothing was started or changed.")


def _document(config: PlanRunConfig, graph: TaskGraph) -> dict[str, object]:
    return {
        "dry_run": True,
        "plan": config.name,
        "workspace": str(config.workspace.link) if config.workspace else None,
        "jobs": config.jobs,
        "jobs_reason": config.jobs_reason,
        "setup_commands": _setup_commands(config),
        "implementer": _implementer(config),
        "reviewers": [reviewer.label for reviewer in config.reviewers],
        "judge": _judge(config),
        "validation_commands": config.validation_commands or config.found_commands,
        "tasks": [
            {
                "id": task.id,
                "title": task.title,
                "checkpoint": task.checkpoint,
                "waits_for": graph.in_order(graph.needs[task.id]),
            }
            for task in graph.tasks
        ],
        "warnings": _warnings(config),
    }


def _task_line(task: Task, graph: TaskGraph, jobs: int) -> str:
    notes = ["checkpoint"] if task.checkpoint else []
    if jobs > 1:
        needs = graph.in_order(graph.needs[task.id])
        notes.append(f"after {one_line(', '.join(needs), 80)}" if needs else "waits for no task")
    line = f"  Task {task.id}: {one_line(task.title)}"
    return f"{line} ({'; '.join(notes)})" if notes else line


def _facts(config: PlanRunConfig) -> list[tuple[str, str | None]]:
    facts: list[tuple[str, str | None]] = []
    if config.jobs_reason:
        facts.append(("Jobs", f"{config.jobs}, because {config.jobs_reason}"))
    elif config.jobs > 1:
        facts.append(("Jobs", f"{config.jobs}, each task in a working copy of its own"))
    if planner := config.order_planner:
        facts.append(("Order", f"{planner.label} will be asked which tasks can run side by side"))
    if config.workspace:
        facts.append(("Workspace", f"{config.workspace.link} on {config.workspace.branch}"))
    if config.settings.sandbox:
        facts.append(("Sandbox", "on, with the network open"))
    facts += [("Setup", command) for command in _setup_commands(config)]
    facts.append(("Implementer", _implementer(config)))
    facts += [("Validation", command) for command in config.validation_commands]
    for found in config.found_commands:
        facts.append(("Validation", f"{found}, the project's own test command, required from its first pass"))
    facts += [("Reviewer", reviewer.label) for reviewer in config.reviewers]
    facts.append(("Judge of the acceptance criteria", _judge(config)))
    if config.settings.final_review:
        facts.append(("At the end", "a review of all of the plan's work"))
    facts += [("At the end", command) for command in config.settings.final_validate]
    if config.settings.archive:
        facts.append(("At the end", "the plan is archived"))
    if config.settings.pr:
        facts.append(("At the end", "a push, a pull request, and a wait for its checks"))
    return facts


def _setup_commands(config: PlanRunConfig) -> Sequence[str]:
    workspace = config.workspace
    is_unprepared = workspace and not (workspace.exists and workspace.state.stage == "prepared")
    return config.settings.workspace.setup if config.tasks and (is_unprepared or config.jobs > 1) else ()


def _implementer(config: PlanRunConfig) -> str | None:
    return None if config.settings.verify_only else config.implementer.label


def _judge(config: PlanRunConfig) -> str | None:
    return config.judge.label if "judge" in config.roles else None


def _warnings(config: PlanRunConfig) -> list[str]:
    warnings = [
        *config.warnings(),
        *dict.fromkeys(f"{each.cause} {each.remedy}".strip() for each in config.obstacles),
    ]
    state = config.mode.plan_store.read()
    if reason := why_held(config.settings, state, config.callers_plan.text, config.plan, set()):
        warnings.append(f"The plan would be held until it is approved, because {why_not_approved(reason)}.")
    if moved := why_maybe_moved(config.caller, config.settings, state):
        warnings.append(" ".join(describe(moved)))
    if config.settings.verify_only and len(config.tasks) > 1:
        warnings.append("--verify-only checks one of these tasks: the one that was begun, or else the first.")
    return warnings
