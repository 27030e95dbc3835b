"""Runs commands, or the pre-commit hook, on one tree in a copy for checks."""

import os
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ralphterm.process.supervisor import ProcessResult
from ralphterm.process.terminal import Command
from ralphterm.run.attempt import Attempt
from ralphterm.run.context import RunContext
from ralphterm.run.gates.missing_packages import declared_but_missing, projects_to_install
from ralphterm.run.gates.shared_resources import Watch, note_obstacle, watching
from ralphterm.run.suite import Failure, Outcome
from ralphterm.text import excerpt, listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.copying import FileScan
from ralphterm.workspace.copies.working_copy import WorkingCopy

# What shells, hooks, make, env, Python, uv, Cargo and pre-commit say when a program is not there.
_NOT_FOUND = re.compile(
    r"^\S*(?:sh|pre-commit|make(?:\[\d+\])?|env): (?:(?:line )?\d+: )?(?:exec: )?[\u2018']?(\S+?)[\u2019']?: "
    r"(?:(?:[Cc]ommand )?not found|No such file or directory)$"
    r"|^\S*python[\d.]*: No module named (\S+)$|^error: (?:Failed to spawn|no such command): `(\S+)`$"
    r"|^(?:Executable )?`(\S+)` not found",
    re.M,
)
_NOT_FOUND_CODE = 127


async def run_commands(
    attempt: Attempt,
    copy: WorkingCopy,
    tree: str,
    commands: Sequence[str],
    log: Path,
    also: Iterable[FileScan] = (),
    announced_as: str = "",
    is_spare: bool = False,
    time_limit: float | None = None,
) -> Outcome:
    """Run the commands on the tree, up to the first that fails. The copy `also` gets those files."""

    async def execute(watch: Watch) -> Failure | None:
        return await _run_each(attempt, copy, tree, commands, log, announced_as, watch, time_limit)

    is_probe = attempt.run.limits.sharing == "unknown"
    outcome = await _run_with_packages(
        attempt,
        copy,
        tree,
        partial(_run_watched, attempt, copy, tree, execute, log, also, is_spare, is_probe),
    )
    return outcome._replace(commands=tuple(commands))


async def run_pre_commit(
    attempt: Attempt, copy: WorkingCopy, tree: str, log_name: str = "pre-commit"
) -> Outcome:
    """Run the pre-commit hook on the tree as `git commit` would. It may run the tests."""
    log = attempt.new_log(log_name)

    async def execute(watch: Watch) -> Failure | None:
        attempt.announce("pre-commit", log)
        result = await attempt.run.run_hook(copy, "pre-commit", (), log, "pre-commit", watch.variables)
        return failure_of("pre-commit", result, log)

    run = partial(_run_watched, attempt, copy, tree, execute, log)
    return await _run_with_packages(attempt, copy, tree, run, is_hook=True)


async def _run_with_packages(
    attempt: Attempt,
    copy: WorkingCopy,
    tree: str,
    run: Callable[[], Awaitable[Outcome]],
    is_hook: bool = False,
) -> Outcome:
    """Call `run`, and again if it failed for lack of packages that were never installed.

    Every copy gets those from then on.
    """
    copies, work = attempt.run.copies, attempt.work
    # Other trees are made to fail.
    may_install = tree in (work.base, work.candidate) and not copies.recipe.setup
    while True:
        known = set(copies.packages.wanted)
        outcome = await run()
        if not (may_install and (failure := outcome.failure)):
            return outcome
        script, cwd = (
            (attempt.target.hooks.script("pre-commit"), ".")
            if is_hook
            else (failure.command, copies.recipe.cwd)
        )
        found = await blocking(projects_to_install, attempt.target.objects, tree, copy, script, cwd, failure)
        if found <= known:
            return outcome
        if new := found - copies.packages.wanted:
            names = listing(sorted(f"{each.folder}/" if each.folder else "the project" for each in new))
            attempt.target.say(
                f"`{one_line(failure.command, 100)}` needs the packages of {names}. "
                "Your checkout has none, so they are installed in the working copies."
            )
            copies.packages.wanted |= new
        # The implementer is not to read of a fault that is gone.
        outcome.log.replace(outcome.log.with_name(f"{outcome.log.stem}-without-packages.log"))


async def _run_watched(
    attempt: Attempt,
    copy: WorkingCopy,
    tree: str,
    execute: Callable[[Watch], Awaitable[Failure | None]],
    log: Path,
    also: Iterable[FileScan] = (),
    is_spare: bool = False,
    is_probe: bool = False,
) -> Outcome:
    """Lay out the tree, and call `execute` in a slot for tests.

    The tree is staged, so that git lists and compares its files as it would in a fresh clone. A run that may
    have met another's server or container proves nothing, so it is repeated alone, unless it `is_probe`.
    """

    async def run(alone: bool) -> tuple[Outcome, Watch]:
        rebuilt = frozenset(attempt.run.copies.rebuilt)
        await attempt.lay_out(copy, tree, staged=tree)
        await blocking(copy.add_temporarily, also)
        holding = attempt.slots.for_tests_alone() if alone else attempt.slots.for_tests(is_spare=is_spare)
        async with holding as slot, watching(attempt) as watch:
            started = time.monotonic()
            failure = await execute(watch)
            return Outcome(failure, log, time.monotonic() - started, slot.was_shared, rebuilt), watch

    was_apart = attempt.run.limits.sharing == "exclusive"
    outcome, watch = await run(alone=False)
    if was_apart or not attempt.run.limits.is_watching:
        return outcome
    if outcome.was_shared and not watch.has_looked:
        # Even the quickest run can have reached another call's server.
        await blocking(watch.look)
    if obstacle := await blocking(watch.resource):
        note_obstacle(attempt, obstacle)
    is_doubtful = attempt.run.limits.sharing == "exclusive" or await blocking(
        watch.may_have_reached_another_call
    )
    if is_doubtful and outcome.was_shared and not is_probe:
        outcome, watch = await run(alone=True)
        if obstacle := await blocking(watch.resource):
            note_obstacle(attempt, obstacle)
    return outcome


def uncommitted_files_named(run: RunContext, command: str) -> list[str]:
    """Return the user's uncommitted files that the command names."""
    named = {
        os.path.normpath(f"{run.copies.recipe.cwd}/{word}") for word in re.findall(r"[\w./+@-]+", command)
    }
    return [path for path in run.documents.uncommitted if path in named]


def missing_program(output: str, exit_code: int) -> str | None:
    """Return the program that a failed command could not find, going by the end of its output."""
    ending = "\n".join(output.splitlines()[-8:])
    for found in _NOT_FOUND.finditer(ending):
        # A shell says the same of a file that it cannot redirect or read.
        is_any_file = found[0].endswith("directory") and re.search("(sh|pre-commit): ", found[0])
        if exit_code == _NOT_FOUND_CODE or not is_any_file:
            return next(filter(None, found.groups()))
    return None


async def _run_each(
    attempt: Attempt,
    copy: WorkingCopy,
    tree: str,
    commands: Sequence[str],
    log: Path,
    announced_as: str,
    watch: Watch,
    time_limit: float | None,
) -> Failure | None:
    started = time.monotonic()
    if announced_as:
        attempt.announce(announced_as, log)
    for command in commands:
        if not announced_as:
            attempt.announce(command, log)
        time_left = time_limit and max(0.001, started + time_limit - time.monotonic())
        with copy.running() as env:
            process = Command(copy.shell_arguments(command), copy.cwd, {**env, **watch.variables})
            result = await attempt.run.execute(process, log, command, time_left)
        if failure := failure_of(command, result, log):
            packages = await blocking(declared_but_missing, attempt.target.objects, tree, log)
            return failure._replace(missing_packages=packages)
    return None


def failure_of(command: str, result: ProcessResult, log: Path) -> Failure | None:
    """Return how the command failed, if it did, with the program that its log says is missing."""
    if not result.failure:
        return None
    missing = missing_program(excerpt(log, 4000, head_share=0), result.exit_code)
    return Failure(command, result.failure, log, result.timed_out, missing)
