"""Three-way merges of trees."""

import os
from collections.abc import Collection
from typing import NamedTuple

from ralphterm.vcs.objects import Objects


class Merged(NamedTuple):
    # Files in conflict hold git's markers.
    tree: str
    conflicts: frozenset[str] = frozenset()


def merge(objects: Objects, base: str, ours: str, theirs: str) -> Merged:
    """`ours` with the change from `base` to `theirs`."""
    if base == ours:
        return Merged(theirs)
    if theirs in (base, ours):
        return Merged(ours)
    our_changes = objects.changes(base, ours)
    edits = {
        path: change.new
        for path, change in objects.changes(base, theirs).items()
        if our_changes.get(path) != change
    }
    if not _meet(edits, our_changes):
        return Merged(objects.edit(ours, edits))
    # git 2.39 takes the base only from history.
    root = objects.private_commit(base)
    sides = [objects.private_commit(tree, [root]) for tree in (ours, theirs)]
    options = ["-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "-z", "--no-messages"]
    code, output = objects.git.attempt(*options, "--name-only", *sides, ok=(0, 1))
    tree, *names = filter(None, os.fsdecode(output).split("\0"))
    if not code:
        return Merged(tree)
    # Where a file meets a folder, git moves the file to `name~side`.
    names += [name.removesuffix(f"~{side}") for name in names for side in sides]
    return Merged(tree, frozenset(names or edits))


def merge_or_ours(objects: Objects, base: str, ours: str, theirs: str) -> str:
    """Like `merge`, but a file in conflict stays as `ours` has it."""
    merged = merge(objects, base, ours, theirs)
    return objects.take_from(merged.tree, ours, merged.conflicts)


def _meet(some: Collection[str], others: Collection[str]) -> bool:
    """Whether a path in one is a path, or the folder of a path, in the other."""
    return any(
        prefix in second
        for first, second in ((some, others), (others, some))
        for path in first
        for prefix in prefixes(path)
    )


def prefixes(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
