"""Works out how a task's accepted work is merged into the checkout, beside the user's uncommitted changes."""

from collections.abc import Collection
from typing import NamedTuple

from ralphterm.git.objects import merge
from ralphterm.model import display_name
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.kinds import is_lock_or_vendored
from ralphterm.workspace.failures import TaskFailed
from ralphterm.workspace.stopped_work import owned_files, take_out, unstage
from ralphterm.workspace.target import Target


class Delivery(NamedTuple):
    """The commit that a task lands on, and the change that this makes to the checkout."""

    parent: str
    # The tree of the user's index.
    staged: str
    # The change to merge into the checkout's files.
    switch: tuple[str, str]


def plan_delivery(
    target: Target, work: TaskState, parent: str, base: str, commits: bool, under_way: Collection[TaskState]
) -> Delivery:
    """Return the task's delivery, or raise TaskFailed if it overlaps uncommitted work.

    `base` is the commit `parent` with the work that was accepted under --no-commit. To make room, this
    unstages the task's files, and may take out the work of other tasks that are `under_way`.
    """
    objects, head = target.objects, target.objects.tree_of(parent)
    candidate = objects.take_from(
        work.candidate, base, objects.changes(base, work.candidate).keys() & {work.plan}
    )
    # A file that the user has put back, as with `git stash`, no longer has the earlier work.
    owned = target.files.differing(base, owned_files(objects, work))
    old = objects.take_from(base, work.in_checkout[1], owned) if work.in_checkout else base
    new = objects.take_from(candidate, old, work.untracked)
    replaced = _ignored_packages_in_the_way(target, old, new)
    old = target.files.read(old, replaced) if replaced else old
    if overlaps := _overlaps(target, old, new):
        _take_out_other_tasks(target, [other for other in under_way if other is not work], overlaps)
        overlaps = _overlaps(target, old, new)
    ours = owned_files(objects, work) | (objects.changes(head, base).keys() - {work.plan})
    if commits:
        staged = objects.take_from(target.staged_tree(), head, ours)
        overlaps |= merge(objects, head, staged, candidate).conflicts - {work.plan}
    if overlaps:
        raise _overlap_failure(target, work, overlaps)
    if replaced:
        point = target.points.save(f"Your ignored files that task {work.task_id} replaced", old, parent)
        text = f"The task now tracks {listing(replaced)}. Your ignored version is saved as {point}."
        target.say(text, work)
    if commits:
        unstage(target, work, ours)
    return Delivery(parent, target.staged_tree(), (old, new))


def _ignored_packages_in_the_way(target: Target, old: str, new: str) -> list[str]:
    """Return the user's ignored lock files and vendored packages that the change would overwrite."""
    added = (path for path, change in target.objects.changes(old, new).items() if not change.old)
    paths = [path for path in added if is_lock_or_vendored(target.root, path)]
    return sorted(target.files.differing(new, target.files.ignored(paths)))


def _take_out_other_tasks(target: Target, others: list[TaskState], overlaps: set[str]) -> None:
    """Take the work of running tasks out of the way, unless the user has since made an edit that needs it.

    Each lands later, or is left here again.
    """
    for other in others:
        if other.in_checkout and owned_files(target.objects, other) & overlaps:
            before, after = other.in_checkout
            if not _overlaps(target, after, before):
                take_out(target, other)


def _overlaps(target: Target, old: str, new: str) -> set[str]:
    """Return the files on disk that the change from `old` to `new` conflicts with or would overwrite."""
    blocked = target.files.in_the_way(old, new)
    changed = target.objects.changes(old, new)
    current = target.files.read(old, [path for path, change in changed.items() if change.old])
    return blocked | merge(target.objects, old, current, new).conflicts


def _overlap_failure(target: Target, work: TaskState, paths: set[str]) -> TaskFailed:
    for other in target.store.unfinished():
        if other.key != work.key and (files := owned_files(target.objects, other) & paths):
            return TaskFailed(
                f"the task's changes overlap the unfinished work of task {other.task_id} "
                f"of {display_name(other.plan)} in {listing(files)}",
                remedy="Finish that task first, or take its work out with --skip or `git stash -u`.",
            )
    return TaskFailed(
        f"the task's changes overlap your uncommitted work in {listing(paths)}",
        remedy="Commit your changes to those files, or stash them with `git stash -u -- PATH`.",
    )
