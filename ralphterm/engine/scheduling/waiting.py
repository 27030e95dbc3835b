"""The tasks that wait for a person while others go on, and may get their answer in time."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ralphterm.engine.context import Run
from ralphterm.engine.gates.sign_off import is_answered
from ralphterm.engine.signals import ANSWER_SIGNAL
from ralphterm.errors import Ask, Held, only_way_to_continue
from ralphterm.plan.model import Task
from ralphterm.records.holds import Holds
from ralphterm.records.store import Store

# Tells a person what waits for them.
Summon = Callable[[Held], Coroutine[Any, Any, None]]


class WaitingRoom:
    def __init__(self, run: Run, summon: Summon) -> None:
        self._run, self._summon = run, summon
        self._waiting: list[tuple[Task, Held]] = []
        self._announced: set[Held] = set()
        loop = asyncio.get_running_loop()
        # Done once someone has said that there is an answer.
        self.bell: asyncio.Future[None] = loop.create_future()
        loop.add_signal_handler(ANSWER_SIGNAL, self._ring)

    def admit(self, task: Task, held: Held) -> None:
        if any(task_id == task.id for _, task_id in held.asks):
            self._waiting.append((task, held))

    def take_answered(self) -> list[tuple[Task, Held]]:
        if self.bell.done():
            self.bell = asyncio.get_running_loop().create_future()
        answered = [each for each in self._waiting if self._is_answered(*each)]
        self._waiting = [each for each in self._waiting if each not in answered]
        return answered

    def answered_asks(self) -> list[Ask]:
        waiting = (each for each in self._waiting if self._is_answered(*each))
        return [ask for task, held in waiting for ask in held.asks if ask[1] == task.id]

    def announce_new(self) -> list[asyncio.Task[None]]:
        new = [held for _, held in self._waiting if held not in self._announced]
        self._announced.update(new)
        return [asyncio.create_task(self._summon(held)) for held in new]

    def _ring(self) -> None:
        if not self.bell.done():
            self.bell.set_result(None)

    def _is_answered(self, task: Task, held: Held) -> bool:
        if ("sign-off", task.id) in held.asks:
            return is_answered(self._run, task.id)
        try:
            self._run.origin.require_released(task)
        except Held:
            return False
        return True


def withdraw_late_answers(store: Store, plan: str, held: Held) -> None:
    """Call this once the hold is stored. An answer that came just before found none to withdraw from."""
    if not (asks := held.answered()):
        return
    holds = store.read(Holds) or Holds()
    for ask in asks:
        holds.withdraw(plan, ask)
    store.write(holds)
    if hold := holds.plans.get(plan):
        held.cause, held.remedy = hold.reason, hold.remedy
    else:
        held.cause = "Your answer came as the run ended, and is kept."
        held.remedy = only_way_to_continue(held.remedy)
