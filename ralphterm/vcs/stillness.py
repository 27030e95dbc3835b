"""Shows without starting git that no file of a small working tree has been touched."""

import os
from collections.abc import Container
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

# Among more files and folders than this, asking git is as quick.
MOST_ENTRIES = 400
# Any write moves `st_ctime`, and no program can set it back.
_STATE = attrgetter("st_dev", "st_ino", "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")

Listing = dict[str, os.stat_result]


class Stillness:
    def __init__(self, root: Path, skipped: Container[str], scratch: Path) -> None:
        """Notes every file and folder, apart from the `skipped` folders, whose names end in a slash."""
        self._root, self._skipped = root, skipped
        self._noted: Listing | None = None
        with suppress(OSError):
            now, files = _file_time(scratch / "clock"), self._list()
            # File times are coarse, so a later write is sure to show only in a file that is older than now.
            if files and all(
                f.st_dev == now.st_dev and f.st_ctime_ns < now.st_ctime_ns for f in files.values()
            ):
                self._noted = files

    @property
    def holds(self) -> bool:
        """True only if no file can have been written, added, moved or removed since."""
        with suppress(OSError):
            if self._noted and (files := self._list()):
                return _states(files) == _states(self._noted)
        return False

    def _list(self) -> Listing | None:
        folders, files = [""], {}
        for folder in folders:
            with os.scandir(f"{self._root}/{folder}") as entries:
                for entry in entries:
                    path = folder + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        if path == ".git" or f"{path}/" in self._skipped:
                            continue
                        folders.append(f"{path}/")
                    files[path] = entry
                    if len(files) > MOST_ENTRIES:
                        return None
        return {path: entry.stat(follow_symlinks=False) for path, entry in files.items()}


def _file_time(clock: Path) -> os.stat_result:
    """The time as the file system tells it, which may not be the machine's."""
    # Linux gives an exact time to a file whose last one has been read.
    for _ in range(2):
        clock.touch()
        now = clock.stat()
    return now


def _states(files: Listing) -> dict[str, object]:
    return {path: _STATE(found) for path, found in files.items()}
