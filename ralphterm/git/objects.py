"""Reads, writes and merges trees and blobs without an index, so their cost is that of the change."""

import os
import re
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, TypeVar

from ralphterm.errors import RalphtermError
from ralphterm.git.command import BatchCommand, Git, nul_separated, read_line

T = TypeVar("T")

# The modes of tree entries. A gitlink is a submodule's commit.
FOLDER = "40000"
GITLINK = "160000"
FILE = "100644"
SYMLINK = "120000"
# The reflog message for a task's commit.
MOVE_REASON = "ralphterm: task"
_NEEDS_ESCAPE = re.compile(rb'[\0-\x1f"\\]')


class Entry(NamedTuple):
    """The mode and object id of a file or folder in a tree."""

    mode: str
    oid: str


class Change(NamedTuple):
    """One path's entry in two trees. It is None in a tree that lacks the path."""

    old: Entry | None
    new: Entry | None


Edits = Mapping[str, Entry | None]


class Objects:
    """A repository's object store, reached through git commands that keep running until `close`."""

    def __init__(self, git: Git, scratch: Path) -> None:
        self.git = git
        # git stores the content of files, so all that is to be stored goes through this one.
        self._draft, self._draft_lock = scratch / f"object-{os.urandom(6).hex()}", threading.Lock()
        self._reader = BatchCommand(git, "cat-file", "--batch")
        # Literally, since a tree may keep a name or mode of the user's that a newer git refuses.
        self._writers = {
            kind: BatchCommand(
                git, "hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths", *options
            )
            for kind, options in {"blob": [], "commit": [], "tree": ["--literally"]}.items()
        }
        self._ref_writer = BatchCommand(git, "update-ref", "-m", MOVE_REASON, "--stdin")
        flags = ["-r", "-p", "-M", "--binary", "--no-ext-diff", "--no-textconv", "--no-color"]
        self._differ = BatchCommand(git, "-c", "core.quotePath=false", "diff-tree", "--stdin", *flags)
        # What was read or written lately, since most questions are about that.
        self._folders: dict[str, dict[str, Entry]] = {}
        self._trees: dict[str, str] = {}
        self.changes = lru_cache(maxsize=32)(self._changes)

    def close(self) -> None:
        for batch in (self._reader, self._ref_writer, self._differ, *self._writers.values()):
            batch.close()
        self._draft.unlink(missing_ok=True)

    def read(self, name: str) -> tuple[str, bytes]:
        """Return the id and content of the object that `name` resolves to."""
        return self._reader.exchange(f"{name}\n".encode(), read_object)

    def content(self, entry: Entry | None) -> bytes:
        """Return the bytes of a file or link. They are empty for any other entry, and for None."""
        return self.read(entry.oid)[1] if entry and entry.mode not in (FOLDER, GITLINK) else b""

    def tree_of(self, oid: str) -> str:
        """Return the tree of a commit, or the tree itself."""
        if oid in self._folders:
            return oid
        return self._trees.get(oid) or _cache(self._trees, oid, self.read(f"{oid}^{{tree}}")[0])

    def lookup(self, tree: str, path: str) -> Entry | None:
        """Return the file at `path`, or None if there is none or it is a folder."""
        entry = self._find(tree, path)
        return None if entry and entry.mode == FOLDER else entry

    def names_in(self, tree: str, folder: str) -> list[str]:
        """Return the names directly inside a folder of the tree."""
        entry = self._find(tree, folder) if folder else Entry(FOLDER, tree)
        return list(self._folder(entry.oid)) if entry and entry.mode == FOLDER else []

    def _find(self, tree: str, path: str) -> Entry | None:
        entry: Entry | None = Entry(FOLDER, tree)
        for name in path.split("/"):
            entry = self._folder(entry.oid).get(name) if entry and entry.mode == FOLDER else None
        return entry

    def edit(self, tree: str | None, edits: Edits) -> str:
        """Return the tree with these files put in, or taken out where the entry is None."""
        if tree and not edits:
            return tree
        return self._write_folder(self._edited(tree, edits))

    def take_from(self, tree: str, source: str, paths: Iterable[str]) -> str:
        """Return the tree with these paths as `source` has them."""
        return self.edit(tree, {path: self.lookup(source, path) for path in paths})

    def store_file(self, path: Path, kind: str = "blob") -> str:
        """Store the file's exact bytes, with no filter or conversion, and return the object's id."""
        quoted = _NEEDS_ESCAPE.sub(lambda found: b"\\%03o" % ord(found[0]), bytes(path))
        return self._writers[kind].line(b'"%s"\n' % quoted)

    def store(self, content: bytes, kind: str = "blob") -> str:
        with self._draft_lock:
            # Not emptied first, since some file systems then write it to the disk at once.
            with open(os.open(self._draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as draft:
                draft.write(content)
                draft.truncate()
            return self.store_file(self._draft, kind)

    def private_commit(self, tree: str, parents: Iterable[str] = (), message: str = "ralphterm") -> str:
        """Write a commit for ralphterm's own use, which never lands on a branch."""
        stamp = f"ralphterm <ralphterm@localhost> {int(time.time())} +0000"
        return self.write_commit(tree, parents, stamp, stamp, f"{message}\n")

    def write_commit(
        self, tree: str, parents: Iterable[str], author: str, committer: str, message: str
    ) -> str:
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {author}"]
        header = os.fsencode("\n".join([*lines, f"committer {committer}", "", ""]))
        commit = self.store(header + message.encode(errors="backslashreplace"), "commit")
        _cache(self._trees, commit, tree)
        return commit

    def patch(self, old: str, new: str) -> bytes:
        """Return the patch between two trees, with binary files and renames."""
        # git repeats a line that names no object, which shows where the patch ends.
        end = f"end {os.urandom(8).hex()}\n".encode()

        def answer(stream: BufferedReader) -> bytes:
            read_line(stream)
            patch = bytearray()
            while not patch.endswith(end):
                if not (block := stream.read1(1 << 16)):
                    raise EOFError
                patch += block
            del patch[-len(end) :]
            return bytes(patch)

        return self._differ.exchange(f"{old} {new}\n".encode() + end, answer)

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Map the new path of each file that git takes for renamed to its old path."""
        fields = self.git.fields("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new)
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def set_ref(self, name: str, commit: str) -> None:
        self._change_refs([f"update {name} {commit}"])

    def delete_refs(self, names: Iterable[str]) -> None:
        self._change_refs(f"delete {name}" for name in names)

    def _change_refs(self, commands: Iterable[str]) -> None:
        request = "\n".join(["start", *commands, "commit\n"]).encode()
        self._ref_writer.exchange(request, lambda stream: (read_line(stream), read_line(stream)))

    def _changes(self, old: str | None, new: str | None) -> dict[str, Change]:
        """Return the files that differ between two trees. `changes` is the cached form of this."""
        found: dict[str, Change] = {}
        folders = [("", old, new)] if old != new else []
        for prefix, old_tree, new_tree in folders:
            before, after = (self._folder(tree) if tree else {} for tree in (old_tree, new_tree))
            for name in sorted({name for name, _ in before.items() ^ after.items()}):
                pair = before.get(name), after.get(name)
                trees = [entry.oid if entry and entry.mode == FOLDER else None for entry in pair]
                files = [entry if entry and entry.mode != FOLDER else None for entry in pair]
                if any(trees):
                    folders.append((f"{prefix}{name}/", trees[0], trees[1]))
                if any(files):
                    found[prefix + name] = Change(*files)
        return found

    def _folder(self, tree: str) -> dict[str, Entry]:
        if (known := self._folders.get(tree)) is not None:
            return known
        rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), self.read(tree)[1])
        entries = {os.fsdecode(name): Entry(mode.decode(), oid.hex()) for mode, name, oid in rows}
        return _cache(self._folders, tree, entries)

    def _edited(self, tree: str | None, edits: Edits) -> dict[str, Entry]:
        entries = dict(self._folder(tree)) if tree else {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            elif name in entries and entries[name].mode != FOLDER:
                del entries[name]
        for name, inner in below.items():
            folder = entries[name].oid if name in entries and entries[name].mode == FOLDER else None
            if inside := self._edited(folder, inner):
                entries[name] = Entry(FOLDER, self._write_folder(inside))
            elif folder:
                del entries[name]
        return entries

    def _write_folder(self, entries: dict[str, Entry]) -> str:
        # Not `git mktree`, which opens every entry's object. git sorts a folder as if it ended in a slash.
        rows = []
        for name, entry in entries.items():
            sort_name = f"{name}/" if entry.mode == FOLDER else name
            rows.append((os.fsencode(sort_name), entry.mode.encode(), bytes.fromhex(entry.oid)))
        rows.sort()
        content = b"".join(b"%s %s\0%s" % (mode, name.removesuffix(b"/"), oid) for name, mode, oid in rows)
        tree = self.store(content, "tree")
        _cache(self._folders, tree, entries)
        return tree


def index_rows(edits: Edits, id_length: int) -> bytes:
    """Return the input for `git update-index -z --index-info`."""
    rows = (
        f"{entry.mode} {entry.oid}\t{path}" if entry else f"0 {'0' * id_length}\t{path}"
        for path, entry in edits.items()
    )
    # Removals sort first, which makes room where a file becomes a folder.
    return nul_separated(sorted(rows))


def read_object(stream: BufferedReader) -> tuple[str, bytes]:
    """Read the id and content from the next answer of `git cat-file`."""
    name, _, size = read_line(stream).rpartition(" ")
    if not size.isdigit():
        raise RalphtermError(f"The repository has no object {name}.", "Check it with `git fsck`.")
    content = stream.read(int(size))
    if not stream.read(1):
        raise EOFError
    return name.partition(" ")[0], content


class MergeResult(NamedTuple):
    # Files in conflict hold git's markers.
    tree: str
    conflicts: frozenset[str] = frozenset()


def merge(objects: Objects, base: str, ours: str, theirs: str) -> MergeResult:
    """Apply the change from `base` to `theirs` to the tree `ours`."""
    if base == ours:
        return MergeResult(theirs)
    if theirs in (base, ours):
        return MergeResult(ours)
    our_changes = objects.changes(base, ours)
    edits = {
        path: change.new
        for path, change in objects.changes(base, theirs).items()
        if our_changes.get(path) != change
    }
    if not _paths_overlap(edits, our_changes):
        return MergeResult(objects.edit(ours, edits))
    # git 2.39 takes the base only from history.
    root = objects.private_commit(base)
    sides = [objects.private_commit(tree, [root]) for tree in (ours, theirs)]
    options = ["-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "-z", "--no-messages"]
    code, output = objects.git.attempt(*options, "--name-only", *sides, ok=(0, 1))
    tree, *names = filter(None, os.fsdecode(output).split("\0"))
    if not code:
        return MergeResult(tree)
    # Where a file meets a folder, git moves the file to `name~side`.
    names += [name.removesuffix(f"~{side}") for name in names for side in sides]
    return MergeResult(tree, frozenset(names or edits))


def merge_or_ours(objects: Objects, base: str, ours: str, theirs: str) -> str:
    """Merge like `merge` and return the tree, in which a file in conflict stays as `ours` has it."""
    merged = merge(objects, base, ours, theirs)
    return objects.take_from(merged.tree, ours, merged.conflicts)


def prefixes(path: str) -> list[str]:
    """Return the path's folders and the path itself: "a", "a/b" and "a/b/c"."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _cache(cache: dict[str, T], key: str, value: T) -> T:
    if len(cache) >= 128:
        cache.clear()
    cache[key] = value
    return value


def _paths_overlap(some: Collection[str], others: Collection[str]) -> bool:
    """Whether a path in one is a path, or the folder of a path, in the other."""
    return any(
        prefix in second
        for first, second in ((some, others), (others, some))
        for path in first
        for prefix in prefixes(path)
    )
