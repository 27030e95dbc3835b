"""Finds the tasks that the user has added to a plan while it runs."""

from contextlib import suppress

from ralphterm.errors import Refusal
from ralphterm.events import TaskAdded
from ralphterm.features.plan_run.manual_steps import announce_waiting_task
from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.git.objects import prefixes
from ralphterm.plan.compare import body_wording, fingerprint
from ralphterm.plan.load import read_text
from ralphterm.plan.matching import match_task, task_finder
from ralphterm.plan.model import Plan, Task
from ralphterm.plan.parse import read_plan
from ralphterm.run.context import RunContext
from ralphterm.run.plan_file import PlanFile
from ralphterm.text import listing, one_line
from ralphterm.workspace.named.plan_sync import WorkspacePlan

# Ends the id of an added task, if the run's records have another task under its own.
_ADDED = "+"


def id_in_plan(config: PlanRunConfig, task: Task) -> str:
    """Return the id that the user's plan now gives a task of the run, which is what commands take."""
    plain_id = task.id.rstrip(_ADDED)
    with suppress(Refusal):
        plan = read_plan(config.caller.root / config.name, config.settings.tasks_by)
        if found := match_task(plan, plain_id, task.title, task.text):
            return found.id
    return plain_id


def take_added_tasks(run: RunContext, config: PlanRunConfig, file: PlanFile) -> list[Task]:
    """Return the open tasks that the plan has gained. If there are any, `config` gets the new plan.

    Only the user's file and the workspace's are read, so nothing that an agent wrote in its copy counts.
    """
    target, settings = run.target, config.settings
    if settings.task or settings.verify_only or "implementer" not in config.roles:
        return []
    try:
        if not _was_reworded(config, file):
            return []
        callers = read_plan(config.caller.root / config.name, settings.tasks_by, config.name)
        sync = config.workspace and WorkspacePlan(config.workspace, config.name, callers, settings.tasks_by)
        plan = sync.preview() if sync else callers
    except Refusal as refusal:
        target.warn(f"Tasks that were added to the plan wait for the next run. {refusal.cause}")
        return []
    if new := set(plan.validation_commands) - set(config.validation_commands):
        target.say(f"New validation commands wait for the next run: {listing(map(one_line, new))}.")
    used = {task.id for task in run.records.summary.tasks_and_stages}
    plan = _with_ids_of_run(config.with_left_steps(plan), file.plan, used)
    added = [task for task in plan.tasks if task.pending and task.id not in used]
    if not added:
        return []
    if _is_shared_with_agents(run, config):
        target.warn(
            "Agents can write to this plan where it is, so tasks that were added wait for the next run."
        )
        return []
    if sync:
        sync.carry(target)
    config.callers_plan, config.plan = callers, plan
    for task in added:
        config.task_lines[task.id] = task.line
        run.records.emit(TaskAdded(task_id=task.id, title=task.title, is_stage=False))
        target.say(f"Task {task.id} was added to the plan: {one_line(task.title, 80)}")
        if not task.needs_agent:
            announce_waiting_task(run, task)
    return added


def extended_text(config: PlanRunConfig, file: PlanFile) -> str | None:
    """Return the user's plan as it is now, if it still has each of the run's tasks in the same words."""
    with suppress(Refusal):
        plan = read_plan(config.caller.root / config.name, config.settings.tasks_by)
        if {_wording(task) for task in file.plan.tasks} <= {_wording(task) for task in plan.tasks}:
            return plan.text
    return None


def _wording(task: Task) -> tuple[str, str]:
    """Return the task's words without its id, which changes when a task is put in above it."""
    return task.title, body_wording(task.text)


def _was_reworded(config: PlanRunConfig, file: PlanFile) -> bool:
    known = {file.path: config.plan, config.caller.root / config.name: config.callers_plan}
    return any(
        path.exists() and fingerprint(read_text(path, config.name)) != fingerprint(plan.text)
        for path, plan in known.items()
    )


def _is_shared_with_agents(run: RunContext, config: PlanRunConfig) -> bool:
    """Return whether agents are shown the user's own file, since working copies have no plan of their own."""
    name = config.caller.inside(config.caller.root / config.name)
    return not name or not set(run.copies.recipe.links).isdisjoint(prefixes(name))


def _with_ids_of_run(plan: Plan, earlier: Plan, used: set[str]) -> Plan:
    """Return the plan with each task under the id that it has had in this run, or else an unused one."""
    find, ids = task_finder(plan), {}
    known = [task for task in earlier.tasks if task.id in used]
    # First those that read the same, so that a new task with the title of an old one is not taken for it.
    same: dict[tuple[str, str], list[Task]] = {}
    for task in plan.tasks:
        same.setdefault(_wording(task), []).append(task)
    for old in known:
        if candidates := same.get(_wording(old)):
            ids[candidates.pop(0).id] = old.id
    matched = set(ids.values())
    for old in known:
        if old.id not in matched and (found := find(old.id.rstrip(_ADDED), old.title, old.text)):
            ids.setdefault(found.id, old.id)
    taken = set(used)
    for task in plan.tasks:
        if task.id not in ids:
            ids[task.id] = task.id
            while ids[task.id] in taken:
                ids[task.id] += _ADDED
            taken.add(ids[task.id])
    tasks = (
        task._replace(id=ids[task.id], depends_on=tuple(ids[other] for other in task.depends_on))
        for task in plan.tasks
    )
    return plan._replace(tasks=tuple(tasks))
