"""Hands a plan's pending tasks to the scheduler, with the places to do them in."""

from pathlib import Path

from ralphterm.agents.door import Door
from ralphterm.engine.context import Run
from ralphterm.engine.custody.ownership import task_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.pause import Pause
from ralphterm.engine.plan_file import PlanFile
from ralphterm.engine.planning.holds import Holds, is_checkpoint
from ralphterm.engine.preflight import Blueprint
from ralphterm.engine.reworks import Reworks
from ralphterm.engine.scheduling.backlog import Backlog
from ralphterm.engine.scheduling.graph import Graph
from ralphterm.engine.scheduling.in_place import InPlace
from ralphterm.engine.scheduling.places import Places
from ralphterm.engine.scheduling.pool import Pool
from ralphterm.engine.scheduling.scheduler import Scheduler
from ralphterm.engine.terms import TermsFor
from ralphterm.engine.workspaces import lanes
from ralphterm.engine.workspaces.opening import prepare_workspace
from ralphterm.process.environment import unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.run_records import RunRecords
from ralphterm.records.state import IgnoredAtStart
from ralphterm.secrets import Secrets
from ralphterm.text import listing, one_line
from ralphterm.threads import blocking
from ralphterm.vcs.commits import Committer


async def run_tasks(
    blueprint: Blueprint,
    target: Site,
    records: RunRecords,
    supervisor: Supervisor,
    secrets: Secrets,
    temporary: Path,
    pause: Pause,
) -> None:
    settings, env = blueprint.settings, unattended(blueprint.order.env)
    if blueprint.workspace and blueprint.tasks:
        await prepare_workspace(blueprint.workspace, target, settings.workspace, supervisor, env)
    plan_file, backlog, graph = await blocking(_take_stock, blueprint, target)
    if not graph.tasks:
        nothing = "Nothing else is pending." if settings.skip else "Nothing is pending."
        target.say(f"Task {settings.task} is already done." if settings.task else nothing)
        return
    changed = await blocking(_users_tracked_changes, blueprint, target, backlog)
    holds = Holds(
        settings, blueprint.mode, blueprint.order.plan, blueprint.callers_plan.text, blueprint.plan, changed
    )
    run = Run(
        id=records.folder.name,
        settings=settings,
        jobs=blueprint.jobs,
        target=target,
        env=env,
        implementer=blueprint.implementer,
        reviewers=blueprint.reviewers,
        validation_commands=blueprint.validation_commands,
        plan_file=plan_file,
        identity=blueprint.identity,
        committer=Committer(target.checkout, target.objects, blueprint.identity),
        prompts=blueprint.prompts,
        secrets=secrets,
        supervisor=supervisor,
        door=Door(
            settings, supervisor, secrets, records.emit, temporary, holds.require_released, pause.asked
        ),
        records=records,
        pause=pause,
        holds=holds,
        reworks=Reworks(target.store, plan_file.name, graph.ancestors),
    )
    _say_how(run, graph)
    await blocking(_warn_of_uncommitted_ticks, run)
    if not settings.verify_only:
        holds.require_released()
    places = await blocking(_places, blueprint, run, backlog, graph)
    try:
        await Scheduler(run, graph, places, await blocking(places.head)).run()
    finally:
        await blocking(places.close)


def _take_stock(blueprint: Blueprint, target: Site) -> tuple[PlanFile, Backlog, Graph]:
    name, settings = blueprint.plan_name, blueprint.settings
    # With nothing to do, a workspace is not prepared, and its first snapshot must wait until it is.
    entry = target.objects.lookup(target.current_tree(), name) if blueprint.tasks else None
    plan_file = PlanFile(target, name, blueprint.plan, settings.tasks_by, entry)
    backlog, graph = Backlog(target, plan_file), Graph(blueprint.plan, blueprint.tasks)
    if settings.verify_only:
        begun = [task for task in graph.tasks if (work := backlog.by_task.get(task.id)) and not work.parked]
        graph = Graph(blueprint.plan, (begun or graph.tasks)[:1])
    for task in graph.tasks:
        if (work := backlog.by_task.get(task.id)) and work.lane:
            lanes.take_work_from(target, work)
    lanes.remove_unused(target)
    return plan_file, backlog, graph


def _users_tracked_changes(blueprint: Blueprint, target: Site, backlog: Backlog) -> set[str]:
    objects, head, current = target.objects, target.head_tree(), target.current_tree()
    changed = {path for path, change in objects.changes(head, current).items() if change.old}
    changed |= objects.changes(head, target.staged_tree()).keys()
    changed -= objects.changes(head, target.base_tree(with_uncommitted=True)).keys()
    changed -= {
        path for work in backlog.everything if work.is_in_checkout for path in task_paths(objects, work)
    }
    return changed - {
        blueprint.plan_name,
        *(blueprint.workspace.state.disposable if blueprint.workspace else ()),
    }


def _places(blueprint: Blueprint, run: Run, backlog: Backlog, graph: Graph) -> Places:
    ignored = run.target.snapshots.ignored_at_start
    run.target.store.write(IgnoredAtStart(paths=list(ignored.paths), at_ns=ignored.at_ns))
    run.target.note_refs()
    terms_for = TermsFor(blueprint, run.target)
    return (
        Pool(run, terms_for, backlog, graph.tasks)
        if run.jobs > 1
        else InPlace(run, terms_for(run.target), backlog)
    )


def _say_how(run: Run, graph: Graph) -> None:
    target = run.target
    where = "a task's worktree" if run.jobs > 1 else target.root
    advice = " To keep working meanwhile, use --workspace-id." if run.jobs == 1 and target.in_place else ""
    target.say(f"What changes in {where} during an agent's call is taken for the agent's.{advice}")
    for task in graph.tasks:
        if is_checkpoint(task, run.settings):
            state = "The run stops before it." if run.holds.waits_at(task) else "It is approved."
            target.say(f"Checkpoint: task {task.id}, {one_line(task.title, 80)}. {state}")
    if run.jobs == 1 and len(graph.tasks) > 1 and not run.settings.no_commit:
        if not graph.is_one_chain:
            target.say("Some of these tasks are independent, so --jobs 4 would finish sooner.")
        elif run.reviewers:
            target.say(
                "--jobs 2 would finish sooner, by starting each task while the one before is in review."
            )


def _warn_of_uncommitted_ticks(run: Run) -> None:
    target = run.target
    accepted = target.objects.changes(target.head_tree(), target.base_tree(with_uncommitted=True))
    if not run.settings.no_commit and (files := accepted.keys() - {run.plan_file.name}):
        target.warn(
            f"Work that was accepted under --no-commit is still uncommitted: {listing(files)}. "
            "It is yours to commit, but its ticks go into this run's first commit."
        )
