"""Copies a plan from the user's checkout into a named workspace, and the ticks of merged work back."""

from contextlib import suppress

from ralphterm.errors import Refusal
from ralphterm.files import write_user_file
from ralphterm.git.command import Git
from ralphterm.git.objects import FILE, Entry
from ralphterm.plan.load import archive_path
from ralphterm.plan.matching import match_task, tasks_ahead
from ralphterm.plan.model import Plan, TasksBy
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.plan.ticks import carry_ticks
from ralphterm.state.left_steps import LeftSteps
from ralphterm.state.rewinds import AcceptedTask, AcceptedTaskLog
from ralphterm.text import digest, listing
from ralphterm.workspace.named.tick_merger import TickMerger
from ralphterm.workspace.named.workspace import Workspace
from ralphterm.workspace.target import Target


class WorkspacePlan:
    """A plan of the user's checkout, and its copy in a named workspace."""

    def __init__(self, workspace: Workspace, name: str, users_plan: Plan, tasks_by: TasksBy | None) -> None:
        self._workspace = workspace
        self._name = name
        self._users_plan = users_plan
        self._tasks_by = tasks_by
        self._path = workspace.path / name
        self._state = workspace.state

    def preview(self) -> Plan:
        """Return the plan as `carry` would write it, and change nothing."""
        workspace_plan = self._workspace_plan()
        is_unchanged = self._state.carried.get(self._name) == digest(self._users_plan.text)
        if workspace_plan and self._workspace.exists and is_unchanged:
            return workspace_plan
        merged = self._tick_merger().merge(self._users_plan, workspace_plan)
        # Read again, since it is marked with what was left for a person in the user's checkout too.
        return parse_plan(merged.text, self._tasks_by, self._name)

    def carry(self, target: Target) -> Plan:
        """Write the user's wording into the workspace, with the ticks that hold there, and return that."""
        plan = self.preview()
        self._write(target, plan.text.encode())
        self._report_differing_ticks(target, plan)
        self._state.carried[self._name] = digest(self._users_plan.text)
        self._workspace.save()
        return plan

    def tasks_ahead(self) -> int:
        """Return how many tasks are done in the workspace and open in the user's plan."""
        with suppress(Refusal):
            workspace_plan = self._workspace_plan()
            if not workspace_plan and archive_path(self._path).exists():
                workspace_plan = read_plan(archive_path(self._path), self._tasks_by)
            if workspace_plan:
                return len(tasks_ahead(workspace_plan, self._users_plan))
        return 0

    def _write(self, target: Target, content: bytes) -> None:
        name = self._name
        present = self._path.read_bytes() if self._path.exists() else None
        if present == content:
            return
        committed = target.objects.content(target.objects.lookup(target.head_tree(), name))
        if present and (name in self._state.carried or present != committed):
            _save_wording(target, name, present)
        mode = (self._workspace.caller.root / name).stat().st_mode & 0o777
        write_user_file(self._path, content, target.scratch, mode)
        self._state.disposable[name] = target.git("hash-object", "--", name)

    def _tick_merger(self) -> TickMerger:
        return TickMerger(self._workspace, self._name, self._tasks_by)

    def _report_differing_ticks(self, target: Target, plan: Plan) -> None:
        done = {task.id for task in self._users_plan.tasks if not task.pending}
        if opened := [task.id for task in plan.tasks if task.pending and task.id in done]:
            target.say(f"Ticked in your checkout, but still open in this workspace: task {listing(opened)}.")
        ahead = {task.id for task in plan.tasks if not task.pending} - done
        if ahead and (reopened := ahead & self._tick_merger().reopened(self._users_plan)):
            target.warn(
                f"Opened again in your checkout, but still done in this workspace: task {listing(reopened)}. "
                f"To have it done again, first run `ralphterm workspace cleanup {self._workspace.id}`."
            )

    def _workspace_plan(self) -> Plan | None:
        """Return the workspace's copy of the plan, unless it is only the file that its branch has."""
        name, state = self._name, self._state
        if self._workspace.exists and self._path.exists() and (name in state.carried or self._is_edited()):
            return read_plan(self._path, self._tasks_by)
        if name in state.ignored_plans:
            return parse_plan(state.ignored_plans[name], self._tasks_by, name)
        return None

    def _is_edited(self) -> bool:
        if self._name in self._state.disposable:
            # `[workspace] copy` brought it, so its ticks are the user's.
            return False
        root = self._workspace.path
        git = Git(root, root / ".git", self._workspace.caller.git.env)
        return bool(git("status", "--porcelain", "--untracked-files=all", "--", self._name))


class CleanupTicks:
    """The ticks that the user's plan lacks when a workspace is cleaned up."""

    def __init__(self, workspace: Workspace, name: str, text: str) -> None:
        """Compare the user's plan with `text`, the workspace's copy of it."""
        self._workspace = workspace
        self._name = name
        # The ids of the tasks to tick, of those that stay open, and of those whose plan the user lacks.
        self.merged: list[str] = []
        self._unmerged: list[str] = []
        self._without_plan: list[str] = []
        accepted_log = [each for each in AcceptedTaskLog(workspace.store).accepted if each.plan == name]
        if not accepted_log:
            return
        left_steps = LeftSteps(workspace.caller, workspace.store, name, [workspace.tip() or "HEAD"])
        workspace_plan = left_steps.mark(parse_plan(text, accepted_log[-1].tasks_by, name))
        self._workspace_plan = workspace_plan
        last = {
            match_task(workspace_plan, each.task_id, each.title, each.text): each for each in accepted_log
        }
        path = workspace.caller.root / name
        if not path.is_file():
            self._without_plan = [
                task.id for task in workspace_plan.tasks if not task.pending and task in last
            ]
            return
        self._users_plan = left_steps.mark(read_plan(path, accepted_log[-1].tasks_by, name))
        for old, new in tasks_ahead(workspace_plan, self._users_plan):
            if old not in last:
                continue
            if self._is_in_head(last[old]):
                self.merged.append(new.id)
            else:
                self._unmerged.append(new.id)

    def write(self) -> None:
        """Tick the tasks whose work was merged in the user's plan."""
        if self.merged:
            content = carry_ticks(self._workspace_plan, self._users_plan, self.merged).encode()
            write_user_file(self._workspace.caller.root / self._name, content, self._workspace.store.scratch)

    def describe(self, dry_run: bool) -> list[str]:
        """Return lines that tell the user which tasks are ticked, and which are not."""
        ticked, left = ("Would tick", "Would leave") if dry_run else ("Ticked", "Left")
        where = f"in your {self._name}"
        lines = []
        if self.merged:
            lines.append(f"{ticked} task {listing(self.merged)} {where}, since that work was merged.")
        if self._unmerged:
            lines.append(
                f"{left} task {listing(self._unmerged)} open {where}, since that work was not found in HEAD."
            )
        if self._without_plan:
            lines.append(
                f"Your {self._name} is gone, so task {listing(self._without_plan)} cannot be ticked in it. "
                "If you have it under another name, tick what you merged."
            )
        return lines

    def _is_in_head(self, accepted: AcceptedTask) -> bool:
        """Return whether HEAD has the task's commit, or its patch after a rebase, and no revert of it."""
        if not (commit := accepted.commit):
            return False
        git = self._workspace.caller.git
        code, found = git.attempt("cherry", "HEAD", commit, f"{commit}^", ok=(0, 128))
        if code or found.startswith(b"+"):
            return False
        return not git("rev-list", "-1", f"--grep=^This reverts commit {commit}", f"{commit}..HEAD")


def _save_wording(target: Target, name: str, content: bytes) -> None:
    """Keep the workspace's copy of the plan in a restore point, before it is replaced."""
    tree = target.objects.edit(target.head_tree(), {name: Entry(FILE, target.objects.store(content))})
    point = target.points.save(f"Before taking the newer {name}", tree, target.head.read().commit)
    target.say(f"The workspace takes your newer {name}. Its own wording is saved as {point}.")
