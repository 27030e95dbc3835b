"""Tries whether the tests can run beside themselves, on the first tree on which they pass."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from ralphterm.run.attempt import Attempt
from ralphterm.run.context import RunContext
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.shared_resources import keep_tests_apart, note_obstacle
from ralphterm.run.gates.test_commands import purpose_of
from ralphterm.run.scheduling.job_limits import Sharing
from ralphterm.run.scheduling.sharing import recall_sharing, remember_sharing
from ralphterm.workspace.copies.working_copy import WorkingCopy

# Seconds. Slower tests are not tried in pairs, since a task's validation would wait for that.
_LONGEST_TO_PAIR = 120
_UNSETTLED = ("no-tests", "untried")


def apply_what_is_known(run: RunContext, commands: Sequence[str], tree: str) -> None:
    """Set whether the tests can overlap from an earlier run or their text, or else leave them untried."""
    cwd = run.copies.recipe.cwd
    purposes = [purpose_of(command, run.target.objects, tree, cwd) for command in commands]
    known = recall_sharing(run.target.store, commands, cwd)
    if known and known.obstacle:
        keep_tests_apart(run, known.obstacle)
    elif not known and any(each.uses_containers for each in purposes):
        keep_tests_apart(run, "use Docker or the like")
    elif not run.limits.keeps_tests_apart:
        unsettled: Sharing = "no-tests" if all(each.only_reads for each in purposes) else "untried"
        run.limits.set_sharing("shared" if known and commands else unsettled)


@asynccontextmanager
async def turn_to_validate(attempt: Attempt) -> AsyncIterator[bool]:
    """Wait for a trial that is under way, and yield whether this task's tests are untried.

    While they are, one task validates at a time.
    """
    run, limits, commands = attempt.run, attempt.run.limits, attempt.validation().commands
    await limits.until_sharing_is_known()
    if limits.sharing in _UNSETTLED and commands:
        if limits.untried_turn.locked():
            run.waits.start(attempt.task.id, "validation_slot")
        async with limits.untried_turn:
            run.waits.end(attempt.task.id)
            if limits.sharing in _UNSETTLED:
                # The task may have brought the project's first tests.
                await run.copies.allow_for_checks(limits.test_runs())
                apply_what_is_known(run, commands, attempt.work.candidate)
            if limits.sharing == "untried":
                yield True
                return
            run.slots.hand_out()
    yield False


async def try_on_passed_work(attempt: Attempt, copy: WorkingCopy) -> bool:
    """Try untried tests on work that they have just passed. Return whether that pass stands.

    It does not if they cannot overlap, since an implementer may have run them meanwhile.
    """
    run, work = attempt.run, attempt.work
    if run.limits.sharing != "untried" or not attempt.validation().required:
        return True
    run.limits.set_sharing("unknown")
    try:
        commands = attempt.validation().required
        if await try_in_pair(attempt, copy, work.candidate, commands, work.progress.validation_s):
            attempt.target.say("The tests now pass and show no need to take turns, so they overlap.", work)
    finally:
        end_trial(run)
    return not run.limits.keeps_tests_apart


async def try_in_pair(
    attempt: Attempt, copy: WorkingCopy, tree: str, commands: Sequence[str], duration_s: float
) -> bool:
    """Run the tests twice at once on a tree that passes in `duration_s`. Return whether they can overlap."""
    run = attempt.run
    if min(run.limits.test_runs(), run.copies.most_for_checks) < 2:
        run.limits.set_sharing("shared")
        return False
    if duration_s < _LONGEST_TO_PAIR:
        async with attempt.copy_for_checks() as other:
            # Before either starts, so that they start together.
            for each in (copy, other):
                await attempt.lay_out(each, tree, staged=tree)
            runs = (
                run_commands(attempt, each, tree, with_build(attempt, commands), attempt.folder / log_name)
                for each, log_name in ((copy, "first.log"), (other, "second.log"))
            )
            pair = await asyncio.gather(*runs, return_exceptions=True)
        for result in pair:
            if isinstance(result, BaseException):
                raise result
            if result.failure:
                note_obstacle(attempt, "fail when two runs overlap")
    if run.limits.keeps_tests_apart:
        return False
    remember_sharing(run.target.store, commands, run.copies.recipe.cwd, None)
    run.limits.set_sharing("shared")
    return True


def end_trial(run: RunContext) -> None:
    """Let other work go on. A trial that gave no answer is made again on the next tree that passes."""
    if run.limits.sharing == "unknown":
        run.limits.set_sharing("untried")
    run.slots.hand_out()
