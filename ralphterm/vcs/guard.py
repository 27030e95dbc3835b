"""Files that no call may change, whether or not git tracks them: they are saved whole and put back."""

import hashlib
import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ralphterm.files import Signature, signature, write_user_file, write_whole
from ralphterm.model import Model


class Guarded(Model):
    # Files, and folders with all that is in them.
    places: list[str]
    # The mode and the digest of each file that was there.
    files: dict[str, tuple[int, str]]

    def follow(self, moves: Mapping[str, Path]) -> None:
        """`moves` has the place that each of some folders has now."""

        def moved(path: str) -> str:
            old = max(filter(Path(path).is_relative_to, moves), key=len, default=None)
            return str(moves[old] / Path(path).relative_to(old)) if old else path

        self.places = list(map(moved, self.places))
        self.files = {moved(path): state for path, state in self.files.items()}


class Guard:
    def __init__(self, copies: Path, scratch: Path) -> None:
        self._copies, self._scratch = copies, scratch
        self._digests: dict[str, tuple[Signature, tuple[int, str]]] = {}
        copies.mkdir(exist_ok=True)
        # Held by whoever undoes changes to the files that all worktrees share.
        self.turn = threading.RLock()

    def capture(self, places: Iterable[Path]) -> Guarded:
        guarded = Guarded(places=sorted({str(place) for place in places}), files={})
        for path in _files_in(guarded.places):
            self.accept(guarded, path)
        return guarded

    def accept(self, guarded: Guarded, path: str) -> None:
        """Take the file as it is now for the state to keep."""
        guarded.files[path] = self._state(path)
        copy = self.copy_of(guarded, path)
        if not copy.exists():
            write_whole(copy, content_of(path))

    def accept_changes(self, guarded: Guarded, is_meant: Callable[[str], object]) -> None:
        """After ralphterm itself has changed the working tree."""
        for path in filter(is_meant, self.changed(guarded)):
            if os.path.lexists(path):
                self.accept(guarded, path)
            else:
                del guarded.files[path]

    def copy_of(self, guarded: Guarded, path: str) -> Path:
        return self._copies / guarded.files[path][1]

    def changed(self, guarded: Guarded) -> list[str]:
        now = {}
        for path in _files_in(guarded.places):
            # A call in another worktree may be changing it.
            with suppress(FileNotFoundError):
                now[path] = self._state(path)
        return sorted({path for path, _ in now.items() ^ guarded.files.items()})

    def put_back(self, guarded: Guarded, paths: list[str]) -> None:
        for name in paths - guarded.files.keys():
            Path(name).unlink(missing_ok=True)
        for name in guarded.files.keys() & paths:
            path, mode = Path(name), guarded.files[name][0]
            content = self.copy_of(guarded, name).read_bytes()
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            if stat.S_ISLNK(mode):
                path.unlink(missing_ok=True)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(os.fsdecode(content))
            else:
                write_user_file(path, content, self._scratch, stat.S_IMODE(mode))

    def _state(self, path: str) -> tuple[int, str]:
        now = signature(path)
        if path in self._digests and self._digests[path][0] == now:
            return self._digests[path][1]
        state = os.lstat(path).st_mode, hashlib.sha256(content_of(path)).hexdigest()
        if not _is_fresh(now):
            self._digests[path] = now, state
        return state


def content_of(path: str) -> bytes:
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _is_fresh(found: Signature) -> bool:
    """File times are coarse, so a second write just after the first can leave them as they were."""
    return found is not None and time.time_ns() - found[3] < 2_000_000_000


def _files_in(places: Iterable[str]) -> list[str]:
    found = []
    for place in places:
        try:
            mode = os.lstat(place).st_mode
        except OSError:
            continue
        if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
            found.append(place)
        elif stat.S_ISDIR(mode):
            names = [
                name for name in os.listdir(place) if not name.endswith(".sample") and name != "__pycache__"
            ]
            found += _files_in(f"{place}/{name}" for name in names)
    return found
