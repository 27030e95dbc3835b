"""Runs a plan: hands its pending tasks to the scheduler."""

import shlex
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ralphterm.events import PlannedTask
from ralphterm.features.plan_run.added_tasks import extended_text, take_added_tasks
from ralphterm.features.plan_run.finishing import archive_plan, check_plan, commit_persons_ticks
from ralphterm.features.plan_run.manual_steps import (
    announce_waiting_tasks,
    hold_for_manual_steps,
    record_manual_steps,
)
from ralphterm.features.plan_run.moved_plan import former_path
from ralphterm.features.plan_run.order import infer_order, show_order
from ralphterm.features.plan_run.preflight import PlanRunConfig, check_selection
from ralphterm.features.plan_run.side_by_side import needs_trial, try_side_by_side
from ralphterm.features.plan_run.source import PlanTaskSource
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.git.status import Status
from ralphterm.plan.model import Task
from ralphterm.plan.parse import read_plan
from ralphterm.reports.hold_text import held_for
from ralphterm.run.ad_hoc import beside
from ralphterm.run.approvals import PlanHolds, is_checkpoint, why_maybe_moved
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.run.gates.sign_off import move_sign_offs
from ralphterm.run.plan_file import PlanFile
from ralphterm.run.request import RunRequest
from ralphterm.run.scheduler import Scheduler
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.task_bases import Backlog, TaskBases
from ralphterm.run.workflow import Workflow
from ralphterm.state.step_edits import StepEdits
from ralphterm.text import listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.named.workspace import merge_advice
from ralphterm.workspace.stopped_work import owned_files, refresh_from_checkout
from ralphterm.workspace.target import Target


class PlanRun(Workflow):
    """The workflow of `ralphterm run`."""

    config: PlanRunConfig

    def __init__(self, request: RunRequest, caller: Checkout) -> None:
        self.config = PlanRunConfig(request, caller)

    def begin(self, target: Target) -> list[PlannedTask]:
        config, settings = self.config, self.config.settings
        path = target.root / config.name
        if config.workspace:
            config.plan = config.workspace_plan(config.workspace).carry(target)
        elif path.read_bytes() != config.plan.text.encode():
            # Another run has ticked it before it unlocked the checkout.
            config.plan = read_plan(path, settings.tasks_by)
        # Recovery may just have finished a landing.
        config.plan = config.with_left_steps(config.plan)
        check_selection(config.plan, settings)
        return [
            PlannedTask(
                id=task.id,
                title=task.title,
                pending=task.pending,
                skipped=task.pending and task.id in settings.skip,
            )
            for task in config.plan.tasks
        ]

    async def execute(self, run: RunContext) -> None:
        config, target = self.config, run.target
        await blocking(_require_not_moved, config, config.path_to_type)
        has_work = bool(config.roles or config.settings.archive)
        if has_work:
            await run.prepare_workspace()
        status = await blocking(target.status)
        pending = await blocking(_find_pending_work, config, target, status, config.tasks)
        announce_waiting_tasks(run, config)
        if not pending.graph.tasks:
            await blocking(pending.backlog.set_aside, config.settings.skip)
            if not run.records.summary.manual_steps:
                _say_nothing_is_pending(config, target)
            if not has_work:
                hold_for_manual_steps(run, config)
                return
        holds = await blocking(_plan_holds, config, target, status, pending.file)
        source = await blocking(PlanTaskSource, run, config, pending.file, holds, pending.graph)
        run.start(source, status)
        try:
            if pending.graph.tasks:
                run.report_unseen_files(except_path=await blocking(former_path, target, config))
                await _run_tasks(run, config, pending, holds, may_reorder=True)
            await _finish(run, config, source)
        finally:
            StepEdits(target.store, run.id).clear()
        await blocking(_say_how_to_merge, config, target)
        hold_for_manual_steps(run, config)


async def _finish(run: RunContext, config: PlanRunConfig, source: PlanTaskSource) -> None:
    """Run the tasks that were added meanwhile, and then take the plan's last steps."""
    is_checked = is_done = False
    while True:
        if await _run_added_tasks(run, config, source):
            is_checked = False
        elif is_checked:
            break
        else:
            if config.settings.pr:
                await commit_persons_ticks(run, config)
            # This can take long, so more tasks may be added.
            is_done, is_checked = await check_plan(run, config), True
    if is_done:
        await archive_plan(run, config)
    summary = run.records.summary
    if summary.open_tasks <= {step.task_id for step in summary.manual_steps}:
        run.guidance.end()


async def _run_added_tasks(run: RunContext, config: PlanRunConfig, source: PlanTaskSource) -> bool:
    """Run the tasks that the user has added to the plan. Return whether there were any."""
    target = run.target
    await blocking(source.take_edits)
    if not (added := await blocking(take_added_tasks, run, config, source.file)):
        return False
    status = await blocking(target.status)
    ids = {task.id for task in added}
    pending = await blocking(
        _find_pending_work, config, target, status, [t for t in config.tasks if t.id in ids]
    )
    holds = await blocking(_plan_holds, config, target, status, pending.file)
    await blocking(source.follow, pending.file, holds, pending.graph)
    if pending.graph.tasks:
        await _run_tasks(run, config, pending, holds, may_reorder=False)
    else:
        await blocking(record_manual_steps, run, config, pending.file)
    return True


class _PendingWork(NamedTuple):
    file: PlanFile
    # What earlier runs left unfinished.
    backlog: Backlog
    # The tasks to run.
    graph: TaskGraph


def _find_pending_work(
    config: PlanRunConfig, target: Target, status: Status, tasks: list[Task]
) -> _PendingWork:
    name, settings, head = config.name, config.settings, target.head_tree()
    git_sees_plan = name in status.untracked or name in status.changed or target.objects.lookup(head, name)
    entry = target.objects.lookup(target.files.read(head, [name]), name) if git_sees_plan else None
    plan_file = PlanFile(target, name, config.plan, settings.tasks_by, entry)
    backlog = Backlog(target, name, plan_file.task_of, config.mode.plan_store.was_moved_from)
    graph = TaskGraph(config.plan.tasks, tasks)
    if settings.verify_only:
        graph = TaskGraph(config.plan.tasks, _task_to_verify(graph, backlog))
    return _PendingWork(plan_file, backlog, graph)


def _task_to_verify(graph: TaskGraph, backlog: Backlog) -> list[Task]:
    """Return at most one task: the first whose work the user can edit, else that is begun, else pending."""
    begun = [(task, work) for task in graph.tasks if (work := backlog.by_task.get(task.id))]
    editable = [task for task, work in begun if work.in_checkout or work.copy_name]
    return list(editable or [task for task, _ in begun] or graph.tasks)[:1]


def _say_nothing_is_pending(config: PlanRunConfig, target: Target) -> None:
    if config.settings.task:
        target.say(f"Task {config.settings.task} is already done.")
    else:
        target.say("Nothing else is pending." if config.settings.skip else "Nothing is pending.")
    if config.plan.criteria and "judge" not in config.roles:
        if config.mode.plan_store.read().met_criteria:
            target.say("The acceptance criteria were met in an earlier run.")
        else:
            target.say("The acceptance criteria are not judged, since no task was run here with them.")


def _plan_holds(config: PlanRunConfig, target: Target, status: Status, file: PlanFile) -> PlanHolds:
    """Return the run's holds. The removal of the plan's former path does not count as a change."""
    changed = _users_tracked_changes(config, target, status)
    removed = former_path(target, config) if changed and file.entry else None
    former_names = {
        path for path in changed if path == removed or config.mode.plan_store.was_moved_from(path)
    }
    _warn_of_rename(target, former_names - {removed})
    return PlanHolds(
        config.settings,
        config.mode,
        config.name_to_type,
        config.callers_plan.text,
        config.plan,
        changed - former_names,
        partial(extended_text, config, file),
    )


async def _run_tasks(
    run: RunContext, config: PlanRunConfig, pending: _PendingWork, holds: PlanHolds, may_reorder: bool
) -> None:
    try:
        await _schedule(run, config, pending, holds, may_reorder)
    finally:
        await blocking(record_manual_steps, run, config, pending.file)


async def _schedule(
    run: RunContext, config: PlanRunConfig, pending: _PendingWork, holds: PlanHolds, may_reorder: bool
) -> None:
    plan_file, backlog, graph = pending
    move_sign_offs(run, backlog.by_task.values())
    _announce_checkpoints(run, holds, graph)
    await blocking(_warn_of_accepted_work, run)
    if not config.settings.verify_only:
        holds.require_released()
    if config.plan.criteria:
        config.mode.plan_store.owe_report()
    await blocking(backlog.set_aside, config.settings.skip)
    run.copies.former_names |= await blocking(backlog.take_from_copies, [task.id for task in graph.tasks])
    await run.copies.measure()
    bases = TaskBases(run, backlog, plan_file)
    head = await blocking(bases.head)
    if may_reorder and (kept_order := config.kept_order):
        graph.reorder(kept_order)
        show_order(run, graph)
    scheduler = Scheduler(run, graph, bases, head)
    async with AsyncExitStack() as side_jobs:
        if may_reorder:
            await side_jobs.enter_async_context(beside(run, infer_order(run, config, graph, scheduler)))
        is_parallel = config.jobs > 1 and len(graph.tasks) > 1
        if is_parallel and needs_trial(run, run.target.objects.tree_of(head)):
            await side_jobs.enter_async_context(beside(run, try_side_by_side(run, scheduler)))
        await scheduler.run()


def _say_how_to_merge(config: PlanRunConfig, target: Target) -> None:
    if not config.workspace or config.settings.pr:
        return
    if not target.caller.is_ancestor(target.head.read().commit, "HEAD"):
        target.say(merge_advice(config.workspace, config.name, config.request.cwd))


def _users_tracked_changes(config: PlanRunConfig, target: Target, status: Status) -> set[str]:
    """Return the tracked files with uncommitted changes that are neither a task's nor the plan."""
    objects, head = target.objects, target.head_tree()
    changed = target.files.differing(head, (path for path in status.changed if objects.lookup(head, path)))
    changed |= objects.changes(head, target.staged_tree()).keys()
    changed -= target.accepted_uncommitted()
    for work in target.store.unfinished() if changed else ():
        changed -= owned_files(objects, work)
        refresh_from_checkout(target, work)
        changed -= owned_files(objects, work)
    return changed - {
        config.name,
        *(config.workspace.state.disposable if config.workspace else ()),
    }


def _warn_of_rename(target: Target, former_names: set[str]) -> None:
    """Warn that the plan's former path is still committed, since no task's commit removes it."""
    if not any(target.objects.lookup(target.head_tree(), name) for name in former_names):
        return
    commit = ["git", "-C", str(target.root), "commit", "-m", "Move the plan", "--", *sorted(former_names)]
    target.warn(
        f"The plan was moved, and no task's commit removes {listing(former_names)}. "
        f"After this run, commit its removal with `{shlex.join(commit)}`."
    )


def _announce_checkpoints(run: RunContext, holds: PlanHolds, graph: TaskGraph) -> None:
    target = run.target
    for task in graph.tasks:
        if is_checkpoint(task, run.settings):
            state = "It waits for your approval." if holds.waits_at(task) else "This task is approved."
            target.say(f"Checkpoint: task {task.id}, {one_line(task.title, 80)}. {state}")


def _warn_of_accepted_work(run: RunContext) -> None:
    target = run.target
    if not run.settings.no_commit and (files := target.accepted_uncommitted() - {run.source.name}):
        target.warn(
            f"Work that was accepted under --no-commit is still uncommitted: {listing(files)}. "
            "Tasks build on it, so it goes into this run's first commit."
        )


def _require_not_moved(config: RunConfig, typed_name: str) -> None:
    """Hold a plan that may have been moved by hand. One that gets past this is not checked again."""
    plan_store = config.mode.plan_store
    if reason := why_maybe_moved(config.caller, config.settings, plan_store.read()):
        names = [shown(config.caller.root / name, config.request.cwd) for name in reason.names]
        raise held_for([replace(reason, plan=typed_name, names=names)])
    if not plan_store.read().is_known:
        with plan_store.editing(is_decision=False) as state:
            state.is_known = True
