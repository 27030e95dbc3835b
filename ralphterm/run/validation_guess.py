"""Guesses a repository's test commands from its files: one for each language of each project."""

import fnmatch
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import Objects
from ralphterm.state.documents import FoundCommand
from ralphterm.workspace.packages.manifests import (
    Tree,
    is_data_folder,
    is_side_project,
    join,
    name_of,
    parent,
    relative,
    text_on_disk,
    upward,
)
from ralphterm.workspace.packages.venv import venv_in


class _Sign(NamedTuple):
    """A file that points to a test command."""

    glob: str
    command: str
    # A pattern that the file must hold.
    content: str = ""


# These stand for everything in their folder.
_TARGETS = (
    _Sign("Makefile", "make test", r"^test *:"),
    _Sign("Makefile", "make check", r"^check *:"),
    _Sign("justfile", "just test", r"^test\b.*:"),
)
# By the endings of each language's files. The first sign that fits is taken. Python has rules of its own.
_SIGNS = {
    r"[cm]?[jt]sx?": (_Sign("package.json", "npm test", r'"test" *: *"(?!echo \\"Error)'),),
    "rs": (_Sign("Cargo.toml", "cargo test"),),
    "go": (_Sign("go.mod", "go test ./..."),),
    "py": (),
    "java|kt|scala|groovy": (_Sign("gradlew", "./gradlew test"), _Sign("pom.xml", "mvn test")),
    "exs?": (_Sign("mix.exs", "mix test"),),
    "rb": (_Sign(".rspec", "bundle exec rspec"), _Sign("Rakefile", "bundle exec rake test")),
    "swift": (_Sign("Package.swift", "swift test"),),
    "php": (_Sign("composer.json", "composer test", r'"test" *:'),),
    "[cf]s": (_Sign("*.sln", "dotnet test"),),
}
_PYTEST_FILES = {"pytest.ini", "conftest.py"}
_PYTHON_PACKAGES = {"pyproject.toml", "setup.py", "setup.cfg"}
_PYTHON_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|Pipfile|manage\.py|[^/]*requirements[^/]*\.txt"
    r"|requirements/[^/]+"
)
PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_RUBY_TEST = re.compile(r"(test|spec)/.*\.rb")
_DJANGO = "python3 manage.py test"
# By the folder in which unittest starts to look.
_UNITTEST = {
    "": "python3 -m unittest",
    "tests": "python3 -m unittest discover -s tests",
    "test": "python3 -m unittest discover -s test",
}
_PYTHON_RUNNERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}
_PYTHON_COMMANDS = ("pytest", _DJANGO, *_UNITTEST.values())
# A lock file says which tool the project is run with.
_TOOLS = {
    "npm test": {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"},
    **{
        command: {lock: f"{runner} run {command}" for lock, runner in _PYTHON_RUNNERS.items()}
        for command in _PYTHON_COMMANDS
    },
}
_WITHOUT_TOOL = {each: command for command, tools in _TOOLS.items() for each in tools.values()}
# Every command that can be guessed, without its tool, and the endings of the files that it tests.
_ENDINGS = {
    **{sign.command: r"\w+" for sign in _TARGETS},
    **{sign.command: endings for endings, signs in _SIGNS.items() for sign in signs},
    **dict.fromkeys((*_PYTHON_COMMANDS, "tox"), "py"),
}


class Guess(NamedTuple):
    """The test commands for one set of files."""

    commands: list[FoundCommand]
    # Whether there is only a Python or Ruby project with no tests, or nothing at all.
    is_weak: bool


def guess_in_tree(objects: Objects, tree: str, cwd: str) -> Guess:
    """Return the test commands of the folder `cwd`, or else those of the root."""
    files = Tree(objects, tree)
    return _guess(files.paths, files.text, cwd)


def moved_folder(objects: Objects, base: str, tree: str, folder: str) -> str | None:
    """Return the new folder to which most of this folder's files have moved since `base`, if there is one."""
    places: Counter[str] = Counter()
    for new, old in objects.renames(base, tree).items():
        if old.startswith(f"{folder}/") and new.endswith(rest := old.removeprefix(folder)):
            places[new.removesuffix(rest)] += 1
    total = sum(path.startswith(f"{folder}/") for path in Tree(objects, base).paths)
    most = (place for place, count in places.items() if 2 * count > total)
    return next((place for place in most if not objects.names_in(base, place)), None)


def commands_on_disk(checkout: Checkout, cwd: Path) -> list[str]:
    """Return the test commands for the checkout's files, as they are typed in `cwd`."""
    root, folder = checkout.root, checkout.inside(cwd) or "."
    paths = set(checkout.git.fields("ls-files", "-z"))
    # A new project's files may not be added yet. An untracked subfolder is in no working copy.
    for each in {"", "tests", join(folder, ""), join(folder, "tests")}:
        paths |= {join(each, path.name) for path in (root / each).glob("*") if path.is_file()}
    found = _guess(sorted(paths), lambda path: text_on_disk(root / path), folder).commands
    return list(filter(None, (command_line(each, root, folder) for each in sorted(found, key=running_order))))


def command_line(found: FoundCommand, root: Path, cwd: str = ".") -> str | None:
    """Return the command as it is typed in the folder `cwd`.

    Return None for one that is never guessed, since a stored one may come from another clone.
    """
    if without_tool(found).command not in _ENDINGS or {"", ".."} & set(found.folder.split("/")):
        return None
    command = found.command
    program, space, arguments = command.partition(" ")
    if program in ("pytest", "tox", "python3"):
        # Named by its path, it runs whether or not the environment is active.
        for folder in upward(join(found.folder, "")):
            if path := in_own_environment(program, root / folder):
                command = shlex.quote(relative(join(folder, path), found.folder)) + space + arguments
                break
    if found.folder == cwd:
        return command
    place = relative(found.folder, cwd)
    return f"cd {shlex.quote(f'./{place}' if place.startswith('-') else place)} && {command}"


def running_order(found: FoundCommand) -> tuple[str, str]:
    """Return the key by which found commands are sorted."""
    return found.folder, found.command


def without_tool(found: FoundCommand) -> FoundCommand:
    """Return the command as it is with no lock file, so that `pnpm test` and `npm test` compare equal."""
    return FoundCommand(folder=found.folder, command=_WITHOUT_TOOL.get(found.command, found.command))


def files_of(found: FoundCommand, paths: Iterable[str]) -> list[str]:
    """Return the paths that are in the command's folder and language."""
    prefix = "" if found.folder == "." else f"{found.folder}/"
    ending = re.compile(rf"\.({_ENDINGS[without_tool(found).command]})$")
    return [path for path in paths if path.startswith(prefix) and ending.search(path)]


def in_own_environment(command: str, root: Path) -> str | None:
    """Return the path of the command's program in the repository's virtual environment, if there."""
    program = command.strip().partition(" ")[0]
    # One that conda made has no pyvenv.cfg, and is known only by a usual name.
    folders = filter(None, (root / ".venv", root / "venv", venv_in(root)))
    paths = (f"{folder.name}/bin/{program}" for folder in folders)
    return next((path for path in paths if os.path.isfile(root / path)), None)


class _Folder:
    """A folder that may be a project. Its `paths` start inside it, and those for `read` at the root."""

    def __init__(self, path: str, paths: Sequence[str], read: Callable[[str], str]) -> None:
        self.path, self._paths, self._read = path, paths, read
        self.names = {each for each in paths if "/" not in each}

    def subfolders(self) -> Iterator["_Folder"]:
        """Yield the folders directly inside, apart from hidden ones, docs, examples, tests and data."""
        inner: defaultdict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            name, _, rest = path.partition("/")
            if rest:
                inner[name].append(rest)
        for name in sorted(inner):
            if not (name.startswith(".") or is_side_project(name)):
                yield _Folder(join(self.path, name), inner[name], self._read)

    def first_fit(self, signs: Iterable[_Sign]) -> str | None:
        """Return the command of the first sign that the folder has."""
        for glob, command, content in signs:
            if fnmatch.filter(self.names, glob) and (
                not content or re.search(content, self._text(glob), re.M)
            ):
                return command
        return None

    def by_language(self) -> dict[str, str]:
        """Return a command for each language that has a project here.

        A Rakefile or a pyproject.toml needs tests too, since it may only set up a tool.
        """
        found = {endings: self.first_fit(signs) for endings, signs in _SIGNS.items()}
        found["py"] = self._python_command()
        if not any(map(_RUBY_TEST.fullmatch, self._paths)):
            found["rb"] = None
        return {endings: command for endings, command in found.items() if command}

    def for_future_tests(self) -> str | None:
        """Return the command of a Python or Ruby project that has no tests yet."""
        if self.names & _PYTHON_PACKAGES:
            return "pytest"
        return "tox" if "tox.ini" in self.names else self.first_fit(_SIGNS["rb"])

    def _python_command(self) -> str | None:
        manifests = self._python_manifests()
        settings = "\n".join(map(self._text, manifests))
        if self.names & _PYTEST_FILES or re.search(r"\[tool[.:]pytest", settings):
            return "pytest"
        if "manage.py" in self.names and "django" in settings.lower():
            return "pytest" if re.search("pytest[-_]django", settings) else _DJANGO
        tests = self._python_tests()
        if not (tests and (manifests or fnmatch.filter(tests, "tests/*"))):
            return None
        if "tox.ini" in self.names and not self.names & _PYTHON_PACKAGES:
            return "tox"
        uses_pytest = "pytest" in settings or any(name_of(path) == "conftest.py" for path in self._paths)
        return "pytest" if uses_pytest else self._unittest_command(tests) or "pytest"

    def _python_manifests(self) -> list[str]:
        return list(filter(_PYTHON_MANIFEST.fullmatch, self._paths))

    def _python_tests(self) -> list[str]:
        """Return the files of tests, apart from those of examples, data and projects in subfolders."""
        tests = [path for path in self._paths if path.endswith(".py") and PYTHON_TEST.search(path)]
        if not tests:
            return []
        own = {name_of(each.path) for each in self.subfolders() if not each._python_manifests()}
        own |= {"", "test", "tests"}
        return [path for path in tests if parent(path).partition("/")[0] in own and not is_data_folder(path)]

    def _unittest_command(self, tests: Sequence[str]) -> str | None:
        """Return the unittest command that runs all of these tests, if one does."""
        for path in tests:
            text = self._text(path)
            # unittest would pass without running a plain function or class.
            is_for_pytest = re.search(r"pytest|^(async )?def test|^class Test\w*:", text, re.M)
            if is_for_pytest or "TestCase" not in text or not name_of(path).startswith("test"):
                return None
        packages = {parent(path) for path in self._paths if path.endswith("/__init__.py")}
        # It looks only in the folder that it starts in, and in the packages below that.
        starts = {next(each for each in upward(parent(path)) if each not in packages) for path in tests}
        return _UNITTEST.get(starts.pop()) if len(starts) == 1 else None

    def _text(self, path: str) -> str:
        return self._read(join(self.path, path))


def _guess(paths: Sequence[str], read: Callable[[str], str], cwd: str) -> Guess:
    root = _Folder("", paths, read)
    tops = [root]
    if cwd != ".":
        inner = [path.removeprefix(f"{cwd}/") for path in paths if path.startswith(f"{cwd}/")]
        tops.insert(0, _Folder(cwd, inner, read))
    for top in tops:
        commands = _commands_in(top)
        is_weak = not commands
        if is_weak and (command := top.for_future_tests()):
            commands = [(top, command)]
        if commands:
            found = [
                FoundCommand(folder=folder.path or ".", command=_with_tool(command, folder, top))
                for folder, command in commands
            ]
            return Guess(found, is_weak)
    return Guess([], is_weak=True)


def _commands_in(top: _Folder) -> list[tuple[_Folder, str]]:
    """Return the folder's commands, and those of its subfolders in other languages."""
    if target := top.first_fit(_TARGETS):
        return [(top, target)]
    own = top.by_language()
    found = [(top, command) for command in own.values()]
    for folder in top.subfolders():
        others = [command for endings, command in folder.by_language().items() if endings not in own]
        if (others or not own) and (target := folder.first_fit(_TARGETS)):
            others = [target]
        found += [(folder, command) for command in others]
    return found


def _with_tool(command: str, *folders: _Folder) -> str:
    """Return the command as it is run with the tool of the first of these folders that has a lock file."""
    tools = _TOOLS.get(command, {})
    return next((tools[lock] for folder in folders for lock in tools if lock in folder.names), command)
