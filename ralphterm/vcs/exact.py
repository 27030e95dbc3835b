"""The exact bytes and permissions of the user's files, where a snapshot would round them off."""

import stat
from collections.abc import Iterable
from pathlib import Path

from ralphterm.files import write_user_file
from ralphterm.vcs.objects import FILE, SYMLINK, Entry, Objects

# For each path, the blob of its unconverted bytes and its permissions.
Exact = dict[str, tuple[str, int]]


class ExactFiles:
    def __init__(self, root: Path, objects: Objects, scratch: Path) -> None:
        self._root, self._objects, self._scratch = root, objects, scratch
        self._known: dict[tuple[str, Entry], tuple[str, int] | None] = {}

    def capture(self, tree: str, paths: Iterable[str]) -> Exact:
        """Call this while the working tree matches `tree` at these paths."""
        found = {}
        for path in paths:
            entry = self._objects.lookup(tree, path)
            if entry and entry.mode != SYMLINK and (self._root / path).is_file():
                if (path, entry) not in self._known:
                    self._known[path, entry] = self._read(path, entry)
                if exact := self._known[path, entry]:
                    found[path] = exact
        return found

    def restore(self, exact: Exact, paths: Iterable[str]) -> None:
        for path in exact.keys() & paths:
            oid, mode = exact[path]
            write_user_file(self._root / path, self._objects.read(oid)[1], self._scratch, mode)

    def as_tree(self, exact: Exact) -> str | None:
        entries = {path: Entry(FILE, oid) for path, (oid, _) in exact.items()}
        return self._objects.edit(None, entries) if entries else None

    def _read(self, path: str, entry: Entry) -> tuple[str, int] | None:
        oid = self._objects.store_file(self._root / path)
        mode = stat.S_IMODE((self._root / path).stat().st_mode)
        return None if oid == entry.oid and mode == int(entry.mode, 8) & 0o777 else (oid, mode)
