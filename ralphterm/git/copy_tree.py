"""Reads and writes the tracked files of a working copy, through the user's repository and a private index.

The copy's own `.git` is never trusted, so nothing that an agent does to it can hide or fake a change.
"""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ralphterm.errors import RalphtermError
from ralphterm.files import Signature, remove_path, signature
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import PRIVATE_INDEX, Git, GitFailed, RunningGit, nul_separated
from ralphterm.git.copy_git_dir import CopyGitDir, SourceRepository
from ralphterm.git.objects import FILE, GITLINK, Edits, Entry, Objects, index_rows
from ralphterm.text import digest

# More paths than this are not worth a command line.
_MOST_PATHSPECS = 200
# An index that has been walked this often is refreshed. Most are replaced before that would pay.
_WALKS_BEFORE_REFRESH = 5
_READ_TREE = ("read-tree", "-u", "--no-recurse-submodules")
_GITLINK_ROW = re.compile(rf"\x00{GITLINK} \w+ \d\t([^\0]+)")


class WalkResult(NamedTuple):
    """How the files of a working copy differ from its private index."""

    # Tracked files that may have changed, and those that are gone.
    touched: list[str]
    deleted: list[str]
    # All that is not tracked, ignored or not. A folder stands for what is in it, and ends in a slash.
    others: list[str]


class StagedPaths(NamedTuple):
    added: list[str]
    removed: list[str]


class CopyTree:
    """The tracked files of one working copy, and its submodules."""

    def __init__(self, original: SourceRepository, objects: Objects, root: Path, index: Path) -> None:
        self.root, self._original, self.objects, self._index = root, original, objects, index
        self._git = Git(root, original.checkout.git_dir, original.checkout.git.env)
        self.git_dir = CopyGitDir(original, root)
        self.is_confined = original.is_confined
        # What the private index holds, and so the tracked files as they were last seen or written.
        self.tree: str | None = None
        # The tree whose attributes git has written the files by.
        self._checked_out: str | None = None
        self.gitlinks: set[str] = set()
        # The submodules that the checkout has checked out.
        self.submodules: dict[str, CopyTree] = {}
        self._given_index: tuple[str, Signature] | None = None
        self._walks: tuple[Signature, int] = None, 0

    def reuse_index(self) -> None:
        """Continue from the private index that an earlier process left."""
        self._index.with_name(f"{self._index.name}.lock").unlink(missing_ok=True)
        self.tree = self._run("write-tree")
        self._find_gitlinks()

    def switch(self, tree: str, branch: str | None, head: str, staged: str) -> None:
        """Make the tracked files match the tree, overwriting whatever is in their way.

        The copy's own `.git` gets this HEAD, and an index that holds the tree `staged`.
        """
        is_first = self.tree is None
        with self._updating_files(tree):
            self.git_dir.reset(branch, head, needs_new_objects=staged != self.objects.tree_of(head))
        if is_first:
            self._find_gitlinks()
        elif self._checked_out:
            self._apply_new_attributes(self._checked_out, tree)
        self.tree = self._checked_out = tree
        for path in self.gitlinks:
            self._check_out_submodule(path, tree)
        self._give_index(staged)

    @contextmanager
    def _updating_files(self, tree: str) -> Iterator[None]:
        """Make the tracked files match the tree, while the block runs."""
        if tree == self.tree:
            yield
        elif self.tree is None:
            self._index.unlink(missing_ok=True)
            with self._begin("-c", "checkout.workers=0", *_READ_TREE, "--reset", tree) as checkout:
                yield
                checkout.finish()
        else:
            for path, (_, new) in self.objects.changes(self.tree, tree).items():
                if new and new.mode == GITLINK:
                    self.gitlinks.add(path)
                elif path in self.gitlinks:
                    self._drop_submodule(path)
            # `-m` is quicker in a large tree, but changes nothing if an untracked file is in its way.
            with self._begin(*_READ_TREE, "--no-sparse-checkout", "-m", tree) as update:
                yield
                if update.finish(ok=(0, 128))[0]:
                    self._run(*_READ_TREE, "--no-sparse-checkout", "--reset", self.tree, tree)

    def _apply_new_attributes(self, earlier: str, tree: str) -> None:
        """Write the files below each changed `.gitattributes` again, as a fresh clone would have them.

        git would leave them with their old line ends.
        """
        changed = map(os.path.split, self.objects.changes(earlier, tree))
        if not (folders := [folder or "." for folder, name in changed if name == ".gitattributes"]):
            return
        rows = (row.partition("\t") for row in self._begin("ls-files", "-zts", "--", *folders).fields())
        # Regular files that a sparse checkout does not leave out.
        paths = [path for about, _, path in rows if about.startswith("H 100")]
        for path in paths:
            remove_path(self.root / path)
        self._run("checkout-index", "--force", "--index", "-z", "--stdin", paths=paths)

    def _give_index(self, staged: str) -> None:
        assert self.tree
        index = self.git_dir.path / "index"
        if self._given_index == (staged, signature(index)):
            return
        for file in (index, index.with_name("index.lock")):
            file.unlink(missing_ok=True)
        # With its time, by which git knows the entries that it cannot trust.
        shutil.copy2(self._index, index)
        if edits := {path: change.new for path, change in self.objects.changes(self.tree, staged).items()}:
            request, env = index_rows(edits, len(staged)), {"GIT_INDEX_FILE": str(index)}
            self._git(*PRIVATE_INDEX, "update-index", "-z", "--index-info", stdin=request, env=env)
        self._given_index = staged, signature(index)

    def mark_absent(self, paths: Collection[str]) -> None:
        """Have the copy's own git take these files of its index for unchanged, until the next `switch`."""
        if paths:
            env = {"GIT_INDEX_FILE": str(self.git_dir.path / "index")}
            marking = "update-index", "--skip-worktree", "-z", "--stdin"
            self._git(*PRIVATE_INDEX, *marking, stdin=nul_separated(paths), env=env)
            self._given_index = None

    def walk(self) -> WalkResult:
        """Find the files that are changed, deleted or untracked."""
        self._refresh_if_often_walked()
        # Without git's exclusions, so that it also finds ignored files and empty folders.
        with self._begin("ls-files", "-z", "--others", "--directory") as listing:
            fields = self._begin(
                "diff-files", "-z", "--name-status", "--ignore-submodules", "--no-renames"
            ).fields()
            others = listing.fields()
        states = dict(zip(fields[1::2], fields[::2], strict=True))
        deleted = [path for path, state in states.items() if state == "D"]
        # git does not list a folder that has taken the place of a tracked file.
        others += [
            f"{path}/" for path in deleted if _is_folder(self.root / path) and f"{path}/" not in others
        ]
        touched = [path for path, state in states.items() if state != "D" and not self._is_as_written(path)]
        return WalkResult(touched, deleted, others)

    def not_ignored(self, others: Collection[str]) -> list[str]:
        """Return the files among and below these paths that git would add.

        A nested repository ends in a slash.
        """
        if not others:
            return []
        paths = others if len(others) <= _MOST_PATHSPECS else ()
        return self._begin("ls-files", "-z", "--others", "--exclude-standard", "--", *paths).fields()

    def tracked_but_ignored(self) -> set[str]:
        return set(self._begin("ls-files", "-z", "--cached", "--ignored", "--exclude-standard").fields())

    def staged_by_others(self, base: str) -> StagedPaths:
        """Return the paths that a call has added to or removed from the copy's own index since `base`."""
        index = self.git_dir.path / "index"
        if not index.is_file() or (self._given_index and self._given_index[1] == signature(index)):
            return StagedPaths([], [])
        flags = ["--cached", "-z", "--name-status", "--no-renames", "--diff-filter=AD"]
        try:
            fields = self._git.fields(
                *PRIVATE_INDEX, "diff-index", *flags, base, env={"GIT_INDEX_FILE": str(index)}
            )
        except GitFailed:
            # The call has damaged it, and the files are what counts.
            return StagedPaths([], [])
        states = dict(zip(fields[1::2], fields[::2], strict=True))
        return StagedPaths(
            added=[path for path, state in states.items() if state == "A"],
            removed=[path for path, state in states.items() if state == "D"],
        )

    def record(self, present: Collection[str], absent: Collection[str]) -> str:
        """Stage the `present` files, drop the `absent` ones, and return the tree.

        The content goes into the user's `.git`.
        """
        assert self.tree
        if absent:
            self._run("update-index", "--force-remove", "-z", "--stdin", paths=absent)
        if present:
            self._run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=present)
        if absent or present:
            self.tree = self.objects.edit(self.tree, self._staged_since(self.tree))
        return self.tree

    def close(self) -> None:
        for submodule in self.submodules.values():
            submodule.close()
            submodule.objects.close()

    def _staged_since(self, tree: str) -> Edits:
        """Return how the private index differs from a tree. `write-tree` would rewrite the whole index."""
        flags = ["--cached", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none"]
        fields = self._begin("diff-index", *flags, tree).fields()
        rows = (row.split() for row in fields[::2])
        return {
            path: None if state == "D" else Entry(mode, oid)
            for (_, mode, _, oid, state), path in zip(rows, fields[1::2], strict=True)
        }

    def _is_as_written(self, path: str) -> bool:
        """Whether a file that git calls changed is no newer than the index, and has its blob's very bytes.

        That is a file which was committed against its attributes, such as a `text` file with CRLF.
        """
        assert self.tree
        file = self.root / path
        with suppress(OSError):
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_mtime_ns <= self._index.stat().st_mtime_ns:
                entry = self.objects.lookup(self.tree, path)
                mode = "100755" if status.st_mode & stat.S_IXUSR else FILE
                return bool(entry and entry.mode == mode and self.objects.content(entry) == file.read_bytes())
        return False

    def _refresh_if_often_walked(self) -> None:
        """Have git write the index again. Until then, it reads every file of the same second at each walk."""
        index = signature(self._index)
        walks = self._walks[1] + 1 if self._walks[0] == index else 1
        self._walks = index, walks
        if walks == _WALKS_BEFORE_REFRESH:
            self._run("update-index", "-q", "--ignore-submodules", "--refresh")

    def _find_gitlinks(self) -> None:
        self.gitlinks = set(_GITLINK_ROW.findall("\0" + self._run("ls-files", "-z", "--stage")))

    def _check_out_submodule(self, path: str, tree: str) -> None:
        """Check out a submodule at the commit that the tree records, as a fresh clone would have it."""
        entry, checkout = self.objects.lookup(tree, path), self._original.checkout
        assert entry
        if (submodule := self.submodules.get(path)) and not submodule._knows(entry.oid):
            # The checkout has not fetched it. The files of another commit must not be tested in its place.
            self._drop_submodule(path)
            self.gitlinks.add(path)
            (self.root / path).mkdir(parents=True)
            return
        if not submodule:
            if not (checkout.root / path / ".git").exists():
                return
            inner = Checkout.around(checkout.root / path, checkout.git.env)
            original = SourceRepository(inner, self._original.hides_logins, self.is_confined)
            if not original.checkout.git.ask("rev-parse", "-q", "--verify", f"{entry.oid}^{{commit}}"):
                return
            index = self._index.with_name(f"{self._index.name}-{digest(path)}")
            objects = Objects(original.checkout.git, index.parent)
            submodule = self.submodules[path] = CopyTree(original, objects, self.root / path, index)
        if not _is_folder(submodule.root):
            remove_path(submodule.root)
            submodule.root.mkdir(parents=True)
            submodule.tree = None
        recorded = submodule.objects.tree_of(entry.oid)
        submodule.switch(recorded, None, entry.oid, recorded)

    def _knows(self, commit: str) -> bool:
        with suppress(RalphtermError):
            return bool(self.objects.tree_of(commit))
        return False

    def _drop_submodule(self, path: str) -> None:
        self.gitlinks.remove(path)
        remove_path(self.root / path)
        if submodule := self.submodules.pop(path, None):
            submodule.close()
            submodule.objects.close()

    def _begin(self, *arguments: str) -> RunningGit:
        return self._git.begin(*PRIVATE_INDEX, *arguments, env={"GIT_INDEX_FILE": str(self._index)})

    def _run(self, *arguments: str, paths: Collection[str] = ()) -> str:
        return os.fsdecode(self._begin(*arguments).finish(nul_separated(paths))[1]).removesuffix("\n")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
