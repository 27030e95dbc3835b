"""Finds out, on the untouched code, whether validation that has failed needs the project's build."""

from collections.abc import Sequence

from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.baseline import failure_before
from ralphterm.run.gates.build_output import (
    REPORTS,
    builds_for,
    known_builds,
    may_need_build,
    possible_outputs,
    require_build,
    with_build,
)
from ralphterm.run.gates.commands import run_commands
from ralphterm.text import listing
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import GateFailed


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
        if await _try_seen_output(attempt, copy, commands, is_required):
            return True
        return await _try_build_script(attempt, copy, commands)


async def _try_seen_output(
    attempt: Attempt, copy: WorkingCopy, commands: Sequence[str], is_required: bool
) -> bool:
    """Return whether the commands need build output that the user or an implementer has made."""
    run = attempt.run
    given = run.copies.recipe.given
    users = {each.path for each in given if each.kind == "build"} | run.copies.rebuilt
    # cargo's cache is kept, but not the programs in it.
    programs = [each.path for each in given if (each.source / each.path / ".rustc_info.json").exists()]
    outputs = (*users, *programs, *attempt.work.progress.built)
    folders = {path for path in outputs if not REPORTS.search(path)}
    if folders <= run.findings.builds_tried:
        return False
    is_needed = await _try_untouched_code(attempt, copy, commands, folders, users if is_required else set())
    # Only now, so that after a stop other tasks meet the same cause, and spend no retry.
    run.findings.builds_tried |= folders
    return is_needed


async def _try_build_script(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> bool:
    """Return whether a build that has not been tried makes a command pass on the untouched code."""
    run, base = attempt.run, attempt.work.base
    known = known_builds(attempt, base)
    tried = {*known, *builds_for(attempt, base, run.findings.builds_tried)}

    def untried(lines: Sequence[str]) -> set[str]:
        outputs = possible_outputs(attempt.target.objects, base, run.copies.recipe.cwd, lines)
        return {each for each in outputs if not tried.issuperset(builds_for(attempt, base, [each]))}

    failure = await failure_before(attempt, copy, commands) if untried(commands) else None
    if not (failure and failure.command in commands and may_need_build(failure)):
        return False
    if not (outputs := untried([failure.command])):
        return False
    # A later command may fail for a reason of its own.
    lines = [*known, *builds_for(attempt, base, outputs), *commands[: commands.index(failure.command) + 1]]
    log, what = attempt.new_log("untouched-built"), "the untouched code after a build, in case it needs one"
    outcome = await run_commands(attempt, copy, base, lines, log, announced_as=what)
    run.findings.builds_tried |= outputs
    if outcome.failure:
        return False
    run.suite.note_result(base, outcome)
    require_build(attempt, outputs, "build output")
    return True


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
    builds = builds_for(attempt, work.base, folders)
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
    require_build(attempt, folders, listing(folders))
    return True
