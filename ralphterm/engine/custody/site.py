"""One working tree, with the tools that work on it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from ralphterm.engine.custody import keepsakes
from ralphterm.engine.custody.ownership import with_accepted
from ralphterm.errors import RalphtermError
from ralphterm.files import signature
from ralphterm.records.rewind_state import Facts, Prompt
from ralphterm.records.state import RunMark
from ralphterm.records.store import Store
from ralphterm.records.work import AcceptedUncommitted, Work
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.exact import Exact, ExactFiles
from ralphterm.vcs.guard import Guard
from ralphterm.vcs.head import HeadKeeper
from ralphterm.vcs.hooks import Hooks
from ralphterm.vcs.objects import Objects
from ralphterm.vcs.points import RestorePoints
from ralphterm.vcs.snapshots import Ignored, Snapshots
from ralphterm.vcs.staging import Staging
from ralphterm.vcs.stash import Stash

if TYPE_CHECKING:
    from ralphterm.events import Notify


class Site:
    def __init__(
        self,
        checkout: Checkout,
        caller: Checkout,
        store: Store,
        run_id: str,
        notify: "Notify",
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
        lands_in = target or self
        origin = {
            "Checkout": store.key,
            "In-Run": run_id,
            "Workspace": lands_in.root.name * self.minds_caller,
        }
        self.points = RestorePoints(
            self.objects, lands_in.head, origin, store.folder / "points", self.is_pooled
        )
        self._lanes: list[Site] = []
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
        self._lanes.append(lane)
        if not self.head.last_known:
            # The lane's restore points say where this branch was.
            self.head.read()
        if "hooks" in vars(self):
            lane.hooks = self.hooks.for_worktree(checkout)
        return lane

    @cached_property
    def snapshots(self) -> Snapshots:
        index = signature(self.checkout.git_dir / "index")
        snapshots = Snapshots(self.checkout, self.objects, self.scratch, self._ignored_at_start)
        # A pooled worktree is a fresh checkout, whose endings say nothing of the user's.
        if self.checkout.is_enabled("core.autocrlf") and not self.is_pooled:
            snapshots.keep_line_endings(self.store.folder / "line-endings")
        self.staging.note(index, snapshots.staged_at_start)
        self.known_tree = snapshots.tree
        return snapshots

    @cached_property
    def hooks(self) -> Hooks:
        return Hooks(self.checkout, self.caller)

    @cached_property
    def command_to_continue(self) -> str | None:
        mark = self.store.read(RunMark)
        return mark.command if mark else None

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
        return with_accepted(self.objects, head, accepted, self.current_tree()) if accepted else head

    def accepted_uncommitted(self) -> set[str]:
        """The files of work that was accepted under --no-commit, and that nobody has committed since."""
        return set(self.objects.changes(self.head_tree(), self.base_tree(with_uncommitted=True)))

    def save_point(
        self, title: str, work: Work, is_routine: bool = False, prompt: Prompt | None = None
    ) -> str:
        accepted = self.store.read(AcceptedUncommitted)
        # No task can change an untracked file of the user's, so no rewind has to write one.
        tracked = {path: exact for path, exact in work.exact.items() if self.objects.lookup(work.base, path)}
        facts = Facts(kind="work", works=[work], accepted=accepted, exact=tracked, prompt=prompt)
        trees = {**keepsakes.trees_of_work(work), "exact": self.exact.as_tree(work.exact)}
        return self.save_facts(title, work.after, work.head, facts, trees, is_routine)

    def accept_uncommitted(self, title: str, head: str, tree: str, is_imported: bool = False) -> None:
        """Note that `tree` is the commit `head` with the work that was accepted under --no-commit."""
        accepted = AcceptedUncommitted(head=self.objects.tree_of(head), tree=tree)
        facts = Facts(kind="work", accepted=accepted, is_imported=is_imported)
        self.save_facts(title, tree, head, facts, {}, is_routine=not is_imported)
        self.store.write(accepted)

    def save_facts(
        self,
        title: str,
        tree: str,
        head: str,
        facts: Facts,
        trees: Mapping[str, str | None],
        is_routine: bool = False,
        also_holds: Iterable[str] = (),
    ) -> str:
        committed, trees = (
            self.objects.tree_of(head),
            {**trees, **keepsakes.trees_of_accepted(facts.accepted)},
        )
        beside = {name: oid for name, oid in trees.items() if oid != committed}
        holds = {*keepsakes.names_of(facts.works, facts.accepted), *also_holds}
        return self.points.save(
            title, tree, head, trees=beside, facts=facts.as_line(), holds=holds, is_routine=is_routine
        )

    def switch(self, tree: str, work: Work) -> None:
        """Make the working tree `tree`. The user's files that this brings back are exact again."""
        self.switch_exactly(tree, work.exact, work.before)

    def switch_exactly(self, tree: str, exact: Exact, exact_in: str) -> None:
        changes = self.objects.changes(self.snapshots.tree, tree)
        self.snapshots.switch(tree)
        lookup = self.objects.lookup
        self.exact.restore(exact, [path for path in changes if changes[path].new == lookup(exact_in, path)])
        self.known_tree = tree

    def warn(self, text: str, work: Work | None = None) -> None:
        self._tell("warning", text, work)

    def say(self, text: str, work: Work | None = None) -> None:
        self._tell("info", text, work)

    def _tell(self, level: Literal["info", "warning"], text: str, work: Work | None) -> None:
        # Here, so that listing restore points does not pay for importing every event.
        from ralphterm.events import Notice

        self.notify(Notice(level=level, text=text, task_id=work.task_id if work else None))

    def close(self) -> None:
        if any(site.points.has_saved for site in (self, *self._lanes)) and self.checkout.exists:
            # What cannot be pruned now is pruned after the next run.
            with suppress(RalphtermError, OSError):
                self.points.queue.prune(lambda: keepsakes.still_needed(self.store), self.points.delete)
        self.objects.close()
