"""One workspace: its name, its worktree, and the plan that is carried into it."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ralphterm.errors import Refusal
from ralphterm.files import write_user_file
from ralphterm.plan.load import plan_from, read_plan
from ralphterm.plan.matching import same_work
from ralphterm.plan.model import Plan, TasksBy
from ralphterm.records.state import WorkspaceState
from ralphterm.records.store import Store
from ralphterm.text import digest, listing, one_line
from ralphterm.vcs.checkout import OWN_FOLDER, Checkout
from ralphterm.vcs.git import Git, GitFailed
from ralphterm.vcs.objects import FILE, Entry
from ralphterm.vcs.worktrees import add_worktree, remove_worktree

if TYPE_CHECKING:
    from ralphterm.engine.custody.site import Site

FOLDER = Path(OWN_FOLDER, "workspaces")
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
        return Checkout.around(self.path, self.caller.git.env)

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
            raise Refusal(
                f"Could not create the workspace: {error.cause}", "Put that right, or choose another id."
            ) from None
        self.state.stage = "created"
        self.save()

    def save(self) -> None:
        self.state.last_used = time.time()
        self.store.write(self.state)

    def plan_as_carried(self, name: str, callers: Plan, tasks_by: TasksBy | None) -> Plan:
        """The caller's wording with the workspace's ticks. It changes nothing, so a dry run can ask."""
        own = self._own_plan(name, tasks_by)
        if own and self.exists and self.state.carried.get(name) == digest(callers.text):
            return own
        # Here, so that a run with no workspace does not pay for importing it.
        from ralphterm.engine.workspaces.ticks import CarriedTicks

        return CarriedTicks(self.caller, name, tasks_by, self.tip() or "HEAD").merged(callers, own)

    def carry(self, site: "Site", name: str, callers: Plan, tasks_by: TasksBy | None) -> Plan:
        plan, path = self.plan_as_carried(name, callers, tasks_by), self.path / name
        present, content = path.read_bytes() if path.exists() else None, plan.text.encode()
        if present != content:
            committed = site.objects.content(site.objects.lookup(site.head_tree(), name))
            if present and (name in self.state.carried or present != committed):
                _save_wording(site, name, present)
            write_user_file(path, content, site.scratch, (self.caller.root / name).stat().st_mode & 0o777)
            self.state.disposable[name] = site.git("hash-object", "--", name)
            site.known_tree = None
        done = {task.id for task in callers.tasks if not task.pending}
        if opened := [task.id for task in plan.tasks if task.pending and task.id in done]:
            site.say(f"Ticked in your checkout, but still open in this workspace: task {listing(opened)}.")
        self.state.carried[name] = digest(callers.text)
        self.save()
        return plan

    def tasks_ahead(self, name: str, callers: Plan, tasks_by: TasksBy | None) -> int:
        """How many tasks are done here that are open in the caller's plan."""
        with suppress(Refusal):
            if name in self.state.carried and (own := self._own_plan(name, tasks_by)):
                return sum(new.pending and not old.pending for old, new in same_work(own, callers))
        return 0

    def _own_plan(self, name: str, tasks_by: TasksBy | None) -> Plan | None:
        """The plan as the workspace has it, unless that is only what its branch has."""
        path = self.path / name
        if self.exists and path.exists() and (name in self.state.carried or self._is_edited(name)):
            return read_plan(path, tasks_by)
        if name in self.state.ignored_plans:
            return plan_from(self.state.ignored_plans[name], tasks_by, name)
        return None

    def _is_edited(self, name: str) -> bool:
        if name in self.state.disposable:
            # `[workspace] copy` brought it, so its ticks are the caller's.
            return False
        git = Git(self.path, self.path / ".git", self.caller.git.env)
        return bool(git("status", "--porcelain", "--untracked-files=all", "--", name))


def _save_wording(site: "Site", name: str, content: bytes) -> None:
    tree = site.objects.edit(site.head_tree(), {name: Entry(FILE, site.objects.store(content))})
    point = site.points.save(f"Before taking the newer {name}", tree, site.head.read().commit)
    site.say(f"The workspace takes your newer {name}. Its own wording is saved as {point}.")


def store_of(caller: Checkout, workspace: Workspace | None) -> Store:
    """That of the workspace, or with none that of the caller's own checkout."""
    return workspace.store if workspace else Store(caller, caller.root)
