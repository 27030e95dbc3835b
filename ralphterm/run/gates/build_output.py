"""Runs the project's build before validation, if the untouched code needs build output."""

import json
import os
import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress

from ralphterm.git.objects import Objects, prefixes
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.commands import run_commands
from ralphterm.state.documents import ValidationNotes
from ralphterm.text import digest, listing
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import GateFailed

# Reports on an earlier test run, which no test needs.
_REPORTS = re.compile(r"(^|/)(\.?coverage[^/]*|htmlcov)$")
_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def known_builds(attempt: Attempt, tree: str) -> list[str]:
    """Return the build commands that validation is known to need on this tree."""
    return _builds(attempt, tree, _known_outputs(attempt))


def with_build(attempt: Attempt, commands: Sequence[str]) -> list[str]:
    """Return the commands after the builds that the work needs, and note those in the attempt."""
    attempt.builds = known_builds(attempt, attempt.work.candidate)
    return [*attempt.builds, *commands]


async def find_needed_build(
    attempt: Attempt, copy: WorkingCopy, commands: Sequence[str], is_required: bool = True
) -> bool:
    """Return whether commands that have failed need a build first, which they get from now on.

    Raise GateFailed if they are required and need build output, and the project has no script that makes it.
    """
    async with attempt.run.findings.lock:
        # Another job may have found it since this validation began.
        if attempt.builds != with_build(attempt, ()):
            return True
        run = attempt.run
        given = run.copies.recipe.given
        users = {each.path for each in given if each.kind == "build"} | run.copies.rebuilt
        # cargo's cache is kept, but not the programs in it.
        programs = [each.path for each in given if (each.source / each.path / ".rustc_info.json").exists()]
        outputs = (*users, *programs, *attempt.work.progress.built)
        folders = {path for path in outputs if not _REPORTS.search(path)}
        if folders <= run.findings.builds_tried:
            return False
        is_needed = await _try_untouched_code(
            attempt, copy, commands, folders, users if is_required else set()
        )
        # Only now, so that after a stop other tasks meet the same cause, and spend no retry.
        run.findings.builds_tried |= folders
        return is_needed


async def _try_untouched_code(
    attempt: Attempt, copy: WorkingCopy, commands: Sequence[str], folders: set[str], users: set[str]
) -> bool:
    """Run the commands without the task's work. Return whether they need a build of `folders` to pass.

    Raise GateFailed if they pass only with the folders `users` as the user has them.
    """
    run, work = attempt.run, attempt.work
    copies = run.copies
    log = attempt.folder / "untouched.log"
    was_any_shared = False

    async def passes(how: str, lines: Sequence[str], with_users: bool = False) -> bool:
        nonlocal was_any_shared
        surveys = (await copies.measure()).surveys.items()
        also = [found for given, found in surveys if with_users and given.path in users]
        what = f"the untouched code {how}, to see whether it needs {listing(folders, 3)}"
        outcome = await run_commands(attempt, copy, work.base, lines, log, also, announced_as=what)
        was_any_shared |= outcome.was_shared
        if not (outcome.failure or with_users):
            run.suite.note_result(work.base, outcome)
        return not outcome.failure

    as_it_is = [*known_builds(attempt, work.base), *commands]
    if await passes("as it is", as_it_is):
        return False
    builds = _builds(attempt, work.base, folders)
    if not (builds and await passes("after a build", [*builds, *commands])):
        if users & folders and await passes("with your files", commands, with_users=True):
            if was_any_shared:
                async with attempt.slots.for_tests_alone():
                    if await passes("with nothing beside it", as_it_is):
                        return False
            raise GateFailed(
                f"validation needs {listing(users & folders)}, and build output is left out, "
                "since it may be older than the code",
                budget=None,
                remedy="Put the command that builds it before the tests, "
                "as in --validate 'make && make test'. "
                "If it is no build output, list it in `copy` under [workspace] in .ralphterm.toml.",
            )
        # The plan may exist to mend failing tests, which need the build all the same.
        if not (builds and await passes("with only the build", builds)):
            return False
    notes = attempt.target.store.read_or_empty(ValidationNotes)
    notes.needs_build[_key(attempt)] = sorted({*folders, *notes.needs_build.get(_key(attempt), [])})
    attempt.target.store.write(notes)
    attempt.target.say(
        f"Validation needs {listing(folders)}, so it begins with `{' && '.join(builds)}` from now on."
    )
    return True


def _known_outputs(attempt: Attempt) -> list[str]:
    """Return the build output that these validation commands were found to need."""
    notes = attempt.target.store.read_or_empty(ValidationNotes)
    return notes.needs_build.get(_key(attempt), [])


def _key(attempt: Attempt) -> str:
    return digest(attempt.run.copies.recipe.checks, attempt.run.copies.recipe.cwd)


def _builds(attempt: Attempt, tree: str, outputs: Collection[str]) -> list[str]:
    return build_commands(attempt.target.objects, tree, attempt.run.copies.recipe.cwd, outputs)


def build_commands(objects: Objects, tree: str, cwd: str, outputs: Collection[str]) -> list[str]:
    """Return the build commands for these outputs: for each, that of the outermost project around it."""
    found: dict[str, None] = {}
    for output in sorted(each for each in outputs if not _REPORTS.search(each)):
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
    for target in ("build", "all", output):
        if re.search(rb"(?m)^%s *:(?!=)" % re.escape(os.fsencode(target)), makefile):
            return f"make {shlex.quote(target)}"
    if read("CMakeLists.txt"):
        return f"cmake -S . -B {name} && cmake --build {name}"
    if read("meson.build"):
        return f"meson setup {name} && meson compile -C {name}"
    if re.search(rb"(?m)^build *:(?!=)", read("justfile")):
        return "just build"
    return next((f"bash {script}" for script in ("build.sh", "scripts/build.sh") if read(script)), None)
