"""One named workspace: its worktree, its branch, and the command that merges it."""

import os
import re
import shlex
import time
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.files import COPY_PREFIX
from ralphterm.git.checkout import WORKSPACES, Checkout
from ralphterm.git.command import GitFailed
from ralphterm.git.worktrees import (
    add_worktree,
    checkout_at,
    forget_worktree,
    git_dir_named_by,
    remove_worktree,
)
from ralphterm.state.documents import WorkspaceState
from ralphterm.state.store import Store
from ralphterm.text import listing, one_line
from ralphterm.workspace.copies.folder import WORKSPACE_PREFIX, adding_to, remove_if_empty
from ralphterm.workspace.copies.saved_files import SavedFiles, has_same_content
from ralphterm.workspace.copies.untracked import list_untracked
from ralphterm.workspace.named.location import (
    configured_path,
    inner_folder,
    placed_workspace,
    restore_links,
    store_path,
    write_record,
)
from ralphterm.workspace.target import Target

_ID = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?$)[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Workspace:
    """A named workspace of a checkout. Its worktree may not exist yet, or any more."""

    def __init__(self, caller: Checkout, workspace_id: str) -> None:
        if not _ID.fullmatch(workspace_id):
            raise Refusal(
                f"`{one_line(workspace_id, 80)}` cannot be a workspace id.",
                "Use up to 64 letters, digits, dots, dashes and underscores, "
                "starting with a letter or digit.",
            )
        self.caller = caller
        self.id = workspace_id
        # The path that users and their scripts are given. It leads to `path`.
        self.link = caller.root / WORKSPACES / workspace_id
        self.branch = f"ralphterm/{workspace_id}"
        self._inner = inner_folder(caller) / workspace_id
        self._placed = placed_workspace(caller, workspace_id)
        is_there = self._placed and self._placed.is_connected
        self.store = Store.of(caller, self.path if is_there else store_path(caller, workspace_id))
        self.state = self.store.read(WorkspaceState) or WorkspaceState(stage="created")

    @classmethod
    def for_user(cls, caller: Checkout, workspace_id: str) -> "Workspace":
        """Return the workspace with an id that a user gave, which may not be a working copy's."""
        if workspace_id.startswith(COPY_PREFIX):
            raise Refusal(
                f"Ids that start with `{COPY_PREFIX}` belong to working copies.",
                "Choose another. Work that was kept in such a copy is resumed without --workspace-id.",
            )
        return cls(caller, workspace_id)

    @cached_property
    def path(self) -> Path:
        """The real folder of its files, or where that would be made."""
        if self._placed and self._placed.is_connected:
            return self._placed.path
        if self._inner.is_dir() and self._inner.resolve() == self._inner:
            return self._inner
        return configured_path(self.caller, self.id)

    @property
    def known_paths(self) -> set[Path]:
        """Where git may have it on record, even if its folder was deleted."""
        return {self.path, self._inner, self._placed.path if self._placed else self.path}

    @property
    def exists(self) -> bool:
        return (self.path / ".git").exists() and self.state.stage != "creating"

    def tip(self) -> str | None:
        """Return the last commit of its branch, or None if there is no such branch."""
        return self.caller.git.ask("rev-parse", "-q", "--verify", f"refs/heads/{self.branch}")

    def checkout(self) -> Checkout:
        if not self._is_own_worktree():
            raise Refusal(
                f"{self.path} belongs to another repository.",
                "Move it away, or choose another id. If that repository was moved, "
                "run any ralphterm command there, and this folder will follow it.",
            )
        return checkout_at(self.caller, self.path.resolve())

    def require_room(self) -> None:
        """Refuse if files are in its place, other than what a killed `create` left."""
        is_half_made = self.state.stage == "creating" and (
            self.path == self._inner or self._is_own_worktree()
        )
        if not is_half_made and self.path.exists() and any(self.path.iterdir()):
            raise Refusal(
                f"{self.path} is in the way, and is not a worktree.", "Move it, or choose another id."
            )

    def create(self) -> None:
        """Make the worktree on its branch, which is made from the caller's HEAD if need be."""
        self.create_without_link()
        restore_links(self.caller)

    def create_without_link(self) -> None:
        """Make the worktree as one of many, after which the caller calls `restore_links` once."""
        self.require_room()
        self.caller.open_own_folder()
        tip = self.tip()
        on_branch = [self.branch] if tip else ["--no-track", "-b", self.branch, "HEAD"]
        self.state = WorkspaceState(ignored_plans=self.state.ignored_plans if tip else {})
        self.save()
        try:
            self._remove_worktree()
            self._add_worktree(on_branch)
        except GitFailed as error:
            self.remove()
            is_taken = "already" in error.stderr and (
                WORKSPACES in error.stderr or WORKSPACE_PREFIX in error.stderr
            )
            remedy = "Run `git worktree prune` if that folder is gone" if is_taken else "Fix that"
            raise Refusal(
                f"Could not create the workspace: {error.cause}", f"{remedy}, or choose another id."
            ) from None
        self.state.stage = "created"
        self.save()

    def remove(self) -> None:
        """Delete its files and links. The caller has made sure that nothing in it is the only copy."""
        self._remove_worktree()
        restore_links(self.caller)
        for path in self.known_paths - {self._inner}:
            remove_if_empty(self.caller, path.parent)

    def _is_own_worktree(self) -> bool:
        git_dir = git_dir_named_by(self.path)
        return (
            git_dir is not None
            and git_dir.is_dir()
            and git_dir.parent == self.caller.common_dir / "worktrees"
        )

    def _add_worktree(self, on_branch: list[str]) -> None:
        with adding_to(self.caller, self.path.parent):
            self.path.mkdir(exist_ok=True)
        add_worktree(self.caller, self.path, *on_branch)
        write_record(self.caller, self.id, self.checkout().git_dir)

    def _remove_worktree(self) -> None:
        remove_worktree(self.caller, self.path)
        for path in self.known_paths - {self.path}:
            forget_worktree(self.caller, path)

    def save(self) -> None:
        self.state.last_used = time.time()
        self.store.write(self.state)


def store_of(caller: Checkout, workspace: Workspace | None) -> Store:
    """Return the workspace's store, or with no workspace that of the caller's own checkout."""
    return workspace.store if workspace else Store.of(caller, caller.root)


def merge_advice(workspace: Workspace, plan: str, cwd: Path) -> str:
    """Return a message with the command that merges the workspace's branch."""
    merge = f"git merge {workspace.branch}"
    if not (stash := stash_command(workspace.caller, plan, cwd)):
        return f"To take the work: {merge}"
    return (
        "Your uncommitted copy of the plan is in the way of the ticked one. "
        f"To take the work: {stash} && {merge}"
    )


def stash_command(caller: Checkout, plan: str, cwd: Path) -> str | None:
    """Return the command that stashes the plan, if it is uncommitted and so would stop a merge or a pull."""
    if not caller.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=all", "--", plan):
        return None
    return f"git stash push -u -- {shlex.quote(os.path.relpath(caller.root / plan, cwd))}"


def save_ignored_files(target: Target, name: str, tree: str, skipped: Collection[str] = ()) -> list[str]:
    """Save a worktree's ignored files before it is removed, and return what to tell the user.

    It leaves out packages, caches, build output, the files of `tree`, and those that the checkout has too.
    """
    root = target.caller.root
    found = list_untracked(target.root, target.objects, tree, target.status().ignored, in_packages=False)
    names = [
        path
        for path, extra in found.items()
        if extra.kind == "data" and extra.is_file and path not in skipped
        if not has_same_content(target.root / path, root / path)
    ]
    if not names:
        return []
    saved = SavedFiles.new(target.caller.data_dir, name)
    saved.save(target.root, names)
    return [f"Kept the ignored files {listing(names)}. {saved.how_to_copy(root)}"]
