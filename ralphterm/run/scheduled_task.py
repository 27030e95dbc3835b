"""One task's progress through the scheduler, from its first agent slot to landing."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from ralphterm.events import WaitKind
from ralphterm.model import Role
from ralphterm.plan.model import Task
from ralphterm.run.approvals import is_checkpoint
from ralphterm.run.attempt import TaskContext
from ralphterm.run.context import RunContext
from ralphterm.run.retries import Retries
from ralphterm.run.scheduling.merge_queue import Entry, MergeQueue, any_dropped
from ralphterm.run.scheduling.slots import Priority, Slot, TaskSlots
from ralphterm.run.scheduling.speculation import Speculation
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.task_bases import TaskBases
from ralphterm.threads import blocking
from ralphterm.workspace.delivery import Delivery
from ralphterm.workspace.failures import Conflict, DependencyLost, GateFailed

# After this many failed attempts, nothing is built on a task until it has landed.
_FAILURES_THAT_END_SPECULATION = 2


class Dropped(Exception):
    """Work ahead has left the merge queue, so there is no point in testing this task's on top of it."""


@dataclass
class SchedulerState:
    """What all tasks of a run share."""

    run: RunContext
    graph: TaskGraph
    bases: TaskBases
    queue: MergeQueue
    # Once set, no further agent is called.
    halted: bool = False
    accepted_at: dict[str, float] = field(default_factory=dict)
    # Set once the first attempt has started, or none will.
    has_started: asyncio.Event = field(default_factory=asyncio.Event)

    def rank(self, task: Task) -> Priority:
        longest_chain_first = -self.graph.chain[task.id] if self.run.config.jobs > 1 else 0
        return longest_chain_first, self.graph.position[task.id]

    def priority(self, task: Task) -> Priority:
        """Return the task's priority for a slot. A task that speculates gets only spare slots."""
        is_speculative = not self.graph.needs[task.id] <= self.queue.accepted
        return is_speculative, *self.rank(task)

    def may_speculate(self, task: Task) -> bool:
        """Return whether the task may build on unaccepted work. It never passes a checkpoint or sign-off."""
        run = self.run
        return not (
            run.settings.no_speculate
            or is_checkpoint(task, run.settings)
            or run.config.mode.edits == "review"
            or run.config.mode.plan_store.read().sign_offs
        )


class ScheduledTask(TaskSlots):
    """One task's progress through the scheduler, from its first agent slot to landing.

    The scheduler has already taken that first slot for it.
    """

    context: TaskContext
    # The queued work that this task's work is based on.
    queued_ahead: list[Entry]
    # The tasks of this run whose work its base has.
    in_base: set[str]

    def __init__(
        self,
        shared: SchedulerState,
        task: Task,
        queued_ahead: list[Entry],
        first_slot: Slot,
        retries: Retries,
    ) -> None:
        super().__init__(shared.run.slots, shared.run.waits, task.id)
        self._shared = shared
        self._queue = shared.queue
        self._bases = shared.bases
        self._task = task
        self._needs = shared.graph.needs[task.id]
        self.has_begun = False
        self._first_slot: Slot | None = first_slot
        self._entry: Entry | None = None
        self._note_base(queued_ahead, self._tasks_up_to(queued_ahead))
        self.speculation = Speculation()
        self.retries = retries

    @property
    def is_queued(self) -> bool:
        return bool(self._entry and self._entry.is_queued)

    @property
    def needs_tests(self) -> bool:
        return self.is_queued

    def priority(self) -> Priority:
        return self._shared.priority(self._task)

    async def begin(self, task: Task) -> None:
        """Load the task's stored work, or start new work, on its base. `task` is its latest wording."""
        self._task = task
        self.context = await self._bases.begin_task(self._task, self._base())
        self.has_begun = True

    def note_attempt_started(self) -> None:
        self._shared.has_started.set()

    async def move_onto_dependencies(self) -> None:
        """Move the work to a new base, if its old one was dropped from the merge queue."""
        if any_dropped(self.queued_ahead):
            self.release_slot()
            queued_ahead = await self._wait_for_dependencies()
            self._note_base(queued_ahead, self._tasks_up_to(queued_ahead))
            await blocking(self._bases.move, self.context, self._base(), True)

    @asynccontextmanager
    async def for_agent(self, role: Role) -> AsyncIterator[None]:
        self.end_tests()
        async with self._using_first_slot() if self._first_slot else super().for_agent(role):
            started = time.monotonic()
            if self._shared.halted:
                raise DependencyLost
            try:
                yield
            finally:
                dependencies = self._unaccepted_dependencies()
                self.speculation.note(started, dependencies, repeated_if_dropped=role != "implementer")
                if role == "implementer":
                    self._slots.expect_tests(self._task.id)

    @asynccontextmanager
    async def for_tests(self, is_repeat: bool = False, is_spare: bool = False) -> AsyncIterator[Slot]:
        if not self.is_queued:
            raise Dropped
        async with super().for_tests(is_repeat, is_spare) as slot:
            if not self.is_queued:
                raise Dropped
            yield slot

    def release_slot(self) -> None:
        """Give back the first agent slot, unless that is done."""
        if slot := self._first_slot:
            self._first_slot = None
            self._slots.release(slot)

    def end_tests(self) -> None:
        """Let other tasks' implementers start, since this task has no tests to run for now."""
        self._slots.stop_expecting_tests(self._task.id)

    async def validate_in_queue(self, validate: Callable[[], Awaitable[None]]) -> None:
        """Join the merge queue, and return once the work has passed on top of all that is ahead."""
        self.release_slot()
        while True:
            self.leave_queue()
            await self._join()
            try:
                if await self._passes(validate):
                    return
            except GateFailed:
                was_queued = self.is_queued
                self.leave_queue()
                # A failure is this task's only if the work ahead of it lands.
                if was_queued and not await self.is_any_dropped(self.queued_ahead):
                    raise

    async def reach_front(self) -> bool:
        """Wait until the task is first in the merge queue.

        Return False if a task ahead was dropped, so that the work must be validated again.
        """
        entry, queue = self._entry, self._queue
        assert entry
        ahead = queue.entries[: queue.entries.index(entry)] if entry.is_queued else []
        await self._wait_until(
            lambda: not entry.is_queued or queue.entries[0] is entry,
            "merge_queue",
            [each.task_id for each in ahead],
        )
        return entry.is_queued

    async def delivery(self) -> Delivery | None:
        """Prepare the work's delivery to the target. Return None if it must be validated again."""
        delivery = await blocking(self._bases.delivery, self.context)
        if not delivery:
            await self.note_new_head()
        return delivery

    async def note_new_head(self) -> None:
        """Read the target's head again, after someone else has moved it."""
        self._queue.head = await blocking(self._bases.head)

    def landed(self, head: str) -> None:
        assert self._entry
        self._shared.accepted_at[self._task.id] = time.monotonic()
        self._queue.land(self._entry, head)

    def accept_without_commit(self) -> None:
        """Accept a task that has nothing to land."""
        self._queue.accept(self._task.id)

    def leave_queue(self) -> None:
        if self._entry:
            self._queue.drop(self._entry)
        self._entry = None

    async def is_any_dropped(self, entries: list[Entry]) -> bool:
        """Wait until one of the entries is dropped or all have landed. Return whether one was dropped."""
        await self._wait_until(
            lambda: any_dropped(entries) or not any(entry.is_queued for entry in entries),
            "merge_queue",
            [entry.task_id for entry in entries if entry.is_queued],
        )
        return any_dropped(entries)

    @asynccontextmanager
    async def _using_first_slot(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.release_slot()

    async def _wait_until(self, condition: Callable[[], bool], kind: WaitKind, task_ids: list[str]) -> None:
        """Wait for a change to the merge queue that makes the condition true, and record the wait."""
        if not condition():
            # What it waits for may in turn be waiting for its slot, its tests or its conflict.
            self.release_slot()
            self.end_tests()
            self._queue.end_resolving(self._task.id)
            self._waits.start(self._task.id, kind, task_ids)
            await self._queue.until(condition)
            self._waits.end(self._task.id)

    def _builds_on(self) -> frozenset[str]:
        return self._needs | self._queue.followed_by(self._task.id)

    async def _wait_for_dependencies(self) -> list[Entry]:
        """Wait until every dependency is accepted or in the queue, and return the entries to build on."""
        queue = self._queue
        await self._wait_until(
            lambda: bool(self._needs & queue.lost) or queue.entries_needed_for(self._builds_on()) is not None,
            "dependency",
            self._shared.graph.in_order(self._builds_on() - queue.accepted),
        )
        queued_ahead = queue.entries_needed_for(self._builds_on())
        if queued_ahead is None:
            raise DependencyLost
        return queued_ahead

    async def _join(self) -> None:
        """Move the work onto the queue's tip and join the queue, or raise Conflict."""
        queue = self._queue
        while not self._entry:
            await self._wait_for_dependencies()
            queue.end_resolving(self._task.id)
            files = self._files()
            await self._wait_until(
                lambda: not queue.blocking_join(self._files()), "merge_queue", queue.blocking_join(files)
            )
            async with queue.joining:
                if queue.entries_needed_for(self._builds_on()) is None or queue.blocking_join(files):
                    continue
                to_await = await self._move_onto_tip()
            await self.is_any_dropped(to_await)

    async def _move_onto_tip(self) -> list[Entry]:
        """Join the queue, unless it changes meanwhile. Return the entries that must land first, if any."""
        queue, work = self._queue, self.context.work
        ahead, tip, head = list(queue.entries), queue.tip, queue.head
        in_base = self._tasks_up_to(ahead)
        may_resolve = not ahead or self._shared.may_speculate(self._task)
        if not await blocking(self._bases.move, self.context, tip, may_resolve):
            if not may_resolve:
                return ahead
            self._note_base(ahead, in_base)
            in_conflict = (entry for entry in ahead if not entry.files.isdisjoint(work.conflicted))
            queue.follow(self._task.id, in_conflict)
            queue.begin_resolving(self._task.id, work.conflicted)
            raise Conflict(work.conflicted)
        self._note_base(ahead, in_base)
        awaits_install = await blocking(
            self._shared.run.copies.packages.are_changed, work.base, work.candidate
        )
        if not any_dropped(ahead) and (ahead or queue.head == head):
            self._enter(awaits_install)
        return []

    def _enter(self, awaits_install: bool = False) -> None:
        task_id, work = self._task.id, self.context.work
        message = f"Task {task_id}, not accepted yet"
        make_commit = partial(
            self.context.target.objects.private_commit, work.candidate, [work.head], message
        )
        self._slots.expect_tests(task_id)
        self._entry = Entry(task_id, make_commit, self._files(), self._may_be_built_on(), awaits_install)
        self._queue.join(self._entry)

    def _may_be_built_on(self) -> bool:
        keeps_failing = self.retries.failed_attempts >= _FAILURES_THAT_END_SPECULATION
        return not (keeps_failing or is_checkpoint(self._task, self._shared.run.settings))

    async def _passes(self, validate: Callable[[], Awaitable[None]]) -> bool:
        """Validate the queued work. Return False if it was dropped from the queue meanwhile."""
        candidate, started = self.context.work.candidate, time.monotonic()
        try:
            await validate()
        except Dropped:
            return False
        finally:
            self.speculation.note(started, self._unaccepted_dependencies(), repeated_if_dropped=True)
        if self.context.work.candidate != candidate:
            # A formatter changed it, so whatever has joined behind is based on the wrong tree.
            async with self._queue.joining:
                if self.is_queued:
                    self.leave_queue()
                    self._enter()
        elif self._entry and self._entry.awaits_install:
            self._entry.awaits_install = False
            self._queue.announce()
        return self.is_queued

    def _files(self) -> frozenset[str]:
        work = self.context.work
        return frozenset(self.context.target.objects.changes(work.base, work.candidate))

    def _note_base(self, queued_ahead: list[Entry], in_base: set[str]) -> None:
        self.queued_ahead, self.in_base = queued_ahead, in_base
        self.is_early |= not self._shared.graph.passed_over(self._task.id) <= in_base

    def _tasks_up_to(self, queued_ahead: list[Entry]) -> set[str]:
        return self._queue.accepted | {entry.task_id for entry in queued_ahead}

    def _base(self) -> str:
        return self.queued_ahead[-1].commit if self.queued_ahead else self._queue.head

    def _unaccepted_dependencies(self) -> list[Entry]:
        return [
            entry
            for entry in self.queued_ahead
            if entry.task_id in self._shared.graph.ancestors(self._task.id)
        ]
