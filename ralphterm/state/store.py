"""Reads and writes one checkout's documents, and locks the checkout for one run at a time."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from ralphterm.errors import Refusal
from ralphterm.files import is_locked, lock_without_waiting, rmtree
from ralphterm.git.checkout import Checkout
from ralphterm.git.worktrees import record_at
from ralphterm.model import display_name
from ralphterm.secrets import Secrets
from ralphterm.state.database import Database, database_in
from ralphterm.state.documents import FORMAT_VERSION, Document, RunMark
from ralphterm.state.migration import import_version_1_files
from ralphterm.state.task import TaskState

D = TypeVar("D", bound=Document)
# The keys of the main working tree's store, and of the store that all checkouts share.
_MAIN = "main"
_SHARED = "repository"


class Busy(Refusal):
    """A refusal because another run has locked the checkout."""


class Store:
    """The documents of one checkout or named workspace. Its `folder` has its locks and scratch files."""

    def __init__(self, data_dir: Path, key: str) -> None:
        self.key = key
        self.database = _migrated_database(data_dir)
        self.folder = data_dir / "checkouts" / key
        self.scratch = self.folder / "scratch"
        # A run sets these, to keep them out of what it stores.
        self.secrets = Secrets()
        self._data_dir = data_dir
        self._place = "the checkout"

    @classmethod
    def of(cls, repository: Checkout, root: Path) -> "Store":
        """Return the store of the working tree at `root`."""
        # Relative, so that the store is still found after the project's folder is moved.
        record = record_at(root)
        place = record.store_path if record else os.path.relpath(root, repository.common_dir)
        key = _MAIN if place == ".." else hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
        store = cls(repository.data_dir, key)
        store._place = str(root)
        return store

    @classmethod
    def shared(cls, repository: Checkout) -> "Store":
        """Return the store for what concerns every checkout."""
        return cls(repository.data_dir, _SHARED)

    @classmethod
    def all_of(cls, repository: Checkout) -> list["Store"]:
        """Return every store of the repository, including the shared one."""
        stored = cls.shared(repository).database.query("SELECT DISTINCT checkout FROM documents")
        folders = (repository.data_dir / "checkouts").glob("*")
        keys = {*(key for (key,) in stored), *(folder.name for folder in folders)}
        return [cls(repository.data_dir, key) for key in sorted(keys)]

    def opened(self) -> "Store":
        """Create the store's folder if it is missing, and return the store."""
        self._data_dir.mkdir(mode=0o700, exist_ok=True)
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the checkout, or raise Busy. The lock ends with the process, so it is never stale."""
        with (self.opened().folder / "lock").open("a") as lock:
            try:
                lock_without_waiting(lock)
            except BlockingIOError:
                holder = "Another run"
                if mark := self.read(RunMark):
                    holder = f"Run {mark.run_id} of {display_name(mark.plan)} (process {mark.pid})"
                raise Busy(
                    f"{holder} is using {self._place}.",
                    "Wait for it to end, or work beside it in another workspace with --workspace-id ID.",
                ) from None
            yield

    def is_held(self) -> bool:
        return is_locked(self.folder / "lock")

    def transaction(self) -> AbstractContextManager[None]:
        """Make a block of reads and writes atomic, in this store and the repository's others."""
        return self.database.transaction()

    def read(self, kind: type[D], key: str = "") -> D | None:
        return _read(self.database, self.key, kind, key)

    def read_or_empty(self, kind: type[D]) -> D:
        """Return the one document of this kind, or a new one with its defaults."""
        return self.read(kind) or kind()

    def read_all(self, kind: type[D]) -> list[D]:
        sql = "SELECT content FROM documents WHERE checkout = ? AND kind = ? ORDER BY key"
        rows = self.database.query(sql, self.key, kind.stored_as)
        return [_parse(self.database, kind, content) for (content,) in rows]

    def unfinished(self) -> list[TaskState]:
        """Return the tasks that are begun and not accepted."""
        return self.read_all(TaskState)

    def written_at(self, kind: type[Document], key: str = "") -> float:
        """Return when the document was last written, or 0 if there is none."""
        sql = "SELECT written_at FROM documents WHERE checkout = ? AND kind = ? AND key = ?"
        return next((at for (at,) in self.database.query(sql, self.key, kind.stored_as, key)), 0.0)

    def write(self, document: Document) -> None:
        if self.secrets:
            document = document.redacted(self.secrets.redact)
        # Not `model_dump_json`, which refuses file names that are not UTF-8.
        content = json.dumps(document.model_dump())
        row = self.key, document.stored_as, document.stored_key, time.time(), content
        self.database.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", *row)

    def delete(self, kind: type[Document], key: str = "") -> None:
        sql = "DELETE FROM documents WHERE checkout = ? AND kind = ? AND key = ?"
        self.database.execute(sql, self.key, kind.stored_as, key)

    def clear(self) -> None:
        """Delete all its documents. The log of accepted tasks stays, since restore points refer to it."""
        self.database.execute("DELETE FROM documents WHERE checkout = ?", self.key)
        self.clear_scratch()

    def clear_scratch(self) -> None:
        rmtree(self.scratch, ignore_errors=True)
        self.opened()


def read_shared_in(data_dir: Path, kind: type[D], key: str) -> D | None:
    """Read a shared document of another repository, which is left as it is."""
    return _read(database_in(data_dir, is_read_only=True), _SHARED, kind, key)


def _read(database: Database, checkout: str, kind: type[D], key: str) -> D | None:
    sql = "SELECT content FROM documents WHERE checkout = ? AND kind = ? AND key = ?"
    rows = database.query(sql, checkout, kind.stored_as, key)
    return _parse(database, kind, rows[0][0]) if rows else None


def _parse(database: Database, kind: type[D], content: str) -> D:
    try:
        fields = json.loads(content)
        if fields["version"] > FORMAT_VERSION:
            raise Refusal(f"{database.path} was written by a newer ralphterm.", "Upgrade ralphterm.")
        return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise database.damaged(f"a row of the kind `{kind.stored_as}` cannot be read") from None


@cache
def _migrated_database(data_dir: Path) -> Database:
    import_version_1_files(data_dir, database_in(data_dir))
    return database_in(data_dir)
