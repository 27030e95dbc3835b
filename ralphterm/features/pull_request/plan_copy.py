"""The checkout's uncommitted copy of a plan that a pull request has, which would stop `git pull`."""

import os
from pathlib import Path

from ralphterm.files import shown, write_atomically
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import FILE, Entry
from ralphterm.run.context import RunContext
from ralphterm.workspace.named.listing import recorded_workspaces
from ralphterm.workspace.named.workspace import stash_command


class PlanCopy:
    """The plan in the user's checkout, as a run in a workspace has read it."""

    def __init__(self, caller: Checkout, name: str, text: str, is_own: bool) -> None:
        """`is_own` says that ralphterm made the file."""
        self._caller = caller
        self._name = name
        self._content = text.encode()
        self._is_own = is_own

    def remove_if_pushed(self, run: RunContext, pushed: str | None) -> None:
        """Remove an untracked file of ralphterm's, once the branch has its wording with every task done."""
        target, name, path = run.target, self._name, self._caller.root / self._name
        head = target.head.read().commit
        if not self._is_own or pushed != head or run.records.summary.open_tasks:
            return
        is_untracked = self._caller.git("ls-files", "--others", "--exclude-standard", "--", name)
        if not (is_untracked and target.objects.lookup(target.head_tree(), name)):
            return
        # An edit after the last task reaches the workspace, but no commit.
        if target.git("--no-optional-locks", "status", "--porcelain", "--", name):
            return
        tree = target.objects.edit(
            target.head_tree(), {name: Entry(FILE, target.objects.store(self._content))}
        )
        point = target.points.save(f"Before removing the checkout's {name}", tree, head)
        if path.read_bytes() == self._content:
            path.unlink()
            target.say(
                f"The pull request has the plan, so the untracked {name} is removed, and will not stop "
                f"`git pull`. It is saved as {point}, and a run with --pr brings the plan back."
            )

    def say_if_in_the_way(self, run: RunContext) -> None:
        if self._caller.is_ancestor(run.target.head.read().commit, "HEAD"):
            return
        if stash := stash_command(self._caller, self._name, run.config.request.cwd):
            run.target.say(
                f"Before you pull the merged work, put your uncommitted copy of the plan aside: {stash}"
            )


def write_plan(path: Path, content: bytes) -> None:
    """Give the checkout a branch's plan, uncommitted, as the clone that drafted it has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content, 0o644)


def bring_back(caller: Checkout, path: Path) -> None:
    """Copy a plan that the checkout lacks from the workspace that ran it, if there is one."""
    name = shown(path, caller.root)
    for workspace in recorded_workspaces(caller):
        source = workspace.path / name
        if name in workspace.state.carried and source.is_file() and not os.path.lexists(path):
            write_plan(path, source.read_bytes())
