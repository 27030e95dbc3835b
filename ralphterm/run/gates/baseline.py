"""Finds out whether validation passed before a task."""

from collections.abc import Sequence

from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.build_output import known_builds
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.shared_resources import FAILS_BESIDE_OTHERS, note_obstacle
from ralphterm.run.suite import Failure, Outcome
from ralphterm.workspace.copies.working_copy import WorkingCopy


async def failure_before(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> Failure | None:
    """Return how the commands fail without the task's work. They run only if that is not known."""
    suite, base = attempt.run.suite, attempt.work.base
    if suite.passed_log(base, commands):
        return None
    lines = [*known_builds(attempt, base), *commands]
    return suite.known_failure(base, lines) or await _run_baseline(attempt, copy, lines)


async def fails_without_work(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> bool:
    """Run the commands without the task's work, to see whether the calls under way make them fail."""
    base = attempt.work.base
    lines = [*known_builds(attempt, base), *commands]
    # Code that is known to fail says nothing of the calls beside it.
    if attempt.run.suite.known_failure(base, lines):
        return False
    return bool(await _run_baseline(attempt, copy, lines))


async def _run_baseline(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> Failure | None:
    """Run the commands without the task's work. A failure beside other work is checked alone."""
    base, findings = attempt.work.base, attempt.run.findings

    async def run() -> Outcome:
        log, what = attempt.folder / "untouched.log", "the code without this task, to compare"
        log.unlink(missing_ok=True)
        return await run_commands(attempt, copy, base, commands, log, announced_as=what)

    outcome = await run()
    # Tests that have never passed would otherwise bring each task's work to a halt.
    is_hopeless = findings.has_failed_alone and not attempt.validation().unproven.keys().isdisjoint(commands)
    if outcome.failure and outcome.was_shared and not is_hopeless:
        async with attempt.slots.for_tests_alone():
            outcome = await run()
        if not outcome.failure:
            note_obstacle(attempt, FAILS_BESIDE_OTHERS)
    findings.has_failed_alone |= outcome.failure is not None
    attempt.run.suite.note_result(base, outcome)
    return outcome.failure
