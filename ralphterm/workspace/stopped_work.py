"""A stopped task's work in the checkout: leaving it there, taking in the user's edits, and taking it out."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ralphterm.git.objects import Objects, merge, merge_or_ours
from ralphterm.model import display_name
from ralphterm.state.documents import AcceptedUncommitted
from ralphterm.state.rewinds import PointMetadata
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.target import Target, trees_of_work
from ralphterm.workspace.user_edits import new_untracked_files

# Larger files are not compared to find a renamed one.
_LARGEST_RENAMED = 2**20


class _CheckoutTrees(NamedTuple):
    """The checkout when a run left a task's work there, and now."""

    # Then, without and with the work.
    before: str
    after: str
    # Now, without and with what is on disk in the task's files.
    base: str
    now: str


def owned_files(objects: Objects, work: TaskState) -> set[str]:
    """Return the files in the checkout that are the task's, whoever edits them."""
    return set(objects.changes(*work.in_checkout)) if work.in_checkout else set()


def refresh_from_checkout(target: Target, work: TaskState) -> tuple[str, str] | None:
    """Update the work with what the user did to its files in the checkout. Nothing is stored or written.

    Return the checkout without and with the user's edits, or None if there are none.
    """
    if not (work.in_checkout or work.missed):
        return None
    objects, base = target.objects, target.base_tree()
    had_work = not work.is_empty
    before, after = work.in_checkout or (base, base)
    left = owned_files(objects, work)
    owned = left | _returned_files(target, work, base) | _renamed_files(target, work, after, left)

    trees = _CheckoutTrees(before, after, base, now=target.files.read(base, owned))
    trees = _without_files_given_up(objects, trees, left)
    # The other files have changed in a working copy since they were left here, as when a run was killed.
    as_left = {path for path in owned if objects.lookup(work.candidate, path) == objects.lookup(after, path)}
    _note_missed_files(objects, work, trees, as_left)
    _merge_into_work(objects, work, trees, as_left)
    if had_work and work.is_empty:
        work.restart_attempt()
    return _users_edits(objects, trees)


def resume(target: Target, work: TaskState) -> None:
    """Bring unfinished work up to date with what the user did to it in the checkout."""
    if edits := refresh_from_checkout(target, work):
        note_joined_edits(target, work, *edits)
    if work != target.store.read(TaskState, work.key):
        target.store.write(work)


def note_joined_edits(target: Target, work: TaskState, without: str, edited: str) -> None:
    """Note that the user's edits are now part of the work, and save a restore point with them.

    A rewind uses that point to tell the user's edits from the agent's. The user is told of it, since the
    implementer may undo them.
    """
    paths = target.objects.changes(without, edited).keys() - {work.plan}
    if paths:
        work.join(paths)
        title = f"With your edits, which join task {work.task_id}: {listing(paths, 3)}"
        accepted = target.store.read(AcceptedUncommitted)
        facts = PointMetadata(kind="work", works=[work], accepted=accepted, joined=(without, edited))
        trees = trees_of_work(work) | {"unedited": without, "edited": edited}
        target.head.read()
        point = target.save_facts(title, work.candidate, work.head, facts, trees, is_of_copy=True)
        target.say(
            f"Your edits to {listing(paths)} are now part of task {work.task_id}. "
            f"If an agent changes them, `git show {point}:PATH` shows a file as you left it."
        )


def leave_in_checkout(target: Target, work: TaskState) -> bool:
    """Write a stopped task's work into the checkout, uncommitted.

    Return False, with no file touched, if it conflicts or one of its files has a change of the user's.
    """
    resume(target, work)
    objects, base = target.objects, target.base_tree()
    moved = merge(objects, work.base, base, work.candidate)
    shown = work.in_checkout[1] if work.in_checkout else base
    wanted = objects.take_from(moved.tree, base, work.untracked)
    unowned = objects.changes(base, wanted).keys() - owned_files(objects, work)
    if moved.conflicts or work.conflicted:
        return False
    if target.files.differing(base, unowned) or target.files.in_the_way(shown, wanted):
        return False
    if unowned & _staged_by_user(target):
        return False
    work.set_trees(head=target.base_commit(base), base=base, candidate=moved.tree)
    work.show_in_checkout(base, wanted)
    work.set_missed({})
    target.save_point(f"Task {work.task_id} as the run left it", work, is_routine=True)
    _switch(target, work, shown, wanted)
    return True


def take_out(target: Target, work: TaskState) -> str | None:
    """Take the work out of the checkout, and return the restore point that has it."""
    if not work.in_checkout:
        return None
    point = target.save_point(f"Before setting task {work.task_id} aside", work)
    unstage(target, work, owned_files(target.objects, work))
    before, after = work.in_checkout
    work.leave_checkout()
    _switch(target, work, after, before)
    return point


def set_aside(target: Target, work: TaskState) -> None:
    """Take a skipped task's work out of the checkout, and tell the user where it is."""
    resume(target, work)
    edited = owned_files(target.objects, work).intersection(work.joined)
    if not (point := take_out(target, work)):
        return
    target.say(
        f"The unfinished work of task {work.task_id} of {display_name(work.plan)} is set aside as {point}, "
        "and comes back with that task."
    )
    if edited:
        target.warn(
            f"Your edits to {listing(edited)} are part of task {work.task_id}, and are set aside with it. "
            f"They come back with it, and `git show {point}:PATH` shows a file meanwhile."
        )


def unstage(target: Target, work: TaskState, paths: Iterable[str]) -> None:
    """Unstage the task's files, since the user's next commit would bring that version back."""
    objects, staged = target.objects, target.staged_tree()
    if (wanted := objects.take_from(staged, target.head_tree(), paths)) == staged:
        return
    if target.files.differing(staged, objects.changes(staged, wanted)):
        target.points.save(f"What was staged of task {work.task_id}", staged, target.head.read().commit)
    target.staging.move(staged, wanted)


def note_conflicts(
    work: TaskState, paths: frozenset[str], cause: str = "Other work was committed meanwhile"
) -> None:
    """Send the work back to the implementer, to resolve the conflicts in these files."""
    work.set_conflicted({*work.conflicted, *paths})
    work.send_back_again(
        f"{cause}, and this task's work conflicts with it in {listing(paths)}. "
        "Resolve the conflicts so that both changes hold, and remove git's conflict markers."
    )


def finish_switch(target: Target, work: TaskState) -> None:
    """Write the change in `work.switching` to the checkout's files. It is safe to repeat after a kill."""
    assert work.switching
    if (kept := target.files.switch(*work.switching)) and work.in_checkout:
        # The user changed them just then, so they stay the user's.
        before, after = work.in_checkout
        after = target.objects.take_from(after, before, kept)
        work.show_in_checkout(before, after)
    work.end_switch()
    target.store.write(work)


def _staged_by_user(target: Target) -> set[str]:
    staged = target.objects.changes(target.head_tree(), target.staged_tree())
    return staged.keys() - target.accepted_uncommitted()


def _switch(target: Target, work: TaskState, old: str, new: str) -> None:
    """Change the checkout's files from one tree to another. The change is stored first, in case of a kill."""
    work.begin_switch(old, new)
    target.store.write(work)
    finish_switch(target, work)


def _without_files_given_up(objects: Objects, trees: _CheckoutTrees, left: set[str]) -> _CheckoutTrees:
    """Drop the files in which the user has committed the task's change or thrown it away.

    Those are the user's again, with any other edit in them.
    """
    before, after, base, now = trees
    undone = merge(objects, after, objects.take_from(after, now, left), before)
    thrown_away = {
        path
        for path in left - undone.conflicts
        if objects.lookup(undone.tree, path) == objects.lookup(now, path)
    }
    committed = left - objects.changes(base, after).keys()
    return trees._replace(now=objects.take_from(now, base, thrown_away | committed))


def _note_missed_files(objects: Objects, work: TaskState, trees: _CheckoutTrees, as_left: set[str]) -> None:
    """Remember the task's changes that are gone from the checkout, in case `git stash pop` returns them."""
    missed = {}
    for path in as_left - objects.changes(trees.base, trees.now).keys():
        entry = objects.lookup(trees.after, path)
        if entry and entry != objects.lookup(trees.base, path):
            missed[path] = entry.oid
    work.set_missed(work.missed | missed)


def _merge_into_work(objects: Objects, work: TaskState, trees: _CheckoutTrees, as_left: set[str]) -> None:
    """Take the files `as_left` from the checkout as they are, and merge the edits to the task's others."""
    _, after, base, now = trees
    others = objects.changes(base, now).keys() - as_left
    merged = merge(objects, after, work.candidate, objects.take_from(after, now, others))
    work.set_trees(
        base=objects.take_from(work.base, base, as_left),
        candidate=objects.take_from(merged.tree, now, as_left),
    )
    work.show_in_checkout(base, now)
    if merged.conflicts:
        note_conflicts(work, merged.conflicts, "Someone edited its files meanwhile")


def _users_edits(objects: Objects, trees: _CheckoutTrees) -> tuple[str, str] | None:
    """Return the checkout without and with the user's edits. What has landed since is no edit of theirs."""
    before, after, base, now = trees
    expected = merge_or_ours(objects, before, after, base)
    unedited = objects.take_from(now, expected, objects.changes(base, now).keys())
    return (unedited, now) if unedited != now else None


def _returned_files(target: Target, work: TaskState, base: str) -> set[str]:
    """Return the task's files that an earlier run found gone, and that are back as they were."""
    found = target.files.ids(base, work.missed)
    back = {path for path, oid in work.missed.items() if (entry := found[path]) and entry.oid == oid}
    work.set_missed({path: oid for path, oid in work.missed.items() if path not in back})
    return back


def _renamed_files(target: Target, work: TaskState, after: str, owned: set[str]) -> set[str]:
    """Return the new files that are the task's under another name."""
    objects = target.objects
    gone = [path for path in owned if objects.lookup(after, path) and not os.path.lexists(target.root / path)]
    if not gone:
        return set()
    status = target.status()
    changed = {*new_untracked_files(target, work, status), *status.changed} - owned
    new = [name for name in changed if not objects.lookup(after, name)]
    renamed = set()
    for path in gone:
        lines = set(objects.content(objects.lookup(after, path)).splitlines())
        for name in new:
            # One with another suffix, such as `a.py.bak`, is a backup.
            has_same_suffix = os.path.splitext(name)[1] == os.path.splitext(path)[1]
            if has_same_suffix and _is_similar(target.root / name, lines):
                renamed.add(name)
    return renamed


def _is_similar(file: Path, lines: set[bytes]) -> bool:
    """Return whether the file and the lines have at least half of their lines in common."""
    if not (lines and file.is_file()) or file.stat().st_size >= _LARGEST_RENAMED:
        return False
    theirs = set(file.read_bytes().splitlines())
    return 2 * len(lines & theirs) >= max(len(lines), len(theirs))
