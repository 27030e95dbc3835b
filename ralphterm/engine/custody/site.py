"""One working tree, with the tools that work on it."""

from collections.abc import Callable
from functools import cached_property

from ralphterm.events import Notice
from ralphterm.files import signature
from ralphterm.records.state import AcceptedUncommitted, Work
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.exact import ExactFiles
from ralphterm.vcs.guard import Guard
from ralphterm.vcs.head import HeadKeeper
from ralphterm.vcs.hooks import Hooks
from ralphterm.vcs.objects import Objects
from ralphterm.vcs.points import RestorePoints
from ralphterm.vcs.snapshots import Ignored, Snapshots
from ralphterm.vcs.staging import Staging
from ralphterm.vcs.stash import Stash


class Site:
    def __init__(
        self,
        checkout: Checkout,
        caller: Checkout,
        store: Store,
        run_id: str,
        notify: Callable[[Notice], None],
        ignored_at_start: Ignored | None = None,
        target: "Site | None" = None,
    ) -> None:
        self.checkout, self.caller, self.store, self.notify = checkout, caller, store, notify
        self.inside = checkout.inside
        self.root, self.git, self._run_id = checkout.root, checkout.git, run_id
        self.is_pooled = target is not None
        # A run whose work lands in the caller's checkout sees there what else changes.
        self.minds_caller = (target or self).root != caller.root
        self.scratch = store.scratch / self.root.name if target else store.scratch
        self.scratch.mkdir(exist_ok=True)
        self.objects: Objects = target.objects if target else Objects(checkout.git, self.scratch)
        self.head: HeadKeeper = HeadKeeper(checkout, self.objects, target.head.branches if target else {})
        self.staging = Staging(checkout, self.objects, self.scratch)
        self.stash = Stash(checkout)
        self.stash_at_start: list[str] = target.stash_at_start if target else []
        self.guard: Guard = target.guard if target else Guard(self.scratch / "guarded", self.scratch)
        self.exact = ExactFiles(self.root, self.objects, self.scratch)
        self.points = RestorePoints(self.objects, run_id, store.key)
        self._ignored_at_start = ignored_at_start
        # The working tree, when it is known without another walk.
        self.known_tree: str | None = None

    def note_refs(self) -> None:
        """Before the first agent runs."""
        self.stash_at_start[:] = self.stash.entries()
        self.head.note_branches()

    def lane(self, checkout: Checkout) -> "Site":
        """A pooled worktree, whose work is kept in this site's store and lands here."""
        lane = Site(
            checkout, self.caller, self.store, self._run_id, self.notify, self._ignored_at_start, self
        )
        if "hooks" in vars(self):
            lane.hooks = self.hooks.for_worktree(checkout)
        return lane

    @cached_property
    def snapshots(self) -> Snapshots:
        index = signature(self.checkout.git_dir / "index")
        snapshots = Snapshots(self.checkout, self.objects, self.scratch, self._ignored_at_start)
        self.staging.note(index, snapshots.staged_at_start)
        self.known_tree = snapshots.tree
        return snapshots

    @cached_property
    def hooks(self) -> Hooks:
        return Hooks(self.checkout, self.caller)

    @property
    def in_place(self) -> bool:
        return self.root == self.caller.root

    def current_tree(self, thorough: bool = True) -> str:
        snapshots = self.snapshots
        self.known_tree = self.known_tree or snapshots.take(thorough)
        return self.known_tree

    def head_tree(self) -> str:
        return self.objects.tree_of(self.head.read().commit)

    def staged_tree(self) -> str:
        return self.staging.tree() or self.head_tree()

    def base_tree(self, with_uncommitted: bool) -> str:
        """What a task builds on: HEAD, and under --no-commit the accepted work that is still there."""
        head = self.head_tree()
        accepted = self.store.read(AcceptedUncommitted) if with_uncommitted else None
        if not accepted:
            return head
        dirty = self.objects.changes(head, self.current_tree())
        edits = self.objects.changes(accepted.head, accepted.tree).items()
        return self.objects.edit(
            head, {path: new for path, (old, new) in edits if path in dirty and dirty[path].old == old}
        )

    def save_point(self, title: str, work: Work) -> str:
        trees = {name: getattr(work, name) for name in ("before", "base", "candidate", "staged")}
        head = self.objects.tree_of(work.head)
        beside = {name: tree for name, tree in trees.items() if tree != head}
        beside["exact"] = self.exact.as_tree(work.exact)
        return self.points.save(title, work.after, work.head, trees=beside)

    def switch(self, tree: str, work: Work) -> None:
        """Make the working tree `tree`. The user's files that this brings back are exact again."""
        changes = self.objects.changes(self.snapshots.tree, tree)
        self.snapshots.switch(tree)
        lookup = self.objects.lookup
        self.exact.restore(
            work.exact, [path for path in changes if changes[path].new == lookup(work.before, path)]
        )
        self.known_tree = tree

    def warn(self, text: str, work: Work | None = None) -> None:
        self.notify(Notice(text=text, task_id=work.task_id if work else None))

    def say(self, text: str, work: Work | None = None) -> None:
        self.notify(Notice(level="info", text=text, task_id=work.task_id if work else None))

    def close(self) -> None:
        self.objects.close()
