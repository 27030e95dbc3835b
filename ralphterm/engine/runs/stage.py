"""Something that a run does around its tasks, with a task's records and custody but no implementer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ralphterm.engine.context import Attempt, Run
from ralphterm.engine.custody import unfinished
from ralphterm.engine.custody.keeper import Post, Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import TaskFailed
from ralphterm.engine.origin import STAGES
from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.events import AttemptStarted, TaskAdded, TaskEnded
from ralphterm.plan.model import Task
from ralphterm.records.work import Work
from ralphterm.threads import blocking
from ralphterm.words import TaskStatus


@asynccontextmanager
async def stage(run: Run, site: Site, terms: Terms, task: Task, since: str | None) -> AsyncIterator[Attempt]:
    """Gives an attempt with no work of its own, whose readers see what has changed since a commit."""
    run.door.check()
    run.pause.check()
    emit, slots = run.records.emit, asyncio.Semaphore(run.jobs)
    work = await blocking(unfinished.begin, site, STAGES, task, run.settings.no_commit)
    emit(TaskAdded(task_id=task.id, title=task.title, is_stage=True))
    emit(AttemptStarted(task_id=task.id, title=task.title, attempt=1, uncommitted_files=[]))
    attempt = Attempt(run, Post(site, work, terms), task, 1, lambda _: slots)
    attempt.since = since
    try:
        yield attempt
    except RalphtermError as stop:
        status: TaskStatus = "pending" if isinstance(stop, Held | Interrupted) else "failed"
        emit(TaskEnded(task_id=task.id, status=status, reason=stop.cause))
        if isinstance(stop, TaskFailed):
            stop.cause = f"{task.title} failed: {stop.cause.rstrip('.')}."
        raise
    finally:
        if work.is_settled:
            site.store.delete(Work, work.key)
    if not work.landing:
        emit(TaskEnded(task_id=task.id, status="accepted"))
