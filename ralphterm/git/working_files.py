"""Reads and writes single files of the user's working tree, with their line endings and permissions."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import Signature, rmtree, signature, write_user_file
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import PRIVATE_INDEX, nul_separated
from ralphterm.git.ignore_rules import ignored_on_disk
from ralphterm.git.line_endings import LineEndings
from ralphterm.git.objects import (
    FILE,
    GITLINK,
    SYMLINK,
    Change,
    Edits,
    Entry,
    Objects,
    index_rows,
    merge,
    prefixes,
)
from ralphterm.git.status import skipped_files

# For each path, the blob of its unconverted bytes and its permissions.
ExactContents = dict[str, tuple[str, int]]

_EXECUTABLE = "100755"


class Drafts(NamedTuple):
    """Files that git is writing into a temporary folder."""

    entries: Edits
    folder: Future[Path]


class WorkingFiles:
    """Compares the user's files with trees, and merges changes into them."""

    def __init__(self, checkout: Checkout, objects: Objects, scratch: Path, endings: Path) -> None:
        """Take `endings` as the file that remembers line endings."""
        self._checkout, self._root, self._objects = checkout, checkout.root, objects
        self._scratch, self._endings_file = scratch, endings

    def read(self, tree: str, paths: Iterable[str]) -> str:
        """Return `tree` with these paths as they are on disk. Their content is stored in git."""
        found = self._entries(tree, paths, ())
        if self._endings:
            self._endings.note({path: Change(None, entry) for path, entry in found.items()})
        lookup = self._objects.lookup
        return self._objects.edit(
            tree, {path: entry for path, entry in found.items() if entry != lookup(tree, path)}
        )

    def differing(self, tree: str, paths: Iterable[str]) -> set[str]:
        """Return the paths that are not on disk as `tree` has them. Nothing is stored in git."""
        return {
            path for path, entry in self.ids(tree, paths).items() if entry != self._objects.lookup(tree, path)
        }

    def ids(self, tree: str, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Return the entries that `read` would give these paths. Nothing is stored in git."""
        return self._entries(tree, paths, ("--info-only",))

    def ignored(self, paths: Iterable[str]) -> list[str]:
        """Return those of the paths that are files on disk, and that git's rules ignore."""
        return sorted(ignored_on_disk(self._checkout.git, self._root, list(filter(self._is_file, paths))))

    def in_the_way(self, old: str, new: str) -> set[str]:
        """Return the new files of a change that would overwrite something which `old` does not have."""
        changes = self._objects.changes(old, new)
        added = [path for path, change in changes.items() if not change.old]
        blocked = {path for path in added if not self._has_room(path, changes)}
        return blocked | self.differing(new, (path for path in added if self._is_file(path)))

    @contextmanager
    def drafting(self, old: str, new: str) -> Iterator[Drafts]:
        """Have git write the new files of a change in the background, for a `switch` in this block."""
        entries = {path: change.new for path, change in self._objects.changes(old, new).items()}
        with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
            yield Drafts(entries, thread.submit(stack.enter_context, self._drafts(entries)))

    def switch(self, old: str, new: str, drafted: Drafts | None = None) -> frozenset[str]:
        """Merge the change from `old` to `new` into the files, and return those skipped for a conflict.

        Each file is replaced whole, and doing it again changes nothing, so a kill at any point is safe.
        """
        objects, blocked = self._objects, self.in_the_way(old, new)
        paths = objects.changes(old, new).keys() - blocked
        new = objects.take_from(new, old, blocked)
        while True:
            seen = self._signatures(paths)
            current = self.read(old, paths)
            merged = merge(objects, old, current, new)
            changes = objects.changes(current, objects.take_from(merged.tree, current, merged.conflicts))
            entries = {path: change.new for path, change in changes.items()}
            # They differ if the user has edited one of the files.
            ready = drafted.folder.result() if drafted and drafted.entries == entries else None
            with nullcontext(ready) if ready else self._drafts(entries) as drafts:
                # Otherwise someone has saved one of them since it was read.
                if seen == self._signatures(paths):
                    self._replace(changes, drafts)
                    return merged.conflicts | blocked

    def _entries(self, tree: str, paths: Iterable[str], options: Collection[str]) -> dict[str, Entry | None]:
        found = {path: self._objects.lookup(tree, path) for path in paths}
        to_hash: dict[str, Entry | None] = {}
        for path, entry in found.items():
            if entry and entry.mode == GITLINK:
                continue
            if not self._is_file(path):
                found[path] = entry if path in self._sparse_files else None
            elif not (entry and _has_bytes_of(self._root / path, entry)):
                to_hash[path] = entry
        if to_hash:
            # The known entries come first, since git converts a file by what the index has of it.
            with self._index(to_hash) as env:
                flags = ["--add", "--remove", "--replace", *options, "-z", "--stdin"]
                git = self._checkout.git
                git(*PRIVATE_INDEX, "update-index", *flags, stdin=nul_separated(to_hash), env=env)
                rows = [row.split("\t", 1) for row in git.fields("ls-files", "-z", "--stage", env=env)]
            found |= dict.fromkeys(to_hash) | {path: Entry(*facts.split()[:2]) for facts, path in rows}
        return found

    @contextmanager
    def _index(self, entries: Edits) -> Iterator[Mapping[str, str]]:
        """Make a temporary index that holds only these files, and yield the variables that select it."""
        file = self._scratch / f"index-{os.urandom(4).hex()}"
        env, rows = {"GIT_INDEX_FILE": str(file)}, {path: each for path, each in entries.items() if each}
        try:
            if rows:
                request = index_rows(rows, 0)
                self._checkout.git(
                    *PRIVATE_INDEX, "update-index", "-z", "--index-info", stdin=request, env=env
                )
            yield env
        finally:
            file.unlink(missing_ok=True)

    @contextmanager
    def _drafts(self, entries: Edits) -> Iterator[Path]:
        """Yield a temporary folder with these files as git would check them out, filters included."""
        folder = self._scratch / f"drafts-{os.urandom(4).hex()}"
        try:
            if any(entries.values()):
                with self._index(entries) as env:
                    self._checkout.git(*PRIVATE_INDEX, "checkout-index", "-a", f"--prefix={folder}/", env=env)
            yield folder
        finally:
            rmtree(folder, ignore_errors=True)

    def _replace(self, changes: Mapping[str, Change], drafts: Path) -> None:
        # Removals first, which makes room where a file becomes a folder.
        for name, (old, new) in changes.items():
            if old and not new and old.mode != GITLINK:
                (self._root / name).unlink(missing_ok=True)
                self._remove_empty_folders(name)
        for name, (old, new) in changes.items():
            path = self._root / name
            if new and new.mode == GITLINK:
                path.mkdir(parents=True, exist_ok=True)
            elif new:
                if old and old.mode == new.mode and path.is_file() and not path.is_symlink():
                    shutil.copymode(path, drafts / name)
                self._move(drafts / name, path)
        if self._endings:
            self._endings.restore(changes)

    def _move(self, draft: Path, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.replace(draft, path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            if draft.is_symlink():
                path.unlink(missing_ok=True)
                path.symlink_to(os.readlink(draft))
            else:
                write_user_file(path, draft.read_bytes(), self._scratch, stat.S_IMODE(draft.stat().st_mode))

    def _remove_empty_folders(self, name: str) -> None:
        with suppress(OSError):
            for folder in reversed(prefixes(name)[:-1]):
                # As git does, so that the user's shell is not left in a folder that is gone.
                if self._root / folder == Path.cwd():
                    return
                (self._root / folder).rmdir()

    def _has_room(self, path: str, changes: Mapping[str, Change]) -> bool:
        """Whether no file is where one of its folders goes, and no folder with files is where it goes."""
        root, new = self._root, changes[path].new
        for folder in prefixes(path)[:-1]:
            if _is_file_or_link(root / folder):
                return folder in changes
        if _is_file_or_link(root / path) or (new and new.mode == GITLINK):
            return True
        inside = (file for file in (root / path).rglob("*") if _is_file_or_link(file))
        return all(str(file.relative_to(root)) in changes for file in inside)

    def _is_file(self, name: str) -> bool:
        """Whether git would see a file at this path. A link is a file, and a file behind a link is none."""
        path = self._root / name
        if not (path.is_symlink() or path.is_file()) or os.path.realpath(path.parent) != str(path.parent):
            return False
        return not self._checkout.is_enabled("core.ignorecase") or path.name in os.listdir(path.parent)

    def _signatures(self, paths: Iterable[str]) -> dict[str, Signature]:
        return {path: signature(f"{self._root}/{path}") for path in paths}

    @cached_property
    def _sparse_files(self) -> frozenset[str]:
        """The files that a sparse checkout lacks, though nobody has deleted them."""
        if not self._checkout.is_enabled("core.sparsecheckout"):
            return frozenset()
        return skipped_files(self._checkout.git.fields("ls-files", "-z", "-v"))

    @cached_property
    def _endings(self) -> LineEndings | None:
        if not self._checkout.is_enabled("core.autocrlf"):
            return None
        return LineEndings(self._root, self._objects, self._endings_file, self._scratch)


class ExactFiles:
    """Saves and restores the bytes and permissions that git's filters and modes would lose."""

    def __init__(self, root: Path, objects: Objects, scratch: Path) -> None:
        self._root, self._objects, self._scratch = root, objects, scratch
        self._known: dict[tuple[str, Entry], tuple[str, int] | None] = {}

    def capture(self, tree: str, paths: Iterable[str]) -> ExactContents:
        """Store those of the files that differ on disk from what git has.

        Call this while the working tree matches `tree` at these paths.
        """
        found = {}
        for path in paths:
            entry = self._objects.lookup(tree, path)
            if entry and entry.mode != SYMLINK and (self._root / path).is_file():
                if (path, entry) not in self._known:
                    self._known[path, entry] = self._read(path, entry)
                if exact := self._known[path, entry]:
                    found[path] = exact
        return found

    def restore(self, exact: ExactContents, paths: Iterable[str]) -> None:
        """Write back those of these paths that were captured."""
        for path in exact.keys() & paths:
            oid, mode = exact[path]
            write_user_file(self._root / path, self._objects.read(oid)[1], self._scratch, mode)

    def as_tree(self, exact: ExactContents) -> str | None:
        """Return a tree of the captured blobs, which keeps them from `git gc`, or None if there are none."""
        entries = {path: Entry(FILE, oid) for path, (oid, _) in exact.items()}
        return self._objects.edit(None, entries) if entries else None

    def _read(self, path: str, entry: Entry) -> tuple[str, int] | None:
        oid = self._objects.store_file(self._root / path)
        mode = stat.S_IMODE((self._root / path).stat().st_mode)
        return None if oid == entry.oid and mode == int(entry.mode, 8) & 0o777 else (oid, mode)


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _has_bytes_of(path: Path, entry: Entry) -> bool:
    """Whether the file has exactly the entry's bytes and mode. This spares most files a git command."""
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or entry.mode != (_EXECUTABLE if status.st_mode & 0o100 else FILE):
        return False
    blob = hashlib.new("sha1" if len(entry.oid) == 40 else "sha256", b"blob %d\0" % status.st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: blob).hexdigest() == entry.oid
