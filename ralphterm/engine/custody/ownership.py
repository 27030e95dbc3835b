"""Tells the task's changes from the user's. It computes trees and touches no file."""

from os.path import splitext
from typing import NamedTuple

from ralphterm.records.work import AcceptedUncommitted, UsersFiles, Work
from ralphterm.vcs.merge import merge, merge_or_ours
from ralphterm.vcs.objects import Objects


class Separation(NamedTuple):
    # The base with the task's changes alone.
    candidate: str
    # The working tree as it should be: the task's changes and all of the user's.
    working: str
    # Files where the two meet. These are as they were at the last snapshot.
    overlaps: frozenset[str]


def task_paths(objects: Objects, work: Work) -> set[str]:
    return set(objects.changes(work.before, work.after))


def user_paths(objects: Objects, work: Work) -> set[str]:
    """The plan is left out, since it is committed as it stands."""
    staged = objects.changes(objects.tree_of(work.head), work.staged)
    return {*objects.changes(work.base, work.before), *staged} - {work.plan}


def back_again(objects: Objects, work: Work, tree: str) -> set[str]:
    """The task's files that an earlier run missed, and that `tree` has as they were."""
    return {
        path
        for path, oid in work.missed.items()
        if (entry := objects.lookup(tree, path)) and entry.oid == oid
    }


def with_accepted(objects: Objects, head: str, accepted: AcceptedUncommitted, working: str) -> str:
    """The tree `head` with the work that was accepted under --no-commit, where `working` still has it."""
    dirty = objects.changes(head, working)
    edits = objects.changes(accepted.head, accepted.tree).items()
    return objects.edit(
        head, {path: new for path, (old, new) in edits if path in dirty and dirty[path].old == old}
    )


def with_swept_work(objects: Objects, work: Work, tree: str) -> str:
    """`tree` with the work accepted under --no-commit, if a stash, checkout or clean has swept that away."""
    head = objects.tree_of(work.head)
    if work.base == head:
        return tree
    accepted = objects.changes(head, work.base).keys() - {work.plan}
    gone = objects.changes(head, work.after).keys() - objects.changes(head, tree).keys()
    # A task may mean to undo a file of an earlier one, but not the ticks, the user's work, or all at once.
    if gone - accepted - task_paths(objects, work) or (len(accepted) > 1 and accepted <= gone):
        again = merge_or_ours(objects, head, tree, work.base)
        return objects.take_from(tree, again, accepted)
    return tree


def with_earlier_edits(objects: Objects, then: UsersFiles, base: str) -> str:
    """`base` with the edits that the user had then."""
    return merge_or_ours(objects, then.base, base, then.tree) if then.tree != then.base else base


def note_users_files(objects: Objects, work: Work) -> None:
    """What has changed since may be a fix, which a later --verify-only must not validate and leave out."""
    then, doubtful = work.users_files, set(objects.changes(work.base, work.before))
    if doubtful:
        earlier = with_earlier_edits(objects, then, work.base)
        doubtful &= {*then.doubtful, *objects.changes(earlier, work.before)}
    work.users_files = UsersFiles(base=work.base, tree=work.before, doubtful=sorted(doubtful))


def separate(objects: Objects, work: Work, tree: str) -> Separation:
    overlaps: frozenset[str] = frozenset()
    while tree != work.after:
        attempt = _try_to_separate(objects, work, tree)
        if not attempt.overlaps:
            return attempt._replace(overlaps=overlaps)
        overlaps |= attempt.overlaps
        smaller = objects.take_from(tree, work.after, attempt.overlaps)
        tree = work.after if smaller == tree else smaller
    return Separation(work.candidate, work.after, overlaps)


def follow_head(objects: Objects, work: Work, head: str) -> None:
    """Take in commits that someone else made in this working tree."""
    old, new = objects.tree_of(work.head), objects.tree_of(head)
    for name in ("base", "before", "after", "candidate", "staged"):
        setattr(work, name, merge_or_ours(objects, old, new, getattr(work, name)))
    work.head = head


def rejoin(objects: Objects, work: Work, head: str, base: str, current: str, staged: str) -> None:
    """Find the work again in a later run. Edits to its files join it, and all else is the user's."""
    # Where nothing of the task's change is left to take out, the user has thrown it away.
    taken_out = merge(objects, work.after, current, work.before)
    own = task_paths(objects, work) & {*objects.changes(current, taken_out.tree), *taken_out.conflicts}
    own |= _moved_task_files(objects, work, current) | _returned_files(objects, work, current, own)
    shared = own & objects.changes(work.base, work.before).keys()
    before = objects.take_from(current, base, own - shared)
    if shared:
        # In a file that both had changed, a later edit is the user's unless it touches the task's lines.
        of_user = merge_or_ours(objects, work.after, work.before, current)
        on_new_base = merge(objects, work.base, base, of_user)
        before = objects.take_from(before, on_new_base.tree, shared - on_new_base.conflicts)
    work.staged = objects.take_from(staged, objects.tree_of(head), own - user_paths(objects, work))
    work.head, work.base, work.before, work.after, work.candidate = head, base, before, before, base
    doubtful = objects.changes(current, separate(objects, work, current).working)
    work.before = work.after = objects.take_from(before, current, doubtful)
    work.candidate, work.after = separate(objects, work, current).candidate, current


def _try_to_separate(objects: Objects, work: Work, tree: str) -> Separation:
    candidate, conflicts = merge(objects, work.before, work.base, tree)
    if conflicts := conflicts or _moved_user_files(objects, work, tree):
        return Separation(candidate, tree, conflicts)
    # This brings back whatever of the user's the call reverted, stashed or cleaned away.
    working, conflicts = merge(objects, work.base, work.before, candidate)
    in_index = merge(objects, objects.tree_of(work.head), work.staged, candidate).conflicts - {work.plan}
    return Separation(candidate, working, conflicts | in_index)


def _returned_files(objects: Objects, work: Work, tree: str, found: set[str]) -> set[str]:
    """The task's files that are back again. Notes those missed now."""
    back = back_again(objects, work, tree)
    gone = task_paths(objects, work) - found - user_paths(objects, work)
    missed = {path: entry.oid for path in gone if (entry := objects.lookup(work.after, path))}
    work.missed = {path: oid for path, oid in (work.missed | missed).items() if path not in back}
    return back


def _moved_task_files(objects: Objects, work: Work, tree: str) -> set[str]:
    """New files that are the task's under another name. One such as `a.py.bak` is a backup."""
    changes = objects.changes(work.after, tree)
    gone = {path for path in task_paths(objects, work) & changes.keys() if not changes[path].new}
    moved = objects.renames(work.after, tree) if gone else {}
    return {
        new
        for new, old in moved.items()
        if old in gone and splitext(new)[1] == splitext(old)[1] and objects.content(changes[old].old)
    }


def _moved_user_files(objects: Objects, work: Work, tree: str) -> frozenset[str]:
    """New files that are the user's untracked files under another name."""
    if work.base == work.before:
        return frozenset()
    changes = objects.changes(work.before, tree)
    gone = {
        path
        for path, (old, new) in changes.items()
        if old and not new and not objects.lookup(work.base, path)
    }
    moved = objects.renames(work.before, tree) if gone else {}
    return frozenset(new for new, old in moved.items() if old in gone and objects.content(changes[old].old))
