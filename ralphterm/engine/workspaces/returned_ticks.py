"""Brings back the ticks of plans that git ignores, which no merge carries."""

from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.files import write_user_file
from ralphterm.plan.load import plan_from, read_plan
from ralphterm.plan.matching import match_task, same_work
from ralphterm.plan.tick import tick
from ralphterm.records.rewind_state import AcceptedTask
from ralphterm.records.trail import Trail
from ralphterm.text import listing


class ReturnedTicks:
    def __init__(self, workspace: Workspace, name: str, text: str) -> None:
        """`text` is the plan as the workspace has it."""
        self._workspace, self._name, self._path = workspace, name, workspace.caller.root / name
        self.merged: list[str] = []
        self._unmerged: list[str] = []
        trail = [each for each in Trail(workspace.store).accepted if each.plan == name]
        if not (trail and self._path.is_file()):
            return
        own = plan_from(text, trail[-1].tasks_by, name)
        self._callers = read_plan(self._path, trail[-1].tasks_by, name)
        last = {match_task(own, each.task_id, each.title, each.text): each for each in trail}
        for old, new in same_work(own, self._callers):
            if new.pending and not old.pending and old in last:
                (self.merged if self._is_in_head(last[old]) else self._unmerged).append(new.id)

    def write(self) -> None:
        if self.merged:
            content = tick(self._callers, self.merged).encode()
            write_user_file(self._path, content, self._workspace.store.scratch)

    def describe(self, dry_run: bool) -> list[str]:
        ticked, left = ("Would tick", "Would leave") if dry_run else ("Ticked", "Left")
        where, said = f"in your {self._name}", []
        if self.merged:
            said.append(f"{ticked} task {listing(self.merged)} {where}, since that work was merged.")
        if self._unmerged:
            said.append(
                f"{left} task {listing(self._unmerged)} open {where}, since that work was not found in HEAD."
            )
        return said

    def _is_in_head(self, accepted: AcceptedTask) -> bool:
        """The commit itself, or its patch after a rebase, unless it was reverted."""
        if not (commit := accepted.commit):
            return False
        git = self._workspace.caller.git
        code, found = git.attempt("cherry", "HEAD", commit, f"{commit}^", ok=(0, 128))
        if code or found.startswith(b"+"):
            return False
        return not git("rev-list", "-1", f"--grep=^This reverts commit {commit}", f"{commit}..HEAD")
