"""A limited number of slots, each given to whoever is most urgent when it comes free."""

import asyncio
from collections.abc import Callable

# Lower goes first.
Urgency = tuple[float, ...]
# How urgent it is to start a new task, and how to start it with a slot in hand.
Newcomer = tuple[Urgency, Callable[[], None]]


class Slots:
    def __init__(self, count: int, newcomer: Callable[[], Newcomer | None] = lambda: None) -> None:
        self._free, self._newcomer = count, newcomer
        self._waiting: dict[asyncio.Future[None], Callable[[], Urgency]] = {}

    async def acquire(self, urgency: Callable[[], Urgency]) -> None:
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[granted] = urgency
        # Not at once, so that calls which are asked for together are weighed together.
        asyncio.get_running_loop().call_soon(self.hand_out)
        await granted

    def release(self) -> None:
        self._free += 1
        self.hand_out()

    def hand_out(self) -> None:
        while self._free:
            first = min(self._waiting, key=lambda waiter: self._waiting[waiter](), default=None)
            newcomer = self._newcomer()
            if newcomer and (not first or newcomer[0] < self._waiting[first]()):
                self._free -= 1
                newcomer[1]()
            elif first:
                self._free -= 1
                del self._waiting[first]
                first.set_result(None)
            else:
                return
