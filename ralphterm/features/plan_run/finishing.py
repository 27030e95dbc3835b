"""Finishes a plan after its last task: the final review and validation, its criteria, and the archive."""

import itertools
import math
import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from ralphterm.errors import RalphtermError, Refusal, Unmet
from ralphterm.features.branch_review import review_branch
from ralphterm.features.judge import report_on_criteria
from ralphterm.features.plan_run.final_validation import validate_finally
from ralphterm.features.plan_run.moved_plan import former_path
from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.files import shown
from ralphterm.git.refs import without_private_commits
from ralphterm.plan.load import archive_path
from ralphterm.plan.model import Task
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.plan.ticks import count_ticks
from ralphterm.reports.summary import Summary
from ralphterm.run import landing
from ralphterm.run.ad_hoc import Fixes, stage, unlisted_task
from ralphterm.run.attempt import Attempt
from ralphterm.run.commit_message.search import commit_message
from ralphterm.run.context import RunContext
from ralphterm.run.task_bases import drop_unneeded_fixes
from ralphterm.run.task_source import STAGES, TaskSource
from ralphterm.state.memory import TaskRecords
from ralphterm.state.restore_points import now
from ralphterm.state.task import Feedback
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.delivery import Delivery
from ralphterm.workspace.failures import GateFailed, TaskFailed
from ralphterm.workspace.target import Target

_LOG = ("log", "-z", "--first-parent", "--no-show-signature")
CRITERIA_FIXES = "criteria-fixes"


async def check_plan(run: RunContext, config: PlanRunConfig) -> bool:
    """Make the last checks that the plan or the settings ask for. Return False if a task is still open."""
    steps = _wanted_steps(config)
    if not steps:
        return True
    if still_open := _open_tasks(run, config, run.target.root / config.name):
        run.target.warn(
            f"Left for when every task is done: {', '.join(steps)}. Still open: {listing(still_open)}."
        )
        return False
    _commit_nothing_over_uncommitted_work(run, config)
    plan_store = config.mode.plan_store
    find_base = cache(partial(_commit_before_first_task, run.target, run.records.summary))
    is_reviewed = plan_store.read().reviewed_tree == run.target.base_tree()
    # A plan that someone moved into the archive may still have a review that failed.
    needs_review = not is_reviewed and (not _is_archived(run, config) or _has_failed_review(config))

    if config.settings.final_review and needs_review:
        await _final_review(run, config, await blocking(find_base))
    await validate_finally(run, config)
    if config.plan.criteria and config.is_report_due(plan_store.read()):
        await _meet_criteria(run, config, await blocking(find_base))
    if not is_reviewed:
        _require_no_failed_review(run, config)
    return True


async def commit_persons_ticks(run: RunContext, config: PlanRunConfig) -> None:
    """Commit the ticks of steps for a person, so that the pull request has them too.

    Raise if a person has ticked an agent's task, whose work may then be uncommitted as well.
    """
    target, objects, name = run.target, run.target.objects, config.name
    committed = objects.lookup(target.head_tree(), name)
    if not committed or run.settings.verify_only or target.accepted_uncommitted():
        return
    before, after = map(objects.content, (committed, objects.lookup(target.current_tree([name]), name)))
    if count_ticks(after) <= count_ticks(before):
        return
    was_open = {task.id for task in _tasks_of(config, before) if task.needs_agent}
    if ticked := was_open & {task.id for task in _tasks_of(config, after) if not task.needs_agent}:
        raise RalphtermError(
            f"The tick of task {listing(ticked)} is uncommitted, so the pull request may lack that work too.",
            f"Commit {name} in {target.root}, together with the work.",
        )
    with run.taking_tasks_from(TaskSource(STAGES, "fix")):
        async with stage(run, unlisted_task("ticks", "Tick what a person has done"), None) as attempt:
            await _land_file(attempt, name, name)


def _tasks_of(config: PlanRunConfig, content: bytes) -> Sequence[Task]:
    """Return the tasks in a version of the plan, or none if that was no plan yet."""
    try:
        plan = parse_plan(content.decode(errors="replace"), config.settings.tasks_by, config.name)
    except Refusal:
        return ()
    return config.with_left_steps(plan).tasks


async def archive_plan(run: RunContext, config: PlanRunConfig) -> None:
    """Archive a plan that has passed `check_plan`, if that was asked for and no task is open now."""
    if not _is_to_be_archived(run, config):
        return
    if still_open := _open_tasks(run, config, run.target.root / config.name):
        run.target.warn(f"The plan is not archived. Still open: {listing(still_open)}.")
    else:
        await _archive(run, config)


def _is_archived(run: RunContext, config: PlanRunConfig) -> bool:
    path = run.target.root / config.name
    return config.settings.archive and archive_path(path) == path


def _is_to_be_archived(run: RunContext, config: PlanRunConfig) -> bool:
    return config.settings.archive and not (_is_archived(run, config) or run.records.summary.manual_steps)


def _wanted_steps(config: PlanRunConfig) -> list[str]:
    steps = {
        "final review": config.settings.final_review or (config.settings.pr and _has_failed_review(config)),
        "final validation": config.settings.final_validate,
        "report on the criteria": config.plan.criteria,
        "archiving": config.settings.archive,
    }
    return [name for name, is_wanted in steps.items() if is_wanted]


def _open_tasks(run: RunContext, config: PlanRunConfig, path: Path) -> set[str]:
    """Return the tasks that are open in the run or in the file, except those that only wait for a person."""
    summary, tasks = run.records.summary, config.with_left_steps(read_plan(path, run.settings.tasks_by)).tasks
    waiting = {task.id for task in tasks if not task.needs_agent}
    waiting &= {step.task_id for step in summary.manual_steps}
    return (summary.open_tasks | {task.id for task in tasks if task.pending}) - waiting


def _commit_nothing_over_uncommitted_work(run: RunContext, config: PlanRunConfig) -> None:
    """Turn on --no-commit if work that was accepted under it is still uncommitted."""
    if not config.settings.no_commit and (files := run.target.accepted_uncommitted() - {config.name}):
        run.target.warn(
            f"Accepted work is uncommitted in {listing(files)}, so nothing that follows is committed."
        )
        config.settings = config.settings.model_copy(update={"no_commit": True})


async def _final_review(run: RunContext, config: PlanRunConfig, since: str) -> None:
    target, plan_store = run.target, config.mode.plan_store
    if target.objects.tree_of(since) == target.base_tree():
        if run.records.summary.manual_steps or all(map(_is_for_a_person, config.plan.tasks)):
            target.say("No agent's work is committed for this plan, so the final review has nothing to read.")
            return
        raise RalphtermError(
            "No commit of the plan's tasks was found, so the final review has nothing to read.",
            "Name the commit that the work began from, with `ralphterm review --base REF`.",
        )
    with plan_store.editing() as state:
        state.owes_review = True
        state.reviews.note_asked(target.head.read().commit)
    if config.plan.criteria:
        # The fixes may change what an earlier report cited.
        plan_store.owe_report()
    await review_branch(run, since, fix=not run.settings.verify_only)
    _note_review_passed(target, config)


def _is_for_a_person(task: Task) -> bool:
    return task.manual == "wholly" or (
        bool(task.steps) and all(step.manual == "wholly" for step in task.steps)
    )


def _note_review_passed(target: Target, config: PlanRunConfig) -> None:
    with config.mode.plan_store.editing() as state:
        state.owes_review = False
        state.reviewed_tree = target.base_tree()
        state.passed_at = now()
        state.reviews.note_passed(target.head.read().commit, target.caller.is_ancestor)


async def _meet_criteria(run: RunContext, config: PlanRunConfig, since: str) -> None:
    """Have the judge report. Under --final-review, what is unmet is fixed, once for each review retry."""
    settings = config.settings
    may_fix = settings.final_review and not settings.verify_only
    for number in itertools.count(1):
        try:
            await _report_on_criteria(run, config, since)
            break
        except Unmet as unmet:
            if not may_fix:
                raise
            if number > settings.max_review_retries:
                unmet.remedy = f"No review retry is left, so raise --max-review-retries. {unmet.remedy}"
                raise
            await fix_unmet_criteria(run, unmet, since, number)
        # The review of those fixes was one of the whole branch.
        _note_review_passed(run.target, config)
        await validate_finally(run, config)
    await blocking(drop_unneeded_fixes, run.target, CRITERIA_FIXES)


async def _report_on_criteria(run: RunContext, config: PlanRunConfig, since: str) -> None:
    plan_store = config.mode.plan_store
    head = run.target.head.read().commit
    with plan_store.editing() as state:
        state.owes_report = True
        state.reports.note_asked(head)
    await report_on_criteria(run, config.plan.criteria, since)
    plan_store.note_met(config.plan.criteria, head)


def _has_failed_review(config: PlanRunConfig) -> bool:
    state = config.mode.plan_store.read()
    return state.owes_review or config.has_lapsed(state.reviews)


def _require_no_failed_review(run: RunContext, config: PlanRunConfig) -> None:
    """Raise if the plan would be archived, or its pull request marked ready, over a failed final review."""
    if (config.settings.pr or _is_to_be_archived(run, config)) and _has_failed_review(config):
        effect = "its pull request is not ready" if config.settings.pr else "it is not archived"
        error = RalphtermError(
            f"The plan's final review has not passed, so {effect}.",
            "Run it again with --final-review added.",
        )
        error.can_continue = False
        raise error


async def _archive(run: RunContext, config: PlanRunConfig) -> None:
    """Move the plan into `completed/`, in a commit of its own unless git ignores it."""
    target = run.target
    plan = target.root / config.name
    archived = archive_path(plan)
    new_name = shown(archived, target.root)
    with run.taking_tasks_from(TaskSource(STAGES, "fix")):
        async with stage(run, unlisted_task("archive", f"Archive {plan.name}"), None) as attempt:
            if os.path.lexists(archived):
                raise TaskFailed(f"{new_name} exists already", remedy="Rename it.")
            if not await _land_file(attempt, config.name, new_name, former_path(target, config)):
                archived.parent.mkdir(exist_ok=True)
                plan.rename(archived)
        target.say(f"The plan is now {shown(archived, target.root / run.copies.recipe.cwd)}.")
    with config.mode.plan_store.editing() as state:
        state.note_archived()
        TaskRecords(target.checkout).forget(config.name)


async def _land_file(attempt: Attempt, old: str, new: str, former: str | None = None) -> bool:
    """Land a file as it now reads, under its `new` name. Return False if git does not see it.

    `former` is a still earlier name, which the commit removes too.
    """
    target, objects, work = attempt.target, attempt.target.objects, attempt.work
    current = target.current_tree([old])
    if not (entry := objects.lookup(current, old)):
        return False
    removed = {former: None} if former and not attempt.run.settings.no_commit else {}
    moved = {**removed, old: None, new: entry}
    message = await commit_message(attempt)
    work.set_trees(candidate=objects.edit(work.base, moved))
    if not attempt.run.settings.no_commit:
        # The whole file is committed, so a part of it that was staged need not stay in the index.
        staged = target.staged_tree()
        target.staging.move(staged, objects.take_from(staged, work.base, {old}))
    parent = without_private_commits(objects, work.head)
    delivery = Delivery(parent, target.staged_tree(), (current, objects.edit(current, moved)))
    if not await landing.land(attempt, message, delivery, lambda _: None):
        raise TaskFailed("another commit was made at the same moment")
    return True


def _commit_before_first_task(target: Target, summary: Summary) -> str:
    """Return the commit that the plan's work began from, which may be in an earlier run."""
    objects = target.objects
    is_tracked = objects.lookup(target.head_tree(), summary.plan)
    found = _before_first_tick(target, summary.plan) if is_tracked else None
    # A plan that came with its ticks may have had another name, or been untracked, for its first tasks.
    if not is_tracked or (found and not objects.lookup(objects.tree_of(found), summary.plan)):
        by_trailer = _before_first_trailer(target, summary)
        if by_trailer and (not found or target.head.is_ancestor(by_trailer, found)):
            found = by_trailer
    return found if found and target.head.is_ancestor(found, summary.base_commit) else summary.base_commit


def _before_first_tick(target: Target, plan: str) -> str | None:
    """Return the parent of the first commit in which the plan has a tick."""
    objects = target.objects
    first = None
    later_ticks = math.inf
    for row in target.git.fields(*_LOG, "--format=%H %P", "--", plan):
        commit, *parents = row.split()
        ticks = count_ticks(objects.content(objects.lookup(objects.tree_of(commit), plan)))
        # With more ticks than later, it is an older plan of the same name.
        if not 0 < ticks <= later_ticks:
            break
        first = parents[0] if parents else commit
        later_ticks = ticks
    return first


def _before_first_trailer(target: Target, summary: Summary) -> str | None:
    """Return the parent of the first commit whose trailer names one of the plan's tasks."""
    ids = {task.id for task in summary.tasks}
    seen = set()
    first = None
    fields = "--format=%P%x09%(trailers:key=Ralphterm-Task,valueonly,separator=%x20)"
    for row in target.git.fields(*_LOG, fields, "--grep=^Ralphterm-Task: ", f"-n{2 * len(ids) + 20}"):
        parents, _, task_id = row.partition("\t")
        if task_id in seen or not parents:
            break
        if task_id in ids:
            seen.add(task_id)
            first = parents.split()[0]
    return first


async def fix_unmet_criteria(run: RunContext, unmet: Unmet, since: str, number: int) -> None:
    """Commit the fixes of round `number`, which reviewers read with all that came after `since`.

    Raise `unmet` again if they use up their retries.
    """
    task = unlisted_task(
        CRITERIA_FIXES if number == 1 else f"{CRITERIA_FIXES}-{number}",
        "Meet the plan's acceptance criteria",
        "Make the repository meet each acceptance criterion that the judge found unmet, and change nothing "
        "else. The judge then reports on all of them again.",
    )
    findings = (
        f"Criterion {place}: {each.text}\nThe judge: {each.evidence}"
        for place, each in enumerate(run.records.summary.criteria, 1)
        if not each.met
    )
    fixes = Fixes(run, task)
    fixes.since = since
    reason = "Every task of the plan is accepted, but the judge finds these criteria unmet."
    fixes.feedback = Feedback(gate="judge", reason=reason, detail="\n\n".join(findings))
    try:
        await fixes.execute(run)
    except GateFailed as failure:
        if failure.budget is None:
            raise
        raise Unmet(f"{unmet.cause} {failure.cause}", unmet.remedy) from None
