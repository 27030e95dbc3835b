"""Works out the working tree and the index after a rewind. It computes trees and touches no file.

ralphterm's share of a working tree is the commit, the work accepted under --no-commit, and unfinished work.
The rest is the user's. A rewind is one merge, which replaces today's share with the share at the point.
"""

from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.features.rewind.commits import BranchChange
from ralphterm.features.rewind.joined_edits import JoinedEdits
from ralphterm.features.rewind.plan_files import plans_of, with_current_plans, with_plans_moved
from ralphterm.features.rewind.points import Point
from ralphterm.git.ignore_rules import ignored_by_tree
from ralphterm.git.objects import FILE, Entry, merge, merge_or_ours, prefixes
from ralphterm.plan.load import archive_path
from ralphterm.state.documents import AcceptedUncommitted
from ralphterm.state.rewinds import UndoRecord
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.kinds import is_lock_or_vendored
from ralphterm.workspace.stopped_work import owned_files
from ralphterm.workspace.target import Target, with_accepted


class FileChanges:
    """The working tree before a rewind (`current`), and the working tree and index after it.

    `going` is the unfinished work that is in the working tree now, and `coming` the work that is to be there.
    Making one does the merge. The values are final, and `staged` exists, only after `finish`.
    """

    def __init__(
        self,
        target: Target,
        point: Point,
        branch: BranchChange,
        going: list[TaskState],
        coming: list[TaskState],
        plans: set[str],
        accepted: AcceptedUncommitted | None,
    ) -> None:
        self._target, self._objects = target, target.objects
        self._point, self._branch = point, branch
        self._plans = plans | plans_of((*branch.to_open, *branch.to_tick))
        self._new_head_tree = target.objects.tree_of(branch.end)
        self._status = target.status()
        # Where the user's edits conflict with the rewind. The new trees have the point's version of these.
        self.overlaps: set[str] = set()
        # The untracked files among those. They are not in `current`, since only --force may store them.
        self.untracked: set[str] = set()

        self.current = self._read_working_tree()
        self._share_now = self._compute_share_now(going)
        self._base = self._compute_base(accepted)
        share_then = self._compute_share_then(going, coming)
        self.tree = self._merge(
            self._moved(self._share_now, self.current), self.current, self._moved(share_then, self.current)
        )

    @property
    def accepted(self) -> AcceptedUncommitted | None:
        """The work that counts as accepted under --no-commit after the rewind."""
        if self._base == self._new_head_tree:
            return None
        return AcceptedUncommitted(head=self._new_head_tree, tree=self._base)

    def finish(self, joined: JoinedEdits) -> None:
        """Put back what the merge cannot know to be the user's, and compute the index."""
        objects, undo = self._objects, self._point.undo
        if undo:
            self._restore_exactly(undo)
        # Undoing a rewind sets aside again what was set aside before it.
        self.tree, conflicts = joined.put_back(self.current, self.tree, may_go_aside=bool(undo))
        if not undo:
            joined.take_out_of_work_set_aside(self.tree)
        self.tree = with_current_plans(objects, self.tree, self.current, self._plans)
        self._keep_ignored_packages()
        self._find_files_in_the_way()
        self.overlaps = (self.overlaps - self._plans) & objects.changes(self.current, self.tree).keys()
        # These count even where no file here changes, since the edit can be in work that is set aside.
        self.overlaps |= conflicts | self.untracked
        self.staged = self._compute_index()

    # The merge.

    def _read_working_tree(self) -> str:
        """Return the working tree, with the plans. No other untracked file of the user's is stored."""
        target, objects, undo = self._target, self._objects, self._point.undo
        archives = (str(archive_path(Path(plan))) for plan in self._plans)
        current = target.current_tree({*self._plans, *archives}, self._status)
        if not undo:
            return current
        # The rewind that is undone may have left files that are now untracked.
        written = objects.changes(self._point.tree, undo.files).keys()
        return objects.take_from(current, undo.files, written - target.files.differing(undo.files, written))

    def _compute_share_now(self, going: list[TaskState]) -> str:
        objects, share = self._objects, self._target.base_tree()
        for work in going:
            assert work.in_checkout
            before, after = work.in_checkout
            thrown_away = self._applied_in(self.current, after, before)
            share = objects.take_from(merge_or_ours(objects, before, share, after), share, thrown_away)
        return share

    def _compute_base(self, accepted: AcceptedUncommitted | None) -> str:
        """Return the new HEAD's tree, with the work accepted under --no-commit that the user had kept."""
        objects, point, head = self._objects, self._point, self._new_head_tree
        if not accepted:
            return head
        if not point.is_of_copy:
            return with_accepted(objects, head, accepted, point.tree)
        base = point.metadata.works[0].base if point.metadata.works else objects.tree_of(point.head)
        # Under --jobs, a copy lacks what was accepted after its task began.
        ticked = (path for task in self._branch.to_tick for path in task.files)
        present = {*objects.changes(head, base), *objects.changes(head, self.current), *ticked}
        return with_accepted(objects, head, accepted, objects.take_from(head, accepted.tree, present))

    def _compute_share_then(self, going: list[TaskState], coming: list[TaskState]) -> str:
        objects, point, share = self._objects, self._point, self._base
        if point.metadata.kind == "files":
            return self._merge(objects.tree_of(point.head), share, point.tree)
        owned = {work.key: owned_files(objects, work) for work in going}
        for work in coming:
            share = self._add_work(work, share, owned.get(work.key, set()))
        if point.undo:
            return objects.take_from(share, point.tree, point.undo.overridden)
        return share

    def _add_work(self, work: TaskState, share: str, owned: set[str]) -> str:
        """Return `share` with the work, and mark that as in the checkout. If it does not fit, it stays aside.

        `owned` are the files that the task owns before the rewind.
        """
        objects, base = self._objects, self._base
        moved = merge(objects, work.base, base, work.candidate)
        if moved.conflicts:
            return share
        shown = objects.take_from(moved.tree, base, work.untracked)
        if left := self._point.left_in_checkout(work):
            # After a kill, the checkout had an older version of the work.
            shown = merge_or_ours(objects, left[0], base, left[1])
        together = merge(objects, base, share, shown)
        newly_owned = objects.changes(base, shown).keys() - owned
        # A task commits its files whole, so it may not get one that has an edit of the user's.
        if together.conflicts or self._files_with_users_edits(together.tree) & newly_owned:
            return share
        work.set_trees(head=self._branch.end, base=base, candidate=moved.tree)
        work.show_in_checkout(base, shown)
        return together.tree

    def _files_with_users_edits(self, share: str) -> set[str]:
        """Return the files that would keep an edit of the user's if this were ralphterm's new share."""
        if self._point.undo:
            return set()
        merged = merge(self._objects, self._share_now, self.current, share)
        return self._objects.changes(share, merged.tree).keys() - merged.conflicts

    def _merge(self, base: str, ours: str, theirs: str) -> str:
        """Return the merged tree. A file in conflict is as `theirs` has it, and is added to `overlaps`."""
        merged = merge(self._objects, base, ours, theirs)
        self.overlaps |= merged.conflicts
        return self._objects.take_from(merged.tree, theirs, merged.conflicts)

    # The steps of `finish`.

    def _restore_exactly(self, undo: UndoRecord) -> None:
        """Give each file that nobody has edited since the rewind its content from before, for an undo."""
        objects, before_rewind = self._objects, self._point.tree
        edited = objects.changes(undo.files, self.current)
        differing = {*objects.changes(before_rewind, self.tree), *self.overlaps}
        untouched = differing.difference(edited, self._plans, undo.revived)
        self.tree = objects.take_from(self.tree, before_rewind, untouched)
        self.overlaps = (self.overlaps - untouched) | (set(undo.revived) - edited.keys())

    def _keep_ignored_packages(self) -> None:
        """Keep the lock files and vendored packages that are ignored again, which may be the user's."""
        objects, root = self._objects, self._target.root
        deleted = (path for path, (_, new) in objects.changes(self.current, self.tree).items() if not new)
        packages = [path for path in deleted if is_lock_or_vendored(root, path)]
        self.tree = objects.take_from(self.tree, self.current, ignored_by_tree(objects, self.tree, packages))

    def _find_files_in_the_way(self) -> None:
        """Note the untracked files that are where the rewind adds a file, and refuse for ignored ones."""
        objects, files = self._objects, self._target.files
        added = {path for path, (old, _) in objects.changes(self.current, self.tree).items() if not old}
        self.current = objects.take_from(self.current, self.tree, added - files.differing(self.tree, added))
        if not (blocked := files.in_the_way(self.current, self.tree)):
            return
        places = {place for path in blocked for place in prefixes(path)}
        self.untracked = {
            path
            for path in self._status.untracked
            if not path.endswith("/") and (path in places or not blocked.isdisjoint(prefixes(path)))
        }
        empty_file = Entry(FILE, objects.store(b""))
        with_untracked = objects.edit(self.current, dict.fromkeys(self.untracked, empty_file))
        if ignored := files.in_the_way(with_untracked, self.tree):
            raise Refusal(
                f"The rewind would overwrite ignored files, which it cannot save: {listing(ignored)}.",
                "Move them away.",
            )

    def _compute_index(self) -> str:
        """Return the new HEAD's tree with what the user has staged."""
        objects, staged = self._objects, self._target.staged_tree()
        head = self._target.head_tree()
        # To have staged ralphterm's work is not to have edited it.
        staged_work = self._applied_in(staged, head, self._share_now)
        leaving = staged_work & objects.changes(self.current, self.tree).keys()
        users = objects.take_from(staged, head, leaving)
        new_head = self._moved(self._new_head_tree, users)
        merged = merge(objects, self._moved(head, users), users, new_head)
        wanted = objects.take_from(merged.tree, new_head, merged.conflicts)
        conflicts = set(merged.conflicts)
        if undo := self._point.undo:
            untouched = self._applied_in(staged, *undo.staged) - set(undo.revived)
            wanted = objects.take_from(wanted, undo.staged[0], untouched)
            conflicts -= untouched
        self.overlaps |= conflicts & objects.changes(staged, wanted).keys()
        return wanted

    def _moved(self, tree: str, like: str) -> str:
        return with_plans_moved(self._objects, tree, like, self._point.plan_moves)

    def _applied_in(self, tree: str, old: str, new: str) -> set[str]:
        """Return the files that differ between `old` and `new`, and that `tree` has as `new` does."""
        changes = self._objects.changes(old, new)
        return {path for path, change in changes.items() if self._objects.lookup(tree, path) == change.new}
