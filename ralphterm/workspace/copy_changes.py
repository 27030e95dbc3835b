"""Sorts a working copy's changes into the task's work, forbidden changes, and files that no commit holds."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from ralphterm.files import signature
from ralphterm.git.objects import prefixes
from ralphterm.state.documents import ConfigSignature
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.kinds import is_compiled_program
from ralphterm.workspace.copies.recipe import ForbiddenPaths
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.snapshot import Snapshot
from ralphterm.workspace.copies.untracked import UntrackedListing
from ralphterm.workspace.failures import GateFailed
from ralphterm.workspace.target import Target


def take_changes(
    target: Target, work: TaskState, snapshot: Snapshot, rules: ForbiddenPaths, who: str
) -> set[str]:
    """Make the snapshot the task's work, and return the forbidden files that were left out."""
    objects = target.objects
    changes = objects.changes(work.candidate, snapshot.tree)
    forbidden = set(filter(rules.forbids, changes))
    if gone := {plan for plan in rules.plans if plan in changes and not changes[plan].new}:
        # Plans often say to move the plan when it is done.
        forbidden |= {
            new for new, old in objects.renames(work.candidate, snapshot.tree).items() if old in gone
        }
    if forbidden:
        point = target.points.save(
            f"As {who} of task {work.task_id} left it", snapshot.tree, work.head, is_of_copy=True
        )
        observe(
            target,
            work,
            f"{who.capitalize()} changed what no agent may change: {listing(forbidden)}. "
            f"That was left out, and saved as {point}.",
        )
        # Only the agents' copy has what the task asked for. Validation and hooks run in another.
        if work.copy_name:
            work.note_refused_edits(filter(rules.forbids, forbidden.difference(rules.plans)), point)
    work.set_trees(candidate=objects.take_from(snapshot.tree, work.candidate, forbidden))
    untracked = {*work.untracked, *snapshot.untracked}
    work.set_untracked(path for path in untracked if not objects.lookup(work.candidate, path))
    return forbidden


def save_ignored(
    saved: SavedFiles, root: Path, left: UntrackedListing, snapshot: Snapshot, skipped: Collection[str] = ()
) -> list[str]:
    """Store results, state files and changed files of the user's that calls left. Return their names."""
    apart = {path.rstrip("/") for path in (*snapshot.nested, *snapshot.untracked, *skipped)}
    names = [
        path
        for path, extra in left.items()
        if extra.kind == "data" and extra.is_file and apart.isdisjoint(prefixes(path))
        if not (extra.mode & stat.S_IXUSR and is_compiled_program(root / path))
    ]
    names = sorted({*names, *snapshot.users_files})
    saved.save(root, names)
    return names


def failure_of(target: Target, work: TaskState, root: Path, snapshot: Snapshot) -> GateFailed | None:
    """Return the failure for changes that cannot be part of the work, after saving those files."""
    if snapshot.nested:
        saved = SavedFiles.new(target.caller.data_dir, "nested")
        saved.save(root, [path.rstrip("/") for path in snapshot.nested])
        return GateFailed(
            "files changed inside a submodule or nested repository, which no commit here can hold: "
            f"{listing(snapshot.nested)}",
            budget=None,
            remedy=f"They are saved in {saved.folder}. Make such changes yourself, in that repository.",
        )
    if snapshot.overlaps:
        saved = SavedFiles.new(target.caller.data_dir, "overlap")
        saved.save(root, snapshot.overlaps)
        return GateFailed(
            f"the task's changes overlap your uncommitted work in {listing(snapshot.overlaps)}",
            "The task's changes to these files were left out, so they must be made again.",
            budget=None,
            remedy=f"Commit or stash your changes to those files. The agent's version is in {saved.folder}.",
        )
    return None


def observe(target: Target, work: TaskState, text: str) -> None:
    """Warn the user, and tell the reviewer the same."""
    target.warn(text, work)
    work.progress.observations.append(text)


def check_user_config(target: Target, work: TaskState, earlier: ConfigSignature, who: str) -> None:
    """Warn if the user's config file changed during a call, and have the next run ask for confirmation.

    The file lies outside every copy, so an agent can change it.
    """
    if (now := str(signature(earlier.path))) == earlier.signature:
        return
    target.warn(f"{earlier.path} changed while {who} ran. This run does not read it again.", work)
    if os.path.lexists(earlier.path):
        Store.shared(target.checkout).opened().write(earlier.model_copy(update={"signature": now}))
