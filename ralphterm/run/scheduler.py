"""Starts each task when its dependencies and a slot allow, and gathers the results."""

import asyncio
import bisect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ralphterm.errors import Ask, Held, Interrupted, NoLongerNeeded, RalphtermError, from_os_error
from ralphterm.events import Speculated, TaskEnded, TaskPutBack
from ralphterm.plan.model import Task
from ralphterm.reports.hold_text import held_for
from ralphterm.run.commit_message.search import try_commit_message
from ralphterm.run.context import RunContext
from ralphterm.run.gates.sign_off import is_answered
from ralphterm.run.pipeline import attempt_until_accepted
from ralphterm.run.retries import Retries
from ralphterm.run.scheduled_task import ScheduledTask, SchedulerState
from ralphterm.run.scheduling.merge_queue import Entry, MergeQueue
from ralphterm.run.scheduling.slots import ReadyTask, Slot
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.signals import ANSWER_SIGNAL
from ralphterm.run.task_bases import TaskBases
from ralphterm.state.task import TaskState
from ralphterm.text import as_sentence, listing
from ralphterm.workspace.failures import DependencyLost, GateFailed, StartedTooEarly, TaskFailed


class Scheduler:
    """Runs the tasks of a graph, each as an asyncio task, until no more can be accepted."""

    def __init__(self, run: RunContext, graph: TaskGraph, bases: TaskBases, head: str) -> None:
        self._run = run
        self._graph = graph
        self._waits = run.waits
        self._slots = run.slots
        self._shared = SchedulerState(run, graph, bases, MergeQueue(head, run.slots.hand_out))
        # How many of the agents' copies a stage is using.
        self._lent_copies = 0
        # Tasks that have yet to start, or to start again.
        self._pending = {task.id for task in graph.tasks}
        # Tasks that depend on one that has stopped for the rest of this run.
        self._unreachable: set[str] = set()
        self._stopped: list[Task] = []
        self._running: set[asyncio.Task[None]] = set()
        # Set when a task has ended, the graph has changed, or a command has stored an answer.
        self._changed = asyncio.Event()
        self._under_way = 0
        self._stops: list[BaseException] = []
        # The latest start of each task.
        self._scheduled: dict[str, ScheduledTask] = {}
        self._find_candidates()
        may_go_on = run.source.kind == "plan" and not run.config.ends_at_first_stop
        self._held = _HeldTasks(run) if may_go_on else None
        self._is_signalled = False
        if may_go_on:
            asyncio.get_running_loop().add_signal_handler(ANSWER_SIGNAL, self._on_signal)

    async def run(self) -> None:
        """Run all the tasks that can run, and then raise what kept any from being accepted."""
        try:
            await try_commit_message(self._run, self._graph.tasks[0])
            self._slots.next_task = self._next_task
            await self._run_tasks()
        finally:
            self._shared.halted = True
            self._shared.has_started.set()
        if not self._stops:
            assert self._shared.queue.accepted >= self._graph.position.keys(), "a task was left out"
            return
        stop = _most_serious(self._stops)
        if self._held and isinstance(stop, RalphtermError):
            held = stop.waiting or stop
            if isinstance(held, Held):
                held.answered = self._held.answered_asks
        raise stop

    async def until_started(self) -> None:
        """Wait until the first attempt has started. Raise NoLongerNeeded if the run ends without one."""
        await self._shared.has_started.wait()
        if self._shared.halted:
            raise NoLongerNeeded

    @contextmanager
    def lending_copy(self) -> Iterator[None]:
        """Leave one of the agents' copies to a stage, so that no task holds a slot while it waits for one."""
        self._lent_copies += 1
        try:
            yield
        finally:
            self._lent_copies -= 1
            self._slots.hand_out()

    def reorder(self, dependencies: Mapping[str, tuple[str, ...]]) -> None:
        """Give the tasks that have not started these direct dependencies."""
        self._graph.reorder({key: each for key, each in dependencies.items() if key not in self._scheduled})
        self._follow_graph()

    def _follow_graph(self) -> None:
        """Start what the graph now allows, after its dependencies or checkpoints have changed."""
        self._graph.keep_around(self._run.source.checkpoints(), self._pending - self._scheduled.keys())
        self._find_candidates()
        self._unreachable.clear()
        for task in self._stopped:
            self._mark_dependents_unreachable(task)
        for task_id in self._pending:
            self._waits.end(task_id)
        self._slots.hand_out()
        self._record_waits(self._graph.tasks)
        self._changed.set()

    def _find_candidates(self) -> None:
        needs = self._graph.needs
        self._unstarted_dependencies = {
            key: len(each - self._scheduled.keys()) for key, each in needs.items()
        }
        # Pending tasks whose dependencies have all started, by rank.
        self._candidates = [
            task
            for task in self._graph.tasks
            if task.id in self._pending and not self._unstarted_dependencies[task.id]
        ]
        self._candidates.sort(key=self._shared.rank)

    async def _run_tasks(self) -> None:
        self._slots.hand_out()
        self._record_waits(self._graph.tasks)
        # With nothing running, the next task may still wait for a slot that a stage has.
        while self._running or self._next_task():
            await self._changed.wait()
            self._changed.clear()
            self._running = {each for each in self._running if not each.done()}
            if self._held:
                self._resume_answered(self._held)

    def _on_signal(self) -> None:
        """Note that a command has stored an answer or an edit."""
        self._is_signalled = True
        self._changed.set()

    def _wait_for(self, running: asyncio.Task[None]) -> None:
        self._running.add(running)
        running.add_done_callback(lambda _: self._changed.set())

    def _resume_answered(self, held_tasks: "_HeldTasks") -> None:
        """Start the held or blocked tasks that a person has answered, and notify of those that are new."""
        was_signalled, self._is_signalled = self._is_signalled, False
        answered = held_tasks.take_answered()
        for task, stop, _ in answered:
            self._stops.remove(stop)
            self._waits.end(task.id)
            reason = "was answered, and continues when an agent slot is free"
            self._run.records.emit(TaskEnded(task_id=task.id, status="pending", reason=reason))
            self._pending.add(task.id)
            self._stopped = [each for each in self._stopped if each.id != task.id]
        # `plan step` signals too, and may have made a checkpoint.
        if answered or was_signalled:
            self._follow_graph()
        # With nothing under way the run ends now, and sends a notification of its own.
        if self._under_way:
            for notification in held_tasks.notify_of_new():
                self._wait_for(notification)

    def _add_candidate(self, task: Task) -> None:
        self._pending.add(task.id)
        bisect.insort(self._candidates, task, key=self._shared.rank)

    def _next_task(self) -> ReadyTask | None:
        """Return the first task whose dependencies are accepted, or else the first that can speculate."""
        shared = self._shared
        if shared.halted or self._under_way >= shared.bases.capacity - self._lent_copies:
            return None
        speculative = None
        for task in self._candidates:
            queued_ahead = shared.queue.entries_needed_for(self._graph.needs[task.id])
            if queued_ahead == []:
                return ReadyTask(shared.priority(task), partial(self._start, task, queued_ahead))
            if queued_ahead and not speculative and shared.may_speculate(task):
                speculative = ReadyTask(shared.priority(task), partial(self._start, task, queued_ahead))
        return speculative

    def _start(self, task: Task, queued_ahead: list[Entry], slot: Slot) -> None:
        self._candidates.remove(task)
        self._pending.discard(task.id)
        self._waits.end(task.id)
        earlier = self._scheduled.get(task.id)
        if not earlier:
            for dependent in self._graph.dependents[task.id]:
                self._unstarted_dependencies[dependent.id] -= 1
                if not self._unstarted_dependencies[dependent.id]:
                    self._add_candidate(dependent)
        self._shared.queue.lost.discard(task.id)
        self._under_way += 1
        retries = earlier.retries if earlier else Retries(self._run.config)
        scheduled = ScheduledTask(self._shared, task, queued_ahead, slot, retries)
        self._scheduled[task.id] = scheduled
        self._wait_for(asyncio.create_task(self._run_task(task, scheduled)))

    async def _run_task(self, task: Task, scheduled: ScheduledTask) -> None:
        """Work on the task, and free what it held however it ends."""
        stop: Exception | None = None
        try:
            await self._work_on(task, scheduled)
        except OSError as error:
            stop = from_os_error(error)
        except Exception as error:
            stop = error
        stop = await self._finish(task, scheduled, stop)
        changed = self._graph.dependents[task.id]
        if isinstance(stop, StartedTooEarly):
            self._graph.put_back(task.id)
            self._pending.add(task.id)
            self._follow_graph()
        elif isinstance(stop, DependencyLost):
            if self._held:
                # Its dependency may only be waiting for an answer.
                self._add_candidate(task)
                changed = [task]
        elif stop:
            self._stops.append(stop)
            if self._held and isinstance(stop, Held) and any(task_id for _, task_id in stop.asks):
                self._held.add(_HeldTask(task, stop, None))
                self._waits.start(task.id, "person")
            else:
                if self._held and isinstance(stop, GateFailed) and stop.blocked:
                    self._held.add(_HeldTask(task, stop, scheduled.context.work))
                self._stopped.append(task)
                changed = self._mark_dependents_unreachable(task)
        self._under_way -= 1
        self._slots.hand_out()
        self._record_waits(self._graph.tasks if self._shared.halted else changed)

    async def _work_on(self, task: Task, scheduled: ScheduledTask) -> None:
        self._run.agents.check()
        self._run.pause.check()
        if not (latest := self._run.source.start(task)):
            scheduled.accept_without_commit()
            return
        task = latest
        await scheduled.begin(task)
        target, work = scheduled.context.target, scheduled.context.work
        if not work.is_empty:
            target.say(
                f"Task {task.id} carries on from its work in "
                f"{listing(target.objects.changes(work.base, work.candidate))}."
            )
        await attempt_until_accepted(self._run, scheduled, task)

    async def _finish(self, task: Task, scheduled: ScheduledTask, stop: Exception | None) -> Exception | None:
        """Free the task's slot, queue entry and copy, and record its end. Return what stopped it."""
        shared = self._shared
        lost_dependency = isinstance(stop, DependencyLost)
        own_stop = None if lost_dependency else stop
        # An error that is not the task's would hit every task.
        is_local = isinstance(own_stop, Held) or (
            isinstance(own_stop, TaskFailed) and not own_stop.stops_the_run
        )
        if own_stop and (self._run.config.ends_at_first_stop or not is_local):
            shared.halted = True
        scheduled.leave_queue()
        shared.queue.end_resolving(task.id)
        scheduled.release_slot()
        scheduled.end_tests()
        if task.id not in shared.queue.accepted:
            shared.queue.give_up(task.id)
        try:
            if scheduled.has_begun:
                await shared.bases.end_task(scheduled.context, not lost_dependency)
            self._record_end(task, scheduled, stop)
        except Exception as error:
            shared.halted = True
            return own_stop or error
        return stop

    def _record_end(self, task: Task, scheduled: ScheduledTask, stop: BaseException | None) -> None:
        emit = self._run.records.emit
        saved, wasted = scheduled.speculation.saved_and_wasted(self._shared.accepted_at)
        if saved or wasted:
            emit(Speculated(task_id=task.id, saved_s=saved, wasted_s=wasted))
        if task.id in self._shared.queue.accepted:
            return
        if isinstance(stop, StartedTooEarly):
            emit(TaskPutBack(task_id=task.id))
            reason = "was started early and may need the tasks above it, so it runs again after them"
            emit(TaskEnded(task_id=task.id, status="pending", reason=reason))
            return
        if isinstance(stop, DependencyLost) and not self._shared.halted:
            emit(
                TaskEnded(
                    task_id=task.id, status="pending", reason="is kept until the tasks that it needs are done"
                )
            )
            return
        if not isinstance(stop, RalphtermError) or isinstance(stop, Interrupted):
            if self._run.config.jobs > 1:
                emit(TaskEnded(task_id=task.id, status="pending"))
            return
        if isinstance(stop, Held):
            if scheduled.has_begun or stop.asks:
                emit(TaskEnded(task_id=task.id, status="held", reason=stop.cause))
            return
        is_blocked = isinstance(stop, GateFailed) and stop.blocked
        emit(TaskEnded(task_id=task.id, status="blocked" if is_blocked else "failed", reason=stop.cause))
        if isinstance(stop, TaskFailed):
            cause = as_sentence(stop.cause)
            stop.cause = f"Task {task.id} {'stopped' if is_blocked else 'failed'}: {cause}"

    def _mark_dependents_unreachable(self, task: Task) -> list[Task]:
        """Mark all that depend on the task, directly or not, and return those that are newly marked."""
        marked = []
        to_visit = list(self._graph.dependents[task.id])
        while to_visit:
            dependent = to_visit.pop()
            if dependent.id not in self._unreachable:
                self._unreachable.add(dependent.id)
                marked.append(dependent)
                to_visit += self._graph.dependents[dependent.id]
        return marked

    def _record_waits(self, tasks: Iterable[Task]) -> None:
        """Record why those of the tasks that are pending have not started."""
        # With one job, tasks simply run in order.
        if self._run.config.jobs == 1:
            return
        for task in tasks:
            if task.id not in self._pending:
                continue
            if self._shared.halted or task.id in self._unreachable:
                self._waits.end(task.id)
            elif missing := self._graph.needs[task.id] - self._shared.queue.accepted:
                self._waits.start(task.id, "dependency", self._graph.in_order(missing))
            else:
                self._waits.start(task.id, "agent_slot")


class _HeldTask(NamedTuple):
    task: Task
    stop: RalphtermError
    # Set if its implementer is blocked.
    blocked_work: TaskState | None


class _HeldTasks:
    """The tasks that wait for a person's approval or answer while the others run."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._tasks: list[_HeldTask] = []
        self._notified: set[RalphtermError] = set()

    def add(self, held: _HeldTask) -> None:
        self._tasks.append(held)

    def take_answered(self) -> list[_HeldTask]:
        """Remove and return the tasks that have an answer."""
        answered = [each for each in self._tasks if self._is_answered(*each)]
        self._tasks = [each for each in self._tasks if each not in answered]
        return answered

    def answered_asks(self) -> list[Ask]:
        answered = (each for each in self._tasks if self._is_answered(*each))
        return [ask for _, stop, _ in answered if isinstance(stop, Held) for ask in stop.asks]

    def notify_of_new(self) -> list[asyncio.Task[None]]:
        """Start a notification for each hold and each question that has had none."""
        new = [each.stop for each in self._tasks if each.stop not in self._notified]
        self._notified.update(new)
        return [asyncio.create_task(self._run.on_hold(stop)) for stop in new]

    def _is_answered(self, task: Task, stop: RalphtermError, blocked_work: TaskState | None) -> bool:
        if blocked_work:
            return self._run.guidance.has_answer(self._run.source, blocked_work)
        if isinstance(stop, Held) and ("sign-off", task.id) in stop.asks:
            return is_answered(self._run, task.id)
        try:
            self._run.source.require_released(task)
        except Held:
            return False
        return True


def _most_serious(stops: list[BaseException]) -> BaseException:
    """Return a crash, else an interruption, else the failures together, else a hold."""
    expected = [stop for stop in stops if isinstance(stop, RalphtermError)]
    for stop in stops:
        if stop not in expected:
            return stop
    holds = [stop for stop in expected if isinstance(stop, Held)]
    if not (failures := [stop for stop in expected if not isinstance(stop, Held)]):
        return held_for(reason for held in holds for reason in held.reasons)
    if interruptions := [stop for stop in failures if isinstance(stop, Interrupted)]:
        failures = [interruptions[0]]
    first = failures[0]
    first.cause = " ".join(dict.fromkeys(stop.cause for stop in failures))
    first.remedy = " ".join(dict.fromkeys(stop.remedy for stop in failures if stop.remedy))
    if asking := [reason for held in holds for reason in held.reasons if reason.ask]:
        first.waiting = held_for(asking)
    return first
