"""Runs validation on the new code with the old tests, and on the old code with the new ones.

It also reads the changed tests. It never fails a task. The reviewer and the summary get what it shows.
"""

from collections.abc import Sequence
from pathlib import Path

from ralphterm.events import EvidenceFound
from ralphterm.model import EvidenceResult
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.baseline import fails_without_work
from ralphterm.run.gates.build_output import known_builds
from ralphterm.run.gates.collisions import BRIEF_WAIT_S
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.test_files import SplitChange
from ralphterm.run.gates.validation import has_passed_validation
from ralphterm.run.gates.weak_tests import weak_tests
from ralphterm.run.scheduling.slots import Slot
from ralphterm.run.suite import Outcome
from ralphterm.state.task import Evidence, EvidenceRun
from ralphterm.text import digest, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import observe
from ralphterm.workspace.failures import TaskFailed

# Seconds. Quicker tests vary by more than twice from one run to the next.
_LEAST_TIME_LIMIT = 2.0


async def gather_evidence(attempt: Attempt) -> None:
    """Find the evidence for work that has passed validation, unless it is known for this patch."""
    run, work = attempt.run, attempt.work
    _note_deleted_projects(attempt)
    if (
        not (run.settings.test_evidence and has_passed_validation(attempt))
        or work.is_empty
        or run.source.merges
    ):
        return
    subject = digest(await blocking(attempt.patch_digest), attempt.reworks_below)
    evidence = work.progress.evidence
    if not (evidence and evidence.subject == subject):
        attempt.current_gate = "evidence"
        evidence = work.progress.evidence = await _find(attempt, subject)
        if not evidence.is_empty:
            await blocking(run.target.store.write, work)
    has_news = not evidence.is_empty or attempt.reported_evidence
    if has_news and evidence != attempt.reported_evidence:
        attempt.reported_evidence = evidence
        run.records.emit(
            EvidenceFound(
                task_id=attempt.task.id,
                old_tests=evidence.old_tests and evidence.old_tests.result,
                without_change=evidence.without_change and evidence.without_change.result,
                weak_tests=evidence.weak_tests,
            )
        )


def _note_deleted_projects(attempt: Attempt) -> None:
    """Tell the user and the reviewer of each found command whose folder the work deletes."""
    for line in attempt.run.suite.for_work(attempt.work).deleted:
        text = f"`{one_line(line, 100)}` no longer runs, since this task deletes its folder."
        if text not in attempt.work.progress.observations:
            observe(attempt.target, attempt.work, text)


async def _find(attempt: Attempt, subject: str) -> Evidence:
    run, work, validation = attempt.run, attempt.work, attempt.validation()
    change = await blocking(
        SplitChange,
        run.target.objects,
        work.base,
        work.candidate,
        validation.required,
        run.copies.recipe.cwd,
        run.settings.test_files,
    )
    evidence = Evidence(subject=subject, weak_tests=await blocking(weak_tests, change))
    is_mixed = bool(change.mixed)
    old_commands = [line for line in validation.required if line not in validation.new]
    if old_commands and (tree := await blocking(change.with_old_tests)):
        found = await _validate(
            attempt, tree, old_commands, "old-tests.log", "the new code with the old tests", must_pass=True
        )
        # A failure stands even if some of the old tests could not be put back.
        if found and (found.result == "failed" or not (is_mixed or validation.moved or validation.deleted)):
            evidence.old_tests = found
    if not is_mixed and (tree := await blocking(change.with_old_code)):
        evidence.without_change = await _validate(
            attempt, tree, validation.required, "without-change.log", "the old code with the new tests"
        )
    return evidence


async def _validate(
    attempt: Attempt, tree: str, commands: Sequence[str], log_name: str, what: str, must_pass: bool = False
) -> EvidenceRun | None:
    """Return the result on this tree, or None if it takes too long or its packages cannot be installed.

    If it `must_pass`, a failure tells against the task, so one beside other work is repeated.
    """
    suite = attempt.run.suite
    if known := suite.passed_log(tree, commands):
        return _result("passed", known)
    lines = [*known_builds(attempt, tree), *commands]
    if failure := suite.known_failure(tree, lines):
        return None if failure.timed_out else _result("failed", failure.log)
    log = attempt.folder / log_name
    log.unlink(missing_ok=True)
    time_limit = max(2 * attempt.work.progress.validation_s, _LEAST_TIME_LIMIT)

    async def run(copy: WorkingCopy) -> Outcome:
        return await run_commands(
            attempt, copy, tree, lines, log, announced_as=what, is_spare=True, time_limit=time_limit
        )

    # Work that an earlier run validated has not waited for this yet.
    await attempt.run.limits.until_sharing_is_known()
    try:
        async with attempt.copy_for_checks() as copy:
            outcome = await run(copy)
            if must_pass and outcome.failure and outcome.was_shared:
                log.unlink()
                async with attempt.slots.for_tests(is_repeat=True) as slot:
                    await _wait_for_other_calls(attempt, copy, slot, commands)
                    outcome = await run(copy)
    except TaskFailed:
        return None
    if outcome.failure and outcome.failure.timed_out:
        attempt.target.say(
            f"Validation of {what} took over twice as long as the task's, and was ended.", attempt.work
        )
        return None
    if not (outcome.failure and outcome.was_shared):
        suite.note_result(tree, outcome)
    return _result("failed" if outcome.failure else "passed", log)


async def _wait_for_other_calls(
    attempt: Attempt, copy: WorkingCopy, slot: Slot, commands: Sequence[str]
) -> None:
    """Wait briefly for the calls under way, or to their end if the code without the task fails too.

    That code has the old tests as well, so a call that makes them fail shows there.
    """
    slots = attempt.slots
    await slots.until_alone(slot, BRIEF_WAIT_S)
    if not slots.is_alone(slot) and await fails_without_work(attempt, copy, commands):
        await slots.until_alone(slot)


def _result(result: EvidenceResult, log: Path) -> EvidenceRun:
    return EvidenceRun(result=result, log=str(log))
