"""One workspace: its name, its worktree, and the plan that is carried into it."""

import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ralphterm.errors import Refusal
from ralphterm.files import write_user_file
from ralphterm.plan.load import plan_from, read_plan
from ralphterm.plan.model import Plan, TasksBy
from ralphterm.plan.tick import carry_ticks
from ralphterm.records.state import WorkspaceState
from ralphterm.records.store import Store
from ralphterm.text import digest, one_line
from ralphterm.vcs.checkout import OWN_FOLDER, Checkout
from ralphterm.vcs.git import GitFailed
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
        text = carry_ticks(own, callers) if own else callers.text
        return callers if text == callers.text else plan_from(text, tasks_by, name)

    def carry(self, site: "Site", name: str, callers: Plan, tasks_by: TasksBy | None) -> Plan:
        plan, path = self.plan_as_carried(name, callers, tasks_by), self.path / name
        present, content = path.read_bytes() if path.exists() else None, plan.text.encode()
        if present != content:
            if present and name in self.state.carried:
                head = site.head.read().commit
                point = site.points.save(
                    f"Before taking the newer {name}", site.head_tree(), head, files={name: present}
                )
                site.say(f"The workspace takes your newer {name}. Its own wording is saved as {point}.")
            write_user_file(path, content, site.scratch, (self.caller.root / name).stat().st_mode & 0o777)
            self.state.disposable[name] = site.git("hash-object", "--", name)
            site.known_tree = None
        self.state.carried[name] = digest(callers.text)
        self.save()
        return plan

    def _own_plan(self, name: str, tasks_by: TasksBy | None) -> Plan | None:
        """The plan as the workspace has it, unless that is only what the caller has committed."""
        if self.exists and name in self.state.carried and (self.path / name).exists():
            return read_plan(self.path / name, tasks_by)
        if name in self.state.ignored_plans:
            return plan_from(self.state.ignored_plans[name], tasks_by, name)
        tip, git = self.tip(), self.caller.git
        blob = tip and git.ask("rev-parse", "-q", "--verify", f"{tip}:{name}")
        if not blob or blob == git.ask("rev-parse", "-q", "--verify", f"HEAD:{name}"):
            return None
        return plan_from(git("cat-file", "blob", blob), tasks_by, name)
