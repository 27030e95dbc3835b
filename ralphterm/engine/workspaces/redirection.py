"""Makes commands in a worktree use it. Pointed at the caller's checkout, they would pass on old code."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from ralphterm.engine.custody.site import Site
from ralphterm.engine.workspaces.python_hook import sitecustomize as hook
from ralphterm.engine.workspaces.relays import installs_from, make_relays
from ralphterm.engine.workspaces.workspace import FOLDER, LANE_PREFIX
from ralphterm.errors import Refusal
from ralphterm.text import one_line
from ralphterm.vcs.checkout import OWN_FOLDER

_HOOK_VARIABLE, _RELAYS_VARIABLE = "RALPHTERM_REDIRECT_HOOK", "RALPHTERM_REDIRECT_RELAYS"
_PROGRAM_PATH = re.compile(r"""(?<![^\s;&|(=])(/[^\s"';&|)]+/bin)/[^\s"';&|)/]+""")
# An assignment at the start of a command, and the value if that is empty.
_SETS_PYTHONPATH = re.compile(
    r"""((?:^|[;&|(\n])\s*(?:(?:env|export|then|do|time|\w+=\S*)\s+)*PYTHONPATH=)((?:""|'')?(?![^\s;&|)]))?"""
)
# Others, such as CONFIG_PATH, name one place.
_SEARCH_LIST = re.compile(
    r"[A-Z0-9]*PATH|\w*(LIBRARY|INCLUDE|PREFIX|MODULE|LOAD)_PATH|(NODE|GEM|LUA|PKG_CONFIG)_PATH|PERL5LIB|RUBYLIB"
)
_TOX_CONFIGS = ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml")
# A place for tox's environments that may be outside the project.
_SHARED_TOX_FOLDER = re.compile(
    rb"""(?m)^\s*(?:toxworkdir|work_dir)\s*=\s*["']?(?:[/~]|\{ ?(?!tox)|.*\.\.)"""
)


def keeping_redirection(command: str, env: Mapping[str, str]) -> str:
    """`PYTHONPATH=. pytest` would take the start-up hook off the path, and a full path passes the relay."""
    if _RELAYS_VARIABLE not in env:
        return command
    command = _PROGRAM_PATH.sub(
        lambda found: f'"${_RELAYS_VARIABLE}"' * os.path.isfile(env[_RELAYS_VARIABLE] + found[0]) + found[0],
        command,
    )
    return _SETS_PYTHONPATH.sub(
        lambda found: f'{found[1]}"${_HOOK_VARIABLE}"{":" * (found[2] is None)}', command
    )


def warn_of_installs_from_lanes(site: Site, env: Mapping[str, str]) -> None:
    """An agent's `pip install -e .` points the user's environment at a worktree that is about to go."""
    lanes = f"{(site.caller.root / FOLDER).resolve()}/{LANE_PREFIX}"
    for programs in filter(os.path.isabs, dict.fromkeys(env.get("PATH", "").split(":"))):
        if installs_from(Path(programs), lambda path: path.startswith(lanes)):
            site.warn(
                f"A package in {Path(programs).parent} was installed editable from a worktree of --jobs. "
                "Install it again from your checkout."
            )


class Redirection:
    def __init__(self, site: Site, away_from: Path | None = None) -> None:
        self._caller, self._worktree = away_from or site.caller.root, site.root
        self._places = {
            hook.CHECKOUT_VARIABLE: str(self._caller),
            hook.WORKSPACE_VARIABLE: str(self._worktree),
        }
        # The relays of a `bin` folder are at its own path below this one.
        self._relays = site.scratch / "relays"

    def variables(self, env: Mapping[str, str], commands: Sequence[str]) -> dict[str, str]:
        named = set(re.findall(r"\$\{?(\w+)", "\n".join(commands)))
        redirected = dict(env)
        for name, value in env.items():
            if _SEARCH_LIST.fullmatch(name) or (name.endswith("PATH") and ":" in value):
                redirected[name] = ":".join(
                    new for entry in value.split(":") for new in self._search_entries(entry)
                )
            elif name.endswith("PATH"):
                # Also if the worktree lacks it, since the checkout's may be built from old code.
                redirected[name] = str(self._twin(value) or value)
            elif name in named and (twin := self._twin(value)) and twin.exists():
                redirected[name] = str(twin)
        if "TOX_WORK_DIR" in env or self._shares_tox_environments():
            # tox keeps the hook from its environments, so they must be the worktree's own.
            redirected["TOX_WORK_DIR"] = str(self._worktree / OWN_FOLDER / "tox")
        return self._with_hook(redirected)

    def for_validation(self, env: Mapping[str, str], commands: Sequence[str]) -> dict[str, str]:
        """Refuses what cannot be redirected."""
        if commands:
            self._refuse_named_paths(commands)
            self._refuse_linked_packages()
        return self._with_relays(self.variables(env, commands), commands)

    def for_imports(self, env: Mapping[str, str], commands: Sequence[str]) -> dict[str, str]:
        return self._with_relays(self._with_hook(env), commands)

    def for_copy(self, env: Mapping[str, str]) -> dict[str, str]:
        """A copy lacks the reader's own tools and settings, so those stay within reach."""
        entries = (
            str(new) for entry in env.get("PATH", "").split(":") for new in (self._twin(entry), entry) if new
        )
        return self.for_imports({**env, "PATH": ":".join(entries)}, ())

    def _with_hook(self, env: Mapping[str, str]) -> dict[str, str]:
        search_path = ":".join(filter(None, (hook.FOLDER, env.get("PYTHONPATH"))))
        return {**env, **self._places, "PYTHONPATH": search_path, _HOOK_VARIABLE: hook.FOLDER}

    def _with_relays(self, env: dict[str, str], commands: Sequence[str]) -> dict[str, str]:
        shutil.rmtree(self._relays, ignore_errors=True)
        entries = env.get("PATH", "").split(":")
        named = (*entries, *_PROGRAM_PATH.findall("\n".join(commands)))
        relays = {
            programs: f"{self._relays}{programs}"
            for programs in map(os.path.normpath, filter(os.path.isabs, named))
            if os.path.isdir(programs) and installs_from(Path(programs), self._twin)
        }
        for programs, folder in relays.items():
            make_relays(Path(programs), Path(folder), self._places)
        if relays:
            pairs = ((relays.get(os.path.normpath(entry), entry), entry) for entry in entries)
            env["PATH"] = ":".join(dict.fromkeys(chain.from_iterable(pairs)))
        return env | {_RELAYS_VARIABLE: str(self._relays)}

    def _shares_tox_environments(self) -> bool:
        configs = (self._worktree / name for name in _TOX_CONFIGS)
        return any(path.is_file() and _SHARED_TOX_FOLDER.search(path.read_bytes()) for path in configs)

    def _twin(self, path: str) -> Path | None:
        twin = hook.twin_of(path, str(self._caller), str(self._worktree))
        return Path(twin) if twin else None

    def _search_entries(self, entry: str) -> list[str]:
        twin = self._twin(entry)
        # What the worktree lacks, such as `.venv/bin`, is tools and not the code under test.
        return [entry] if not twin else [str(twin)] if twin.exists() else [str(twin), entry]

    def _refuse_named_paths(self, commands: Sequence[str]) -> None:
        for command in commands:
            quoted = re.findall(r"""["'](/[^"']+)["']""", command)
            for path in quoted + re.findall(r"""(?<![\w.}])/[^\s"';:&|)]+""", command):
                if (twin := self._twin(path)) and twin.exists():
                    raise Refusal(
                        f"The command `{one_line(command, 80)}` names {path}, "
                        "so it would not test the workspace.",
                        "Write that path relative to the repository.",
                    )

    def _refuse_linked_packages(self) -> None:
        """Node looks for packages in parent folders, and the worktree is inside the caller's checkout."""
        modules = self._caller / "node_modules"
        for link in (*modules.glob("*"), *modules.glob("@*/*")):
            twin = self._twin(str(link)) if link.is_symlink() else None
            if twin and twin.exists() and not (self._worktree / link.relative_to(self._caller)).exists():
                raise Refusal(
                    f"{link} links into your checkout, so validation in the workspace would test that code.",
                    "Install it in each workspace with `[workspace] setup` in .ralphterm.toml, "
                    'such as setup = ["npm ci"].',
                )
