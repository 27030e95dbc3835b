"""Holds calls back while an agent is rate limited or down, or the run's budget is spent."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ralphterm.agents.adapter import ServiceProblem
from ralphterm.agents.agent import Agent
from ralphterm.config import Settings
from ralphterm.errors import Held
from ralphterm.events import Usage
from ralphterm.text import duration, one_line

# Seconds to wait when the service does not say when to come back. The pause doubles each time.
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 300.0
# Our clock and the service's differ a little.
_MARGIN = 1.0


class Outage(NamedTuple):
    """A period in which an agent is rate limited or down."""

    # Seconds since the epoch, which go on counting while a laptop sleeps. A spent account's has no end.
    since: float
    until: float
    pause: float
    reason: str


class Availability:
    """Tracks which agents are rate limited or down, and until when."""

    def __init__(self, max_wait: float) -> None:
        self._max_wait = max_wait
        self._outages: dict[Hashable, Outage] = {}

    def usable(self, agent: Agent) -> Agent | None:
        """Return the agent, or else the first of its fallbacks that is not waiting out an outage."""
        now = time.time()
        for candidate in agent.with_fallbacks():
            outage = self._outages.get(candidate.account)
            if not outage or outage.until <= now:
                return candidate
        return None

    def note_success(self, agent: Agent, started: float) -> None:
        # A call that began before the problem says nothing about now.
        if (outage := self._outages.get(agent.account)) and started >= outage.until:
            del self._outages[agent.account]

    def note_problem(self, agent: Agent, problem: ServiceProblem, started: float) -> None:
        """Start or extend the agent's outage, after a call that began at `started` met a problem."""
        now, earlier = time.time(), self._outages.get(agent.account)
        reset = problem.resets_at + _MARGIN if problem.resets_at and problem.resets_at > now else None
        if problem.kind == "spent":
            pause, until = 0.0, math.inf
        elif earlier and started < earlier.until:
            # Calls that were already under way meet the same limit, and must not lengthen the pause.
            pause, until = earlier.pause, max(earlier.until, reset or 0)
        else:
            pause = min(2 * earlier.pause, _LONGEST_PAUSE) if earlier else _FIRST_PAUSE
            until = reset or now + pause
        since = earlier.since if earlier else now
        is_known_spent = earlier and earlier.until == math.inf
        if not is_known_spent:
            self._outages[agent.account] = Outage(since, until, pause, one_line(problem.message))

    def next_chance(self, agent: Agent) -> Outage:
        """Return the outage that ends first, when neither the agent nor a fallback is usable.

        Raises Held if waiting for it would exceed --max-wait, or could not help.
        """
        outages = [self._outages[each.account] for each in agent.with_fallbacks()]
        first = min(outages, key=lambda outage: outage.until)
        if first.until == math.inf:
            others = ", and so are those of its fallbacks" if agent.fallback else ""
            raise Held(
                f"The account of {one_line(agent.label, 80)} is spent ({first.reason.rstrip('.')}){others}.",
                "The work is kept. Add credit or raise the account's cap, or give the profile a `fallback`.",
            )
        if first.until - max(outage.since for outage in outages) > self._max_wait:
            when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(first.until))
            raise Held(
                f"{one_line(agent.label, 80)} is unavailable ({first.reason.rstrip('.')}), "
                f"and waiting for it would take more than {duration(self._max_wait)} (--max-wait).",
                f"The work is kept. Try again after {when}.",
            )
        return first


_FRESH = "Any work on a task is kept, and the next run has a fresh budget."


class Budget:
    """The run's limits on time, tokens and cost, and what has been spent."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.spent = Usage()
        self.deadline = time.time() + (settings.max_time or math.inf)
        # An agent that replied without giving its tokens.
        self._uncounted: str | None = None

    def watch_clock(self, interrupt: Callable[[Held], None]) -> None:
        """Have `interrupt` called when --max-time is reached."""
        if self._settings.max_time:
            asyncio.get_running_loop().call_later(self.deadline - time.time(), interrupt, self._out_of_time())

    def count(self, usage: Usage) -> None:
        self.spent = self.spent.plus(usage)

    def note_uncounted(self, agent_label: str) -> None:
        """Note that an agent has replied without giving its tokens, so that they cannot be kept in bounds."""
        self._uncounted = agent_label

    @property
    def cost_left(self) -> float | None:
        most = self._settings.max_cost
        return None if most is None else most - (self.spent.cost_usd or 0)

    def check(self) -> None:
        """Raise Held if any limit has been reached."""
        if time.time() >= self.deadline:
            raise self._out_of_time()
        tokens, most = self.spent.tokens, self._settings.max_tokens
        if most is not None and self._uncounted:
            raise Held(
                f"--max-tokens cannot be enforced, because {one_line(self._uncounted, 80)} replied without "
                "reporting its tokens.",
                "The work is kept. Use --max-time instead.",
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
