"""The attempt pipeline, and the retries around it."""

import asyncio
import itertools
from contextlib import suppress

from ralphterm.engine import landing
from ralphterm.engine.context import Attempt, Run, digest
from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.custody.ownership import user_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.gates.completion import implement
from ralphterm.engine.gates.review import review
from ralphterm.engine.gates.validation import is_validated, validate
from ralphterm.errors import RalphtermError
from ralphterm.events import AttemptStarted
from ralphterm.plan.model import Task
from ralphterm.records.state import Feedback, Progress, Work


async def run_attempt(attempt: Attempt) -> None:
    await asyncio.to_thread(_save_restore_point, attempt)
    await implement(attempt)
    while True:
        await validate(attempt)
        await review(attempt)
        ticked, message = await landing.prepare(attempt)
        # Only a commit by someone else can have changed the tree since it was validated.
        if is_validated(attempt):
            break
    await landing.land(attempt, ticked, message)
    if attempt.work.is_empty:
        attempt.site.warn("It was accepted with an empty diff: no file was changed.", attempt.work)


async def carry_out(run: Run, site: Site, terms: Terms, work: Work, task: Task) -> None:
    """Attempt the task until it is accepted. Raises what stopped it otherwise."""
    settings = run.settings
    retries = {"fix": settings.max_fix_retries, "review": settings.max_review_retries}
    assignment = digest(task.text)
    # An interrupted attempt goes on only if it was asked for the same thing.
    if work.progress.assignment != assignment or settings.note not in (None, work.progress.note):
        work.progress = Progress()
    for number in itertools.count(1):
        work.progress.assignment, work.progress.note = assignment, settings.note
        attempt = Attempt(run, site, terms, work, task, number, run.records.attempt_folder(task.id, number))
        try:
            await run_attempt(attempt)
            return
        except GateFailed as failure:
            work.feedback = Feedback(
                gate=attempt.current_gate,
                reason=run.secrets.redact(f"It failed because {failure.cause}."),
                detail=failure.detail,
            )
            work.progress = Progress()
            if settings.verify_only or not failure.budget or not retries[failure.budget]:
                raise
            retries[failure.budget] -= 1
        finally:
            await asyncio.to_thread(_keep_work, attempt)


def _save_restore_point(attempt: Attempt) -> None:
    site, task = attempt.site, attempt.task
    files = sorted(user_paths(site.objects, attempt.work))
    attempt.run.records.emit(
        AttemptStarted(task_id=task.id, title=task.title, attempt=attempt.number, uncommitted_files=files)
    )
    site.save_point(f"Before attempt {attempt.number} of task {task.id}: {task.title}", attempt.work)


def _keep_work(attempt: Attempt) -> None:
    if not attempt.work.landing:
        attempt.site.store.write(attempt.work)
        with suppress(RalphtermError):
            attempt.patch()
