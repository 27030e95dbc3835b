"""When a loop's next pass begins."""

import asyncio
import math
import re

from ralphterm.agents.markers import LOOP_DONE
from ralphterm.config.settings import seconds
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.work import Reply

SHORTEST_DELAY, USUAL_DELAY, LONGEST_DELAY = 60, 600, 3600
_DELAY = re.compile(r"[`*_]*(\d{1,6}(?:\.\d+)?) ?(?:([smhd])(?:[a-z]*)(\d+[sm])?\b|(?![\w.]))", re.I)


def chosen_delay(reply: Reply | None) -> float | None:
    """In seconds, or None if the agent says that the work is done."""
    word, remark = reply.asides[0] if reply and reply.asides else ("", "")
    if word == LOOP_DONE:
        return None
    if not (found := _DELAY.match(remark)):
        return USUAL_DELAY
    asked = seconds(f"{found[1]}{found[2] or 'm'}{found[3] or ''}") if float(found[1]) else 0
    return min(max(asked, SHORTEST_DELAY), LONGEST_DELAY)


def sleep_until(moment: float, token: str) -> None:
    """Raises Interrupted at a signal."""

    async def sleep() -> None:
        supervisor = Supervisor(token, math.inf, math.inf)
        supervisor.take_signals()
        await supervisor.sleep_until(moment, asyncio.Event())

    asyncio.run(sleep())
