"""When a loop's next pass begins."""

import asyncio
import math
import re
from collections.abc import Callable

from ralphterm.agents.markers import LOOP_DONE
from ralphterm.config.settings import seconds
from ralphterm.engine.signals import ANSWER_SIGNAL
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


def sleep_until(moment: float, token: str, is_called_off: Callable[[], bool]) -> None:
    """Raises Interrupted at a signal to stop. At word of an answer, it looks whether to sleep on."""

    async def sleep() -> None:
        supervisor = Supervisor(token, math.inf, math.inf)
        supervisor.take_signals()
        called_off = asyncio.Event()

        def look() -> None:
            if is_called_off():
                called_off.set()

        asyncio.get_running_loop().add_signal_handler(ANSWER_SIGNAL, look)
        # Word that came before there was a handler is lost.
        look()
        await supervisor.sleep_until(moment, called_off)

    asyncio.run(sleep())
