"""Writes the records that need the repository."""

from ralphterm.engine.gates.observations import added_marks
from ralphterm.errors import RalphtermError
from ralphterm.events import Result, RunEnded
from ralphterm.records.run_records import RunRecords
from ralphterm.secrets import Secrets
from ralphterm.vcs.objects import Objects
from ralphterm.vcs.patches import patch_between


def run_patch(records: RunRecords, objects: Objects, tree: str, secrets: Secrets) -> bytes:
    """`tree` is the run's first commit with all that the run has changed."""
    return patch_between(
        objects, objects.tree_of(records.summary.base_commit), objects.tree_of(tree), secrets
    )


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
