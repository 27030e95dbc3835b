"""Where named workspaces lie, and the links that lead there."""

import os
from pathlib import Path
from typing import NamedTuple

from ralphterm.config import load_settings
from ralphterm.files import COPY_PREFIX, point_link
from ralphterm.git.checkout import OWN_FOLDER, WORKSPACES, Checkout
from ralphterm.git.worktrees import (
    WorkspaceRecord,
    git_dir_named_by,
    place_of,
    record_at,
    record_in,
    registered,
)
from ralphterm.workspace.copies.folder import (
    LINKS,
    WORKSPACE_PREFIX,
    copies_folder,
    copies_lock,
)


class RegisteredWorkspace(NamedTuple):
    """A workspace as git knows it. Its folder may be gone."""

    path: Path
    git_dir: Path
    record: WorkspaceRecord

    @property
    def is_connected(self) -> bool:
        return git_dir_named_by(self.path) == self.git_dir


def placed_workspaces(caller: Checkout) -> dict[str, RegisteredWorkspace]:
    """Return this checkout's workspaces by id, from the records in git's worktree folders."""
    return _own_among(caller, registered(caller))


def placed_workspace(caller: Checkout, workspace_id: str) -> RegisteredWorkspace | None:
    """Return one of those workspaces. The others are read only if git did not name it after its folder."""
    git_dir = caller.common_dir / "worktrees" / f"{WORKSPACE_PREFIX}{workspace_id}"
    likely = _own_among(caller, {git_dir: path}) if (path := place_of(git_dir)) else {}
    return likely.get(workspace_id) or placed_workspaces(caller).get(workspace_id)


def _own_among(caller: Checkout, worktrees: dict[Path, Path]) -> dict[str, RegisteredWorkspace]:
    owner = os.path.relpath(caller.git_dir, caller.common_dir)
    return {
        record.id: RegisteredWorkspace(path, git_dir, record)
        for git_dir, path in worktrees.items()
        if (record := record_in(git_dir)) and record.owner == owner
    }


def configured_path(caller: Checkout, workspace_id: str) -> Path:
    """Return where the settings say that the workspace's files belong."""
    return configured_folder(caller) / f"{WORKSPACE_PREFIX}{workspace_id}"


def configured_folder(caller: Checkout) -> Path:
    """Return the folder in which the settings say that all workspaces belong."""
    configured = load_settings({}, os.environ, caller.root).workspace.root
    return copies_folder(caller, configured, os.environ).resolve()


def inner_folder(caller: Checkout) -> Path:
    """Return `.ralphterm/workspaces`, following the user's own links and not ralphterm's."""
    folder = (caller.root / OWN_FOLDER).resolve() / Path(WORKSPACES).name
    return folder if _is_own_link(folder) else folder.resolve()


def inner_job_worktrees(caller: Checkout) -> list[Path]:
    """Return the worktrees that version 1 made for --jobs, including any whose folder is gone."""
    folder = inner_folder(caller)
    paths = {*folder.glob(f"{COPY_PREFIX}*"), *registered(caller).values()}
    return sorted(path for path in paths if path.parent == folder and path.name.startswith(COPY_PREFIX))


def store_path(caller: Checkout, workspace_id: str) -> Path:
    """Return the path that names a workspace's store, as if every workspace lay inside its checkout."""
    if record := record_at(caller.root):
        return Path(os.path.normpath(caller.common_dir / record.store_path / WORKSPACES / workspace_id))
    return inner_folder(caller) / workspace_id


def write_record(caller: Checkout, workspace_id: str, git_dir: Path) -> None:
    """Note in a worktree's git folder that it is this checkout's workspace."""
    WorkspaceRecord(
        id=workspace_id,
        owner=os.path.relpath(caller.git_dir, caller.common_dir),
        store_path=os.path.relpath(store_path(caller, workspace_id), caller.common_dir),
        checkout=str(caller.root),
        git_dir=str(git_dir),
    ).write(git_dir)


def restore_links(caller: Checkout) -> None:
    """Make `.ralphterm/workspaces/ID` lead to each workspace, and remove links that lead to none."""
    with copies_lock(caller):
        folder = inner_folder(caller)
        paths = {
            name: each.path
            for name, each in placed_workspaces(caller).items()
            if each.is_connected and each.path.parent != folder
        }
        if paths:
            caller.open_own_folder()
        if folder.is_dir() and not folder.is_symlink():
            for entry in folder.iterdir():
                if entry.name not in paths and _links_to(entry, WORKSPACE_PREFIX + entry.name):
                    entry.unlink()
        homes = {path.parent for path in paths.values()}
        if len(homes) == 1 and _can_be_one_link(caller, folder, paths):
            _link_each(homes.pop() / LINKS, paths, reached_at=folder)
            return
        if _is_own_link(folder):
            folder.unlink()
        if paths:
            _link_each(folder, paths, reached_at=folder)


def _can_be_one_link(caller: Checkout, folder: Path, paths: dict[str, Path]) -> bool:
    """Return whether `.ralphterm/workspaces` has nothing of the user's, and so can be a link itself."""
    if (caller.root / WORKSPACES).is_symlink():
        return _is_own_link(folder)
    return all(entry.name in paths and entry.is_symlink() for entry in folder.glob("*"))


def _link_each(links: Path, paths: dict[str, Path], reached_at: Path) -> None:
    """Put a link to each workspace into the folder `links`, and make `reached_at` lead there."""
    links.mkdir(exist_ok=True)
    for name, path in paths.items():
        # A folder of that name may hold the user's files.
        if (links / name).is_symlink() or not (links / name).exists():
            point_link(links / name, os.path.relpath(path, links))
    if reached_at != links:
        if reached_at.is_dir() and not reached_at.is_symlink():
            for name in paths:
                (reached_at / name).unlink(missing_ok=True)
            reached_at.rmdir()
        point_link(reached_at, os.path.relpath(links, reached_at.parent))


def _is_own_link(folder: Path) -> bool:
    return _links_to(folder, LINKS)


def _links_to(link: Path, name: str) -> bool:
    return link.is_symlink() and link.readlink().name == name
