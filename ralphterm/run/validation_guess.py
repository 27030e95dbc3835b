"""Guesses a repository's test command from its files."""

import fnmatch
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from ralphterm.git.objects import Objects
from ralphterm.state.documents import FoundCommand
from ralphterm.workspace.packages.manifests import join, relative

# A file, what it must hold, and the command. The first that fits is taken.
_SIGNS = (
    ("Makefile", r"^test *:", "make test"),
    ("Makefile", r"^check *:", "make check"),
    ("justfile", r"^test\b.*:", "just test"),
    ("package.json", r'"test" *: *"(?!echo \\"Error)', "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    *(
        (name, "", "pytest")
        for name in ("pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "setup.cfg")
    ),
    ("tox.ini", "", "tox"),
    ("gradlew", "", "./gradlew test"),
    ("pom.xml", "", "mvn test"),
    ("mix.exs", "", "mix test"),
    (".rspec", "", "bundle exec rspec"),
    ("Rakefile", "", "bundle exec rake test"),
    ("Package.swift", "", "swift test"),
    ("composer.json", r'"test" *:', "composer test"),
    ("*.sln", "", "dotnet test"),
    ("tests/test_*.py", "", "pytest"),
)
# A lock file says which tool the project is run with.
_TOOLS = {
    "npm test": {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"},
    "pytest": {
        "uv.lock": "uv run pytest",
        "poetry.lock": "poetry run pytest",
        "pdm.lock": "pdm run pytest",
        "Pipfile.lock": "pipenv run pytest",
    },
}
_KNOWN = {
    *(command for _, _, command in _SIGNS),
    *(each for tools in _TOOLS.values() for each in tools.values()),
}


def suggest_validation(*folders: Path) -> str | None:
    """Return the likely test command of the first folder that has one."""
    return next(filter(None, map(_guess_on_disk, folders)), None)


def guess_on_disk(root: Path, cwd: str) -> FoundCommand | None:
    """Return the test command of the folder `cwd`, or else of the root."""
    return _first_guess(cwd, lambda folder: _guess_on_disk(root / folder))


def guess_in_tree(objects: Objects, tree: str, cwd: str) -> FoundCommand | None:
    """Return the same as `guess_on_disk`, for the files of a tree."""

    def guess(folder: str) -> str | None:
        def read(path: str) -> bytes:
            return objects.content(objects.lookup(tree, join(folder, path)))

        return _guess(lambda inner: objects.names_in(tree, join(folder, inner)), read)

    return _first_guess(cwd, guess)


def command_line(found: FoundCommand, root: Path, cwd: str = ".") -> str | None:
    """Return the command as it is typed in the folder `cwd`.

    Return None for one that is never guessed, since a stored one may come from another clone.
    """
    if found.command not in _KNOWN:
        return None
    command = found.command
    if command in ("pytest", "tox"):
        # Named by its path, it runs whether or not the environment is active.
        command = in_own_environment(command, root / found.folder) or command
    return command if found.folder == cwd else f"cd {shlex.quote(relative(found.folder, cwd))} && {command}"


def in_own_environment(command: str, root: Path) -> str | None:
    """Return the path of the command's program in the repository's virtual environment, if there."""
    program = command.strip().partition(" ")[0]
    paths = (f"{folder}/bin/{program}" for folder in (".venv", "venv"))
    return next((path for path in paths if os.path.isfile(root / path)), None)


def _first_guess(cwd: str, guess: Callable[[str], str | None]) -> FoundCommand | None:
    found = ((folder, guess(folder)) for folder in dict.fromkeys((cwd, ".")))
    return next((FoundCommand(folder=folder, command=command) for folder, command in found if command), None)


def _guess_on_disk(folder: Path) -> str | None:
    def names_in(inner: str) -> list[str]:
        return [path.name for path in (folder / inner).glob("*") if path.is_file()]

    return _guess(names_in, lambda path: (folder / path).read_bytes())


def _guess(names_in: Callable[[str], list[str]], read: Callable[[str], bytes]) -> str | None:
    names = {folder: names_in(folder) for folder in ("", "tests")}
    for glob, content, command in _SIGNS:
        folder, _, name = glob.rpartition("/")
        if fnmatch.filter(names[folder], name) and (
            not content or re.search(content.encode(), read(glob), re.M)
        ):
            tools = _TOOLS.get(command, {})
            return next((tool for lock, tool in tools.items() if lock in names[""]), command)
    return None
