"""A working copy: a folder outside the checkout that shows a git tree, and is read back as one."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ralphterm.files import COPY_PREFIX, remove_path, replace_path
from ralphterm.git.copy_git_dir import SourceRepository
from ralphterm.git.copy_tree import CopyTree
from ralphterm.git.objects import Objects, prefixes
from ralphterm.plan.shell import shell_arguments
from ralphterm.workspace.copies.copying import Copier, FileScan
from ralphterm.workspace.copies.recipe import Recipe, UserPath
from ralphterm.workspace.copies.redirection import Redirection
from ralphterm.workspace.copies.registry import CopyEntry, compose_project
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.snapshot import NewFiles, Snapshot, SnapshotReader, with_overlay
from ralphterm.workspace.copies.spare_files import SpareFiles
from ralphterm.workspace.copies.untracked import UntrackedFiles, UntrackedListing, list_untracked
from ralphterm.workspace.copies.withheld import WithheldFiles
from ralphterm.workspace.packages.outside_venvs import USE_OWN_VENV


class WorkingCopy:
    """A private repository in which agents work, or in which validation and hooks run.

    No agent ever works in one that `is_for_checks`. All its methods block.
    """

    def __init__(
        self,
        recipe: Recipe,
        original: SourceRepository,
        objects: Objects,
        slot: CopyEntry,
        copier: Copier,
        is_for_checks: bool,
    ) -> None:
        assert slot.record
        self.slot = slot
        self.name = slot.name
        self.root = Path(slot.record.root)
        self.cwd = self.root / recipe.cwd
        self.is_for_checks = is_for_checks
        self._recipe = recipe
        self._original = original
        self._objects = objects
        self._copier = copier
        self._redirection = Redirection(recipe.caller.root, self.root, slot.folder)
        self._surveys: dict[UserPath, FileScan] = {}
        self._spares = SpareFiles(self.root, slot.folder / "spares")
        self.withheld = WithheldFiles(self.root)
        self._reset_state()
        self.env: dict[str, str] = {}
        # Whether it shows the user's uncommitted edits to what agents read.
        self.has_documents = not is_for_checks
        # The commit that its ref points to, if any. That commit's parents hold the work of earlier calls.
        self.holding: list[str] = []
        # The key of the work that it showed last.
        self.last_work: str | None = None

    def _reset_state(self) -> None:
        self._files = CopyTree(self._original, self._objects, self.root, self.slot.folder / "index")
        # Only in a copy for checks are the files inside packages known.
        spares = self._spares if self.is_for_checks else None
        self.untracked = UntrackedFiles(self.root, self._objects, self.is_for_checks, spares)
        self.untracked.listed = [given.path for given in self._recipe.given if given.is_listed]
        self._snapshots = SnapshotReader(self._recipe.caller, self._objects, self._files, self.untracked)
        # The trees of its HEAD and of its files.
        self._head_tree = ""
        self.shown_tree = ""
        self._overlay: tuple[str, str] | None = None
        # These two save work while nothing runs in the copy. `running` clears them.
        self._last_snapshot: Snapshot | None = None
        self._last_shown: object = None
        self.is_set_up = False
        self._set_up_at_ns = 0
        # The tree that its packages were installed for. None while they are still the user's.
        self.installed_for: str | None = None
        # A tree with other packages, which an agent may have installed.
        self.agent_installed_for: str | None = None

    @contextmanager
    def running(self) -> Iterator[Mapping[str, str]]:
        """Yield the environment for commands in the copy, which must start and end inside the block.

        They can change any file, so the copy is read from disk again afterwards. Blocks may overlap.
        """
        self._forget_contents()
        try:
            yield self.env
        finally:
            self._forget_contents()

    def fill(self, surveys: Mapping[UserPath, FileScan]) -> None:
        """Check out the commit that the run began on, and copy these untracked files of the user's in."""
        recipe = self._recipe
        tree = self._objects.tree_of(recipe.commit)
        self._surveys = dict(surveys)
        # Caches first, since cargo takes a source file that is older than its cache for unchanged.
        self._copier.copy((found for given, found in surveys.items() if given.kind == "cache"), self.root)
        others = [found for given, found in surveys.items() if given.kind != "cache"]
        if self._objects.lookup(tree, ".gitmodules"):
            # Checking out a submodule empties its folder, so the copying must wait.
            self._check_out(tree)
            self._copier.copy(others, self.root)
        else:
            with ThreadPoolExecutor(1) as thread:
                copying = thread.submit(self._copier.copy, others, self.root)
                self._check_out(tree)
                copying.result()
        self._make_links()
        self._head_tree = self.shown_tree = tree
        self.cwd.mkdir(parents=True, exist_ok=True)
        self._redirection.refuse_named_paths(
            recipe.checks, lambda path: self._objects.lookup(tree, path) or self._objects.names_in(tree, path)
        )
        self.untracked.set_baseline(tree, self._find_untracked())
        self._finish_setup()

    def begin_install(self) -> UntrackedListing:
        """Return the untracked files as they are before an install, to pass to `end_install`."""
        before = self._find_untracked()
        self.untracked.begin_install(self.shown_tree, before)
        return before

    def end_install(self, before: UntrackedListing, lock_files: Collection[str] = ()) -> Snapshot:
        """Keep the untracked files that an install made for all later calls, and return a snapshot."""
        # A tracked vendor folder can gain files.
        tree = self._files.record(self._files.not_ignored(lock_files), ())
        self.untracked.add_install(tree, before, self._find_untracked())
        self._finish_setup()
        assert self._last_snapshot
        return self._last_snapshot

    def show(self, head: str, tree: str, staged: str | None = None, saved: SavedFiles | None = None) -> None:
        """Undo all that earlier calls did, and show `tree` on top of the commit `head`.

        Its index holds `staged`, or else HEAD. The `saved` files of earlier agents are laid out too.
        """
        wanted = head, tree, staged, saved, self.has_documents
        if not (self._files.tree and self.root.is_dir()):
            self._recreate()
        elif self._last_shown == wanted:
            return
        found = self._find_untracked()
        others = self._untracked_paths()
        self._forget_contents()
        shown = self._with_documents(tree) if self.has_documents else tree
        self.untracked.remove_leftovers(found)
        damaged = self.untracked.damaged(found, shown, self._surveys)
        if not self.untracked.can_restore(damaged):
            self._recreate(rewritten=self.untracked.installed_among(damaged))
            self.show(head, tree, staged, saved)
            return
        head_tree = self._objects.tree_of(head)
        self._files.switch(shown, self._recipe.branch, head, staged or head_tree)
        self.untracked.restore(damaged, shown, self._surveys, self._copier)
        if damaged:
            self._make_links()
            self.untracked.baseline |= self.untracked.find(shown, self._recipe.links)
        if not self.is_for_checks:
            laid_out: list[str] = []
            if saved:
                laid_out = saved.lay_out(self.root, lambda path: self._accepts_saved_file(path, shown, saved))
            if laid_out or found.keys() - self.untracked.baseline.keys():
                for path in self._snapshots.strays([*others, *laid_out]):
                    remove_path(self.root / path)
        self.cwd.mkdir(parents=True, exist_ok=True)
        self._head_tree = head_tree
        self.shown_tree = tree
        self._overlay = (tree, shown) if shown != tree else None
        self._last_shown = wanted

    def hide_absence(self, whole_tree: str) -> None:
        """Keep `git diff` from printing, as deleted, the files of this tree that the copy does not show."""
        objects = self._objects
        lacking = (path for path, (_, new) in objects.changes(whole_tree, self.shown_tree).items() if not new)
        self._files.mark_absent([path for path in lacking if objects.lookup(self._head_tree, path)])

    def snapshot(self, new_files: NewFiles) -> Snapshot:
        """Read the copy's files into a tree."""
        self._last_snapshot = self._snapshots.take(self._head_tree, self.shown_tree, self._overlay, new_files)
        return self._last_snapshot

    def discard(self) -> None:
        """Have the copy made again from scratch when it is next used."""
        self._files.tree = None

    def add_temporarily(self, surveys: Iterable[FileScan]) -> None:
        """Copy more of the user's files in. The next `show` removes them from a copy for checks."""
        self._forget_contents()
        self._copier.copy(surveys, self.root)

    def drop_user_files(self, paths: Collection[str]) -> None:
        """Do without these untracked files of the user's, from the next `show` on."""
        if any(given.path in paths for given in self._surveys):
            self._surveys = {
                given: found for given, found in self._surveys.items() if given.path not in paths
            }
            self.untracked.forget(paths)
            self._last_shown = None

    def changed_untracked(self) -> UntrackedListing:
        """Return the untracked files and folders that are new or changed since the copy was set up."""
        return self.untracked.changed(self._find_untracked())

    def patched_packages(self) -> list[str]:
        """Return the files of installed packages that a call has written to."""
        roots = [path for path, file in self.untracked.baseline.items() if file.kind == "packages"]
        found = list_untracked(self.root, self._objects, self.shown_tree, roots, in_packages=True)
        files = (path for path, file in found.items() if file.kind == "packages" and file.is_file)
        return [path for path in files if found[path].modified_ns > self._set_up_at_ns]

    def save_recovery_record(self) -> None:
        """Store what another process needs to take an agent's work out of the copy."""
        record = self.slot.record
        assert record
        updated = record.model_copy(
            update={
                "rules": self._recipe.rules,
                "overlay": self._overlay,
                "baseline": dict(self.untracked.baseline),
                "packaged": self.untracked.packaged,
                "listed": self.untracked.listed,
                "is_confined": self._original.is_confined,
            }
        )
        if updated != record:
            self.slot.save(updated)

    def shell_arguments(self, command: str) -> list[str]:
        """Return the arguments that run a shell command against the copy's files, not the checkout's."""
        return shell_arguments(self._redirection.command(command, self.env))

    def replace_checkout_paths(self, text: str) -> str:
        """Return the text with the copy's path in place of the checkout's."""
        for origin in self._recipe.origins:
            text = replace_path(text, origin, self.root)
        return text

    def replace_other_copy_paths(self, text: str) -> str:
        """Return the text with this copy's path in place of any other copy's."""
        others = re.escape(f"{self.root.parent}/{COPY_PREFIX}") + r"\d+"
        return re.sub(others, lambda _: str(self.root), text)

    def close(self) -> None:
        self._files.close()

    def _forget_contents(self) -> None:
        self._last_snapshot = None
        self._last_shown = None

    def _check_out(self, tree: str) -> None:
        self._files.switch(tree, self._recipe.branch, self._recipe.commit, tree)

    def _finish_setup(self) -> None:
        self._set_up_at_ns = time.time_ns()
        self.env = self._redirection.variables(self._recipe.env, (*self._recipe.checks, *self._recipe.setup))
        self.env["PWD"] = str(self.cwd)
        self.env["COMPOSE_PROJECT_NAME"] = compose_project(self.root)
        if any(given.outside for given in self._surveys):
            self.env |= USE_OWN_VENV
        if self.is_for_checks:
            # Test runners then neither watch for changes, nor write snapshots, nor reuse a server.
            self.env.setdefault("CI", "true")

    def _recreate(self, rewritten: Collection[str] = ()) -> None:
        self._spares.start_again(rewritten)
        self._files.close()
        remove_path(self.root)
        self.root.mkdir(parents=True)
        self._reset_state()
        self.fill(self._surveys)

    def _untracked_paths(self) -> list[str]:
        return (self._last_snapshot or self.snapshot("none")).others

    def _find_untracked(self) -> UntrackedListing:
        others = self._untracked_paths()
        assert self._files.tree
        return self.untracked.find(self._files.tree, others)

    def _with_documents(self, tree: str) -> str:
        """Return the tree with the user's edits to what agents read, and with the copy's path in them."""
        objects = self._objects
        shown = with_overlay(objects, tree, self._recipe.overlay)
        for name in self._recipe.documents:
            entry = objects.lookup(shown, name)
            text = os.fsdecode(objects.content(entry))
            if entry and (moved := self.replace_checkout_paths(text)) != text:
                shown = objects.edit(shown, {name: entry._replace(oid=objects.store(os.fsencode(moved)))})
        return shown

    def _accepts_saved_file(self, path: str, tree: str, saved: SavedFiles) -> bool:
        """Say whether an ignored file that an earlier agent made goes into the copy."""
        folders = prefixes(path)
        fixed = {given.path for given in self._surveys if given.is_fixed}
        return not (
            any(self._objects.lookup(tree, prefix) for prefix in folders)
            or not fixed.union(self._recipe.links).isdisjoint(folders)
            or self._recipe.rules.forbids(path)
            or any(saved.is_outdated_by(origin, path) for origin in self._recipe.origins)
        )

    def _make_links(self) -> None:
        for name in self._recipe.links:
            if not os.path.lexists(link := self.root / name):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._recipe.caller.root / name)
