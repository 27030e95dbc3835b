"""Takes what a call has done in a working copy into a git tree."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ralphterm.git.checkout import Checkout
from ralphterm.git.copy_tree import CopyTree
from ralphterm.git.ignore_rules import GITIGNORE, ignored_by_tree, included_again
from ralphterm.git.objects import Objects, merge, merge_or_ours, prefixes
from ralphterm.git.status import uncommitted_in
from ralphterm.workspace.copies.kinds import is_tool_folder, names_in, tools_paths
from ralphterm.workspace.copies.untracked import UntrackedFiles

# Which new files count: all that git would add, those that the call staged, or none.
NewFiles = Literal["all", "staged", "none"]
# It holds the copy's path, so it is of no use in a commit.
_COVERAGE_DATA = ".coverage"


class Snapshot(NamedTuple):
    """A working copy's files as a tree, and the changes that the tree cannot hold."""

    tree: str
    # The paths that are not in the tree, as `git ls-files --others` would list them.
    others: list[str]
    # Files where the call's change meets an uncommitted edit of the user's. They are as before the call.
    overlaps: frozenset[str]
    # Changes inside submodules, and new repositories, which no tree can hold.
    nested: list[str]
    # Files that are no longer tracked, and were not deleted.
    untracked: list[str]
    # What the call wrote and git would add, but no commit gets: the user's files, and tools' folders.
    users_files: list[str]
    tool_folders: list[str]
    # The user's ignored files that the call staged or stopped ignoring. No commit gets them either.
    exposed: list[str]


def with_overlay(objects: Objects, tree: str, overlay: tuple[str, str] | None) -> str:
    """Return the tree with the user's uncommitted edits merged in, where they do not conflict."""
    return merge_or_ours(objects, overlay[0], tree, overlay[1]) if overlay else tree


class SnapshotReader:
    """Takes the snapshots of one working copy."""

    def __init__(
        self, caller: Checkout, objects: Objects, files: CopyTree, untracked: UntrackedFiles
    ) -> None:
        self._caller = caller
        self._objects = objects
        self._files = files
        self._untracked = untracked

    def take(self, base: str, tree: str, overlay: tuple[str, str] | None, new_files: NewFiles) -> Snapshot:
        """Read a copy that was made to show `tree` with the `overlay`, and whose HEAD had the tree `base`."""
        files, objects = self._files, self._objects
        touched, deleted, others = files.walk()
        addable = self._addable(files, "", others) if new_files == "all" else []
        added, tool_folders = self._work_and_tool_folders(files, "", addable, deleted)
        nested = [path for path in added if path.endswith("/")]
        staged, untracked = self._index_changes(base) if new_files != "none" else ([], [])
        forced = [path for path in staged if not self._untracked.is_from_baseline(path)]
        present = [*touched, *(path for path in added if not path.endswith("/")), *forced]
        has_new_rules = new_files != "none" and GITIGNORE in map(os.path.basename, (*present, *deleted))
        taken, exposed = self._newly_tracked(staged, others if has_new_rules and new_files == "all" else [])
        present += taken
        if has_new_rules:
            # Such as build output, which an earlier call left before it was ignored.
            ignored = files.tracked_but_ignored().difference(forced, taken)
            ignored = {path for path in ignored if not objects.lookup(base, path)}
            assert files.tree
            dropped = sorted(ignored - ignored_by_tree(objects, files.tree, ignored))
            deleted += dropped
            others += dropped
        absent = {*deleted, *untracked}
        found = files.record([path for path in present if path not in absent], absent)
        rewritten = filter(self._untracked.is_rewritten, {*addable, *staged})
        users_files = sorted(path for path in rewritten if not objects.lookup(found, path))
        tool_folders = [path for path in tool_folders if not objects.names_in(found, path)]
        for prefix, submodule in _submodules(files):
            changed, inner = self._changes_in(submodule, prefix, with_new=new_files == "all")
            nested += changed
            others = [*others, *inner]
        for path in files.gitlinks - files.submodules.keys():
            # A submodule that was not checked out, so all that is in it is new.
            if inside := names_in(files.root / path):
                # git would run, unconfined, whatever command that repository's settings name.
                new = inside if files.is_confined else uncommitted_in(files.root / path, self._caller.git.env)
                nested += [f"{path}/{name}" for name in new]
                if self._untracked.is_for_checks:
                    others += [f"{path}/{name}" for name in inside]
        found, overlaps = _without_overlay(objects, tree, with_overlay(objects, tree, overlay), found)
        others = [*others, *untracked]
        return Snapshot(found, others, overlaps, nested, untracked, users_files, tool_folders, exposed)

    def strays(self, others: list[str]) -> list[str]:
        """Return those of these untracked paths that the next snapshot would take for new work."""
        found = self._new_files(self._files, "", others)
        for prefix, submodule in _submodules(self._files):
            inner = [path.removeprefix(prefix) for path in others if path.startswith(prefix)]
            found += self._new_files(submodule, prefix, inner)
        return found

    def _newly_tracked(self, staged: list[str], others: list[str]) -> tuple[list[str], list[str]]:
        """Sort the baseline's files that the call has staged, or has stopped ignoring among `others`.

        Return those that join the work, and the ignored ones that stay the user's. None joins if a private
        file is among them, since the call then did not choose them.
        """
        files, untracked = self._files, self._untracked
        assert files.tree
        known = {
            path
            for path in (*staged, *files.not_ignored(others))
            if untracked.is_from_baseline(path) and not path.endswith("/")
            if not self._objects.lookup(files.tree, path)
        }
        ignored = ignored_by_tree(self._objects, files.tree, known)
        taken = set(filter(untracked.may_be_committed, ignored | known.intersection(staged)))
        return (sorted(taken), []) if ignored <= taken else ([], sorted(ignored))

    def _new_files(self, files: CopyTree, prefix: str, others: list[str]) -> list[str]:
        """Return the untracked files that are not ignored, nor the user's, nor in a tool's folder."""
        added, _ = self._work_and_tool_folders(files, prefix, self._addable(files, prefix, others))
        return [prefix + path for path in added]

    def _addable(self, files: CopyTree, prefix: str, others: list[str]) -> list[str]:
        """Return the untracked files that git would add, where a call may have written."""
        may_hold_work = self._untracked.may_hold_work
        return files.not_ignored([path for path in others if may_hold_work(prefix + path.rstrip("/"))])

    def _work_and_tool_folders(
        self, files: CopyTree, prefix: str, addable: list[str], deleted: Collection[str] = ()
    ) -> tuple[list[str], list[str]]:
        """Return those of the files that are new work, and the tools' folders whose files are not.

        A tool's folder counts as work if git tracks it or a `!` rule names it. All of them do if one is among
        the `deleted` files, since it may have been moved.
        """
        new = [path for path in addable if not self._untracked.is_from_baseline(prefix + path.rstrip("/"))]
        if new and any(is_tool_folder(name, [name]) for path in deleted for name in path.split("/")):
            return new, []

        def is_tracked(folder: str) -> bool:
            return bool(not prefix and files.tree and self._objects.names_in(files.tree, folder))

        paths = {each for path in new for each in prefixes(path)}
        own = {
            path
            for folder in paths.difference(new)
            if not is_tracked(folder) or f"{folder}/pyvenv.cfg" in paths
            for path in tools_paths(folder, names_in(files.root / folder))
            if path in paths and not is_tracked(path)
        }
        own -= included_again(files.objects.git, files.root, own)
        outermost = sorted(path for path in own if own.isdisjoint(prefixes(path)[:-1]))
        work = [path for path in new if own.isdisjoint(prefixes(path))]
        return [path for path in work if os.path.basename(path) != _COVERAGE_DATA], outermost

    def _index_changes(self, base: str) -> tuple[list[str], list[str]]:
        """Return the files added with `git add`, even with `-f`, and those removed with `git rm --cached`.

        Both are part of the work, though they change no file.
        """
        files = self._files
        added, removed = (
            [path for path in paths if _is_file(files.root / path)] for paths in files.staged_by_others(base)
        )
        untracked = files.tracked_but_ignored().intersection(removed) if removed else set()
        if removed and self._caller.is_enabled("core.ignorecase"):
            # After `git mv a A` the old name still opens the file.
            renamed = {path.casefold() for path in added}
            untracked |= {path for path in removed if path.casefold() in renamed}
        return added, sorted(untracked)

    def _changes_in(self, submodule: CopyTree, prefix: str, with_new: bool) -> tuple[list[str], list[str]]:
        """Return the paths that have changed in a submodule, and those that it does not track."""
        if not submodule.root.is_dir():
            return [], []
        before = submodule.tree
        touched, deleted, others = submodule.walk()
        changed = submodule.objects.changes(before, submodule.record(touched, deleted))
        new = self._new_files(submodule, prefix, others) if with_new else []
        return [*(prefix + path for path in changed), *new], [prefix + path for path in others]


def _submodules(files: CopyTree, prefix: str = "") -> Iterator[tuple[str, CopyTree]]:
    for path, submodule in files.submodules.items():
        yield f"{prefix}{path}/", submodule
        yield from _submodules(submodule, f"{prefix}{path}/")


def _without_overlay(objects: Objects, tree: str, shown: str, found: str) -> tuple[str, frozenset[str]]:
    """Apply the change from `shown` to `found` to `tree`. Return that, and the files that conflict."""
    overlaid = objects.changes(tree, shown).keys()
    # A `git reset --hard` takes the user's edit away, and that is no change to the tree.
    if overlaid:
        found = objects.take_from(found, shown, overlaid - objects.changes(tree, found).keys())
    merged = merge(objects, shown, tree, found)
    return objects.take_from(merged.tree, tree, merged.conflicts), merged.conflicts


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
