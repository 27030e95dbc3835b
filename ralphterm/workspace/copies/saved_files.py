"""Saves ignored files that agents made in the repository's `.git`, since no commit holds them."""

import filecmp
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ralphterm.files import remove_folders, remove_path
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import prefixes
from ralphterm.state.store import Store
from ralphterm.text import digest, listing

_FOLDER = "ignored"


class SavedFiles:
    """A folder of saved files, each at its path from the repository's root."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of_plan(cls, data_dir: Path, store_key: str, plan: str) -> "SavedFiles":
        """Return the files that agents made for one plan, goal or loop in one checkout."""
        words = "-".join(re.findall(r"[A-Za-z0-9]+", Path(plan).stem))[:40]
        return cls(data_dir / _FOLDER / f"{words}-{digest(store_key, plan)[:8]}")

    @classmethod
    def new(cls, data_dir: Path, name: str) -> "SavedFiles":
        return cls(data_dir / _FOLDER / f"{name}-{time.time_ns():x}")

    def names(self) -> list[str]:
        found = []
        for folder, folders, files in os.walk(self.folder):
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            found += [os.path.relpath(f"{folder}/{name}", self.folder) for name in (*files, *links)]
        return found

    def save(self, root: Path, names: Iterable[str]) -> None:
        """Save these files from under `root`, unless another copy has saved a newer version."""
        for name in names:
            source, saved = root / name, self.folder / name
            with suppress(FileNotFoundError, PermissionError):
                if os.path.lexists(saved) and source.lstat().st_ctime_ns < saved.lstat().st_ctime_ns:
                    continue
                if not _looks_unchanged(source, saved):
                    _copy(source, self.folder, name, self.folder.parent)

    def lay_out(self, root: Path, is_wanted: Callable[[str], bool]) -> list[str]:
        """Copy the wanted files to `root`, and return their names."""
        names = list(filter(is_wanted, self.names()))
        for name in names:
            with suppress(FileNotFoundError):
                if not _looks_unchanged(self.folder / name, root / name):
                    _copy(self.folder / name, root, name, root)
        return names

    def is_outdated_by(self, root: Path, name: str) -> bool:
        """Say whether the user has written their own version under `root` since the file was saved."""
        with suppress(OSError):
            return (root / name).lstat().st_mtime_ns > (self.folder / name).lstat().st_ctime_ns
        return False

    def forget(self, names: Iterable[str]) -> None:
        """Delete these files, and the folders that this leaves empty."""
        for name in names:
            remove_path(self.folder / name)
            with suppress(OSError):
                for folder in reversed(["", *prefixes(name)[:-1]]):
                    (self.folder / folder).rmdir()

    def forget_identical(self, root: Path) -> None:
        """Delete the files that `root` has with the same content."""
        self.forget([name for name in self.names() if has_same_content(self.folder / name, root / name)])

    def how_to_copy(self, root: Path) -> str:
        """Return advice that ends with the command that copies the files to `root`, and replaces none."""
        advice = f"To copy them in: cp -Rn {shlex.quote(f'{self.folder}/.')} {shlex.quote(str(root))}"
        if own := [name for name in self.names() if os.path.lexists(root / name)]:
            return f"You have your own {listing(own)}, which `cp` replaces only without the `n`. {advice}"
        return advice


def has_same_content(one: Path, other: Path) -> bool:
    with suppress(OSError):
        if one.is_symlink() or other.is_symlink():
            return os.readlink(one) == os.readlink(other)
        return filecmp.cmp(one, other, shallow=False)
    return False


def prune_ignored_files(repository: Checkout, before: float, dry_run: bool) -> list[Path]:
    """Delete the folders of saved files that have not changed since `before`, and return them.

    Those of a plan with unfinished work stay, since its implementers still get them. It goes by ctime,
    because copying keeps a file's mtime.
    """
    data_dir = repository.data_dir
    needed = {
        SavedFiles.of_plan(data_dir, store.key, work.plan).folder
        for store in Store.all_of(repository)
        for work in store.unfinished()
    }
    old = [
        folder
        for folder in sorted((data_dir / _FOLDER).glob("*"))
        if folder.is_dir() and not (folder.is_symlink() or folder in needed)
        if all(path.lstat().st_ctime < before for path in (folder, *folder.rglob("*")))
    ]
    if not dry_run:
        remove_folders(*old)
    return old


def _looks_unchanged(one: Path, other: Path) -> bool:
    with suppress(OSError):
        first, second = (
            (each.st_mode, each.st_size, each.st_mtime_ns) for each in (one.lstat(), other.lstat())
        )
        return first == second
    return False


def _copy(source: Path, root: Path, name: str, scratch: Path) -> None:
    """Copy the source to `name` under `root`, whole or not at all, and never through a link."""
    for folder in (root / prefix for prefix in prefixes(name)[:-1]):
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
    target, draft = root / name, scratch / f".draft-{os.urandom(4).hex()}"
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, draft, symlinks=True)
    else:
        shutil.copy2(source, draft, follow_symlinks=False)
    if draft.is_dir() or target.is_dir():
        remove_path(target)
    draft.replace(target)
