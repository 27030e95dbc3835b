"""Adds, lists and removes linked worktrees, and marks those that are named workspaces."""

import json
import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import file_lock, remove_folders, rmtree, write_atomically
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import Git
from ralphterm.git.objects import GITLINK

_RECORD_FILE = "ralphterm-workspace.json"


class WorkspaceRecord(NamedTuple):
    """The file in a linked worktree's git folder that marks it as a named workspace."""

    id: str
    # From the common git folder: the git folder of the checkout that it belongs to,
    owner: str
    # and the path that its store is named for.
    store_path: str
    # Where that checkout and git's folder for the worktree were. They change if the repository is moved.
    checkout: str
    git_dir: str
    # Set while its files are being moved.
    moving_from: str = ""
    moving_to: str = ""

    def write(self, git_dir: Path) -> None:
        write_atomically(git_dir / _RECORD_FILE, json.dumps(self._asdict()).encode())


def record_in(git_dir: Path) -> WorkspaceRecord | None:
    """Return the workspace record in a worktree's git folder, or None if it is missing or broken."""
    try:
        return WorkspaceRecord(**json.loads((git_dir / _RECORD_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def record_at(root: Path) -> WorkspaceRecord | None:
    """Return the record of the working tree, if that is a named workspace."""
    git_dir = git_dir_named_by(root)
    return record_in(git_dir) if git_dir else None


def workspace_id_at(root: Path) -> str:
    """Return the id of the workspace at `root`, or the folder's name if it has no record."""
    record = record_at(root)
    return record.id if record else root.name


def git_dir_named_by(root: Path) -> Path | None:
    """Return the git folder that the working tree's `.git` names, or None if that is not a file."""
    try:
        named = os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    except OSError:
        return None
    return (root / named).resolve()


def checkout_at(caller: Checkout, root: Path) -> Checkout:
    """Return the working tree at this real path. git is asked only if it is no worktree of the caller's."""
    git_dir = git_dir_named_by(root)
    if git_dir and git_dir.parent == caller.common_dir / "worktrees" and (git_dir / "HEAD").exists():
        return Checkout(root, git_dir, caller.common_dir, Git(root, git_dir, caller.git.env))
    return Checkout.around(root, caller.git.env)


class Worktree(NamedTuple):
    """One entry of `git worktree list`."""

    path: Path
    branch: str | None
    commit: str
    locked: bool


def worktrees(checkout: Checkout) -> list[Worktree]:
    found = []
    for block in checkout.git("worktree", "list", "--porcelain", "-z").split("\0\0"):
        facts = dict(line.partition(" ")[::2] for line in block.split("\0") if line)
        if "HEAD" in facts:
            found.append(
                Worktree(Path(facts["worktree"]), facts.get("branch"), facts["HEAD"], "locked" in facts)
            )
    return found


def add_worktree(checkout: Checkout, path: Path, *what: str) -> None:
    """Add a linked worktree and check it out. `what` holds more arguments for `git worktree add`."""
    with _worktrees_lock(checkout):
        checkout.git("worktree", "add", "-q", "--no-checkout", str(path), *what)
    git_dir = _read_link(path / ".git", "gitdir: ")
    # git-crypt looks in each worktree's own git folder. `git-crypt lock` would delete keys behind a link.
    for keys in (checkout.git_dir / "git-crypt", checkout.common_dir / "git-crypt"):
        if keys.is_dir():
            shutil.copytree(keys, git_dir / keys.name)
            break
    # The slow part needs no lock.
    Git(path, path / ".git", checkout.git.env)(
        "-c", "checkout.workers=0", "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"
    )


def remove_worktree(checkout: Checkout, path: Path) -> None:
    """Delete a worktree. The caller must have made sure that no work exists only there."""
    # git gives up on a read-only folder, as Go's module cache has, and on a half-made worktree.
    if path.exists():
        remove_folders(path)
    forget_worktree(checkout, path)


def forget_worktree(checkout: Checkout, path: Path) -> None:
    """Do what `git worktree prune` does, for this worktree alone.

    One of the user's may only seem gone, because its disk is not mounted.
    """
    with _worktrees_lock(checkout):
        for folder, place in registered(checkout).items():
            if place == path:
                rmtree(folder)


def registered(checkout: Checkout) -> dict[Path, Path]:
    """Map git's folder for each linked worktree to where that worktree is or was."""
    git_dirs = (link.parent for link in (checkout.common_dir / "worktrees").glob("*/gitdir"))
    return {git_dir: path for git_dir in git_dirs if (path := place_of(git_dir))}


def place_of(git_dir: Path) -> Path | None:
    """Return where the worktree with this git folder is or was, or None if git has no record of it."""
    try:
        return _read_link(git_dir / "gitdir").parent
    except FileNotFoundError:
        return None


def relink(checkout: Checkout, path: Path) -> None:
    """Reconnect a worktree after the repository was moved or copied.

    After a copy, `git worktree repair` would take the original repository's worktree from it.
    """
    link = path / ".git"
    named = _read_link(link, "gitdir: ")
    own = checkout.common_dir / "worktrees" / named.name
    registered_at = _read_link(own / "gitdir")
    is_foreign = named.resolve() != own.resolve()
    if registered_at.parent.name != path.name:
        return
    if registered_at != link and (is_foreign or not registered_at.exists()):
        write_atomically(own / "gitdir", os.fsencode(f"{link}\n"))
    if is_foreign:
        write_atomically(link, os.fsencode(f"gitdir: {own}\n"))


def connect(checkout: Checkout, git_dir: Path, path: Path) -> None:
    """Make a worktree and git's folder for it name each other, and likewise for its submodules."""
    write_atomically(path / ".git", os.fsencode(f"gitdir: {git_dir}\n"), 0o644, _scratch_for(path, git_dir))
    _connect_submodules(checkout, git_dir, path, git_dir)
    register(git_dir, path)


def register(git_dir: Path, path: Path) -> None:
    """Tell git where the worktree is."""
    write_atomically(git_dir / "gitdir", os.fsencode(f"{path / '.git'}\n"), 0o644)


def _connect_submodules(checkout: Checkout, git_dir: Path, root: Path, roots_git_dir: Path) -> None:
    for entry in Git(root, roots_git_dir, checkout.git.env).fields("ls-files", "-z", "--stage"):
        if not entry.startswith(GITLINK):
            continue
        path = root / entry.partition("\t")[2]
        link = path / ".git"
        if link.is_dir():
            _connect_submodules(checkout, git_dir, path, link)
        elif link.is_file():
            name = str(_read_link(link, "gitdir: ")).partition(f"/worktrees/{git_dir.name}/modules/")[2]
            if name and (own := git_dir / "modules" / name).is_dir():
                named = os.fsencode(f"gitdir: {os.path.relpath(own, path)}\n")
                write_atomically(link, named, 0o644, _scratch_for(path, git_dir))
                back = os.path.relpath(path, own)
                checkout.git("config", "--file", str(own / "config"), "core.worktree", back)
                _connect_submodules(checkout, git_dir, path, own)


def _scratch_for(path: Path, git_dir: Path) -> Path | None:
    """Return a folder on the same disk for a temporary file, away from the user's files, or None."""
    return git_dir if path.stat().st_dev == git_dir.stat().st_dev else None


def _read_link(file: Path, prefix: str = "") -> Path:
    place = os.fsdecode(file.read_bytes()).removeprefix(prefix).rstrip("\n")
    return Path(os.path.normpath(file.parent / place))


def _worktrees_lock(checkout: Checkout) -> AbstractContextManager[None]:
    """Lock git's list of worktrees, since two `git worktree add` at once fail at random."""
    return file_lock(checkout.data_dir / "worktrees.lock")
