"""One workspace: its name and its worktree."""

import os
import re
import time
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.records.state import WorkspaceState
from ralphterm.records.store import Store
from ralphterm.text import one_line
from ralphterm.vcs.checkout import WORKSPACES, Checkout
from ralphterm.vcs.git import GitFailed
from ralphterm.vcs.worktrees import add_worktree, remove_worktree

FOLDER = Path(WORKSPACES)
LANE_PREFIX = "jobs."
_ID = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?$)[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Workspace:
    def __init__(self, caller: Checkout, workspace_id: str) -> None:
        if not _ID.fullmatch(workspace_id):
            raise Refusal(
                f"`{one_line(workspace_id, 80)}` cannot be a workspace id.",
                "Use up to 64 letters, digits, dots, dashes and underscores, "
                "starting with a letter or digit.",
            )
        self.caller, self.id = caller, workspace_id
        self.path = (caller.root / FOLDER).resolve() / workspace_id
        self.branch = f"ralphterm/{workspace_id}"
        self.store = Store(caller, self.path)
        self.state = self.store.read(WorkspaceState) or WorkspaceState(stage="created")

    @classmethod
    def for_user(cls, caller: Checkout, workspace_id: str) -> "Workspace":
        if workspace_id.startswith(LANE_PREFIX):
            raise Refusal(
                f"Ids that start with `{LANE_PREFIX}` belong to --jobs.",
                "Choose another. Work that was kept in such a workspace is resumed without --workspace-id.",
            )
        return cls(caller, workspace_id)

    @property
    def owner(self) -> Path | None:
        """For a pooled worktree, the checkout that its work lands in."""
        return Path(os.path.normpath(self.caller.root / self.state.lane_of)) if self.state.lane_of else None

    @property
    def exists(self) -> bool:
        return (self.path / ".git").exists() and self.state.stage != "creating"

    def tip(self) -> str | None:
        return self.caller.git.ask("rev-parse", "-q", "--verify", f"refs/heads/{self.branch}")

    def checkout(self) -> Checkout:
        checkout = Checkout.around(self.path, self.caller.git.env)
        if checkout.common_dir != self.caller.common_dir:
            raise Refusal(
                f"{self.path} is a worktree of another repository, {checkout.common_dir}.",
                "Move it away, or choose another id.",
            )
        return checkout

    def create(self, lane_of: str | None = None, base: str | None = None) -> None:
        """Detached at `base`, or else on its branch, which is made from the caller's HEAD if need be."""
        if self.state.stage != "creating" and self.path.exists() and any(self.path.iterdir()):
            raise Refusal(
                f"{self.path} is in the way, and is not a worktree.", "Move it, or choose another id."
            )
        self.caller.open_own_folder()
        tip = None if base else self.tip()
        on_branch = [self.branch] if tip else ["--no-track", "-b", self.branch, "HEAD"]
        self.state = WorkspaceState(lane_of=lane_of, ignored_plans=self.state.ignored_plans if tip else {})
        self.save()
        try:
            # git may still know one that was deleted, or half made.
            remove_worktree(self.caller, self.path)
            add_worktree(self.caller, self.path, *(["--detach", base] if base else on_branch))
        except GitFailed as error:
            is_taken = "already" in error.stderr and str(FOLDER) in error.stderr
            remedy = "Run `git worktree prune` if that folder is gone" if is_taken else "Put that right"
            raise Refusal(
                f"Could not create the workspace: {error.cause}", f"{remedy}, or choose another id."
            ) from None
        self.state.stage = "created"
        self.save()

    def save(self) -> None:
        self.state.last_used = time.time()
        self.store.write(self.state)


def store_of(caller: Checkout, workspace: Workspace | None) -> Store:
    """That of the workspace, or with none that of the caller's own checkout."""
    return workspace.store if workspace else Store(caller, caller.root)
