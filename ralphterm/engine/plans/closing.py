"""What follows a plan's last task: the final review, the report on its criteria, and the archive."""

from collections.abc import Sequence
from pathlib import Path

from ralphterm.engine.branch_review import review_branch
from ralphterm.engine.context import Run
from ralphterm.engine.judging.criteria import report_on_criteria
from ralphterm.engine.plans.archive import archive
from ralphterm.engine.runs.errand import unlisted_task
from ralphterm.engine.runs.stage import stage
from ralphterm.engine.runs.terms import TermsFor
from ralphterm.plan.load import archived, read_plan
from ralphterm.text import listing
from ralphterm.threads import blocking


async def close_plan(run: Run, criteria: Sequence[str], terms_for: TermsFor, temporary: Path) -> None:
    target, settings, ledger = run.target, run.settings, run.mode.ledger
    path, tasks = target.root / run.origin.name, run.records.summary.tasks
    still_open = {task.id for task in tasks if task.status not in ("accepted", "already_done")}
    if still_open := still_open | {
        task.id for task in read_plan(path, settings.tasks_by).tasks if task.pending
    }:
        steps = {
            "final review": settings.final_review,
            "report on the acceptance criteria": bool(criteria),
            "archiving": settings.archive,
        }
        waiting = " and no ".join(name for name, is_wanted in steps.items() if is_wanted)
        target.warn(f"There is no {waiting} while tasks are open: {listing(still_open)}.")
        return
    target.known_tree = None
    terms, since = await blocking(terms_for, target), await blocking(_before_first_task, run)
    is_archived = archived(path) == path and settings.archive
    if settings.final_review and not is_archived and ledger.read().reviewed_tree != _tree(run):
        if criteria:
            # The fixes may change what an earlier report cited.
            ledger.owe_report(True)
        await review_branch(run, terms, since, temporary, fix=not settings.verify_only)
        with ledger.editing() as state:
            state.reviewed_tree = _tree(run)
    if criteria and ledger.read().owes_report:
        task = unlisted_task("criteria", "The report on the acceptance criteria")
        async with stage(run, target, terms, task, since) as attempt:
            await report_on_criteria(attempt, criteria)
        ledger.owe_report(False)
    if settings.archive and not is_archived:
        await archive(run, terms, path)


def _tree(run: Run) -> str:
    return run.target.base_tree(run.settings.no_commit)


def _before_first_task(run: Run) -> str:
    """The plan may have been begun by an earlier run, or in another clone, so the history must say."""
    target, summary = run.target, run.records.summary
    ids, seen, first = {task.id for task in summary.tasks}, set(), summary.base_commit
    is_tracked = target.objects.lookup(target.head_tree(), run.origin.name)
    options = ["--first-parent", "--no-show-signature", "--grep=^Ralphterm-Task: ", f"-n{2 * len(ids) + 20}"]
    fields = "--format=%P%x09%(trailers:key=Ralphterm-Task,valueonly,separator=%x20)"
    for row in target.git.fields("log", "-z", fields, *options, "--", *[run.origin.name] * bool(is_tracked)):
        parents, _, task_id = row.partition("\t")
        if task_id in seen or not parents:
            break
        if task_id in ids:
            seen.add(task_id)
            first = parents.split()[0]
    return first if target.head.is_ancestor(first, summary.base_commit) else summary.base_commit
