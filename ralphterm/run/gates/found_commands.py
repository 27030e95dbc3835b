"""Runs validation that has found commands which have not passed yet, and decides which failures count."""

import shutil
from typing import NamedTuple

from ralphterm.run.attempt import Attempt
from ralphterm.run.failed_tests import read_failed_tests
from ralphterm.run.gates.baseline import failure_before
from ralphterm.run.gates.question import quoted_output
from ralphterm.run.gates.repeats import Verdict, confirm, run_once
from ralphterm.run.gates.validation_failure import (
    brings_first_tests,
    missing_package_error,
    remedy_for_tests_first,
)
from ralphterm.run.suite import LONGEST_OUTPUT, Failure, Outcome
from ralphterm.state.documents import FoundCommand
from ralphterm.text import listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import observe
from ralphterm.workspace.failures import GateFailed

_LACKS_SERVICE = "If those tests need a database or another service, start it, or use --no-validate."


class FirstRun(NamedTuple):
    """The first run of validation on a task's work."""

    # That of the required commands. None if there are none.
    outcome: Outcome | None
    # Why each of the other commands does not count.
    reasons: list[str]


async def run_and_prove(attempt: Attempt, copy: WorkingCopy) -> FirstRun:
    """Run the commands, and require each found one that passes or whose failure is the task's.

    One that fails without the task too is left out. Raise GateFailed if the work adds to its failed tests.
    """
    work, validation = attempt.work, attempt.validation()
    unproven = dict(validation.unproven)
    reasons = [f"`{one_line(line, 100)}` timed out earlier in this run" for line in validation.given_up]
    # Stored, since the next task's base no longer shows the move.
    for line in validation.moved.keys() & validation.required:
        if validation.found[line] not in work.found_commands:
            await _require(attempt, validation.found[line])
    counted: Outcome | None = None
    # The required ones go last, so that they run once. After a failure that counts, its repeat runs them.
    while commands := [*unproven, *(() if counted else attempt.validation().required)]:
        outcome = await run_once(attempt, copy, commands, is_required=not unproven)
        failure, passed = outcome.failure, commands
        if failure:
            # If it is none of them, a build has failed before the first.
            passed = commands[: commands.index(failure.command)] if failure.command in commands else []
        for line in filter(unproven.__contains__, passed):
            await _require(attempt, unproven.pop(line))
        if not (failure and unproven):
            counted = counted or outcome
            break
        line = commands[len(passed)]
        found = unproven.pop(line)
        if len(validation.commands) > 1:
            # The next command's log takes the place of this one.
            kept = attempt.new_log(f"validation-command-{validation.commands.index(line) + 1}")
            failure = failure._replace(log=shutil.copyfile(failure.log, kept))
            outcome = outcome._replace(failure=failure)
        if before := await _old_failure(attempt, copy, line, found, outcome):
            _warn(attempt, line, failure, is_only_command=len(validation.commands) == 1)
            reasons.append(f"{before} without this task too")
        else:
            await _require(attempt, found)
            counted = counted or outcome
    if not counted:
        work.progress.validation_log = None
    _withdraw_warnings(attempt)
    return FirstRun(counted, reasons)


async def _require(attempt: Attempt, found: FoundCommand) -> None:
    attempt.work.require_command(found)
    await blocking(attempt.run.target.store.write, attempt.work)


async def _old_failure(
    attempt: Attempt, copy: WorkingCopy, line: str, found: FoundCommand, outcome: Outcome
) -> Failure | None:
    """Return how the command fails without the work, if that explains why it failed with it."""
    failure = outcome.failure
    assert failure
    old_line = attempt.validation().moved.get(line, line)
    if not (before := await failure_before(attempt, copy, [old_line])):
        return None
    if error := missing_package_error(failure, before):
        raise error
    if not (failure.missing or failure.missing_packages):
        if await blocking(brings_first_tests, attempt, line):
            return None
        await _require_no_new_failure(attempt, copy, line, outcome)
    if before.timed_out:
        attempt.run.suite.give_up(found)
    return before


async def _require_no_new_failure(attempt: Attempt, copy: WorkingCopy, line: str, first: Outcome) -> None:
    """Raise GateFailed if a test fails with the work, also when repeated, and did not fail without it."""
    failure = first.failure
    assert failure
    before = attempt.run.suite.failed_tests(attempt.work.base, attempt.validation().moved.get(line, line))

    def new_in(each: Failure) -> frozenset[str]:
        return read_failed_tests(each.log).new_since(before)

    if not (new := new_in(failure)):
        return
    verdict = Verdict(failure)
    # A task that was moved forward is not blamed, but tried again in its place.
    if not attempt.is_early:
        first = first._replace(failure=failure._replace(how=f"failed in {_listed(new)}"))
        verdict = await confirm(
            attempt, copy, [line], first, counts=lambda each: each.timed_out or bool(new & new_in(each))
        )
    if last := verdict.failure:
        names = new & new_in(last) or new
        raise GateFailed(
            f"the validation command `{one_line(line, 100)}` failed in {_listed(names)}, "
            "which did not fail before this task",
            f"{quoted_output(last.log, LONGEST_OUTPUT)}\n\n"
            f"[ralphterm] These must pass: {_listed(names, 50)}. "
            f"These failed before this task too, and need not: {_listed(before.names, 50)}.",
            remedy=remedy_for_tests_first(attempt, line) or _LACKS_SERVICE,
            may_be_collision=verdict.may_be_collision,
        )


def _listed(names: frozenset[str], most: int = 3) -> str:
    return listing([one_line(name) for name in sorted(names)], most)


def _warn(attempt: Attempt, line: str, failure: Failure, is_only_command: bool) -> None:
    """Tell the user and the reviewer why a command's failure does not count."""
    what = "Nothing is validated"
    if not is_only_command:
        what += f" by `{one_line(failure.command, 100)}`"
    why = (
        f"`{failure.missing}` is not installed"
        if failure.missing
        else f"{failure}, and fails without this task too"
    )
    text = (
        f"{what}: {why}. Once the command has passed, every later task must pass it. "
        f"Its output is in {failure.log}."
    )
    observe(attempt.target, attempt.work, text)
    attempt.run.suite.warnings[attempt.task.id, line] = text


def _withdraw_warnings(attempt: Attempt) -> None:
    """Take back the warning about each command that now counts, as when a broken task ahead has dropped."""
    progress = attempt.work.progress
    for line in attempt.validation().required:
        if text := attempt.run.suite.warnings.pop((attempt.task.id, line), None):
            progress.observations = [each for each in progress.observations if each != text]
            attempt.target.warn(
                f"The earlier warning no longer holds: this task must now pass `{one_line(line, 100)}`.",
                attempt.work,
            )
