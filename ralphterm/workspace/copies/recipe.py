"""What the working copies of a run are made from: a commit, and the user's files that git does not supply."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ralphterm.config import WorkspaceSettings
from ralphterm.errors import Refusal
from ralphterm.git.checkout import OWN_FOLDER, Checkout
from ralphterm.git.objects import Objects, prefixes
from ralphterm.git.status import Status, read_status
from ralphterm.model import Model
from ralphterm.workspace.copies.kinds import Kind, classify, is_tool_folder, names_in
from ralphterm.workspace.packages.manifests import join, parent
from ralphterm.workspace.packages.outside_venvs import outside_venv
from ralphterm.workspace.packages.requirements import PIPFILE, PYPROJECT


class UserPath(NamedTuple):
    """An untracked file or folder of the user's that copies get."""

    source: Path
    path: str
    kind: Kind
    # Build output and uncommitted documents are for agents alone.
    is_for_checks: bool = True
    # It decides how work is checked, so an agent's change to it lasts only for that call.
    is_fixed: bool = False
    # `workspace.copy` names it, so it is never taken for build output.
    is_listed: bool = False
    # Where it lies, if that is outside `source`.
    outside: Path | None = None
    # Paths in it that copies lack, since they are too large or are linked.
    without: frozenset[str] = frozenset()

    @property
    def on_disk(self) -> Path:
        return self.outside or self.source / self.path


class ForbiddenPaths(Model):
    """The paths that no agent may change."""

    # Files, and folders with all that is in them.
    places: list[str] = []
    # As in `.gitignore`.
    globs: list[str] = []
    plans: list[str] = []

    def is_protected(self, path: str) -> bool:
        """Say whether the path matches the `protect` setting."""
        return bool(self.globs) and spec_of(tuple(self.globs)).match_file(path)

    def forbids(self, path: str) -> bool:
        """Say whether an agent may not change this path, for any reason."""
        places = (*self.places, *self.plans)
        return f"{path}/".startswith(tuple(f"{place}/" for place in places)) or self.is_protected(path)


@dataclass(frozen=True)
class Recipe:
    """Everything that a run's working copies are made from."""

    caller: Checkout
    # The folder that holds the copies.
    folder: Path
    # The checkout's paths, which a copy replaces with its own.
    origins: tuple[Path, ...]
    # Where commands start, from the root.
    cwd: str
    env: Mapping[str, str]
    branch: str | None
    # The commit that a new copy is set up on.
    commit: str
    # HEAD of the checkout, whose packages copies get.
    checkout_commit: str
    # The checkout's tracked files, and the untracked ones that copies get.
    tracked: list[str]
    given: list[UserPath]
    # Shared with the checkout.
    links: list[str] = field(default_factory=list)
    # A tree without and with uncommitted edits to tracked files, which agents see and no commit gets.
    overlay: tuple[str, str] | None = None
    # The plan and those beside it, in which the checkout's path becomes the copy's.
    documents: tuple[str, ...] = ()
    rules: ForbiddenPaths = field(default_factory=ForbiddenPaths)
    setup: tuple[str, ...] = ()
    # The commands that decide whether work passes.
    checks: tuple[str, ...] = ()
    # Whether their git config lacks the checkout's logins.
    hides_logins: bool = False


def ignored_files(checkout: Checkout, status: Status, objects: Objects, tree: str) -> list[UserPath]:
    """Return the checkout's ignored files and folders, including those in submodules.

    Packages that the project forgot to ignore count too.
    """
    root, tracked_in = checkout.root, partial(objects.names_in, tree)
    folders = {folder for path in status.untracked for folder in prefixes(path)[:-1]}
    packages = (each for each in folders if is_tool_folder(os.path.basename(each), names_in(root / each)))
    paths = {
        *status.ignored,
        *(each for each in packages if not tracked_in(each)),
        *_in_submodules(checkout),
    }
    found = dict(classify(root, path.rstrip("/"), tracked_in) for path in paths)
    return [
        UserPath(root, path, kind, is_for_checks=kind != "build")
        for path, kind in sorted(found.items())
        if kind != "bytecode"
        and found.keys().isdisjoint(prefixes(path)[:-1])
        and not (objects.lookup(tree, path) or tracked_in(path))
    ]


def outside_venvs(root: Path, status: Status, env: Mapping[str, str]) -> list[UserPath]:
    """Return the environments that Poetry and Pipenv keep elsewhere. A copy gets each as `.venv`."""
    given = []
    for folder in sorted({parent(path) for path in status.tracked if path.endswith((PYPROJECT, PIPFILE))}):
        path = join(folder, ".venv")
        # It takes the place of an untracked file that only names it.
        if (venv := outside_venv(root / folder, env)) and path not in status.tracked:
            given.append(UserPath(root, path, "packages", outside=venv.resolve()))
    return given


def apply_copy_settings(
    ignored: Iterable[UserPath],
    settings: WorkspaceSettings,
    root: Path,
    status: Status,
    objects: Objects,
    tree: str,
) -> tuple[list[UserPath], list[str]]:
    """Apply `workspace.copy` and `workspace.link`. Return the paths to copy, and those to link."""
    links = _matching(root, settings.link)
    copied = set(_matching(root, settings.copy_globs))
    for name in links:
        if objects.lookup(tree, name) or objects.names_in(tree, name):
            raise Refusal(
                f"`workspace.link` names {name}, which has files that git tracks.",
                "Name only ignored files and folders there.",
            )
    given = {each.path: each for each in ignored}
    for path, each in given.items():
        if each.kind == "build" and path in copied:
            given[path] = each._replace(kind="data", is_for_checks=True)
    for path in sorted(copied):
        # Of build output, validation gets just the part that is named.
        around = [given[folder] for folder in prefixes(path)[:-1] if folder in given]
        if around and not any(each.is_for_checks for each in around):
            given[path] = UserPath(around[0].source, path, "data")
    for entry in status.untracked if copied else ():
        path = entry.rstrip("/")
        folders = prefixes(path)
        if (
            not copied.isdisjoint(folders)
            and given.keys().isdisjoint(folders)
            and not objects.lookup(tree, path)
        ):
            given[path] = UserPath(root, path, "data")
    return [each for path, each in given.items() if set(links).isdisjoint(prefixes(path))], links


def checkout_paths(root: Path, target: Path, cwd: Path, env: Mapping[str, str]) -> tuple[Path, ...]:
    """Return the paths by which tools may know the checkout, including a link that $PWD goes through."""
    typed = Path(env.get("PWD", cwd))
    paths = [target, root]
    if typed.is_absolute():
        paths += [folder for folder in (typed, *typed.parents) if os.path.realpath(folder) == str(root)]
    return tuple(dict.fromkeys(paths))


@lru_cache
def spec_of(globs: tuple[str, ...]) -> GitIgnoreSpec:
    """Return a matcher for a setting's globs, which are as in `.gitignore`."""
    return GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs)


def _matching(root: Path, globs: Iterable[str]) -> list[str]:
    names = {path.relative_to(root).as_posix() for glob in globs for path in root.glob(glob)}
    return sorted(name for name in names if name.split("/")[0] not in (".git", OWN_FOLDER))


def _in_submodules(checkout: Checkout) -> Iterator[str]:
    """Yield the ignored paths of each submodule that is checked out, at any depth."""
    for path, inner in checkout.submodules().items():
        yield from (f"{path}/{name}" for name in (*read_status(inner).ignored, *_in_submodules(inner)))
