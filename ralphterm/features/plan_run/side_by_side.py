"""Finds out, beside a plan's first call, whether its tests can run beside themselves."""

from collections.abc import Sequence
from contextlib import suppress

from ralphterm.run.ad_hoc import stage, unlisted_task
from ralphterm.run.attempt import Attempt, GateNote
from ralphterm.run.context import RunContext
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.needed_build import find_needed_build
from ralphterm.run.gates.overlap_trial import apply_what_is_known, end_trial, try_in_pair
from ralphterm.run.scheduler import Scheduler
from ralphterm.run.suite import Outcome
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import GateFailed


def needs_trial(run: RunContext, tree: str) -> bool:
    """Apply what is known of the tests. Return whether they must be tried, for which validation waits."""
    commands = run.suite.for_trees(tree).commands
    run.limits.is_watching = True
    apply_what_is_known(run, commands, tree)
    if run.limits.sharing == "untried":
        run.limits.set_sharing("unknown")
    return run.limits.sharing == "unknown"


async def try_side_by_side(run: RunContext, scheduler: Scheduler) -> None:
    """Run the tests on the untouched code: once while they are watched, and then twice at the same time."""
    try:
        await scheduler.until_started()
        task = unlisted_task("tests", "Find out whether the tests can run side by side")
        async with stage(run, task, None) as attempt, attempt.copy_for_checks() as copy:
            with attempt.gate("side-by-side") as note:
                await _try(attempt, copy, note)
    finally:
        end_trial(run)


async def _try(attempt: Attempt, copy: WorkingCopy, note: GateNote) -> None:
    """Try the tests, and note the result."""
    run, commands = attempt.run, attempt.validation().commands
    outcome = await _run(attempt, copy, commands)
    if outcome.failure and not outcome.failure.timed_out:
        # The first task's validation reports a need for build output that no script makes.
        with suppress(GateFailed):
            if await find_needed_build(attempt, copy, commands, not attempt.validation().unproven):
                outcome = await _run(attempt, copy, commands)
    if not (outcome.failure and outcome.was_shared):
        run.suite.note_result(attempt.work.base, outcome)
    if run.limits.sharing == "exclusive":
        return
    if outcome.failure:
        note.status = "skipped"
        text = (
            f"On the untouched code, {outcome.failure}, so the tests are tried side by side once they pass."
        )
        run.target.say(text, attempt.work)
    elif await try_in_pair(attempt, copy, attempt.work.base, commands, outcome.duration_s):
        note.detail = "The tests show no need to take turns, so tasks are validated side by side."


async def _run(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> Outcome:
    lines = with_build(attempt, commands)
    return await run_commands(attempt, copy, attempt.work.base, lines, attempt.folder / "untouched.log")
