"""The files in a working copy that are not in its tree: the user's, the set-up's, and what calls left."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import remove_path
from ralphterm.git.objects import GITLINK, Objects, prefixes
from ralphterm.workspace.copies.copying import Copier, FileScan, survey
from ralphterm.workspace.copies.kinds import (
    Kind,
    classify,
    is_lock_or_vendored,
    kind_of,
    names_in,
    tools_paths,
)
from ralphterm.workspace.copies.recipe import UserPath
from ralphterm.workspace.copies.spare_files import SpareFiles


class UntrackedFile(NamedTuple):
    """The kind and status of an untracked file or folder, which shows whether it has changed."""

    kind: Kind
    mode: int
    # Both are 0 for a folder.
    size: int
    modified_ns: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        """Whether it is a regular file or a link."""
        return stat.S_ISREG(self.mode) or stat.S_ISLNK(self.mode)


UntrackedListing = dict[str, UntrackedFile]

# The kinds of folder that a listing may hold without what is in them.
_PACKAGES_AND_CACHES = ("packages", "cache")


def list_untracked(
    root: Path,
    objects: Objects,
    tree: str,
    paths: Iterable[str],
    in_packages: bool,
    earlier: Mapping[str, UntrackedFile] = {},
) -> UntrackedListing:
    """List everything at and below these paths that `tree` lacks.

    It does not look into caches or bytecode, nor into packages unless `in_packages` is set. The packages and
    caches of an `earlier` listing keep their kind, even if `tree` now has files among them.
    """
    found: UntrackedListing = {}
    tracked_in = partial(objects.names_in, tree)
    closed = {"cache", "bytecode"} if in_packages else {"cache", "bytecode", "packages"}
    waiting: list[tuple[str, Kind | None]] = [(path.rstrip("/"), None) for path in paths]
    while waiting:
        path, within = waiting.pop()
        full = f"{root}/{path}"
        with suppress(OSError):
            status = os.lstat(full)
            names = os.listdir(full) if stat.S_ISDIR(status.st_mode) and os.access(full, os.R_OK) else None
            if within:
                kind = kind_of(os.path.basename(path), names, within)
            elif tracked_in(path):
                # The walk came before these files were recorded.
                waiting += [(f"{path}/{name}", None) for name in names or ()]
                continue
            elif objects.lookup(tree, path):
                continue
            elif around := _packages_around(earlier, path):
                kind = kind_of(os.path.basename(path), names, earlier[around[-1]].kind)
            else:
                kind = classify(root, path, tracked_in)[1]
            times = (0, 0) if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)
            found[path] = UntrackedFile(kind, status.st_mode, *times)
            if names and kind not in closed:
                waiting += [(f"{path}/{name}", kind) for name in names]
            elif names and kind == "packages":
                waiting += [(each, "data") for each in _beside_tools_paths(path, names)]
    return found


class UntrackedFiles:
    """The untracked files that a working copy should have, and the means to put them back."""

    def __init__(
        self, root: Path, objects: Objects, is_for_checks: bool, spares: SpareFiles | None = None
    ) -> None:
        self._root = root
        self._objects = objects
        self.is_for_checks = is_for_checks
        # The untracked files as they were before any call.
        self.baseline: UntrackedListing = {}
        # The paths in the baseline's packages and caches, with their mtimes. See `_list_packaged`.
        self.packaged: dict[str, int] = {}
        # What calls had added to those before the current install.
        self._added_by_calls: dict[str, int] = {}
        # The caches that a copy for checks has kept from earlier calls.
        self._caches: set[str] = set()
        # Those that a set-up or an install made, which the user's cannot replace.
        self._installed: set[str] = set()
        self._spares = spares
        # The paths that `workspace.copy` names.
        self.listed: list[str] = []

    def find(self, tree: str, others: Iterable[str]) -> UntrackedListing:
        """List the untracked files at and below these paths.

        It looks into packages only in a copy for checks. An agent may change its own.
        """
        return list_untracked(self._root, self._objects, tree, others, self.is_for_checks, self.baseline)

    def changed(self, found: UntrackedListing) -> UntrackedListing:
        """Return those of the files that are new or changed since the baseline."""
        differing = found.items() - self.baseline.items()
        return {path: file for path, file in differing if path in self.baseline or path not in self.packaged}

    def set_baseline(self, tree: str, found: UntrackedListing) -> None:
        self.baseline = {path: file for path, file in found.items() if file.kind != "bytecode"}
        self.packaged = dict(self._list_packaged(tree, self.baseline).items() - self._added_by_calls.items())

    def begin_install(self, tree: str, before: UntrackedListing) -> None:
        """Note what calls have left among the packages, which stays theirs."""
        found = self._list_packaged(tree, before)
        self._added_by_calls = {
            path: found[path] for path in found.keys() - self.packaged.keys() if found[path]
        }

    def add_install(self, tree: str, before: UntrackedListing, after: UntrackedListing) -> None:
        """Make what an install added, changed or removed part of the baseline."""
        made = dict(after.items() - before.items())
        if not self.is_for_checks:
            # It may have changed anything in them.
            made |= {path: file for path, file in after.items() if file.kind == "packages"}
        gone = before.keys() - after.keys()
        self._installed |= made.keys()
        if self._spares:
            self._spares.keep(made)
        kept = {path: file for path, file in self.baseline.items() if path not in gone}
        self.set_baseline(tree, kept | made)

    def forget(self, paths: Collection[str]) -> None:
        """Drop these paths, and all below them, from the baseline."""
        self.baseline = {
            path: file for path, file in self.baseline.items() if set(prefixes(path)).isdisjoint(paths)
        }

    def is_from_baseline(self, path: str) -> bool:
        """Say whether the path is the user's or the set-up's, and so no task's even if it is not ignored."""
        is_listed = path in self.baseline or path in self.packaged
        return is_listed or any(
            f"{each}/" in self.packaged or each in self._caches for each in prefixes(path)
        )

    def may_be_committed(self, path: str) -> bool:
        """Say whether a task may begin to track this file of the baseline."""
        is_listed = not set(prefixes(path)).isdisjoint(self.listed)
        return is_lock_or_vendored(self._root, path) and not (is_listed or self.is_for_checks)

    def is_rewritten(self, path: str) -> bool:
        """Say whether a call has written to this file of the baseline."""
        known = self.baseline.get(path)
        was = known.modified_ns if known else self.packaged.get(path)
        return bool(was) and _modified_ns(f"{self._root}/{path}") != was

    def may_hold_work(self, path: str) -> bool:
        """Say whether a task may have written this untracked path, or a file below it."""
        known = self.baseline.get(path)
        return not known or (f"{path}/" not in self.packaged if known.is_folder else self.is_rewritten(path))

    def remove_leftovers(self, found: UntrackedListing) -> None:
        """Delete what earlier calls left.

        A copy for checks loses all that is new but caches. An agent's loses only bytecode, which could make a
        test run old code.
        """
        # A tool would take what is left of a new folder of packages for a broken one.
        new = {path for path in found.keys() - self.baseline.keys() if found[path].kind == "packages"}
        caches = [
            path for path, file in found.items() if file.kind == "cache" and new.isdisjoint(prefixes(path))
        ]
        kept = {folder for path in caches for folder in prefixes(path)}
        for path in sorted(found.keys() - self.baseline.keys() - kept):
            if self.is_for_checks or found[path].kind == "bytecode":
                remove_path(self._root / path)
        if self.is_for_checks:
            self._caches = set(caches)
            for path in caches:
                _remove_programs(self._root / path)

    def damaged(self, found: UntrackedListing, tree: str, given: Iterable[UserPath]) -> set[str]:
        """Return the paths of the baseline that must be put back.

        For checks that is all that differ. For agents it is those that are gone, or that they may not change.
        """
        fixed = {each.path for each in given if each.is_fixed}
        return {
            path
            for path, was in self.baseline.items() - found.items()
            if was.kind != "cache"
            and (self.is_for_checks or path not in found or not fixed.isdisjoint(prefixes(path)))
            and not self._is_tracked(tree, path)
        }

    def can_restore(self, paths: set[str]) -> bool:
        """Say whether all these paths can be put back: the checkout's, and an install's that have spares."""
        if not (installed := self.installed_among(paths)):
            return True
        # A folder comes back from the checkout whole, with files that the install has removed or replaced.
        from_checkout = paths - installed
        is_apart = all(from_checkout.isdisjoint(prefixes(path)) for path in installed)
        return bool(is_apart and self._spares and self._spares.has_all(installed))

    def installed_among(self, paths: set[str]) -> set[str]:
        """Return those of the paths that a set-up or an install made."""
        return paths & self._installed

    def restore(
        self, paths: set[str], tree: str, surveys: Mapping[UserPath, FileScan], copier: Copier
    ) -> None:
        """Copy these paths again, from their spares or else from the checkout."""
        installed = self.installed_among(paths)
        if self._spares:
            self._spares.put_back(installed)
        given = {each.path: each for each in surveys}
        wanted: dict[str, FileScan] = {}
        for path in sorted(paths - installed):
            folders = prefixes(path)
            if any(folder in wanted for folder in folders):
                continue
            remove_path(self._root / path)
            if owner := next((given[folder] for folder in folders if folder in given), None):
                wanted[path] = survey(owner.source, path, self.baseline[path].kind, owner)
            elif self.baseline[path].is_folder:
                # It only holds what is given, so it may not be copied whole.
                inner = (each for name, each in given.items() if name.startswith(f"{path}/"))
                wanted |= {each.path: survey(each.source, each.path, each.kind, each) for each in inner}
        copier.copy(wanted.values(), self._root)
        for path in paths:
            del self.baseline[path]
        self.baseline |= self.find(tree, [path for path in paths if paths.isdisjoint(prefixes(path)[:-1])])

    def _list_packaged(self, tree: str, listing: UntrackedListing) -> dict[str, int]:
        """Return the untracked paths in a listing's folders of packages and caches, with their times.

        A task can add source to a folder such as `vendor`, and only this tells it from what was there. For a
        tool's own folder, `FOLDER/` stands for all that is in it.
        """
        found: dict[str, int] = {}
        folders = (
            path for path, file in listing.items() if file.is_folder and file.kind in _PACKAGES_AND_CACHES
        )
        for folder in (path for path in folders if _packages_around(listing, path) == [path]):
            if own := tools_paths(folder, names_in(self._root / folder)):
                found |= {f"{path}/": 0 for path in own}
            # A copy for checks has its packages in the baseline, and no task writes there.
            elif not self.is_for_checks:
                times = _times_below(self._root, folder)
                has_tracked = self._objects.names_in(tree, folder)
                found |= {
                    path: time
                    for path, time in times
                    if not (has_tracked and self._objects.lookup(tree, path))
                }
        return found

    def _is_tracked(self, tree: str, path: str) -> bool:
        entries = (self._objects.lookup(tree, prefix) for prefix in prefixes(path))
        return any(entry and entry.mode != GITLINK for entry in entries) or bool(
            self._objects.names_in(tree, path)
        )


def _packages_around(listing: Mapping[str, UntrackedFile], path: str) -> list[str]:
    """Return the packages and caches of the listing that are the path or above it, outermost first."""
    return [each for each in prefixes(path) if each in listing and listing[each].kind in _PACKAGES_AND_CACHES]


def _beside_tools_paths(folder: str, names: list[str]) -> list[str]:
    """Return the project's paths in a folder that it shares with a tool."""
    own = tools_paths(folder, names)
    is_shared = own and folder not in own
    return [path for name in names if (path := f"{folder}/{name}") not in own] if is_shared else []


def _times_below(root: Path, folder: str) -> Iterator[tuple[str, int]]:
    """Yield each path below a folder, with the time of its last change."""
    start = len(f"{root}/")
    for parent, folders, files in os.walk(f"{root}/{folder}"):
        for name in (*folders, *files):
            yield f"{parent[start:]}/{name}", _modified_ns(f"{parent}/{name}")


def _modified_ns(path: str) -> int:
    """Return the time of a file's last change, or 0 for a folder or if there is none."""
    with suppress(OSError):
        status = os.lstat(path)
        return 0 if stat.S_ISDIR(status.st_mode) else status.st_mtime_ns
    return 0


def _remove_programs(cache: Path) -> None:
    """Delete the programs in Cargo's `target`, since a test that starts one would run old code.

    Cargo links them again from its cache.
    """
    if (cache / ".rustc_info.json").exists():
        for file in (*cache.glob("debug/*"), *cache.glob("release/*")):
            if file.is_file() and not (cache.is_symlink() or file.parent.is_symlink()):
                file.unlink()
