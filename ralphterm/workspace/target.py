"""The checkout or named workspace that a run delivers to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from ralphterm.errors import RalphtermError
from ralphterm.events import Notice, Notify
from ralphterm.git.checkout import Checkout
from ralphterm.git.commits import Hooks
from ralphterm.git.index import UserIndex
from ralphterm.git.objects import Objects
from ralphterm.git.refs import HeadRef
from ralphterm.git.status import Status, read_status
from ralphterm.git.working_files import ExactFiles, WorkingFiles
from ralphterm.git.worktrees import workspace_id_at
from ralphterm.state.documents import AcceptedUncommitted, RunMark
from ralphterm.state.restore_points import RestorePoints
from ralphterm.state.rewinds import PointMetadata, RecordedPrompt
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState


class Target:
    """A checkout or workspace with its store, and tools to read and change its branch, index and files."""

    def __init__(
        self, checkout: Checkout, caller: Checkout, store: Store, run_id: str, notify: Notify
    ) -> None:
        self.checkout = checkout
        # The checkout that the command was typed in. It differs only for a workspace.
        self.caller = caller
        self.store = store
        self.notify = notify
        self.root = checkout.root
        self.git = checkout.git
        self.inside = checkout.inside
        self.is_workspace = self.root != caller.root
        self.scratch = store.scratch
        self.scratch.mkdir(exist_ok=True)
        self.objects = Objects(checkout.git, self.scratch)
        self.head = HeadRef(checkout, self.objects)
        self.staging = UserIndex(checkout, self.objects, self.scratch)
        self.files = WorkingFiles(checkout, self.objects, self.scratch, store.folder / "line-endings")
        self.exact = ExactFiles(self.root, self.objects, self.scratch)
        origin = {
            "Checkout": store.key,
            "In-Run": run_id,
            "Workspace": workspace_id_at(self.root) if self.is_workspace else "",
        }
        self.points = RestorePoints(self.objects, self.head, origin, store.folder / "points")

    @cached_property
    def hooks(self) -> Hooks:
        return Hooks(self.checkout, self.caller)

    @cached_property
    def command_to_continue(self) -> str | None:
        mark = self.store.read(RunMark)
        return mark.command if mark else None

    def status(self) -> Status:
        return read_status(self.checkout)

    def current_tree(self, also: Iterable[str] = (), status: Status | None = None) -> str:
        """Return the tracked files as they are on disk, with ralphterm's own uncommitted ones.

        No untracked file of the user's is stored, apart from those in `also` that git does not ignore.
        """
        status, accepted = status or self.status(), self.store.read(AcceptedUncommitted)
        pairs = [work.in_checkout for work in self.store.unfinished() if work.in_checkout]
        if accepted:
            pairs.append((accepted.head, accepted.tree))
        own = (path for pair in pairs for path in self.objects.changes(*pair))
        return self.files.read(
            self.head_tree(), {*status.changed, *own, *status.untracked.intersection(also)}
        )

    def head_tree(self) -> str:
        return self.objects.tree_of(self.head.read().commit)

    def staged_tree(self) -> str:
        return self.staging.tree() or self.head_tree()

    def base_tree(self) -> str:
        """Return what a task builds on: HEAD, with any work accepted under --no-commit that is there."""
        head, accepted = self.head_tree(), self.store.read(AcceptedUncommitted)
        if not accepted:
            return head
        working = self.files.read(head, self.objects.changes(accepted.head, accepted.tree))
        return with_accepted(self.objects, head, accepted, working)

    def base_commit(self, tree: str) -> str:
        """Return HEAD if it has this tree, and otherwise a private commit of the tree on top of it."""
        head = self.head.read().commit
        if self.objects.tree_of(head) == tree:
            return head
        return self.objects.private_commit(
            tree, [head], "Add the plan and accepted work that are not committed"
        )

    def accepted_uncommitted(self) -> set[str]:
        """Return the files of work that was accepted under --no-commit, and is still uncommitted."""
        return set(self.objects.changes(self.head_tree(), self.base_tree()))

    def save_point(
        self, title: str, work: TaskState, is_routine: bool = False, prompt: RecordedPrompt | None = None
    ) -> str:
        """Save a restore point whose tree is the task's work, and return its name."""
        facts = PointMetadata(
            kind="work", works=[work], accepted=self.store.read(AcceptedUncommitted), prompt=prompt
        )
        self.head.read()
        trees = trees_of_work(work)
        return self.save_facts(title, work.candidate, work.head, facts, trees, is_routine, is_of_copy=True)

    def accept_uncommitted(self, title: str, head: str, tree: str, is_imported: bool = False) -> None:
        """Note that `tree` is the commit `head` with the work that was accepted under --no-commit."""
        accepted = AcceptedUncommitted(head=self.objects.tree_of(head), tree=tree)
        facts = PointMetadata(kind="work", accepted=accepted, is_imported=is_imported)
        self.save_facts(title, tree, head, facts, {}, is_routine=not is_imported)
        self.store.write(accepted)

    def save_facts(
        self,
        title: str,
        tree: str,
        head: str,
        facts: PointMetadata,
        trees: Mapping[str, str | None],
        is_routine: bool = False,
        also_holds: Iterable[str] = (),
        is_of_copy: bool = False,
    ) -> str:
        """Save a restore point with the state that a rewind needs, and return its name."""
        committed = self.objects.tree_of(head)
        trees = {**trees, **trees_of_accepted(facts.accepted)}
        redact = self.store.secrets.redact
        facts = facts.model_copy(update={"works": [work.redacted(redact) for work in facts.works]})
        return self.points.save(
            redact(title),
            tree,
            head,
            trees={name: oid for name, oid in trees.items() if oid != committed},
            facts=facts.as_line(),
            holds={*held_names(facts.works, facts.accepted), *also_holds},
            is_routine=is_routine,
            is_of_copy=is_of_copy,
        )

    def warn(self, text: str, work: TaskState | None = None) -> None:
        self._tell("warning", text, work)

    def say(self, text: str, work: TaskState | None = None) -> None:
        self._tell("info", text, work)

    def _tell(self, level: Literal["info", "warning"], text: str, work: TaskState | None) -> None:
        self.notify(Notice(level=level, text=text, task_id=work.task_id if work else None))

    def close(self) -> None:
        """Prune old restore points, and end the git processes that were kept open."""
        if self.points.has_saved and self.checkout.exists:
            # What cannot be pruned now is pruned after the next run.
            with suppress(RalphtermError, OSError):
                self.points.queue.prune(lambda: still_needed(self.store), self.points.delete)
        self.objects.close()


def with_accepted(objects: Objects, head: str, accepted: AcceptedUncommitted, working: str) -> str:
    """Return the tree `head` with the work accepted under --no-commit, where `working` still has it."""
    dirty = objects.changes(head, working)
    edits = objects.changes(accepted.head, accepted.tree).items()
    return objects.edit(
        head, {path: new for path, (old, new) in edits if path in dirty and dirty[path].old == old}
    )


def trees_of_work(work: TaskState) -> dict[str, str]:
    """Return the trees that a restore point must hold for this work, by their names there."""
    trees = {"base": work.base, "candidate": work.candidate}
    users = work.users_files
    if work.in_checkout:
        trees["before"], trees["after"] = work.in_checkout
    if users.untracked:
        trees["untracked"] = users.untracked
    if users.tree != users.base:
        trees["users-base"], trees["users"] = users.base, users.tree
    if work.reviewed:
        trees["reviewed-base"], trees["reviewed"] = work.reviewed
    return trees


def trees_of_accepted(accepted: AcceptedUncommitted | None) -> dict[str, str]:
    """Return the trees that a restore point must hold for work accepted under --no-commit."""
    return {"accepted-base": accepted.head, "accepted": accepted.tree} if accepted else {}


def held_names(works: Iterable[TaskState], accepted: AcceptedUncommitted | None) -> list[str]:
    """Return the names by which a restore point says that it holds this work."""
    return [*(work.key for work in works), *([accepted.tree] if accepted else ())]


def still_needed(store: Store) -> list[str]:
    """Return the names of the work whose restore points must not be pruned."""
    return held_names(store.unfinished(), store.read(AcceptedUncommitted))
