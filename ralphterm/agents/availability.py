"""Which agents are rate limited or down, and until when. All calls to one agent wait together."""

import time
from collections.abc import Hashable
from typing import NamedTuple

from ralphterm.agents.adapter import Trouble
from ralphterm.agents.agent import Agent
from ralphterm.errors import Held
from ralphterm.text import duration, one_line

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 300.0
# Our clock and the service's differ a little.
_MARGIN = 1.0


class Outage(NamedTuple):
    # Seconds since the epoch, which go on counting while a laptop sleeps.
    since: float
    until: float
    pause: float
    reason: str


class Availability:
    def __init__(self, max_wait: float) -> None:
        self._max_wait = max_wait
        self._outages: dict[Hashable, Outage] = {}

    def usable(self, agent: Agent) -> Agent | None:
        """The agent, or the first of its fallbacks that is worth trying now."""
        now = time.time()
        return next(
            (
                each
                for each in agent.with_fallbacks()
                if not (out := self._outages.get(each.account)) or out.until <= now
            ),
            None,
        )

    def note_success(self, agent: Agent, started: float) -> None:
        # A call that began before the trouble says nothing about now.
        if (outage := self._outages.get(agent.account)) and started >= outage.until:
            del self._outages[agent.account]

    def note_trouble(self, agent: Agent, trouble: Trouble, started: float) -> None:
        now, earlier = time.time(), self._outages.get(agent.account)
        stated = trouble.resets_at + _MARGIN if trouble.resets_at and trouble.resets_at > now else None
        if earlier and started < earlier.until:
            # Calls that were already under way meet the same limit, and must not lengthen the pause.
            pause, until = earlier.pause, max(earlier.until, stated or 0)
        else:
            pause = min(2 * earlier.pause, LONGEST_PAUSE) if earlier else FIRST_PAUSE
            until = stated or now + pause
        self._outages[agent.account] = Outage(
            earlier.since if earlier else now, until, pause, one_line(trouble.message)
        )

    def next_chance(self, agent: Agent) -> Outage:
        """Call this only when none is usable."""
        outages = [self._outages[each.account] for each in agent.with_fallbacks()]
        first = min(outages, key=lambda outage: outage.until)
        if first.until - max(outage.since for outage in outages) > self._max_wait:
            when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(first.until))
            raise Held(
                f"{one_line(agent.label, 80)} is unavailable ({first.reason.rstrip('.')}), "
                f"and waiting for it would take more than {duration(self._max_wait)} (--max-wait).",
                f"The work is kept. Try again after {when}.",
            )
        return first
