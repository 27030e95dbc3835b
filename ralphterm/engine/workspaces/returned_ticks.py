"""Brings back the ticks of plans that git ignores, which no merge carries."""

from contextlib import suppress

from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.files import shown, write_user_file
from ralphterm.plan.load import archived, plan_from, read_plan
from ralphterm.plan.matching import match_task, same_work
from ralphterm.plan.tick import tick
from ralphterm.records.plan_ledger import plan_paths, was_renamed
from ralphterm.records.rewind_state import AcceptedTask
from ralphterm.records.trail import Trail
from ralphterm.text import listing


class ReturnedTicks:
    def __init__(self, workspace: Workspace, name: str, text: str) -> None:
        """`text` is the plan as the workspace has it."""
        self._workspace, self._name, caller = workspace, name, workspace.caller
        self.merged: list[str] = []
        self._unmerged: list[str] = []
        self._homeless: list[str] = []
        accepted = Trail(workspace.store).accepted
        names = {name, *(old for old in {each.plan for each in accepted} if was_renamed(caller, old, text))}
        if not (trail := [each for each in accepted if each.plan in names]):
            return
        own = plan_from(text, trail[-1].tasks_by, name)
        last = {match_task(own, each.task_id, each.title, each.text): each for each in trail}
        if not (found := name if (caller.root / name).is_file() else self._new_name(trail)):
            self._homeless = [task.id for task in own.tasks if not task.pending and task in last]
            return
        self._name, self._callers = found, read_plan(caller.root / found, trail[-1].tasks_by, found)
        for old, new in same_work(own, self._callers):
            if new.pending and not old.pending and old in last:
                (self.merged if self._is_in_head(last[old]) else self._unmerged).append(new.id)

    def write(self) -> None:
        if self.merged:
            content = tick(self._callers, self.merged).encode()
            write_user_file(self._workspace.caller.root / self._name, content, self._workspace.store.scratch)

    def describe(self, dry_run: bool) -> list[str]:
        ticked, left = ("Would tick", "Would leave") if dry_run else ("Ticked", "Left")
        where, said = f"in your {self._name}", []
        if self.merged:
            said.append(f"{ticked} task {listing(self.merged)} {where}, since that work was merged.")
        if self._unmerged:
            said.append(
                f"{left} task {listing(self._unmerged)} open {where}, since that work was not found in HEAD."
            )
        if self._homeless:
            said.append(
                f"Your {self._name} is gone, so task {listing(self._homeless)} cannot be ticked in it. "
                "If you have it under another name, tick what you merged."
            )
        return said

    def _new_name(self, trail: list[AcceptedTask]) -> str | None:
        caller, found = self._workspace.caller, []
        old = caller.root / self._name
        for path in {*plan_paths(caller), *old.parent.glob("*.md"), archived(old)}:
            with suppress(OSError):
                name, status = shown(path, caller.root), path.stat()
                # Moved since the work, and not written: its template, or a new copy, has the same words.
                is_moved = status.st_mtime_ns // 1000 < trail[-1].at < status.st_ctime_ns // 1000
                if not is_moved or name in self._workspace.state.carried:
                    continue
                if was_renamed(caller, self._name, path.read_bytes().decode(errors="replace")):
                    found.append(name)
        return found[0] if len(found) == 1 else None

    def _is_in_head(self, accepted: AcceptedTask) -> bool:
        """The commit itself, or its patch after a rebase, unless it was reverted."""
        if not (commit := accepted.commit):
            return False
        git = self._workspace.caller.git
        code, found = git.attempt("cherry", "HEAD", commit, f"{commit}^", ok=(0, 128))
        if code or found.startswith(b"+"):
            return False
        return not git("rev-list", "-1", f"--grep=^This reverts commit {commit}", f"{commit}..HEAD")
