"""The list of a repository's working copies, which is kept in `.git` and outlasts a kill."""

import itertools
import os
import subprocess
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ralphterm.files import COPY_PREFIX, is_locked, lock_without_waiting, remove_folders
from ralphterm.git.checkout import Checkout
from ralphterm.process.environment import find_program
from ralphterm.process.leftovers import tags_for_helpers
from ralphterm.state.documents import Document
from ralphterm.state.store import Store, read_shared_in
from ralphterm.text import digest
from ralphterm.workspace.copies.folder import SUFFIX, adding_to, copies_lock, remove_if_empty
from ralphterm.workspace.copies.recipe import ForbiddenPaths
from ralphterm.workspace.copies.untracked import UntrackedListing
from ralphterm.workspace.copies.withheld import WithheldFiles

_REFS = "refs/ralphterm/copies"
_COMPOSE_TIMEOUT = 120


class CopyRecord(Document):
    """What another process needs to take an agent's work out of the copy, or to remove it."""

    stored_as = "copy"

    name: str
    root: str
    # Of the repository that made it, which may have been moved or copied since.
    common_dir: str
    # Tells it from a later copy of the same name.
    key: str = ""
    rules: ForbiddenPaths = ForbiddenPaths.model_construct()
    overlay: tuple[str, str] | None = None
    baseline: UntrackedListing = {}
    packaged: dict[str, int] = {}
    listed: list[str] = []
    is_confined: bool = False

    @property
    def stored_key(self) -> str:
        return self.name


class CopyEntry:
    """One working copy in the list: its record, its lock, and the ref that keeps its work."""

    def __init__(self, caller: Checkout, name: str) -> None:
        self._caller, self.name = caller, name
        self.folder = caller.data_dir / "copies" / name
        # It keeps git from deleting the work that is in the copy.
        self.ref = f"{_REFS}/{name}"
        self._lock: TextIO | None = None
        self._store = Store.shared(caller)
        # A record without a folder is what a kill left.
        self.record = self._store.read(CopyRecord, name) if self.folder.exists() else None

    @classmethod
    def claim(
        cls, caller: Checkout, folder: Path, wanted: str | None, reserved: Collection[str]
    ) -> "CopyEntry":
        """Add and lock a new entry, with an empty folder for the copy. It gets the name `wanted` if free."""
        numbered = (f"{COPY_PREFIX}{number}" for number in itertools.count(1))
        names = itertools.chain(
            [wanted] if wanted else [], (name for name in numbered if name not in reserved)
        )
        with adding_to(caller, folder):
            for name in names:
                entry = cls(caller, name)
                if not (entry.folder.exists() or os.path.lexists(folder / name)):
                    break
            Store.shared(caller).delete(CopyRecord, entry.name)
            entry.folder.mkdir(parents=True)
            entry.hold()
            root, key = str(folder / entry.name), os.urandom(6).hex()
            entry.save(CopyRecord(name=entry.name, root=root, common_dir=str(caller.common_dir), key=key))
            (folder / entry.name).mkdir()
        return entry

    @classmethod
    def all_of(cls, caller: Checkout) -> Iterator["CopyEntry"]:
        return (cls(caller, folder.name) for folder in sorted((caller.data_dir / "copies").glob("*")))

    @property
    def root(self) -> Path | None:
        """The copy's folder, or None if it is gone."""
        if not (record := self.record):
            return None
        places = [Path(record.root)]
        if record.common_dir != str(self._caller.common_dir):
            # The folder of copies may have been moved or copied along with the repository.
            places.insert(0, self._caller.root.parent / places[0].parent.name / self.name)
        for place in places:
            other = self._record_of_other_repository(place)
            if place.is_dir() and (not other or other.key == record.key):
                return place
        return None

    @property
    def own_root(self) -> Path | None:
        """As `root`, but None if this repository is a copy, and the folder is the original's."""
        root = self.root
        return root if root and not self._record_of_other_repository(root) else None

    @property
    def is_held(self) -> bool:
        return is_locked(self.folder / "lock")

    def hold(self) -> None:
        """Lock the copy. Raise BlockingIOError if another process is using it."""
        lock = (self.folder / "lock").open("a")
        try:
            lock_without_waiting(lock)
        except BlockingIOError:
            lock.close()
            raise
        self._lock = lock

    def let_go(self) -> None:
        if self._lock:
            self._lock.close()

    def save(self, record: CopyRecord) -> None:
        self._store.write(record)
        self.record = record

    def end_containers(self, env: Mapping[str, str]) -> None:
        """Stop what Docker Compose started for the copy, since that is no child of any call."""
        docker = find_program("docker", self._caller.root, env)
        if not (docker and self.record) or self._record_of_other_repository(Path(self.record.root)):
            return
        name = compose_project(Path(self.record.root))
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                [docker, "compose", "--project-name", name, "down", "--volumes", "--remove-orphans"],
                # Where there is no compose file, it goes by the containers' labels alone.
                cwd=self.folder,
                env={**env, **tags_for_helpers(self._caller.git.env), "COMPOSE_PROJECT_NAME": name},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_COMPOSE_TIMEOUT,
                start_new_session=True,
                check=False,
            )

    def remove(self, env: Mapping[str, str]) -> None:
        """Delete the copy and its entry. The caller has made sure that nothing in it is needed."""
        try:
            self.end_containers(env)
            if root := self.own_root:
                remove_folders(WithheldFiles(root).folder, root)
            self._caller.git("update-ref", "-d", self.ref)
            with copies_lock(self._caller):
                with suppress(OSError):
                    remove_folders(self.folder)
                self._store.delete(CopyRecord, self.name)
        finally:
            self.let_go()
        if root:
            remove_if_empty(self._caller, root.parent)
        elif self.record and self.record.common_dir == str(self._caller.common_dir):
            remove_if_empty(self._caller, Path(self.record.root).parent)

    def _record_of_other_repository(self, root: Path) -> CopyRecord | None:
        """Return another repository's record of the copy at `root`, if one has it.

        That can be the original of this repository, or the checkout beside the folder of copies.
        """
        assert self.record
        own = self._caller.common_dir
        neighbour = root.parent.parent / root.parent.name.removesuffix(SUFFIX) / ".git"
        for common_dir in {Path(self.record.common_dir), neighbour} - {own}:
            record = read_shared_in(common_dir / self._caller.data_dir.name, CopyRecord, self.name)
            if record and (record.root, record.common_dir) == (str(root), str(common_dir)):
                return record
        return None


def compose_project(root: Path) -> str:
    """Return the Docker Compose project name of the copy at `root`."""
    return f"ralphterm-{digest(str(root))[:12]}"


def remove_abandoned(caller: Checkout, env: Mapping[str, str]) -> None:
    """Remove the copies that no process is using and that hold no unfinished work."""
    if not any(CopyEntry.all_of(caller)):
        return
    abandoned = []
    with copies_lock(caller):
        for entry in CopyEntry.all_of(caller):
            with suppress(OSError):
                entry.hold()
                abandoned.append(entry)
    # Read only now, since a run stores its work before it unlocks the copy.
    with_work = {work.copy_name for store in Store.all_of(caller) for work in store.unfinished()}
    for entry in abandoned:
        if entry.name in with_work:
            entry.let_go()
        else:
            # One that a container filled may not be ours to delete, and must not stop every later run.
            with suppress(OSError):
                entry.remove(env)
