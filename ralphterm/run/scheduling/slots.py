"""Decides which agent call or run of the tests goes next, and which may run at the same time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ralphterm.model import Role
from ralphterm.run.scheduling.job_limits import JobLimits
from ralphterm.run.scheduling.waits import WaitRecorder

# Lower goes first.
Priority = tuple[float, ...]
# A reader is any agent but an implementer. During a repeat, no other tests run and nothing starts.
Use = Literal["implementer", "reader", "tests", "repeat"]
_SPARE: Priority = (2,)


@dataclass(eq=False)
class Slot:
    """The right to make one agent call, or to run the tests."""

    use: Use
    priority: Callable[[], Priority] = tuple
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    # Whether anything else has run beside it.
    was_shared: bool = False


class ReadyTask(NamedTuple):
    """A task that could start as soon as it is given a slot for its implementer."""

    priority: Priority
    start: Callable[[Slot], None]


class Slots:
    """Serves requests by priority, within the limits. New tasks, from `next_task`, compete with them."""

    def __init__(self, limits: JobLimits) -> None:
        self._limits = limits
        self.next_task: Callable[[], ReadyTask | None] = lambda: None
        self._waiting: list[Slot] = []
        self._held: list[Slot] = []
        # The tasks that are between their implementer's call and their last run of the tests.
        self._about_to_test: set[str] = set()
        self._changed = asyncio.Event()

    def request(self, slot: Slot) -> None:
        self._waiting.append(slot)
        # Not at once, so that requests which are made together are compared with each other.
        asyncio.get_running_loop().call_soon(self.hand_out)

    def release(self, slot: Slot) -> None:
        self._held.remove(slot)
        self.hand_out()

    def expect_tests(self, task_id: str) -> None:
        """Start no implementer until `stop_expecting_tests`, if tests and implementers take turns."""
        self._about_to_test.add(task_id)

    def stop_expecting_tests(self, task_id: str) -> None:
        if task_id in self._about_to_test:
            self._about_to_test.remove(task_id)
            # Not at once, so that the task's own next request is compared with the others.
            asyncio.get_running_loop().call_soon(self.hand_out)

    def hand_out(self) -> None:
        """Grant the requests that fit and start the tasks that do, best first."""
        while True:
            fitting = (slot for slot in self._waiting if self._fits(slot.use))
            slot = min(fitting, key=lambda each: each.priority(), default=None)
            task = self.next_task() if self._fits("implementer") else None
            if task and (not slot or task.priority < slot.priority()):
                task.start(self._grant(Slot("implementer")))
            elif slot:
                self._waiting.remove(slot)
                self._grant(slot)
            else:
                break
        self._changed.set()
        self._changed.clear()

    def is_alone(self, slot: Slot) -> bool:
        return self._held == [slot]

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a change to the slots or to the merge queue that makes the condition true."""
        while not condition():
            await self._changed.wait()

    def _grant(self, slot: Slot) -> Slot:
        self._held.append(slot)
        if len(self._held) > 1:
            for each in self._held:
                each.was_shared = True
        slot.granted.set()
        return slot

    def _fits(self, use: Use) -> bool:
        limits = self._limits
        held = [slot.use for slot in self._held]
        waiting = {slot.use for slot in self._waiting}
        if "repeat" in held or ("repeat" in waiting and use != "repeat"):
            return False
        if use in ("tests", "repeat"):
            is_blocked = limits.sharing == "exclusive" and "implementer" in held
            return not is_blocked and held.count("tests") < (limits.test_runs() if use == "tests" else 1)
        if len(held) - held.count("tests") >= limits.agent_calls():
            return False
        if use == "reader":
            return True
        are_tests_due = bool(self._about_to_test) or "tests" in (*held, *waiting)
        is_blocked = limits.sharing == "exclusive" and are_tests_due
        return not is_blocked and held.count("implementer") < limits.implementers()


class TaskSlots:
    """Asks for the slots of one task or stage, and records how long it waits for them."""

    # Whether the task has been on a base that lacks work which the plan has before it.
    is_early = False

    def __init__(self, slots: Slots, waits: WaitRecorder, task_id: str) -> None:
        self._slots = slots
        self._waits = waits
        self._task_id = task_id
        # Those that it holds or waits for. Reviewers can run side by side.
        self._own: list[Slot] = []

    @property
    def needs_tests(self) -> bool:
        """Whether there is still a point in testing its work."""
        return True

    def priority(self) -> Priority:
        return ()

    def is_alone(self, slot: Slot) -> bool:
        return self._slots.is_alone(slot)

    @asynccontextmanager
    async def for_agent(self, role: Role) -> AsyncIterator[None]:
        """Hold a slot for one call."""
        async with self._holding(Slot("implementer" if role == "implementer" else "reader", self.priority)):
            yield

    @asynccontextmanager
    async def for_tests(self, is_repeat: bool = False, is_spare: bool = False) -> AsyncIterator[Slot]:
        """Hold a slot to run the tests. With `is_spare`, all other runs of them go first.

        Inside a block that holds one for a repeat, that one serves.
        """
        if outer := next((slot for slot in self._own if slot.use == "repeat"), None):
            outer.was_shared = not self.is_alone(outer)
            yield outer
            return
        slot = Slot("repeat" if is_repeat else "tests", (lambda: _SPARE) if is_spare else self.priority)
        async with self._holding(slot):
            yield slot

    @asynccontextmanager
    async def for_tests_alone(self) -> AsyncIterator[Slot]:
        """Hold a slot to run the tests, once every call that is under way has ended."""
        async with self.for_tests(is_repeat=True) as slot:
            await self.until_alone(slot)
            async with self.for_tests():
                yield slot

    async def until_alone(self, slot: Slot, at_most_s: float | None = None) -> None:
        """Wait until nothing runs beside the slot, which is held for a repeat, or no tests are needed."""
        if not self.is_alone(slot):
            self._waits.start(self._task_id, "validation_slot")
            with suppress(TimeoutError):
                async with asyncio.timeout(at_most_s):
                    await self._slots.until(lambda: self.is_alone(slot) or not self.needs_tests)
            self._waits.end(self._task_id)

    @asynccontextmanager
    async def _holding(self, slot: Slot) -> AsyncIterator[None]:
        self._own.append(slot)
        self._slots.request(slot)
        # By then a free slot has been handed out, so only a real wait is recorded.
        asyncio.get_running_loop().call_soon(self._record_wait)
        await slot.granted.wait()
        self._record_wait()
        try:
            yield
        finally:
            self._own.remove(slot)
            self._slots.release(slot)
            self._record_wait()

    def _record_wait(self) -> None:
        """Record a wait while the task has asked for slots and holds none."""
        if not self._own or any(slot.granted.is_set() for slot in self._own):
            self._waits.end(self._task_id)
        elif self._own[0].use in ("tests", "repeat"):
            self._waits.start(self._task_id, "validation_slot")
        else:
            self._waits.start(self._task_id, "agent_slot")
