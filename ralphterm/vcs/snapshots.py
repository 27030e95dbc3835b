"""The working tree as a git tree, through a private index. The user's own index is never involved."""

import math
import os
import re
import shutil
import time
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ralphterm.errors import Refusal
from ralphterm.files import signature
from ralphterm.text import listing
from ralphterm.vcs.checkout import OWN_FOLDER, Checkout
from ralphterm.vcs.git import Begun, GitFailed, nul_separated
from ralphterm.vcs.merge import prefixes
from ralphterm.vcs.objects import Change, Objects
from ralphterm.vcs.stillness import Stillness

if TYPE_CHECKING:
    from ralphterm.vcs.line_endings import LineEndings

_SETTINGS = (
    # These would hide a change from us, stop on a harmless one, or litter the git folder.
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    # These spare a walk that is not thorough the folders that have not changed.
    "core.untrackedCache=true",
    "status.showUntrackedFiles=all",
)
_OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
_UNUSUAL_ENTRY = re.compile(r"\0(?!H 1[02])(\S) (\d+) \w+ (\d)\t([^\0]+)")


class Ignored(NamedTuple):
    paths: frozenset[str]
    at_ns: int


class Snapshots:
    def __init__(self, checkout: Checkout, objects: Objects, scratch: Path, at_start: Ignored | None) -> None:
        self._checkout, self._objects = checkout, objects
        self._index = scratch / "snapshot-index"
        self._env = {"GIT_INDEX_FILE": str(self._index)}
        self._gitlinks: set[str] = set()
        self._forced: set[str] = set()
        self._walk_times: dict[bool, tuple[float, float]] = {}
        self._untracked_repositories: set[str] = set()
        self._stillness: Stillness | None = None
        # What git ignores. A folder stands for all that is in it, and ends in a slash.
        self.ignored: frozenset[str] = frozenset()
        self.ignored_at_start = at_start or Ignored(frozenset(), 0)
        self._endings: LineEndings | None = None
        self._seed()
        self.staged_at_start = self.tree = self._first = self._git("write-tree")
        self._first = self.take()
        self.ignored_at_start = at_start or Ignored(self.ignored, time.time_ns())

    @property
    def nested_repositories(self) -> set[str]:
        return self._gitlinks | self._untracked_repositories

    def keep_line_endings(self, ledger: Path) -> None:
        """From now on a switch gives files the endings that they had."""
        from ralphterm.vcs.line_endings import LineEndings

        self._endings = LineEndings(self._checkout.root, self._objects, ledger, self._index.parent)
        self._endings.note_all(self.tree)

    def restore_line_endings(self, old: str, new: str) -> None:
        """For the files that differ between two trees, and are now as the second has them."""
        if self._endings:
            changes, lookup = self._objects.changes(old, new).items(), self._objects.lookup
            present = {path: change for path, change in changes if change.new == lookup(self.tree, path)}
            # git takes a file of another size for changed, until it is added again.
            self._record(self._endings.restore(present), ())

    def take(self, thorough: bool = True) -> str:
        """One walk of the working tree.

        Unless it is `thorough`, it trusts folder times to show new files, and leaves `ignored` as it is.
        It is then left out if no file has been touched since a thorough one.
        """
        if not thorough and self._stillness and self._stillness.holds:
            return self.tree
        # Noted before the walk, so that whatever the walk misses shows as a change.
        self._stillness, skipped = None, self.ignored
        stillness = Stillness(self._checkout.root, skipped, self._index.parent) if thorough else None
        # Saving what a walk has learnt rewrites the index, which pays only when not knowing it has a cost.
        last, quickest = self._walk_times.get(thorough, (math.inf, 0.0))
        saving = last > 1.5 * quickest + 0.02
        started = time.monotonic()
        with (
            self._begin_walk(thorough, saving) as walk,
            # A thorough walk nearly always finds changes, so what takes them in starts up while it runs.
            self._begin_adding() if thorough and not saving else nullcontext() as adding,
        ):
            changed, deleted, new = self._end_walk(walk, thorough, started)
            if new_rules := any(
                os.path.basename(path) == ".gitignore" for path in (*changed, *deleted, *new)
            ):
                deleted += self._added_and_now_ignored()
            new = [path for path in new if not self._was_ignored_all_along(path)]
            self._record(sorted(set(changed + new).difference(deleted)), deleted, adding)
        # Otherwise a second walk could find more in the same files.
        if not (deleted or new_rules) and skipped <= self.ignored:
            self._stillness = stillness
        return self.tree

    def follow_tracking(self, changes: Mapping[str, Change], resumed: bool = False) -> str:
        """Take in the ignored files that these changes add, and leave out those that they remove."""
        root, lookup = self._checkout.root, self._objects.lookup
        files = {path: change for path, change in changes.items() if (root / path).is_file()}
        forced = [
            path
            for path, (old, _) in files.items()
            if not old and not lookup(self.tree, path) and (resumed or not self._was_ignored_all_along(path))
        ]
        untracked = {path for path, (_, new) in files.items() if not new and lookup(self.tree, path)}
        self._forced.update(forced)
        self._stillness = None
        gone = untracked.intersection(self._tracked_and_ignored() if untracked else ())
        if untracked and self._checkout.is_enabled("core.ignorecase"):
            # After `git mv a A` the old name still opens the file.
            added = {path.casefold() for path, (old, _) in files.items() if not old}
            gone |= {path for path in untracked if path.casefold() in added}
        return self._record(forced, gone)

    def switch(self, tree: str) -> None:
        """Make the working tree match. git refuses to overwrite what is newer than the last snapshot."""
        if tree != self.tree:
            self._stillness = None
            flags = ["-m", "-u", "--no-recurse-submodules", "--no-sparse-checkout"]
            try:
                self._git("read-tree", *flags, self.tree, tree)
            except GitFailed:
                # A file that was only touched looks changed, until git has read it again.
                self._git("update-index", "-q", "--ignore-submodules", "--refresh")
                self._git("read-tree", *flags, self.tree, tree)
            earlier, self.tree = self.tree, tree
            self.restore_line_endings(earlier, tree)

    def write_index(self, tree: str, path: Path) -> None:
        """An index that holds `tree`, for a hook to look at."""
        shutil.copy2(self._index, path)
        self._checkout.git(*_OPTIONS, "read-tree", "--reset", tree, env={"GIT_INDEX_FILE": str(path)})

    def _seed(self) -> None:
        real = self._checkout.git_dir / "index"
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        self._index.unlink(missing_ok=True)
        if real.exists():
            # With its time, by which git knows the entries that it cannot trust.
            shutil.copy2(real, self._index)
        entries = _UNUSUAL_ENTRY.findall("\0" + self._git("ls-files", "-z", "-v", "--stage"))
        if unmerged := {path for _, _, stage, path in entries if stage != "0"}:
            raise Refusal(
                f"git has unresolved conflicts in {listing(unmerged)}.",
                "Resolve them and run `git add`, or undo them with `git reset --merge`.",
            )
        self._gitlinks = {path for _, mode, _, path in entries if mode == "160000"}
        root = self._checkout.root
        # A file that git was told not to look at can still hold the user's work, or be given the agent's.
        hidden = [path for tag, _, _, path in entries if tag != "H" and os.path.lexists(f"{root}/{path}")]
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            self._git("update-index", flag, "-z", "--stdin", paths=hidden)

    def _begin_walk(self, thorough: bool, saving: bool) -> Begun:
        flags = ["--untracked-files=all", "--ignore-submodules=all", "--no-renames"]
        flags += ["--ignored=matching"] * thorough
        locks = {"GIT_OPTIONAL_LOCKS": "1" if saving else "0"}
        return self._checkout.git.begin(
            *_OPTIONS, "status", "--porcelain", "-z", *flags, env=self._env | locks
        )

    def _end_walk(
        self, walk: Begun, thorough: bool, started: float
    ) -> tuple[list[str], list[str], list[str]]:
        rows = walk.fields()
        elapsed = time.monotonic() - started
        _, quickest = self._walk_times.get(thorough, (elapsed, elapsed))
        self._walk_times[thorough] = elapsed, min(quickest, elapsed)
        by_state: dict[str, list[str]] = {}
        for row in rows:
            if not row.startswith(f"{OWN_FOLDER}/", 3) or row[1] not in "?!":
                by_state.setdefault(row[1], []).append(row[3:])
        untracked = by_state.get("?", [])
        if thorough:
            self.ignored = frozenset(by_state.get("!", ()))
        self._untracked_repositories = {path[:-1] for path in untracked if path.endswith("/")}
        changed = [path for state in "MTA" for path in by_state.get(state, ())]
        return changed, by_state.get("D", []), [path for path in untracked if not path.endswith("/")]

    def _record(self, present: Collection[str], absent: Collection[str], adding: Begun | None = None) -> str:
        if adding and absent:
            # It holds the index, and removals have to come first.
            adding.dismiss()
            adding = None
        if absent:
            self._git("update-index", "--force-remove", "-z", "--stdin", paths=absent)
        if present:
            (adding or self._begin_adding()).finish(nul_separated(present))
        if absent or present:
            earlier, self.tree = self.tree, self._git("write-tree")
            if self._endings:
                self._endings.note(self._objects.changes(earlier, self.tree))
        return self.tree

    def _begin_adding(self) -> Begun:
        flags = ["--add", "--remove", "--replace", "-z", "--stdin"]
        return self._checkout.git.begin(*_OPTIONS, "update-index", *flags, env=self._env)

    def _tracked_and_ignored(self) -> list[str]:
        return self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard").split("\0")[:-1]

    def _added_and_now_ignored(self) -> list[str]:
        """Files such as build output, which an earlier snapshot took in before they were ignored."""
        trees = (self._first, self._git("rev-parse", "HEAD^{tree}"))
        paths = set(self._tracked_and_ignored()) - self._forced
        return [path for path in paths if not any(self._objects.lookup(tree, path) for tree in trees)]

    def _was_ignored_all_along(self, path: str) -> bool:
        """A file such as `.env` does not become the task's because the task edits `.gitignore`."""
        ignored, since = self.ignored_at_start
        if path in ignored or ignored.isdisjoint(f"{folder}/" for folder in prefixes(path)):
            return path in ignored
        found = signature(self._checkout.root / path)
        return found is not None and found[3] <= since

    def _git(self, *arguments: str, paths: Collection[str] = ()) -> str:
        return self._checkout.git(*_OPTIONS, *arguments, stdin=nul_separated(paths), env=self._env)
