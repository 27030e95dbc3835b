"""Finds the project's build commands, and remembers those that validation needs."""

import json
import os
import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress

from ralphterm.git.objects import Objects, prefixes
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.test_commands import calls_of
from ralphterm.run.suite import Failure
from ralphterm.state.documents import ValidationNotes
from ralphterm.text import digest
from ralphterm.workspace.packages.manifests import join

# Reports on an earlier test run, which no test needs.
REPORTS = re.compile(r"(^|/)(\.?coverage[^/]*|htmlcov)$")
# Stands for whatever a project's build makes.
_UNKNOWN = "*"
_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def known_builds(attempt: Attempt, tree: str) -> list[str]:
    """Return the build commands that validation is known to need on this tree."""
    return builds_for(attempt, tree, _known_outputs(attempt))


def with_build(attempt: Attempt, commands: Sequence[str]) -> list[str]:
    """Return the commands after the builds that the work needs, and note those in the attempt."""
    attempt.builds = known_builds(attempt, attempt.work.candidate)
    return [*attempt.builds, *commands]


def require_build(attempt: Attempt, outputs: Collection[str], name: str) -> None:
    """Have validation begin with the builds of these outputs from now on, and tell the user."""
    notes = attempt.target.store.read_or_empty(ValidationNotes)
    notes.needs_build[_key(attempt)] = sorted({*outputs, *_known_outputs(attempt)})
    attempt.target.store.write(notes)
    builds = " && ".join(builds_for(attempt, attempt.work.base, outputs))
    attempt.target.say(f"Validation needs {name}, so it begins with `{builds}` from now on.")


def may_need_build(failure: Failure) -> bool:
    """Say whether to try a build on a guess. None installs a program, and a time-out is costly to repeat."""
    lacks_program = failure.missing and "/" not in failure.missing
    return not (failure.timed_out or failure.missing_packages or lacks_program)


def possible_outputs(objects: Objects, tree: str, cwd: str, commands: Sequence[str]) -> set[str]:
    """Return stand-ins for output that was never built: one for each folder that the commands run in."""
    calls = (call for command in commands for call in calls_of(command, objects, tree, cwd))
    outputs = {join(folder, _UNKNOWN) for folder in (cwd, *(call.folder for call in calls))}
    return {each for each in outputs if not each.startswith(("/", "../"))}


def _known_outputs(attempt: Attempt) -> list[str]:
    """Return the build output that these validation commands were found to need."""
    notes = attempt.target.store.read_or_empty(ValidationNotes)
    return notes.needs_build.get(_key(attempt), [])


def _key(attempt: Attempt) -> str:
    return digest(attempt.run.copies.recipe.checks, attempt.run.copies.recipe.cwd)


def builds_for(attempt: Attempt, tree: str, outputs: Collection[str]) -> list[str]:
    """Return the build commands for these outputs, to be run where validation runs."""
    return build_commands(attempt.target.objects, tree, attempt.run.copies.recipe.cwd, outputs)


def build_commands(objects: Objects, tree: str, cwd: str, outputs: Collection[str]) -> list[str]:
    """Return the build commands for these outputs: for each, that of the outermost project around it."""
    found: dict[str, None] = {}
    for output in sorted(each for each in outputs if not REPORTS.search(each)):
        for folder in ("", *prefixes(output)[:-1]):
            inner = os.path.relpath(f"/{output}", f"/{folder}")
            if script := _script_in(objects, tree, folder, inner):
                relative = os.path.relpath(f"/{folder}", f"/{cwd}")
                found[script if relative == "." else f"cd {shlex.quote(relative)} && {script}"] = None
                break
    return list(found)


def _script_in(objects: Objects, tree: str, folder: str, output: str) -> str | None:
    """Return the command that builds `output` in the project at `folder`, if its files name one."""

    def read(name: str) -> bytes:
        return objects.content(objects.lookup(tree, os.path.join(folder, name)))

    if output == "target" and read("Cargo.toml"):
        return "cargo build"
    with suppress(ValueError, KeyError, TypeError):
        if json.loads(read("package.json"))["scripts"]["build"]:
            places = [os.path.join(each, lock) for each in ("", *prefixes(folder)) for lock in _RUNNERS]
            locks = (os.path.basename(path) for path in places if objects.lookup(tree, path))
            return f"{_RUNNERS.get(next(locks, ''), 'npm')} run build"
    makefile = read("Makefile") or read("makefile") or read("GNUmakefile")
    name = shlex.quote(output)
    # With no output to go by, only what is called `build` is run, and CMake and Meson lack a folder.
    is_known = output != _UNKNOWN
    for target in ("build", "all", output) if is_known else ("build",):
        if re.search(rb"(?m)^%s *:(?!=)" % re.escape(os.fsencode(target)), makefile):
            return f"make {shlex.quote(target)}"
    if is_known and read("CMakeLists.txt"):
        return f"cmake -S . -B {name} && cmake --build {name}"
    if is_known and read("meson.build"):
        return f"meson setup {name} && meson compile -C {name}"
    if re.search(rb"(?m)^build *:(?!=)", read("justfile")):
        return "just build"
    return next((f"bash {script}" for script in ("build.sh", "scripts/build.sh") if read(script)), None)
