"""Reads manifests from a git tree, and defines what each toolchain is asked and answers."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ralphterm.errors import RalphtermError
from ralphterm.git.objects import SYMLINK, Objects
from ralphterm.process.environment import find_program

Table = dict[str, Any]

# Manifests in these folders are data, or someone else's.
_DATA_FOLDERS = {
    "fixture",
    "fixtures",
    "__fixtures__",
    "__mocks__",
    "testdata",
    "test-data",
    "test_data",
    "node_modules",
    "site-packages",
    "third_party",
    "vendor",
}
# Projects in these are often not installed at all.
_SIDE_FOLDERS = {
    "doc",
    "docs",
    "example",
    "examples",
    "samples",
    "template",
    "templates",
    "test",
    "tests",
    "__tests__",
    "spec",
}

_SETUP = "Set `workspace.setup` to a command that installs the packages inside the working copy"


class Tree:
    """The files of a git tree, read as text or as parsed manifests."""

    def __init__(self, objects: Objects, oid: str) -> None:
        self.objects = objects
        self.oid = objects.tree_of(oid)
        self._tables: dict[str, Table | None] = {}

    def has(self, path: str) -> bool:
        return self.objects.lookup(self.oid, path) is not None

    def text(self, path: str) -> str:
        entry = self.objects.lookup(self.oid, path)
        if entry and entry.mode == SYMLINK:
            target = self.objects.content(entry).decode(errors="replace")
            entry = self.objects.lookup(self.oid, join(parent(path), target))
        content = self.objects.content(entry)
        # PowerShell's `pip freeze > requirements.txt` writes UTF-16.
        encoding = "utf-16" if content.startswith(b"\xff\xfe") else "utf-8-sig"
        return content.decode(encoding, errors="replace").replace("\r\n", "\n")

    def table(self, path: str, *keys: str) -> Table:
        """Return a JSON or TOML file, or the table under these keys in it. It is empty if there is none."""
        return table(self._parsed(path), *keys)

    def part(self, path: str, keys: Iterable[str]) -> object:
        """Return what the file has under these dotted keys, to compare with another version of it."""
        if not self.has(path):
            return None
        if self._parsed(path) is None:
            return self.text(path)
        found = {}
        for key in keys:
            *tables, name = key.split(".")
            found[key] = self.table(path, *tables).get(name)
        return {key: value for key, value in found.items() if value not in (None, {}, [])}

    def changed_since(self, old: "Tree") -> Iterable[str]:
        return self.objects.changes(old.oid, self.oid)

    @cached_property
    def paths(self) -> list[str]:
        """The path of every file. Listing them starts a git process."""
        return list(self.objects.git.fields("ls-tree", "-r", "-z", "--name-only", self.oid))

    def folders_with(self, *names: str) -> list[str]:
        """Return the folders that have a file with one of these names."""
        return sorted(
            {parent(path) for path in self.paths if path.endswith(names) and name_of(path) in names}
        )

    def _parsed(self, path: str) -> Table | None:
        if path not in self._tables:
            self._tables[path] = _parse(path, self.text(path))
        return self._tables[path]


def table(value: object, *keys: str) -> Table:
    """Return the table under these keys, or an empty one if something else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def strings(value: object) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)]


def text_on_disk(path: Path) -> str:
    """Return a file's text, which is empty if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def json_on_disk(path: Path) -> Table:
    return _parse(".json", text_on_disk(path)) or {}


def join(folder: str, path: str) -> str:
    """Join two paths into one from the root, which itself is the empty string."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def upward(folder: str) -> Iterator[str]:
    """Yield the folder, then each one above it."""
    yield folder
    while folder:
        yield (folder := parent(folder))


def is_data_folder(folder: str) -> bool:
    """Say whether the folder lies in one for fixtures or for other people's code."""
    return not _DATA_FOLDERS.isdisjoint(folder.split("/"))


def is_side_project(folder: str) -> bool:
    """Say whether the folder lies in one for data, docs, examples or tests."""
    return is_data_folder(folder) or not _SIDE_FOLDERS.isdisjoint(folder.split("/"))


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Say whether a workspace's patterns take this folder in. One that starts with ! leaves folders out."""
    hits = [pattern for pattern in patterns if re.fullmatch(_regex(pattern.removeprefix("!")), f"{path}/")]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


# What a file says about installed packages, to compare between trees. None if it says nothing.
InstallInputs = Callable[[Tree, str], object]


class Install(NamedTuple):
    """A shell command that installs packages, and the folder to run it in."""

    # From the root, which itself is the empty string.
    folder: str
    command: str
    variables: Mapping[str, str] = {}
    # Tracked paths that the command may rewrite. A tracked vendor folder is one.
    lock_files: tuple[str, ...] = ()


class Project(NamedTuple):
    """A folder with manifests, and the tool that runs its code."""

    folder: str
    # "node" stands for all of Node's package managers, since the project's files tell them apart.
    tool: str


class NeedsSetup(RalphtermError):
    """The error for manifests and lock files whose packages only `workspace.setup` can install."""

    def __init__(self, cause: str, remedy: str, paths: Collection[str]) -> None:
        super().__init__(cause, remedy)
        self.paths = paths


@dataclass(frozen=True)
class InstallRequest:
    """The question to a toolchain: what to run at `root` to get the packages of `tree`.

    `root` has those of `installed_for` now. The task's work began at `base`.
    """

    installed_for: Tree
    tree: Tree
    base: Tree
    root: Path
    env: Mapping[str, str]
    # The folders of projects to install even if their manifests are unchanged.
    also: Collection[str] = ()
    # An environment outside the copy may have the project installed from here.
    checkout: Path | None = None
    # The commands are for a person to type in the checkout, so they are short and may install anywhere.
    for_user: bool = False
    # The projects to install that have no packages at `root` yet.
    first: Collection[Project] = ()

    def is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root.resolve())

    def has_tool(self, name: str, folder: str) -> bool:
        return self.for_user or find_program(name, self.root / folder, self.env) is not None

    def require_tool(self, name: str, folder: str) -> None:
        if not self.has_tool(name, folder):
            raise RalphtermError(
                f"The packages of {_project_name(folder)} have to be installed, but `{name}` is not on PATH.",
                f"Install {name}, or put another command in `setup` under [workspace] in .ralphterm.toml.",
            )


def changed_files(install_inputs: InstallInputs, old: Tree, new: Tree) -> set[str]:
    """Return the files whose install inputs differ between the two trees."""
    return {path for path in new.changed_since(old) if install_inputs(old, path) != install_inputs(new, path)}


def outside_copy_error(folder: str, where: object, example: str, paths: Collection[str] = ()) -> NeedsSetup:
    """Return the error for packages that lie outside the copy. `example` would install them in it."""
    return NeedsSetup(
        f"The dependencies of {_project_name(folder)} changed, "
        f"but its packages lie outside the working copy, in {where}.",
        f"{_SETUP}, and have validation use those. {_setup_example(folder, example)}",
        paths,
    )


def chain_commands(commands: Iterable[str]) -> str:
    """Join the commands that are not empty with `&&`."""
    return " && ".join(command for command in commands if command)


def unknown_tool_error(path: str, example: str) -> NeedsSetup:
    """Return the error for a manifest of a package manager that ralphterm does not run."""
    return NeedsSetup(
        f"{path} changed, and ralphterm has no install command for it.",
        f"{_SETUP}. {_setup_example(parent(path), example)}",
        [path],
    )


def _parse(path: str, text: str) -> Table | None:
    """Parse JSON or TOML, as the path says. Return None if it is malformed."""
    is_json = path.endswith((".json", "Pipfile.lock"))
    try:
        return table(json.loads(text or "{}") if is_json else tomllib.loads(text))
    except (ValueError, RecursionError):
        return None


def _regex(pattern: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}

    def translated(found: re.Match[str]) -> str:
        if choices := found[1]:
            return f"(?:{'|'.join(map(re.escape, choices.split(',')))})"
        return wildcards.get(found[0]) or re.escape(found[0])

    return re.sub(r"\*\*/|\{([^{}]+)\}|.", translated, join("", pattern) + "/")


def _project_name(folder: str) -> str:
    return f"{folder}/" if folder else "the project"


def _setup_example(folder: str, command: str) -> str:
    if folder:
        # Setup commands start at the root.
        command = f"cd {shlex.quote(folder)} && {command}"
    setting = f"setup = [{json.dumps(command, ensure_ascii=False)}]"
    return f"For example, put `{setting}` under [workspace] in .ralphterm.toml."
