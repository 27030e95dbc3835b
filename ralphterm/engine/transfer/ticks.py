"""Adds the ticks of one copy of a plan to another."""

import re

from ralphterm.errors import Refusal
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.tick import carry_ticks

_TICK = re.compile(r"\[[xX]\]")


def with_ticks_of(source: str, target: str, name: str) -> str:
    if _TICK.sub("[ ]", source) == _TICK.sub("[ ]", target):
        # Box by box, which is right whatever the run took for a task.
        return "".join(theirs if ours == " " else ours for theirs, ours in zip(source, target, strict=True))
    try:
        return carry_ticks(parse_plan(source, None, name), parse_plan(target, None, name))
    except Refusal:
        raise Refusal(
            f"{name} differs from the exported plan, and the ticks cannot be carried over to it.",
            "Move it away, and import again.",
        ) from None
