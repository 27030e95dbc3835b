"""Rescues what someone put in a kept workspace of --jobs that git ignores, and so no restore point holds."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from ralphterm.engine.custody.site import Site
from ralphterm.engine.workspaces.preparation import DEPENDENCY_FOLDERS
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.folders import remove_folders
from ralphterm.records.state import WorkspaceState
from ralphterm.text import listing

_REBUILT = {*DEPENDENCY_FOLDERS, "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}
_FOLDER = "ignored"


def move_out_ignored_files(workspace: Workspace, site: Site) -> None:
    # By the disk's clock, which is coarser than ours.
    left_at = workspace.store.path_of(WorkspaceState).stat().st_mtime_ns
    names = [
        str(path.relative_to(site.root))
        for name in site.snapshots.ignored
        if name.endswith("/") or not site.objects.lookup(site.current_tree(), name)
        for path in _changed_since(site.root / name, left_at)
    ]
    if not names:
        return
    folder = site.caller.data_dir / _FOLDER / f"{workspace.id}-{time.time_ns():x}"
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(site.root / name, folder / name)
    site.warn(
        f"Files that git ignores join no task, so {listing(names)} went from workspace {workspace.id} "
        f"to {folder}. `[workspace] copy` gives every workspace such files."
    )


def prune_ignored_files(data_dir: Path, before: float, dry_run: bool) -> list[Path]:
    """The folders in which nothing has been put or changed since. A move sets a file's ctime alone."""
    old = [
        folder
        for folder in sorted((data_dir / _FOLDER).glob("*"))
        if folder.is_dir() and not folder.is_symlink()
        if all(path.lstat().st_ctime < before for path in (folder, *folder.rglob("*")))
    ]
    if not dry_run:
        remove_folders(*old)
    return old


def _changed_since(path: Path, moment: int) -> Iterator[Path]:
    if path.name in _REBUILT or not os.path.lexists(path):
        return
    times = path.lstat()
    is_folder = path.is_dir() and not path.is_symlink()
    # A folder that was moved in is new itself, while all that is in it looks old.
    if times.st_ctime_ns > moment and not (is_folder and times.st_mtime_ns > moment):
        yield path
    elif is_folder:
        for child in path.iterdir():
            yield from _changed_since(child, moment)
