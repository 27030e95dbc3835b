"""Work that no plan lists: a goal's turn, a loop's pass, a review, and its fixes."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.events import AttemptStarted, TaskAdded, TaskEnded
from ralphterm.git.status import Status
from ralphterm.model import TaskStatus
from ralphterm.plan.model import Task
from ralphterm.process.supervisor import Scope
from ralphterm.run.attempt import Attempt, TaskContext
from ralphterm.run.context import RunContext
from ralphterm.run.gates.sign_off import move_sign_offs
from ralphterm.run.scheduler import Scheduler
from ralphterm.run.scheduling.slots import TaskSlots
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.task_bases import Backlog, TaskBases
from ralphterm.run.task_source import FIXES, STAGES, Kind, TaskSource
from ralphterm.state.task import IMPLEMENTER, Feedback, Reply, TaskState
from ralphterm.threads import blocking
from ralphterm.workspace.failures import TaskFailed
from ralphterm.workspace.user_edits import users_untracked


def unlisted_task(task_id: str, title: str, text: str = "") -> Task:
    """Return a task that is in no plan."""
    return Task(task_id, title, line=0, pending=True, depends_on=(), checkpoint=False, text=text)


class AdHocTask(TaskSource):
    """A source of one task. It resumes whatever work an earlier one of the same name left unfinished."""

    def __init__(self, name: str, kind: Kind, task: Task, history: Sequence[str] = ()) -> None:
        super().__init__(name, kind)
        self.task = task
        self._history = history
        self.work: TaskState | None = None

    @property
    def reply(self) -> Reply | None:
        """The implementer's reply, if its work was accepted."""
        return self.work.progress.replies.get(IMPLEMENTER) if self.work and self.work.is_accepted else None

    def brief(self, work: TaskState, is_new: bool) -> None:
        self.work = work
        if is_new:
            work.set_history(self._history)

    async def execute(self, run: RunContext) -> None:
        """Run the task through the pipeline, or raise what kept it from being accepted."""
        task = self.task
        with run.taking_tasks_from(self):
            run.records.emit(TaskAdded(task_id=task.id, title=task.title, is_stage=False))
            backlog = await blocking(Backlog, run.target, self.name, self.claim)
            move_sign_offs(run, backlog.by_task.values())
            run.copies.former_names |= await blocking(backlog.take_from_copies, [task.id])
            bases = TaskBases(run, backlog, None)
            await Scheduler(run, TaskGraph((task,), (task,)), bases, await blocking(bases.head)).run()

    def claim(self, work: TaskState) -> Task | None:
        """Return the task that resumes this unfinished work, if any does."""
        if work.text != self.task.text:
            # It was left by a goal that this one has replaced.
            work.set_history(self._history)
        return self.task


class Fixes(AdHocTask):
    """A task that fixes what a check of the whole branch found. A branch has one at a time."""

    def __init__(self, run: RunContext, task: Task) -> None:
        super().__init__(FIXES, "fix", task)
        self._head = run.target.head
        # After a plan's last task, the fixes wait for sign-off with that plan.
        self.name_to_answer = run.source.name_to_answer
        # What was found, unless the fixes only carry on from an earlier run.
        self.feedback: Feedback | None = None

    def claim(self, work: TaskState) -> Task | None:
        """Return the task if the work is for this branch, which may have been amended or rebased."""
        head = self._head.read()
        is_same_branch = head.branch and head.branch == work.branch
        if is_same_branch or self._head.is_ancestor(work.head, head.commit):
            return self.task
        return None

    def brief(self, work: TaskState, is_new: bool) -> None:
        work.tie_to_branch(self._head.read().branch)
        if self.feedback:
            work.set_feedback(self.feedback)
            if self.feedback.gate == "review":
                work.set_findings(self.feedback.detail, (work.base, work.base))


@asynccontextmanager
async def beside(run: RunContext, job: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Do a job that the run can do without beside the block, and end it if it outlasts the block."""
    scope = Scope()

    async def optional() -> None:
        # What stops the run is met again by its tasks.
        with scope.entered(), suppress(RalphtermError, OSError):
            await job

    running = asyncio.create_task(optional())
    try:
        yield
    finally:
        scope.end()
        await running


@asynccontextmanager
async def stage(
    run: RunContext, task: Task, since: str | None, tree: str | None = None
) -> AsyncIterator[Attempt]:
    """Record a step with no implementer, such as a final review, and give it an attempt to call agents in.

    Its reviewers see the change from the commit `since` to `tree`, which by default has all accepted work.
    """
    run.agents.check()
    run.pause.check()
    target, emit = run.target, run.records.emit
    base = tree or await blocking(target.base_tree)
    context = TaskContext(target, TaskState.new(STAGES, task, await blocking(target.base_commit, base), base))
    emit(TaskAdded(task_id=task.id, title=task.title, is_stage=True))
    emit(AttemptStarted(task_id=task.id, title=task.title, attempt=1, uncommitted_files=[]))
    attempt = Attempt(run, context, task, 1, TaskSlots(run.slots, run.waits, task.id))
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
        if context.copy:
            await run.copies.release(context.copy)
        if context.work.is_settled:
            target.store.delete(TaskState, context.work.key)
    if not context.work.landing:
        emit(TaskEnded(task_id=task.id, status="accepted"))


def files_unseen_by_stage(run: RunContext, tree: str, status: Status | None = None) -> set[str]:
    """Return the uncommitted files that a stage on this tree does not see.

    `status` is the target's, if that was just read.
    """
    target = run.target
    status = status or target.status()
    changed = target.objects.changes(tree, target.current_tree(status=status))
    untracked = (path for path in users_untracked(target, status) if not target.objects.lookup(tree, path))
    return {*changed, *untracked} - {run.source.name}
