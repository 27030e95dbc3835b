"""Prepares a working copy for an agent's call, and takes the call's changes into the task's work."""

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Literal

from ralphterm.config import user_config_path
from ralphterm.files import Signature, remove_path, signature
from ralphterm.git.objects import prefixes
from ralphterm.state.documents import ConfigSignature, ValidationNotes
from ralphterm.state.task import Reply, TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.pool import CopyPool
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.snapshot import Snapshot
from ralphterm.workspace.copies.untracked import UntrackedListing
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import (
    check_user_config,
    failure_of,
    observe,
    save_ignored,
    take_changes,
)
from ralphterm.workspace.failures import GateFailed
from ralphterm.workspace.rebuilt import rebuilt_by_agent
from ralphterm.workspace.target import Target

IGNORED_FILES = "Files that git ignores, which validation does not see and no commit will hold"
_USERS_FILES = "Changes to files that were untracked before the task, which no commit will hold"
_EXPOSED = "The user's ignored files that the task staged or stopped ignoring, which no commit will hold"
_TOOL_FOLDERS = "Folders that look like a tool's own, which are committed only after a `git add`"
_MOST_NAMED = 200


class CallCapture:
    """Prepares the copy before each agent call of one attempt, and reads it back afterwards."""

    def __init__(
        self,
        target: Target,
        work: TaskState,
        copies: CopyPool,
        copy: WorkingCopy,
        saved: SavedFiles,
        tree_for_readers: Callable[[], str],
        private_files: Callable[[WorkingCopy], list[str]],
    ) -> None:
        self._target = target
        self._work = work
        self._copies = copies
        self._copy = copy
        self._saved = saved
        self._tree_for_readers = tree_for_readers
        self._private_files = private_files
        self._lock = threading.RLock()
        # Reviewers that run side by side share the copy, and an edit by one voids the replies of all.
        self._calls = 0
        self._keys: list[str] = []
        self._was_edited = False
        self._who = ""
        # It has the copy's `running` block while any call is under way.
        self._running = ExitStack()
        self._files: dict[str, Signature] = {}

    def recall(self, key: str) -> Reply | None:
        """Return the stored reply of a call that has finished earlier."""
        return self._work.progress.replies.get(key)

    def remember(self, key: str, reply: Reply) -> None:
        """Keep a call's reply, so that the call is not repeated."""
        with self._lock:
            self._work.progress.replies[key] = reply
            # A reader's reply counts only once the copy is known to be unchanged.
            if self._work.call:
                self._target.store.write(self._work)

    def open(self, kind: Literal["implementer", "read-only"], caller: str, key: str) -> Mapping[str, str]:
        """Make the copy show the work, and return the environment for the call."""
        work, copy = self._work, self._copy
        with self._lock:
            if not self._calls:
                self._shown = work.candidate if kind == "implementer" else self._tree_for_readers()
                copy.show(work.head, self._shown, saved=self._saved if kind == "implementer" else None)
                if kind == "read-only":
                    copy.hide_absence(work.candidate)
                    copy.withheld.take_out(self._private_files(copy))
                self._who, self._keys, self._was_edited = caller, [], False
                self._env = self._running.enter_context(copy.running())
                config = user_config_path(self._env)
                self._config = ConfigSignature(path=str(config), signature=str(signature(config)))
            if kind == "implementer":
                self._files = self._signatures()
                copy.save_recovery_record()
                work.begin_call(copy.name, key, self._config)
                self._target.store.write(work)
            self._calls += 1
            self._keys.append(key)
        return self._env

    def close(self) -> None:
        """Take an implementer's changes into the work, or check that a read-only agent made none."""
        work = self._work
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._copy.withheld.put_back()
                self._running.close()
            stop = None
            if work.call:
                stop = self._after_implementer()
                work.leave_copy()
            else:
                self._after_reader()
            if stop:
                for key in self._keys:
                    work.progress.replies.pop(key, None)
            self._target.store.write(work)
            if not self._calls:
                check_user_config(self._target, work, self._config, self._who)
            if stop:
                raise stop

    def _after_implementer(self) -> GateFailed | None:
        """Take the copy's files into the work. Return the failure if some cannot be part of it."""
        target, work, copy = self._target, self._work, self._copy
        earlier = work.candidate
        if not copy.root.is_dir():
            return GateFailed(f"the working copy {copy.root} vanished during the call")
        rewrote = self._files != self._signatures()
        snapshot = copy.snapshot("all")
        take_changes(target, work, snapshot, self._copies.recipe.rules, self._who)
        work.progress.changed_files = rewrote or work.candidate != earlier
        if work.candidate != earlier:
            # Nothing else keeps git from deleting it, until the next restore point.
            commit = target.objects.private_commit(
                work.candidate, [work.head, *copy.holding], f"Task {work.task_id}, unfinished"
            )
            copy.holding = [commit]
            target.objects.set_ref(copy.slot.ref, commit)
            if self._copies.packages.are_changed(earlier, work.candidate):
                copy.agent_installed_for = work.candidate
        self._keep_ignored(snapshot)
        failure = failure_of(target, work, copy.root, snapshot)
        for path in snapshot.untracked:
            if not target.checkout.is_enabled("core.ignorecase"):
                remove_path(copy.root / path)
        if snapshot.nested:
            copy.discard()
        return failure

    def _keep_ignored(self, snapshot: Snapshot) -> None:
        """Save the ignored files that the implementer left, and note them for validation and the reviewer."""
        target, work, copy = self._target, self._work, self._copy
        if folders := [path for path in snapshot.tool_folders if not path.endswith("__pycache__")]:
            observe(target, work, f"{_TOOL_FOLDERS}: {listing(folders)}")
        if exposed := set(snapshot.exposed).difference(snapshot.users_files):
            observe(target, work, f"{_EXPOSED}: {listing(exposed)}")
        left = copy.changed_untracked()
        if not (left or snapshot.users_files):
            work.progress.ignored = work.progress.built = []
            return
        self._note_rebuilt(left)
        earlier = set(self._saved.names())
        names = save_ignored(self._saved, copy.root, left, snapshot, self._copies.rebuilt)
        self._saved.forget(name for name in earlier if target.objects.lookup(work.candidate, name))
        new = set(names) - earlier
        if users := new.intersection(snapshot.users_files):
            observe(target, work, f"{_USERS_FILES}: {listing(users)}")
        if ignored := new - users:
            # The user is told once, at the end of the run.
            work.progress.observations.append(f"{IGNORED_FILES}: {listing(ignored)}")
        made = {path for path, extra in left.items() if extra.kind not in ("cache", "bytecode")}
        outermost = [path for path in made if made.isdisjoint(prefixes(path)[:-1])]
        files = [path for path in outermost if left[path].is_file]
        folders = [f"{path}/" for path in outermost if left[path].is_folder]
        work.progress.ignored = sorted({*names, *folders, *files})[:_MOST_NAMED]
        work.progress.built = sorted(path for path in outermost if left[path].kind == "build")[:_MOST_NAMED]

    def _note_rebuilt(self, left: UntrackedListing) -> None:
        """Leave the user's version of what the implementer has built again out of validation from now on."""
        target, copies = self._target, self._copies
        unlisted = [each for each in copies.recipe.given if not each.is_listed]
        rebuilt = rebuilt_by_agent(self._copy, unlisted, left) - copies.rebuilt
        if not rebuilt:
            return
        copies.rebuilt |= rebuilt
        notes = target.store.read_or_empty(ValidationNotes)
        notes.rebuilt[self._work.plan] = sorted(copies.rebuilt)
        target.store.write(notes)
        target.say(
            f"The implementer rebuilt {listing(rebuilt)}, so validation starts without that.", self._work
        )

    def _after_reader(self) -> None:
        """Void the replies if a reviewer or the judge changed the copy."""
        target, work, copy = self._target, self._work, self._copy
        snapshot = copy.snapshot("none") if copy.root.is_dir() else None
        if snapshot:
            changed = target.objects.changes(self._shown, snapshot.tree)
            edited = {*changed, *snapshot.overlaps, *snapshot.nested}
        else:
            edited = {"."}
        if edited and not self._was_edited:
            self._was_edited = True
            self._report_edit(snapshot, edited)
        if self._was_edited:
            replies = work.progress.replies
            voided = {"marker": None, "failure": "changed the work under review, which was undone"}
            for key in replies.keys() & self._keys:
                replies[key] = replies[key].model_copy(update=voided)

    def _report_edit(self, snapshot: Snapshot | None, edited: set[str]) -> None:
        target, work = self._target, self._work
        text = f"{self._who.capitalize()} may not write, but changed {listing(edited)}. That was left out"
        if snapshot and snapshot.tree != self._shown:
            title = f"As {self._who} of task {work.task_id} left it"
            # The copy lacked private files, and a rewind must not delete them.
            changed = target.objects.changes(self._shown, snapshot.tree)
            tree = target.objects.take_from(work.candidate, snapshot.tree, changed)
            point = target.points.save(title, tree, work.head, is_of_copy=True)
            text += f", and saved as {point}"
        target.warn(f"{text}.", work)

    def _signatures(self) -> dict[str, Signature]:
        """Return the signatures of the task's files, to notice a rewrite with the same content."""
        paths = self._target.objects.changes(self._work.base, self._work.candidate)
        return {path: signature(f"{self._copy.root}/{path}") for path in paths}
