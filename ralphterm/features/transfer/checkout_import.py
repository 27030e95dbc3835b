"""Imports the commits, plans and unfinished work of one checkout."""

import os
from collections.abc import Collection

from ralphterm.errors import Refusal
from ralphterm.features.transfer.manifest import ExportedCheckout, Manifest
from ralphterm.features.transfer.records import PathRewriter, RunHistories
from ralphterm.files import write_user_file
from ralphterm.git.checkout import OWN_FOLDER
from ralphterm.git.objects import Change, Entry, prefixes
from ralphterm.git.refs import move_head
from ralphterm.model import display_name, is_label
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, merge_boxes
from ralphterm.state.documents import ReworkCounts
from ralphterm.state.holds import HeldRuns, Hold
from ralphterm.state.task import Feedback, TaskState
from ralphterm.text import listing
from ralphterm.workspace.stopped_work import owned_files
from ralphterm.workspace.target import Target
from ralphterm.workspace.user_edits import note_users_files
from ralphterm.workspace.work_in_copy import discard_work, with_users_edits

_RESERVED_FOLDERS = {f"{OWN_FOLDER}/runs", f"{OWN_FOLDER}/workspaces"}
UNSHALLOW_REMEDY = "Run `git fetch --unshallow`, or check out the commit that the exported run started from."


def fast_forward_commit(target: Target, own: str, tip: str, name: str) -> str:
    """Return the newer of a branch's `own` commit and the exported `tip`. Refuse if they have diverged."""
    if own == tip or target.head.is_ancestor(own, tip):
        return tip
    if target.head.is_ancestor(tip, own):
        return own
    if target.git.ask("merge-base", own, tip):
        raise Refusal(
            f"{name} has diverged from the exported commit {tip[:12]}, and an import only fast-forwards.",
            f"Import on a new branch from {target.git('merge-base', own, tip)[:12]}, and merge afterwards.",
        )
    shallow = (target.checkout.common_dir / "shallow").exists()
    raise Refusal(
        f"{name} shares no history here with the exported commit {tip[:12]}.",
        UNSHALLOW_REMEDY if shallow else "Import it in a clone of the repository that it came from.",
    )


class FastForward:
    """A move of the branch, index and files to `commit`. Making one refuses to overwrite the user's changes.

    `current` is the working tree, and `extra` the changes that are to stay uncommitted.
    """

    def __init__(
        self, target: Target, commit: str, current: str, extra: dict[str, Change], plans: Collection[str]
    ) -> None:
        objects = target.objects
        self._target, self._current = target, current
        self._from, self._to = target.head.read().commit, commit
        self._committed = objects.changes(target.head_tree(), objects.tree_of(commit))
        self.edits = {path: change.new for path, change in (self._committed | extra).items()}
        self._extra, self._plans = extra, plans
        self._wanted = objects.edit(current, self.edits)
        stopped = {path for work in target.store.unfinished() for path in owned_files(objects, work)}
        self._obstructed = target.files.in_the_way(current, self._wanted) - stopped
        if blocked := [path for path in self.edits if not self._may_write(path)]:
            raise Refusal(
                f"The import would overwrite your changes to {listing(blocked)} in {target.root}.",
                "Stash them or move them away, and import again.",
            )

    def execute(self) -> None:
        """Make the move. HEAD goes last, so that importing again finishes an import that was killed."""
        target = self._target
        if self.edits:
            staged = target.staged_tree()
            target.files.switch(self._current, self._wanted)
            wanted = target.objects.edit(staged, {path: new for path, (_, new) in self._committed.items()})
            target.staging.move(staged, wanted)
            target.staging.refresh()
        if self._from != self._to:
            move_head(target.git, self._from, self._to, "import")

    def _may_write(self, path: str) -> bool:
        """Return whether writing this file loses nothing of the user's."""
        target, lookup = self._target, self._target.objects.lookup
        own, new = lookup(self._current, path), self.edits[path]
        # The new version may be there already, from an import that was cut short.
        known = (*self._committed.get(path, ()), *self._extra.get(path, ()))
        if path in self._extra and lookup(target.objects.tree_of(self._to), path) not in self._extra[path]:
            return False
        if path in self._committed and lookup(target.staged_tree(), path) not in (*known, own):
            return False
        if own in known and not self._is_in_the_way(path, new):
            return True
        return path in self._plans and self._lacks_only_ticks(path, new)

    def _is_in_the_way(self, path: str, new: Entry | None) -> bool:
        if not new:
            return False
        if not _RESERVED_FOLDERS.isdisjoint(prefixes(path.lower())) or path.lower() == OWN_FOLDER:
            return True
        return path in self._obstructed

    def _lacks_only_ticks(self, path: str, new: Entry | None) -> bool:
        """Return whether this clone's uncommitted plan is the exported one, only with fewer ticks."""
        objects = self._target.objects
        if not new or not (own := objects.lookup(self._current, path)):
            return False
        theirs, ours = (os.fsdecode(objects.content(entry)) for entry in (new, own))
        return merge_exported_ticks(theirs, ours, path) == theirs


class CheckoutImport:
    """The import into one checkout. Making one changes nothing, and refuses if work would be lost."""

    def __init__(
        self, target: Target, exported: ExportedCheckout, manifest: Manifest, histories: RunHistories
    ) -> None:
        self._target, self._exported = target, exported
        self._paths = PathRewriter(manifest, target.caller)
        self._updated_plans = histories.updated_plans(exported)
        head = target.head.read()
        self._commit = fast_forward_commit(target, head.commit, exported.tip, head.branch_name or "HEAD")
        if self._commit != head.commit and head.branch and exported.branch not in (None, head.branch_name):
            raise Refusal(
                f"The exported commits are on {exported.branch}, and {target.root} is on {head.branch_name}.",
                f"Run `git switch {exported.branch}`, with -c if there is no such branch, and import again.",
            )
        self._superseded = [work for work in target.store.unfinished() if work.plan in self._updated_plans]
        tree = target.objects.tree_of(exported.tip)
        self._accepted = (
            target.objects.changes(tree, exported.accepted or tree) if self._updated_plans else {}
        )
        extra = {path: change for path, change in self._accepted.items() if path not in exported.plans}
        arriving = target.objects.changes(target.head_tree(), target.objects.tree_of(self._commit))
        # The files are read only if some are to be written.
        current = target.current_tree({*arriving, *extra}) if arriving or extra else target.head_tree()
        current = self._without_superseded_work(current, histories)
        self._fast_forward = FastForward(
            target, self._commit, current, extra, {run.plan for run in manifest.runs}
        )
        self._plans = {name: self._plan_text(name) for name in self._updated_plans & exported.plans.keys()}

    def execute(self) -> None:
        target, exported = self._target, self._exported
        for work in self._superseded:
            self._set_aside(work)
        before = target.head.read()
        self._fast_forward.execute()
        if before.commit != self._commit:
            target.say(f"Moved {before.branch_name or 'HEAD'} forward to {self._commit[:12]}.")
        if self._accepted:
            edits = {path: change.new for path, change in self._accepted.items()}
            tree = target.objects.edit(target.base_tree(), edits)
            target.accept_uncommitted(
                "Accepted work, as it was imported", self._commit, tree, is_imported=True
            )
        # Ticks are written only after the work that they stand for.
        for name, text in self._plans.items():
            if text is not None:
                self._write_plan(name, text)
        for work in exported.works:
            if work.plan in self._updated_plans:
                self._import_work(work)
        if self._updated_plans:
            self._import_holds_and_reworks()
        for plan in sorted({work.plan for work in exported.works} - self._updated_plans):
            target.say(f"The file has no new run of {display_name(plan)}, so its unfinished work here stays.")

    def _without_superseded_work(self, current: str, histories: RunHistories) -> str:
        """Return the working tree without the work that the import replaces.

        Refuse unless the exported runs continued from exactly that work.
        """
        target = self._target
        for work in self._superseded:
            now = with_users_edits(target, work)
            patches = [target.objects.changes(each.base, each.candidate) for each in (work, now)]
            arrived = any(
                each.key == work.key and each.candidate == now.candidate for each in self._exported.works
            )
            is_newer = (
                histories.has_diverged(self._exported.workspace_id, work.plan) or patches[0] != patches[1]
            )
            if is_newer and not now.is_empty and not arrived:
                raise Refusal(
                    f"This clone has work on task {work.task_id} of {display_name(work.plan)} "
                    "that the file lacks.",
                    "Continue it here, or import in a fresh clone.",
                )
            if now.in_checkout:
                current = target.objects.take_from(
                    current, now.in_checkout[0], owned_files(target.objects, now)
                )
        return current

    def _set_aside(self, work: TaskState) -> None:
        target = self._target
        discard_work(
            target,
            work,
            f"Task {work.task_id} before an import",
            f"The file has newer work on task {work.task_id}. This clone's",
        )

    def _plan_text(self, name: str) -> str | None:
        """Return the text that the plan is to have here, or None if the user has deleted it."""
        target, text, path = self._target, self._exported.plans[name], self._target.root / name
        tree, lookup = target.objects.tree_of(self._commit), target.objects.lookup
        folders = [target.root / folder for folder in prefixes(name)[:-1]]
        if os.path.realpath(path) != str(path) or path.is_dir() or any(each.is_file() for each in folders):
            raise Refusal(f"A link or another file is where the plan {name} goes.", "Move it away.")
        at_tip = lookup(target.objects.tree_of(self._exported.tip), name)
        if name in self._fast_forward.edits or (at_tip and target.files.ids(tree, [name])[name] == at_tip):
            return text
        if not path.exists():
            return None if lookup(tree, name) or at_tip else text
        return merge_exported_ticks(text, os.fsdecode(path.read_bytes()), name)

    def _write_plan(self, name: str, text: str) -> None:
        path = self._target.root / name
        if os.path.realpath(path) != str(path):
            raise Refusal(f"A link is where the plan {name} goes.", "Move it away.")
        write_user_file(path, os.fsencode(text), self._target.scratch, None if path.exists() else 0o644)

    def _import_work(self, exported: TaskState) -> None:
        target, paths = self._target, self._paths
        work = exported.detached(self._commit)
        work.set_users_files(note_users_files(target, target.status()))
        progress = work.progress
        progress.validation_log = paths.record(progress.validation_log) or None
        progress.observations = paths.value(progress.observations)
        for reply in progress.replies.values():
            reply.transcript, reply.text = paths.record(reply.transcript), paths.text(reply.text)
        work.set_feedback(work.feedback and Feedback(**paths.value(work.feedback.model_dump())))
        work.set_findings(paths.value(work.findings), work.reviewed)
        work.set_earlier_replies(map(paths.text, work.earlier_replies))
        # The point also keeps the trees from git's garbage collection.
        target.save_point(f"Task {work.task_id} as it was imported", work)
        target.store.write(work)
        when = "once that is started here" if is_label(work.plan) else "with the next run"
        target.say(f"Task {work.task_id} of {display_name(work.plan)} goes on {when}.")

    def _import_holds_and_reworks(self) -> None:
        store, exported = self._target.store, self._exported
        holds, reworks = store.read_or_empty(HeldRuns), store.read_or_empty(ReworkCounts)
        for plan in self._updated_plans:
            holds.plans.pop(plan, None)
            # A goal or a loop is not exported, so there is nothing here to continue.
            if (hold := exported.holds.get(plan)) and not is_label(plan):
                holds.plans[plan] = Hold(**self._paths.value(hold.model_dump()))
            reworks.plans[plan] = exported.reworks.get(plan, {})
        store.write(holds)
        store.write(reworks)


def merge_exported_ticks(source: str, target: str, name: str) -> str:
    """Return the target with the ticks of an exported plan, when it is not known what counted as a task.

    Texts that differ only in their ticks are merged box by box, and others task by task.
    """
    if (merged := merge_boxes(source, target)) is not None:
        return merged
    try:
        return carry_ticks(parse_plan(source, None, name), parse_plan(target, None, name))
    except Refusal:
        raise Refusal(
            f"{name} differs from the exported plan, and the ticks cannot be carried over to it.",
            "Move it away, and import again.",
        ) from None
