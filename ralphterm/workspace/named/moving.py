"""Moves a workspace's folder, also to another disk, in steps that can be finished after a kill."""

import errno
import os
import shutil
import stat
from pathlib import Path

from ralphterm.files import remove_folders
from ralphterm.git.checkout import Checkout
from ralphterm.git.worktrees import connect, git_dir_named_by
from ralphterm.workspace.copies.folder import KEPT_FREE, adding_to, remove_if_empty
from ralphterm.workspace.named.location import RegisteredWorkspace, inner_folder


def move(caller: Checkout, placed: RegisteredWorkspace, target: Path) -> None:
    """Move a workspace, which must be locked. Raise OSError if it stays where it is."""
    if os.path.lexists(target):
        raise OSError(errno.EEXIST, f"{target} is in the way")
    source, draft = placed.path, _draft(target)
    record = placed.record._replace(moving_from=str(source), moving_to=str(target))
    record.write(placed.git_dir)
    try:
        with adding_to(caller, target.parent):
            if _rename(source, target):
                return
            draft.mkdir()
        _copy(source, draft)
        # From here on the draft is the workspace.
        source.rename(_discarded(source))
    finally:
        finish_move(caller, placed._replace(record=record))


def finish_move(caller: Checkout, placed: RegisteredWorkspace) -> None:
    """Complete a move if the old folder was given up already, and otherwise undo it."""
    source, target = Path(placed.record.moving_from), Path(placed.record.moving_to)
    if _discarded(source).exists() and _draft(target).exists():
        _draft(target).rename(target)
    elif _discarded(source).exists() and not target.exists():
        raise OSError(errno.ENOENT, f"{target} is missing, and its files are still in {_discarded(source)}")
    if git_dir_named_by(target) == placed.git_dir:
        connect(caller, placed.git_dir, target)
        remove_folders(_discarded(source))
    remove_folders(_draft(target))
    for path in (source, target):
        if path.parent != inner_folder(caller):
            remove_if_empty(caller, path.parent)
    placed.record._replace(moving_from="", moving_to="").write(placed.git_dir)


def _rename(source: Path, target: Path) -> bool:
    """Rename the folder. Return False if the two paths are on different file systems."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _copy(source: Path, draft: Path) -> None:
    before = _contents(source)
    needed = sum(size for size, _ in before.values()) + KEPT_FREE
    if needed > shutil.disk_usage(draft).free:
        raise OSError(errno.ENOSPC, f"it needs {needed / 10**9:.1f} GB free in {draft.parent}")
    try:
        shutil.copytree(source, draft, symlinks=True, dirs_exist_ok=True, copy_function=_copy_file)
    except shutil.Error as error:
        raise OSError(errno.EIO, error.args[0][0][2]) from None
    if _contents(source) != before:
        raise OSError(errno.EBUSY, "its files changed while they were copied")


def _copy_file(source: str, target: str) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISFIFO(mode):
        os.mkfifo(target, stat.S_IMODE(mode))
    elif not stat.S_ISSOCK(mode):
        shutil.copy2(source, target)


def _contents(folder: Path) -> dict[str, tuple[int, int]]:
    """Return the size and the time of the last change of everything in the folder."""
    paths = (f"{place}/{name}" for place, folders, files in os.walk(folder) for name in (*folders, *files))
    return {path: ((status := os.lstat(path)).st_size, status.st_ctime_ns) for path in paths}


# No id has two dots in a row, so neither name can be a workspace's.
def _draft(target: Path) -> Path:
    return target.with_name(f"{target.name}..new")


def _discarded(source: Path) -> Path:
    return source.with_name(f"{source.name}..old")
