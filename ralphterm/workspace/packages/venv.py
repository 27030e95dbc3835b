"""Reads what a Python environment has without starting it: its packages, extras and groups."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ralphterm.workspace.packages.manifests import (
    is_side_project,
    join,
    json_on_disk,
    name_of,
    table,
    text_on_disk,
)
from ralphterm.workspace.packages.requirements import (
    Requirement,
    RequirementLists,
    Source,
    applies,
    canonical,
    parse,
)

# These come with an environment, whatever its project declares.
SEEDS = {"pip", "setuptools", "wheel"}


class Distribution(NamedTuple):
    """An installed Python package."""

    name: str
    version: str
    requires: list[Requirement]
    extras: list[str]
    # From the root, if it was installed from a folder.
    folder: str | None
    is_editable: bool
    installed_at: float


def venv_in(folder: Path) -> Path | None:
    """Return the virtual environment in this folder, preferring `.venv` and then `venv`."""
    found = [file.parent for file in folder.glob("*/pyvenv.cfg")]
    found += [folder / name for name in (".venv", "venv") if (folder / name / "pyvenv.cfg").exists()]
    return min(found, key=lambda path: (path.name != ".venv", path.name != "venv", path.name), default=None)


def active_environment(env: Mapping[str, str]) -> str | None:
    """Return the path of the active virtual environment, or of conda's unless that is its base."""
    conda = env.get("CONDA_PREFIX") if env.get("CONDA_DEFAULT_ENV") != "base" else None
    return env.get("VIRTUAL_ENV") or conda


class Venv:
    """The Python environment at `path`, whose local packages are known by their folders under `root`."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        self._root = root.resolve()

    @cached_property
    def python_version(self) -> str:
        found = re.search(
            r"(?m)^version(?:_info)? *= *(\d+(?:\.\d+){1,2})", text_on_disk(self.path / "pyvenv.cfg")
        )
        folders = (folder.name.removeprefix("python") for folder in self.path.glob("lib/python3.*"))
        return found[1] if found else next(folders, "3")

    @cached_property
    def installed(self) -> dict[str, Distribution]:
        found = [self._read(folder) for folder in self.path.glob("lib/*/site-packages/*.dist-info")]
        found += [self._read_egg(link) for link in self.path.glob("lib/*/site-packages/*.egg-link")]
        return {package.name: package for package in found}

    def _read(self, folder: Path) -> Distribution:
        name, _, version = folder.stem.partition("-")
        header = text_on_disk(folder / "METADATA").partition("\n\n")[0]
        origin = json_on_disk(folder / "direct_url.json")
        source = unquote(str(origin.get("url")).removeprefix("file://"))
        return Distribution(
            canonical(name),
            version,
            [parse(text) for text in re.findall(r"(?m)^Requires-Dist: *(.+)", header)],
            [canonical(extra) for extra in re.findall(r"(?m)^Provides-Extra: *(\S+)", header)],
            self._from_root(source) if "dir_info" in origin else None,
            bool(table(origin, "dir_info").get("editable")),
            folder.stat().st_mtime,
        )

    def _read_egg(self, link: Path) -> Distribution:
        """Read what `setup.py develop` installed, which older versions of pip run for `-e`."""
        source, _, project = text_on_disk(link).partition("\n")
        requires, extras, marker = [], [], ""
        for file in Path(source).glob("*.egg-info/requires.txt"):
            for line in filter(None, text_on_disk(file).splitlines()):
                if line.startswith("["):
                    extra, _, condition = line.strip("[]").partition(":")
                    conditions = []
                    if extra:
                        extras.append(canonical(extra))
                        conditions.append(f"(extra == {extra!r})")
                    if condition:
                        conditions.append(f"({condition})")
                    marker = " and ".join(conditions)
                else:
                    requires.append(parse(line)._replace(marker=marker))
        folder = self._from_root(f"{source}/{project.strip()}")
        return Distribution(canonical(link.stem), "", requires, extras, folder, True, link.stat().st_mtime)

    def _from_root(self, source: str) -> str | None:
        path = Path(source).resolve()
        return join("", str(path.relative_to(self._root))) if path.is_relative_to(self._root) else None

    def from_folder(self, folder: str) -> Distribution | None:
        """Return the package that was installed from this folder of the project."""
        return next((package for package in self.installed.values() if package.folder == folder), None)

    def find(self, requirement: Requirement) -> Distribution | None:
        if requirement.folder is not None:
            return self.from_folder(requirement.folder)
        return self.installed.get(requirement.name)

    def applicable(self, requirements: Iterable[Requirement], extra: str = "") -> list[Requirement]:
        """Return the requirements whose markers hold in this environment, without the markers."""
        return [
            requirement._replace(marker="")
            for requirement in requirements
            if applies(requirement.marker, self.python_version, extra)
        ]

    def for_extra(self, package: Distribution, extra: str) -> list[Requirement]:
        """Return what the extra adds to the package's requirements."""
        always = self.applicable(package.requires)
        return [need for need in self.applicable(package.requires, extra) if need not in always]

    def has(self, requirement: Requirement) -> bool:
        """Say whether the package is installed with its extras, in any version."""
        if not (package := self.find(requirement)):
            return False
        return all(self.find(need) for extra in requirement.extras for need in self.for_extra(package, extra))

    def has_other_version(self, requirement: Requirement) -> bool:
        """Say whether the requirement is pinned, and another version is installed."""
        package = self.find(requirement)
        return bool(package and requirement.pin and not is_same_version(package.version, requirement.pin))

    def reached_from(self, requirements: Iterable[Requirement], stop_at: Collection[str] = ()) -> set[str]:
        """Return the installed packages that these need, directly or not, without going past `stop_at`."""
        seen: set[tuple[str, str]] = set()
        waiting = self.applicable(requirements)
        for requirement in waiting:
            if package := self.find(requirement):
                for extra in ("", *requirement.extras):
                    if (package.name, extra) not in seen and package.name not in stop_at:
                        waiting += self.applicable(package.requires, extra)
                    seen.add((package.name, extra))
        return {name for name, _ in seen}


def is_same_version(one: str, other: str) -> bool:
    """Compare two versions by their release numbers alone, since the rest has many spellings."""

    def release(version: str) -> list[int]:
        numbers = re.match(r"v?([\d.]*)", version.rpartition("!")[2])
        return [*map(int, re.findall(r"\d+", numbers[1] if numbers else "")), 0, 0, 0, 0, 0][:5]

    return release(one) == release(other)


def flatten(lists: RequirementLists, sources: Iterable[Source]) -> list[Requirement]:
    """Return the requirements of these lists as one list."""
    return [requirement for source in sources for requirement in lists.get(source, [])]


def lists_in_use(
    venv: Venv, old: RequirementLists, new: RequirementLists, is_default: Callable[[Source], bool]
) -> set[Source]:
    """Return the extras, groups and files, old or new, that the user has installed or would expect."""

    def known(lists: RequirementLists, source: Source) -> list[Requirement]:
        return [
            need for need in venv.applicable(lists.get(source, [])) if need.name or need.folder is not None
        ]

    def are_installed(needs: list[Requirement]) -> bool:
        return bool(needs) and all(venv.has(need) and not venv.has_other_version(need) for need in needs)

    chosen = {source for source in old if are_installed(known(old, source))}
    chosen |= {source for source in old if source.kind == "main" and venv.from_folder(source.folder)}
    chosen |= {source for source in {*old, *new} if source.kind in ("main", "file") and is_default(source)}
    # An environment that has fallen behind has only a part of such a list.
    explained = venv.reached_from(flatten(old, chosen))
    for source in old.keys() - chosen:
        is_usual = (
            is_default(source) or _is_for_development(source) or name_of(source.name) == "requirements.txt"
        )
        own = [need for need in known(old, source) if need.name not in explained]
        if is_usual and not is_side_project(source.folder) and any(map(venv.has, own)):
            chosen.add(source)

    # A list that is new, or was empty, counts if it is a usual one or takes over from one that is gone.
    folders = {source.folder for source in chosen}
    moved = {need.name for need in flatten(old, chosen - new.keys())}
    for source in new.keys() - chosen:
        takes_over = any(need.name in moved for need in new[source]) and not is_side_project(source.folder)
        is_usual = is_default(source) or (_is_for_development(source) and source.folder in folders)
        if not known(old, source) and (takes_over or is_usual):
            chosen.add(source)
    return chosen


def unneeded_packages(
    venv: Venv, before: list[Requirement], after: list[Requirement], changed: Collection[str]
) -> list[str]:
    """Return the packages that were there for `before`, and that `after` may not need.

    What a changed package needs is known only once it is installed. So its dependencies are all named here,
    and a second install brings back those that it still has. Packages that the user added by hand stay.
    """
    were_needed = venv.reached_from(before)
    by_hand = [Requirement(name) for name in venv.installed.keys() - were_needed]
    unchanged = {(need.name, need.extras, need.version) for need in before}
    altered = [need for need in after if (need.name, need.extras, need.version) not in unchanged]
    replaced = {package.name for need in altered if (package := venv.find(need))}
    still_needed = venv.reached_from(after, stop_at={*changed, *replaced})
    still_needed |= venv.reached_from(by_hand, stop_at=changed)
    return sorted(were_needed - still_needed - SEEDS)


def _is_for_development(source: Source) -> bool:
    return not {"dev", "test", "tests", "testing"}.isdisjoint(re.split(r"[-_.]", name_of(source.name)))
