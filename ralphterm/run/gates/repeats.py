"""Runs validation, and repeats a failure so that a flaky test or a collision is not blamed on the task."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.baseline import fails_without_work, failure_before
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.collisions import may_be_collision, wait_to_repeat
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.needed_build import find_needed_build
from ralphterm.run.gates.ports import require_free_port
from ralphterm.run.gates.shared_resources import note_collision
from ralphterm.run.suite import Failure, Outcome
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import observe


class Verdict(NamedTuple):
    """The result of validation after any repeats."""

    failure: Failure | None
    # How it failed without the task's work, if it failed with it.
    failure_before: Failure | None = None
    # Whether it was only seen to fail beside other work.
    may_be_collision: bool = False


async def run_once(
    attempt: Attempt, copy: WorkingCopy, commands: Sequence[str], is_required: bool = True
) -> Outcome:
    """Run the commands on the work, and once more if they turn out to need a build first."""
    work, log = attempt.work, attempt.new_log("validation")
    outcome = await run_commands(attempt, copy, work.candidate, with_build(attempt, commands), log)
    attempt.run.suite.note_result(work.candidate, outcome)
    if outcome.failure:
        if is_required:
            await blocking(require_free_port, attempt, outcome.failure)
        if await find_needed_build(attempt, copy, commands, is_required):
            return await run_once(attempt, copy, commands, is_required)
    work.progress.validation_log, work.progress.validation_s = str(log), outcome.duration_s
    return outcome


async def confirm(
    attempt: Attempt,
    copy: WorkingCopy,
    commands: Sequence[str],
    first: Outcome,
    counts: Callable[[Failure], bool] = lambda _: True,
) -> Verdict:
    """Repeat a failed run in a reset copy, while nothing else starts. Two passes in a row count as a pass.

    A time-out stands if nothing ran beside it. A repeat fails only with a failure that `counts`.
    """
    work, suite = attempt.work, attempt.run.suite
    if not first.failure:
        return Verdict(None)

    async def repeat() -> Outcome:
        log, lines = attempt.new_log("validation"), with_build(attempt, commands)
        what = "the same files again, in case a test is flaky"
        outcome = await run_commands(attempt, copy, work.candidate, lines, log, announced_as=what)
        suite.note_result(work.candidate, outcome)
        work.progress.validation_s = outcome.duration_s
        return outcome if outcome.failure and counts(outcome.failure) else outcome._replace(failure=None)

    last = first
    async with attempt.slots.for_tests(is_repeat=True) as slot:
        if first.was_shared or not first.failure.timed_out:
            await wait_to_repeat(attempt, slot, first, partial(fails_without_work, attempt, copy, commands))
            last = await repeat()
            last = last if last.failure else await repeat()
        if last.failure:
            before = await failure_before(attempt, copy, commands)
            return Verdict(last.failure, before, may_be_collision(first, last))
    observe(
        attempt.target,
        work,
        f"Validation is flaky: {first.failure}, and then passed twice in a row on the same files.",
    )
    if first.was_shared:
        note_collision(attempt, first.failure)
    return Verdict(None)
