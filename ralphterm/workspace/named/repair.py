"""Before any command: finds the workspaces, moves those that are out of place, and restores their links."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ralphterm.errors import RalphtermError, Refusal
from ralphterm.files import file_lock
from ralphterm.git.checkout import WORKSPACES, Checkout
from ralphterm.git.worktrees import (
    connect,
    git_dir_named_by,
    place_of,
    record_in,
    register,
    registered,
    relink,
)
from ralphterm.state.documents import RunMark
from ralphterm.state.rewinds import PendingRewind
from ralphterm.state.store import Busy
from ralphterm.workspace.copies.folder import LINKS, WORKSPACE_PREFIX, remove_if_empty
from ralphterm.workspace.named.location import (
    RegisteredWorkspace,
    configured_folder,
    configured_path,
    inner_folder,
    placed_workspace,
    placed_workspaces,
    restore_links,
    write_record,
)
from ralphterm.workspace.named.moving import finish_move, move
from ralphterm.workspace.named.workspace import Workspace


def repair_workspaces(caller: Checkout, tell: Callable[[str], None]) -> None:
    """Reconnect each workspace, move it to where the settings say, and restore the links to it."""
    if not (os.path.lexists(caller.root / WORKSPACES) or placed_workspaces(caller)):
        return
    # Someone who may only read the repository can still look at it.
    with suppress(OSError), file_lock(caller.data_dir / "workspaces.lock"):
        _record_inner_workspaces(caller)
        # Without it nothing is moved. The command says what is wrong with the settings, if it needs them.
        folder = None
        with suppress(Refusal):
            folder = configured_folder(caller)
        for workspace_id in placed_workspaces(caller):
            try:
                _follow_repository(caller, workspace_id)
                if folder:
                    _move_to_proper_place(caller, workspace_id, folder, tell)
            except (OSError, RalphtermError) as error:
                cause = error.cause if isinstance(error, RalphtermError) else f"{error.strerror}."
                tell(f"Workspace {workspace_id} could not be moved this time: {cause}")
        links = (caller.root / WORKSPACES).resolve()
        restore_links(caller)
        if links.name == LINKS and links != (caller.root / WORKSPACES).resolve():
            # Its last workspace may have gone with `git worktree remove`.
            remove_if_empty(caller, links.parent)


def _record_inner_workspaces(caller: Checkout) -> None:
    """Record the workspaces that version 1 made inside the checkout."""
    folder = inner_folder(caller)
    if folder.is_symlink():
        return
    for path in folder.glob("*"):
        # It may be half made, half removed, or no worktree of this repository.
        with suppress(OSError, Refusal):
            if path.is_symlink():
                continue
            relink(caller, path)
            git_dir = git_dir_named_by(path)
            is_new = git_dir and registered(caller).get(git_dir) == path and not record_in(git_dir)
            if git_dir and is_new and Workspace.for_user(caller, path.name).exists:
                write_record(caller, path.name, git_dir)


def _follow_repository(caller: Checkout, workspace_id: str) -> None:
    """Connect the workspace again if the repository, or the workspace's folder, is somewhere else now."""
    if not (placed := placed_workspace(caller, workspace_id)):
        return
    record = placed.record
    is_same_repository = (record.checkout, record.git_dir) == (str(caller.root), str(placed.git_dir))
    if is_same_repository and record.moving_to:
        finish_move(caller, placed)
        return
    if is_same_repository and placed.is_connected:
        return
    if found := next((path for path in _likely_places(caller, placed) if _is_ours(placed, path)), None):
        connect(caller, placed.git_dir, found)
    elif not is_same_repository and _is_the_originals(placed, placed.path):
        # It counts as missing here, so the next run rebuilds it from the branch.
        register(placed.git_dir, configured_path(caller, workspace_id))
    else:
        return
    record = record._replace(checkout=str(caller.root), git_dir=str(placed.git_dir))
    record._replace(moving_from="", moving_to="").write(placed.git_dir)


def _likely_places(caller: Checkout, placed: RegisteredWorkspace) -> Iterator[Path]:
    """Yield the places where a workspace may be after it, or the repository, was moved."""
    with suppress(Refusal):
        yield configured_path(caller, placed.record.id)
    former = Path(placed.record.checkout)
    # A checkout that still has the former name beside this one is the original of this copy.
    if former.name == caller.root.name or not (caller.root.with_name(former.name) / ".git").exists():
        yield (caller.root / os.path.relpath(placed.path, former)).resolve()
    yield placed.path


def _is_ours(placed: RegisteredWorkspace, path: Path) -> bool:
    is_same_worktree = git_dir_named_by(path) in (placed.git_dir, Path(placed.record.git_dir))
    return is_same_worktree and not _is_the_originals(placed, path)


def _is_the_originals(placed: RegisteredWorkspace, path: Path) -> bool:
    """Return whether the repository that this one was copied from has its worktree at the path."""
    other = git_dir_named_by(path)
    place = place_of(other) if other and other != placed.git_dir else None
    return place is not None and place.resolve() == path


def _move_to_proper_place(
    caller: Checkout, workspace_id: str, folder: Path, tell: Callable[[str], None]
) -> None:
    placed, target = placed_workspace(caller, workspace_id), folder / f"{WORKSPACE_PREFIX}{workspace_id}"
    if not placed or placed.path == target or not placed.is_connected or (placed.git_dir / "locked").exists():
        return
    store = Workspace(caller, workspace_id).store
    with suppress(Busy), store.held():
        # The agents of a killed run may still be writing there, until recovery ends them.
        if not (store.read(RunMark) or store.read(PendingRewind)):
            move(caller, placed, target)
            tell(f"Moved workspace {workspace_id} to {target}. {WORKSPACES}/{workspace_id} leads there.")
