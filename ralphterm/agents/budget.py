"""What a run may spend, and the hold that follows when it has."""

import asyncio
import math
import time
from collections.abc import Callable

from ralphterm.config.settings import Settings
from ralphterm.errors import Held
from ralphterm.events import Usage
from ralphterm.text import duration

_FRESH = "Any work on a task is kept, and the next run has a fresh budget."


class Budget:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.spent = Usage()
        self.deadline = time.time() + (settings.max_time or math.inf)

    def watch_clock(self, interrupt: Callable[[Held], None]) -> None:
        if self._settings.max_time:
            asyncio.get_running_loop().call_later(self.deadline - time.time(), interrupt, self._out_of_time())

    def count(self, usage: Usage) -> None:
        self.spent = self.spent.plus(usage)

    @property
    def cost_left(self) -> float | None:
        most = self._settings.max_cost
        return None if most is None else most - (self.spent.cost_usd or 0)

    def check(self) -> None:
        if time.time() >= self.deadline:
            raise self._out_of_time()
        tokens, most = (
            (self.spent.input_tokens or 0) + (self.spent.output_tokens or 0),
            self._settings.max_tokens,
        )
        if most is not None and tokens >= most:
            raise Held(
                f"The budget of {most:,} tokens (--max-tokens) is spent: {tokens:,} were used.", _FRESH
            )
        if self.cost_left is not None and self.cost_left <= 0:
            raise self.out_of_money()

    def out_of_money(self) -> Held:
        spent = self.spent.cost_usd or 0
        return Held(
            f"The budget of ${self._settings.max_cost:g} (--max-cost) is spent: ${spent:.4g} was used.",
            _FRESH,
        )

    def _out_of_time(self) -> Held:
        return Held(f"The budget of {duration(self._settings.max_time or 0)} (--max-time) is spent.", _FRESH)
