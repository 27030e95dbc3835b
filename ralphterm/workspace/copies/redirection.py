"""Points the variables and commands of a working copy at the copy, so that they never test the checkout."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.files import COPY_PREFIX, replace_path, rmtree
from ralphterm.git.checkout import OWN_FOLDER
from ralphterm.text import one_line
from ralphterm.workspace.copies.python_hook import sitecustomize as hook
from ralphterm.workspace.copies.relays import installs_from, make_relays
from ralphterm.workspace.packages.node import yarn_1_variables

_HOOK_VARIABLE = "RALPHTERM_REDIRECT_HOOK"
_RELAYS_VARIABLE = "RALPHTERM_REDIRECT_RELAYS"
_PROGRAM_PATH = re.compile(r"""(?<![^\s;&|(=])(/[^\s"';&|)]+/bin)/[^\s"';&|)/]+""")
# An assignment at the start of a command, and the value if that is empty.
_SETS_PYTHONPATH = re.compile(
    r"""((?:^|[;&|(\n])\s*(?:(?:env|export|then|do|time|\w+=\S*)\s+)*PYTHONPATH=)((?:""|'')?(?![^\s;&|)]))?"""
)
# These say where the user is, or where ralphterm and git find their own files.
_UNCHANGED_VARIABLES = re.compile(r"HOME|TMPDIR|SHELL|_|(XDG|GIT|RALPHTERM)_\w+")
_CARGO_FOLDERS = {"target-dir": "CARGO_TARGET_DIR", "build-dir": "CARGO_BUILD_BUILD_DIR"}
_TOX_CONFIGS = ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml")
# A place for tox's environments that may be outside the project.
_SHARED_TOX_FOLDER = re.compile(
    rb"""(?m)^\s*(?:toxworkdir|work_dir)\s*=\s*["']?(?:[/~]|\{ ?(?!tox)|.*\.\.)"""
)


def environments_pointed_at_copies(folder: Path, env: Mapping[str, str]) -> list[Path]:
    """Return the Python environments on PATH that have a package installed from a working copy.

    An agent's `pip install -e .` can point an environment of the user's at a copy that is about to go.
    """
    programs = map(Path, filter(os.path.isabs, dict.fromkeys(env.get("PATH", "").split(":"))))
    copies = f"{folder}/{COPY_PREFIX}"
    return [each.parent for each in programs if installs_from(each, lambda path: path.startswith(copies))]


class Redirection:
    """Rewrites the checkout's paths to those of the copy at `root`. Its relays go into `scratch`."""

    def __init__(self, checkout: Path, root: Path, scratch: Path) -> None:
        self._checkout = checkout
        self._root = root
        self._places = {hook.CHECKOUT_VARIABLE: str(checkout), hook.WORKSPACE_VARIABLE: str(root)}
        # The relays of a `bin` folder are at its own path below this one.
        self._relays = scratch / "relays"

    def variables(self, env: Mapping[str, str], commands: Sequence[str]) -> dict[str, str]:
        """Return the environment for the copy, and write the relays that it and the `commands` need."""
        redirected = {
            name: value if _UNCHANGED_VARIABLES.fullmatch(name) else self._moved_value(value)
            for name, value in env.items()
        }
        if "TOX_WORK_DIR" in env or self._shares_tox_environments():
            # tox keeps the hook from its environments, so they must be the copy's own.
            redirected["TOX_WORK_DIR"] = str(self._root / OWN_FOLDER / "tox")
        for setting, variable in _CARGO_FOLDERS.items():
            if self._is_shared(next(self._cargo_folders(setting, redirected), "")):
                # cargo goes by file times, so it would take another copy's build for this one's.
                redirected[variable] = str(self._root / OWN_FOLDER / "target")
        if self._is_shared(redirected.get("UV_PROJECT_ENVIRONMENT", "")):
            # `uv run` would install the copy into the user's environment.
            redirected["UV_PROJECT_ENVIRONMENT"] = str(self._root / OWN_FOLDER / "venv")
        if self._has_yarn_neighbours():
            redirected |= yarn_1_variables(redirected)
        return self._with_relays(self._with_hook(redirected), commands)

    def command(self, command: str, env: Mapping[str, str]) -> str:
        """Return the command with the copy's paths in place of the checkout's."""
        for path in _absolute_paths(command):
            if in_copy := self._in_copy(path):
                command = replace_path(command, Path(path), in_copy)
        return _keep_redirection(command, env)

    def refuse_named_paths(self, commands: Sequence[str], is_tracked: Callable[[str], object]) -> None:
        """Refuse a command that names the checkout, or a tracked file in it, by its absolute path."""
        for command in commands:
            for path in _absolute_paths(command):
                in_copy = self._in_copy(path)
                if in_copy and (in_copy == self._root or is_tracked(str(in_copy.relative_to(self._root)))):
                    raise Refusal(
                        f"The command `{one_line(command, 80)}` names {path}, "
                        "so it would test your checkout and not the task's work.",
                        "Write that path relative to the repository.",
                    )

    def _moved_value(self, value: str) -> str:
        """Return a variable's value with the copy's paths.

        That holds even for a path that the copy lacks, since the checkout's may be built from other code.
        """
        entries = ":".join(self._moved_path(entry) for entry in value.split(":"))
        # As in the URL of a SQLite file.
        return entries if entries.startswith("/") else replace_path(entries, self._checkout, self._root)

    def _moved_path(self, path: str) -> str:
        if not (in_copy := self._in_copy(path)):
            return path
        return f"{in_copy}/" if path.endswith("/") else str(in_copy)

    def _is_shared(self, place: str) -> bool:
        """Say whether this path lies outside the copy."""
        return not Path(os.path.normpath(self._root / place)).is_relative_to(self._root)

    def _cargo_folders(self, setting: str, env: Mapping[str, str]) -> Iterator[str]:
        """Yield the values of one of Cargo's `[build]` settings, the one that counts first."""
        names = _CARGO_FOLDERS[setting], f"CARGO_BUILD_{setting.upper().replace('-', '_')}"
        yield from filter(None, map(env.get, names))
        home = Path(env.get("CARGO_HOME") or f"{env.get('HOME')}/.cargo")
        for folder in (*(each / ".cargo" for each in (self._root, *self._root.parents)), home):
            for name in ("config", "config.toml"):
                with suppress(OSError, ValueError, KeyError, TypeError):
                    yield str(folder.parent / tomllib.loads((folder / name).read_text())["build"][setting])

    def _with_hook(self, env: Mapping[str, str]) -> dict[str, str]:
        search_path = ":".join(filter(None, (hook.FOLDER, env.get("PYTHONPATH"))))
        return {**env, **self._places, "PYTHONPATH": search_path, _HOOK_VARIABLE: hook.FOLDER}

    def _with_relays(self, env: dict[str, str], commands: Sequence[str]) -> dict[str, str]:
        rmtree(self._relays, ignore_errors=True)
        entries = env.get("PATH", "").split(":")
        named = (*entries, *_PROGRAM_PATH.findall("\n".join(commands)))
        relays = {
            programs: f"{self._relays}{programs}"
            for programs in map(os.path.normpath, filter(os.path.isabs, named))
            if os.path.isdir(programs) and installs_from(Path(programs), self._in_copy)
        }
        for programs, folder in relays.items():
            make_relays(Path(programs), Path(folder), self._places)
        if relays:
            pairs = ((relays.get(os.path.normpath(entry), entry), entry) for entry in entries)
            env["PATH"] = ":".join(dict.fromkeys(chain.from_iterable(pairs)))
        return env | {_RELAYS_VARIABLE: str(self._relays)}

    def _has_yarn_neighbours(self) -> bool:
        """Say whether the project takes a package from a folder beside it with Yarn 1."""
        lock = self._root / "yarn.lock"
        text = lock.read_bytes() if lock.is_file() else b""
        return b"# yarn lockfile v1" in text and re.search(rb"@(file:)?\.\./", text) is not None

    def _shares_tox_environments(self) -> bool:
        configs = (self._root / name for name in _TOX_CONFIGS)
        return any(path.is_file() and _SHARED_TOX_FOLDER.search(path.read_bytes()) for path in configs)

    def _in_copy(self, path: str) -> Path | None:
        """Return the copy's counterpart of a path in the checkout, or None for any other path."""
        places = str(self._checkout), str(self._root)
        if in_copy := hook.twin_of(path, *places):
            return Path(in_copy)
        # `.venv/bin/python` is a link that leaves the checkout.
        folder, name = os.path.split(os.path.normpath(path))
        if name in (".git", OWN_FOLDER):
            return None
        in_copy = hook.twin_of(folder, *places)
        return Path(in_copy, name) if in_copy else None


def _keep_redirection(command: str, env: Mapping[str, str]) -> str:
    """Rewrite a command that would lose the start-up hook.

    `PYTHONPATH=. pytest` takes the hook off the path, and a program's full path bypasses its relay.
    """
    if _RELAYS_VARIABLE not in env:
        return command

    def through_relay(found: re.Match[str]) -> str:
        has_relay = os.path.isfile(env[_RELAYS_VARIABLE] + found[0])
        return f'"${_RELAYS_VARIABLE}"{found[0]}' if has_relay else found[0]

    def with_hook(found: re.Match[str]) -> str:
        separator = ":" if found[2] is None else ""
        return f'{found[1]}"${_HOOK_VARIABLE}"{separator}'

    return _SETS_PYTHONPATH.sub(with_hook, _PROGRAM_PATH.sub(through_relay, command))


def _absolute_paths(command: str) -> list[str]:
    quoted = re.findall(r"""["'](/[^"']+)["']""", command)
    return [*quoted, *re.findall(r"""(?<![\w.}])/[^\s"';:&|)]+""", command)]
