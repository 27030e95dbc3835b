"""Takes a task's work out of a copy that no run is using: one that was kept, or that a killed run left."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ralphterm.errors import RalphtermError
from ralphterm.git.copy_git_dir import SourceRepository
from ralphterm.git.copy_tree import CopyTree
from ralphterm.process.environment import noninteractive_env
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.registry import CopyEntry, CopyRecord
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.snapshot import Snapshot, SnapshotReader
from ralphterm.workspace.copies.untracked import UntrackedFiles, UntrackedListing
from ralphterm.workspace.copy_changes import check_user_config, failure_of, save_ignored, take_changes
from ralphterm.workspace.stopped_work import note_joined_edits, refresh_from_checkout, resume, take_out
from ralphterm.workspace.target import Target


class _CopyContents(NamedTuple):
    root: Path
    record: CopyRecord
    snapshot: Snapshot
    # The untracked files that are new or changed since the copy was made.
    left: UntrackedListing


def take_work_from_copy(target: Target, work: TaskState) -> None:
    """Take what was done in the task's copy into its work, and remove the copy. The target must be locked."""
    assert work.copy_name
    entry = CopyEntry(target.caller, work.copy_name)
    call, earlier = work.call, work.candidate
    found = _read(target, work)
    if found:
        _take_files(target, work, found, "the implementer" if call else "someone")
    work.leave_copy()
    if call:
        work.progress.changed_files = work.candidate != earlier
        if not found:
            # The reply describes work that is lost, so the implementer must be called again.
            work.progress.replies.pop(call.key, None)
        check_user_config(target, work, call.user_config, "the implementer")
        target.save_point(f"Task {work.task_id} as the killed run left it", work, is_routine=True)
    else:
        note_joined_edits(target, work, earlier, work.candidate)
    target.store.write(work)
    if entry.folder.exists():
        try:
            entry.remove(noninteractive_env(os.environ))
        except OSError as error:
            raise RalphtermError(f"Could not remove {entry.root}: {error}", "Delete it yourself.") from None


def edited_in_copy(target: Target, work: TaskState) -> str:
    """Return the work's tree with what the user did in its kept copy. Nothing is stored or written."""
    if not (found := _read(target, work)):
        return work.candidate
    forbidden = filter(
        found.record.rules.forbids, target.objects.changes(work.candidate, found.snapshot.tree)
    )
    return target.objects.take_from(found.snapshot.tree, work.candidate, forbidden)


def with_users_edits(target: Target, stored: TaskState) -> TaskState:
    """Return the work as the next run would find it, with all of the user's edits. No file is touched."""
    work = stored.model_copy(deep=True)
    work.set_trees(candidate=edited_in_copy(target, work))
    refresh_from_checkout(target, work)
    return work


def _take_files(target: Target, work: TaskState, found: _CopyContents, who: str) -> None:
    """Make the copy's files the work, and save those that no commit can hold."""
    root, record, snapshot, left = found
    take_changes(target, work, snapshot, record.rules, who)
    saved = SavedFiles.of_plan(target.caller.data_dir, target.store.key, work.plan)
    known = set(saved.names())
    if new := set(save_ignored(saved, root, left, snapshot)) - known:
        target.warn(f"Moved files that no commit will hold from {root} to {saved.folder}: {listing(new)}.")
    if failure := failure_of(target, work, root, snapshot):
        target.warn(f"In {root}, {failure.cause}. {failure.remedy}", work)
        work.restart_attempt()


def _read(target: Target, work: TaskState) -> _CopyContents | None:
    """Read the task's copy. Return None if it has none, or the copy is gone or in use."""
    if not work.copy_name:
        return None
    entry = CopyEntry(target.caller, work.copy_name)
    record, root = entry.record, entry.root
    if not (record and root) or entry.is_held:
        return None
    index = target.scratch / f"index-of-{entry.name}"
    shutil.copy2(entry.folder / "index", index)
    original = SourceRepository(target.caller, is_confined=record.is_confined)
    with closing(CopyTree(original, target.objects, root, index)) as files:
        files.reuse_index()
        untracked = UntrackedFiles(root, target.objects, is_for_checks=False)
        untracked.baseline, untracked.packaged = record.baseline, record.packaged
        untracked.listed = record.listed
        reader = SnapshotReader(target.caller, target.objects, files, untracked)
        snapshot = reader.take(work.base, work.candidate, record.overlay, "all")
        assert files.tree
        left = untracked.changed(untracked.find(files.tree, snapshot.others))
        return _CopyContents(root, record, snapshot, left)


def discard_work(target: Target, work: TaskState, title: str, subject: str) -> None:
    """Take a task's work out of its copy and the checkout, save it as a restore point, and forget the task.

    `title` is for that point, and `subject` begins the message that names it.
    """
    if work.copy_name:
        take_work_from_copy(target, work)
    resume(target, work)
    point = take_out(target, work)
    if not work.is_empty:
        point = point or target.save_point(title, work)
        target.say(f"{subject} is saved as {point}.")
    target.store.delete(TaskState, work.key)
