"""Writes the records that need the repository."""

from ralphterm.engine.gates.observations import added_marks
from ralphterm.engine.origin import FIXES
from ralphterm.errors import RalphtermError
from ralphterm.events import RunEnded
from ralphterm.records.run_records import RunRecords
from ralphterm.records.work import Work
from ralphterm.secrets import Secrets
from ralphterm.vcs.merge import merge_or_ours
from ralphterm.vcs.objects import Objects
from ralphterm.vcs.patches import patch_between
from ralphterm.words import Result


def run_patch(records: RunRecords, objects: Objects, tree: str, secrets: Secrets) -> bytes:
    """`tree` is the run's first commit with all that the run has changed."""
    return patch_between(objects, records.summary.base_commit, tree, secrets)


def with_unfinished(records: RunRecords, objects: Objects, tree: str, works: list[Work]) -> str:
    """The tree with the work of the tasks that this run began and did not land."""
    begun = {task.id for task in records.summary.tasks if task.attempts and task.status != "accepted"}
    tree = objects.tree_of(tree)
    for work in works:
        if work.plan in (records.summary.plan, FIXES) and work.task_id in begun:
            tree = merge_or_ours(objects, work.base, tree, work.candidate)
    return tree


def end_records(
    records: RunRecords, patch: bytes, head: str, result: Result, error: RalphtermError | None
) -> None:
    reason, remedy = (error.cause, error.remedy) if error else (None, None)
    try:
        records.emit(
            RunEnded(
                result=result, reason=reason, remedy=remedy, head_commit=head, test_marks=added_marks(patch)
            )
        )
    finally:
        records.write(patch)
