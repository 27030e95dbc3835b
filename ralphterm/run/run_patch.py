"""Makes the patch of a whole run, and writes the run's last records."""

from ralphterm.errors import Held, RalphtermError, with_command
from ralphterm.events import RunEnded
from ralphterm.git.objects import Objects, merge_or_ours
from ralphterm.git.patches import patch_between
from ralphterm.model import Result
from ralphterm.reports.run_records import RunRecords
from ralphterm.run.gates.test_lines import added_marks
from ralphterm.run.task_source import FIXES
from ralphterm.secrets import Secrets
from ralphterm.state.task import TaskState


def run_patch(records: RunRecords, objects: Objects, tree: str, secrets: Secrets) -> bytes:
    """Return the patch from the commit that the run began on to `tree`."""
    return patch_between(objects, records.summary.base_commit, tree, secrets)


def with_unfinished(records: RunRecords, objects: Objects, tree: str, works: list[TaskState]) -> str:
    """Return the tree with the work of the tasks that this run began and did not land."""
    begun = {task.id for task in records.summary.tasks if task.attempts and task.status != "accepted"}
    tree = objects.tree_of(tree)
    for work in works:
        if work.plan in (records.summary.plan, FIXES) and work.task_id in begun:
            tree = merge_or_ours(objects, work.base, tree, work.candidate)
    return tree


def end_records(
    records: RunRecords,
    patch: bytes,
    head: str,
    result: Result,
    error: RalphtermError | None,
    was_killed: bool = False,
) -> None:
    """Record the run's end, and write its summaries and its patch."""
    ended = RunEnded(
        result=result,
        reason=None,
        remedy=None,
        head_commit=head,
        test_marks=added_marks(patch),
        was_killed=was_killed,
    )
    if error:
        ended.reason, ended.remedy = error.cause, with_command(error.remedy, error.command)
        ended.advice, ended.continue_command = error.remedy, error.command
        ended.names_manual_steps = isinstance(error, Held) and any(each.is_manual for each in error.reasons)
    try:
        records.emit(ended)
    finally:
        records.write(patch)
