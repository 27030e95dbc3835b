"""The steps of an attempt, and the retries around them. A new gate goes into `_pass_gates`."""

from contextlib import suppress

from ralphterm.errors import RalphtermError
from ralphterm.events import AttemptStarted
from ralphterm.plan.model import Task
from ralphterm.reports.run_records import attempt_path
from ralphterm.run import landing
from ralphterm.run.attempt import Attempt
from ralphterm.run.commit_message.search import commit_message
from ralphterm.run.context import RunContext
from ralphterm.run.gates.empty_diff import confirm_empty_diff, is_unreviewed_claim
from ralphterm.run.gates.evidence import gather_evidence
from ralphterm.run.gates.implement import implement
from ralphterm.run.gates.review import is_reviewed, review
from ralphterm.run.gates.sign_off import is_answered, require_sign_off, take_rejection, use_up_answers
from ralphterm.run.gates.validation import is_validated, validate
from ralphterm.run.scheduled_task import Dropped, ScheduledTask
from ralphterm.state.rewinds import RecordedPrompt
from ralphterm.state.task import IMPLEMENTER, Feedback, TaskState
from ralphterm.text import as_sentence, digest
from ralphterm.threads import blocking
from ralphterm.workspace.failures import Conflict, GateFailed, StartedTooEarly

_MAY_BE_COLLISION = (
    " Other agents were at work, and may have run the tests meanwhile. If it only failed for something that"
    " both runs use, such as a database or a lock file, leave the work as it is."
)


async def attempt_until_accepted(run: RunContext, scheduled: ScheduledTask, task: Task) -> None:
    """Attempt the task until it is accepted, or raise what stopped it."""
    work = scheduled.context.work
    retries = scheduled.retries
    take_rejection(run, work)
    assignment = digest(task.text)
    run.guidance.take_note_as_answer(run.source, work)
    # An interrupted attempt goes on only if it was asked for the same thing.
    if work.progress.assignment != assignment or _has_new_guidance(run, work):
        work.restart_attempt()
    while True:
        run.pause.check()
        await scheduled.move_onto_dependencies()
        if not (work.is_empty or IMPLEMENTER in work.progress.replies):
            # Whatever sent it back: a conflict, new guidance or a new wording.
            run.reworks.count(task.id)
        work.progress.assignment, work.progress.note = assignment, run.guidance.note
        retries.attempts += 1
        attempt = Attempt(run, scheduled.context, task, retries.attempts, scheduled)
        attempt.implementer, attempt.has_free_retry = retries.implementer, retries.has_free_retry
        attempt.earlier_tasks = run.source.earlier_tasks(scheduled.in_base)
        try:
            await _run_attempt(attempt, scheduled)
            return
        except Conflict as conflict:
            scheduled.context.target.say(f"It goes back to the implementer: {conflict.cause}.", work)
        except GateFailed as failure:
            run.reworks.count(task.id)
            scheduled.leave_queue()
            reason = run.secrets.redact(as_sentence(f"It failed because {failure.cause}"))
            if failure.may_be_collision:
                reason += _MAY_BE_COLLISION
            work.send_back(Feedback(gate=attempt.current_gate, reason=reason, detail=failure.detail))
            await blocking(scheduled.context.target.store.write, work)
            if attempt.is_early and _may_lack_earlier_work(attempt, failure):
                work.set_question(None)
                raise StartedTooEarly from None
            if failure.blocked and run.guidance.has_answer(run.source, work):
                continue
            if not await retries.allow_another(
                attempt, failure, scheduled.queued_ahead, scheduled.is_any_dropped
            ):
                raise
        finally:
            if not (work.landing or work.is_accepted):
                await blocking(_keep_work, attempt)


def _has_new_guidance(run: RunContext, work: TaskState) -> bool:
    """Return whether a person has said something since the work's stored replies were asked for."""
    if run.guidance.note not in (None, work.progress.note):
        return True
    # A diff that they have signed off is not done again for what they said to all tasks.
    return run.guidance.is_newer_than_replies(run.source, work, only_its_own=is_answered(run, work.task_id))


async def _run_attempt(attempt: Attempt, scheduled: ScheduledTask) -> None:
    """Implement the task, pass the gates and commit. Raise GateFailed or Conflict to get another attempt."""
    await blocking(_record_start, attempt)
    scheduled.note_attempt_started()
    await implement(attempt)
    if attempt.is_early and attempt.work.is_empty:
        raise GateFailed("the implementer changed nothing while tasks before this one were not done yet")
    # This goes round again only if the task's base changes before it can land.
    while attempt.needs_gates:
        try:
            await _pass_gates(attempt, scheduled)
        except Dropped:
            continue
        if not attempt.needs_commit:
            break
        if await _land(attempt, scheduled):
            return
    landing.land_nothing(attempt)
    scheduled.accept_without_commit()


async def _pass_gates(attempt: Attempt, scheduled: ScheduledTask) -> None:
    """Run the gates between the implementer and the commit, in order.

    To add one, write a function in run/gates/ that raises GateFailed inside `with attempt.gate("its-name")`,
    and call it here. Its failure spends a fix retry, and reaches the implementer's next prompt.

    Validation comes first, since it moves the work onto the queued tasks and may change it. A gate is called
    again if the base changes, or after a kill, so a slow one should remember what it has passed.
    """
    await scheduled.validate_in_queue(lambda: validate(attempt))
    attempt.reworks_below = attempt.run.reworks.below(attempt.task.id)
    await gather_evidence(attempt)
    if not scheduled.is_queued:
        raise Dropped
    scheduled.end_tests()
    await review(attempt)
    await confirm_empty_diff(attempt)
    await blocking(
        require_sign_off, attempt, is_unreviewed_claim(attempt) and not attempt.run.config.has_judge
    )


async def _land(attempt: Attempt, scheduled: ScheduledTask) -> bool:
    """Commit the attempt. Return False if it must pass the gates again first."""
    if not await scheduled.reach_front():
        return False
    message = await commit_message(attempt, IMPLEMENTER)
    if not (is_validated(attempt) and is_reviewed(attempt)):
        return False
    delivery = await scheduled.delivery()
    if not delivery:
        return False
    if not await landing.land(attempt, message, delivery, scheduled.landed):
        await scheduled.note_new_head()
        return False
    use_up_answers(attempt.run, attempt.task)
    attempt.run.suite.require(attempt.work.found_commands)
    return True


def _may_lack_earlier_work(attempt: Attempt, failure: GateFailed) -> bool:
    """Return whether the failure may be for want of the tasks that this one was moved ahead of."""
    is_check = attempt.current_gate in ("install", "pre-commit", "validation")
    return is_check or failure.blocked or (attempt.work.is_empty and failure.budget != "review")


def _record_start(attempt: Attempt) -> None:
    """Record that the attempt has started, and save a restore point to rewind to."""
    run, task = attempt.run, attempt.task
    files = run.documents.uncommitted
    run.records.emit(
        AttemptStarted(task_id=task.id, title=task.title, attempt=attempt.number, uncommitted_files=files)
    )
    path = f"{run.id}/{attempt_path(task.id, attempt.number)}/{IMPLEMENTER}.prompt.md"
    attempt.target.save_point(
        f"Before attempt {attempt.number} of task {task.id}: {task.title}",
        attempt.work,
        is_routine=True,
        prompt=RecordedPrompt(path=path, command=run.target.command_to_continue),
    )


def _keep_work(attempt: Attempt) -> None:
    """Store the work of an attempt that did not land, and write its diff into the records."""
    attempt.target.store.write(attempt.work)
    with suppress(RalphtermError):
        attempt.patch()
