"""Makes commands in a worktree use it. Pointed at the caller's checkout, they would pass on old code."""

import ast
import json
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from ralphterm.errors import Refusal
from ralphterm.process.environment import find_program
from ralphterm.text import one_line

_SITE_FOLDERS = "import site; print('\\n'.join(site.getsitepackages() + [site.getusersitepackages()]))"
_ASKING = threading.Lock()
_USE_SETUP = "Install it in each worktree with `[workspace] setup` in .ralphterm.toml"


class Redirection:
    def __init__(self, caller: Path, worktree: Path) -> None:
        self._caller, self._worktree = caller, worktree

    def variables(self, env: Mapping[str, str], commands: Sequence[str]) -> dict[str, str]:
        named = set(re.findall(r"\$\{?(\w+)", "\n".join(commands)))
        redirected = dict(env)
        for name, value in env.items():
            if name.endswith("PATH") or name in ("PERL5LIB", "RUBYLIB"):
                redirected[name] = ":".join(
                    new for entry in value.split(":") for new in self._search_entries(entry)
                )
            elif name in named and (twin := self._twin(value)) and twin.exists():
                redirected[name] = str(twin)
        return redirected

    def for_validation(self, env: Mapping[str, str], commands: Sequence[str], cwd: Path) -> dict[str, str]:
        """The environment with editable Python installs redirected too. Refuses what cannot be."""
        redirected = self.variables(env, commands)
        if not commands:
            return redirected
        self._refuse_named_paths(commands)
        self._refuse_linked_packages()
        # Asked from the caller's checkout, so that one answer serves every worktree.
        pythons, asking = _pythons(redirected, commands, cwd), (self._caller, tuple(env.items()))
        with _ASKING:
            folders = dict.fromkeys(
                folder for python in pythons for folder in _site_folders_of(python, *asking)
            )
        roots = [root for folder in folders for root in self._import_roots(folder)]
        if roots:
            entries = [*filter(None, [redirected.get("PYTHONPATH")]), *map(str, roots)]
            redirected["PYTHONPATH"] = ":".join(dict.fromkeys(entries))
        return redirected

    def _twin(self, path: str) -> Path | None:
        """The same place in the worktree, for a path in the caller's checkout or another of its worktrees."""
        real = Path(os.path.realpath(path))
        if (
            not os.path.isabs(path)
            or real.is_relative_to(self._worktree)
            or not real.is_relative_to(self._caller)
        ):
            return None
        parts = real.relative_to(self._caller).parts
        if parts[:1] == (".git",):
            return None
        return self._worktree.joinpath(*(parts[3:] if parts[:1] == (".ralphterm",) else parts))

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
                        f"The validation command `{one_line(command, 80)}` names {path}, "
                        "so it would not test the worktree.",
                        "Write that path relative to the repository.",
                    )

    def _refuse_linked_packages(self) -> None:
        """Node looks for packages in parent folders, and the worktree is inside the caller's checkout."""
        modules = self._caller / "node_modules"
        for link in (*modules.glob("*"), *modules.glob("@*/*")):
            twin = self._twin(str(link)) if link.is_symlink() else None
            if twin and twin.exists() and not (self._worktree / link.relative_to(self._caller)).exists():
                raise Refusal(
                    f"{link} links into your checkout, so validation in the worktree would test that code.",
                    f'{_USE_SETUP}, such as setup = ["npm ci"].',
                )

    def _import_roots(self, site_folder: Path) -> Iterator[Path]:
        """`PYTHONPATH` is searched before both kinds of editable install: path files and import hooks."""
        found = []
        for file in site_folder.glob("*.pth"):
            found += [line.strip() for line in file.read_text(errors="replace").splitlines()]
        for file in site_folder.glob("__editable__*finder.py"):
            mapping = re.search(r"^MAPPING\b.*?= *(\{.*\})$", file.read_text(errors="replace"), re.M)
            for module, path in ast.literal_eval(mapping[1]).items() if mapping else ():
                if (tail := "/" + module.replace(".", "/")) and path.removesuffix(".py").endswith(tail):
                    found.append(path.removesuffix(".py").removesuffix(tail))
        roots = [twin for twin in map(self._twin, found) if twin and twin.exists()]
        for file in site_folder.glob("*.dist-info/direct_url.json"):
            project = self._twin(_editable_project(file))
            if project and project.exists() and not any(root.is_relative_to(project) for root in roots):
                raise Refusal(
                    f"{file.parent.name.split('-')[0]} is installed from your checkout in a way that "
                    "cannot be redirected, "
                    "so validation in the worktree would test that code.",
                    f"{_USE_SETUP}, and run ralphterm with that environment inactive.",
                )
        yield from roots


def _editable_project(direct_url: Path) -> str:
    with suppress(ValueError, KeyError):
        origin = json.loads(direct_url.read_bytes())
        if origin["dir_info"]["editable"]:
            return unquote(urlparse(origin["url"]).path)
    return ""


@cache
def _site_folders_of(python: Path, cwd: Path, env: tuple[tuple[str, str], ...]) -> list[Path]:
    try:
        command = [str(python), "-I", "-c", _SITE_FOLDERS]
        answer = subprocess.check_output(
            command, cwd=cwd, env=dict(env), stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return list(map(Path, os.fsdecode(answer).splitlines()))


def _pythons(env: Mapping[str, str], commands: Sequence[str], cwd: Path) -> list[Path]:
    """Each Python on PATH, in the active environment, or beside a program that a command names."""
    words = {"python", "python3", *re.findall(r"(?:^|[;&|\n])\s*([\w./-]+)", "\n".join(commands))}
    folders = {found.parent for word in words if (found := find_program(word, cwd, env))}
    folders |= {Path(env[name], "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in env}
    return sorted(folder / "python3" for folder in folders)
