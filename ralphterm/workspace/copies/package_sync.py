"""Keeps a working copy's packages those of the tree that it shows."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path

from ralphterm.errors import RalphtermError
from ralphterm.files import signature
from ralphterm.git.objects import Objects, prefixes
from ralphterm.process.access import FOR_INSTALLS
from ralphterm.process.terminal import Command
from ralphterm.state.documents import UsersPackages
from ralphterm.state.store import Store
from ralphterm.text import digest
from ralphterm.threads import blocking
from ralphterm.workspace.copies.recipe import Recipe
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.packages.installs import (
    installs_for,
    manifest_changes,
    out_of_date_projects,
    tree_installed_for,
    update_commands,
    with_checkouts_paths,
    without_outside_changes,
)
from ralphterm.workspace.packages.manifests import Install, Project, Tree
from ralphterm.workspace.packages.never_installed import lacks_packages
from ralphterm.workspace.packages.node import NODE
from ralphterm.workspace.packages.outside_venvs import USE_OWN_VENV

# Runs one command under this heading, and raises if it fails.
Execute = Callable[[Command, str], Awaitable[None]]
# What a package manager writes in `node_modules` each time that it installs.
_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")


class PackageSync:
    """Decides which installs a run's copies need, runs them, and tracks what the user has installed."""

    def __init__(self, recipe: Recipe, objects: Objects) -> None:
        self._recipe = recipe
        self._objects = objects
        self._caller = recipe.caller
        self._store = Store.of(recipe.caller, recipe.caller.root)
        # The projects that the checkout never installed, and that checks were found to need.
        self.wanted: set[Project] = set()
        # Each task asks about the same few pairs of trees many times.
        self._changes = lru_cache(32)(partial(manifest_changes, objects, checkout=recipe.caller.root))

    def are_changed(self, old: str, new: str) -> bool:
        """Say whether the two trees ask for different packages."""
        return bool(self._changes(old, new))

    def with_checkouts_paths(self, copy: WorkingCopy, old: str, new: str) -> str:
        """Return the new tree, without the copy's name or paths in its manifests and lock files."""
        return with_checkouts_paths(self._objects, old, new, copy.root, self._caller.root)

    def needed(self, copy: WorkingCopy, tree: str, base: str) -> list[Install]:
        """Return the installs to run in the copy, which shows `tree`. The task's work began at `base`."""
        objects, recipe = self._objects, self._recipe
        if copy.installed_for:
            installed, also = copy.installed_for, set[Project]()
        else:
            installed, also = self._users_tree, self._out_of_date
        if copy.agent_installed_for and not self.are_changed(installed, tree):
            installed = copy.agent_installed_for
        files = Tree(objects, tree)
        lacking = [each for each in sorted(self.wanted) if lacks_packages(files, each, copy.root)]
        if not (also or lacking or self.are_changed(installed, tree)):
            copy.installed_for = tree
            return []
        if not recipe.setup:
            return installs_for(
                objects,
                installed,
                tree,
                base,
                copy.root,
                copy.env,
                also=also,
                checkout=self._caller.root,
                first=lacking,
            )
        first = []
        changes = objects.changes(base, tree).keys()
        # A set-up such as `npm ci` refuses a lock file that the task has not brought up to date.
        with suppress(RalphtermError):
            usual = installs_for(objects, base, tree, base, copy.root, copy.env)
            first = [each for each in usual if each.lock_files and changes.isdisjoint(each.lock_files)]
        return [*first, *(Install("", command) for command in recipe.setup)]

    async def install(self, copy: WorkingCopy, installs: Sequence[Install], execute: Execute) -> str:
        """Run the installs, and return the tree that the copy shows with the lock files that they left."""
        objects, tree = self._objects, copy.shown_tree
        before = await blocking(copy.begin_install)
        for install in installs:
            with copy.running() as env:
                await execute(install_process(copy, install, env), install.command)
        locks = {path for each in installs for path in each.lock_files}
        found = (await blocking(copy.end_install, before, locks)).tree
        if any(each.tool != NODE for each in self.wanted):
            # The failed `run` has left an empty environment elsewhere, which the tool might prefer.
            copy.env |= USE_OWN_VENV
        changed = {path for path in objects.changes(tree, found) if not locks.isdisjoint(prefixes(path))}
        if self._recipe.setup:
            changed |= self._changes(tree, found)
        updated = self.with_checkouts_paths(copy, tree, objects.take_from(tree, found, changed))
        copy.installed_for = updated
        copy.agent_installed_for = None
        return updated

    def record_user_packages(self) -> None:
        """Store which tree the user's packages are for, before work that changes the packages lands."""
        self._store.opened().write(UsersPackages(tree=self._users_tree, state=self._fingerprint))

    def commands_for_user(self, tree: str) -> list[str]:
        """Return the commands that bring the checkout's own packages up to this tree."""
        if not self.are_changed(self._users_tree, tree):
            return []
        recipe = self._recipe
        found = update_commands(self._objects, self._users_tree, tree, self._caller.root, recipe.env)
        # Nothing shows whether the user has run it since, so only the run that changed them says so.
        changed_in_this_run = self.are_changed(self._objects.tree_of(recipe.checkout_commit), tree)
        if changed_in_this_run and not found:
            return list(recipe.setup)
        return found

    @cached_property
    def _users_tree(self) -> str:
        """The tree that the user's packages were installed for."""
        noted = self._store.read(UsersPackages)
        head = self._objects.tree_of(self._recipe.checkout_commit)
        if noted and noted.state == self._fingerprint and self._exists(noted.tree):
            # The fingerprint says nothing of packages that lie elsewhere, which would count as old for ever.
            return without_outside_changes(
                self._objects, noted.tree, head, self._caller.root, self._recipe.env
            )
        return tree_installed_for(self._objects, head, self._caller.root) if self._user_folders else head

    @cached_property
    def _out_of_date(self) -> set[Project]:
        """The projects whose own tool says that they have other packages."""
        if not self._user_folders:
            return set()
        return out_of_date_projects(self._objects, self._users_tree, self._caller.root, self._recipe.env)

    @cached_property
    def _fingerprint(self) -> str:
        """A value that changes when the user installs or removes a package."""
        return digest([_fingerprint_of(folder) for folder in self._user_folders if folder.is_dir()])

    @property
    def _user_folders(self) -> list[Path]:
        """The checkout's folders of packages, such as `node_modules` and `.venv`."""
        return sorted(given.on_disk for given in self._recipe.given if given.kind == "packages")

    def _exists(self, oid: str) -> bool:
        status, _ = self._caller.git.attempt("cat-file", "-e", oid, ok=(0, 1))
        return status == 0


def install_process(copy: WorkingCopy, install: Install, env: Mapping[str, str]) -> Command:
    """Return the command that runs the install in the copy."""
    folder = copy.root / install.folder
    variables = {**env, **install.variables, "PWD": str(folder)}
    return Command(copy.shell_arguments(install.command), folder, variables, access=FOR_INSTALLS)


def _fingerprint_of(folder: Path) -> object:
    places = [*folder.glob("lib/*/site-packages")] or [folder]
    names = [
        name for place in places for name in sorted(os.listdir(place)) if not name.startswith((".", "__"))
    ]
    sizes_and_times = [(signature(folder / name) or ())[1:3] for name in _RECORDS]
    return names, sizes_and_times
