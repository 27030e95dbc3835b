"""Tells a task's own failure from a collision with other work.

A failure or time-out counts only once it has been seen with nothing beside it. Calls can take many minutes,
so a task that still has its free retry waits for them only briefly, and then uses that.
"""

from collections.abc import Awaitable, Callable

from ralphterm.run.attempt import Attempt
from ralphterm.run.scheduling.slots import Slot
from ralphterm.run.suite import Outcome

# Seconds. Long enough for an agent's own run of quick tests to end.
BRIEF_WAIT_S = 10


async def wait_to_repeat(
    attempt: Attempt, slot: Slot, first: Outcome, fails_without_work: Callable[[], Awaitable[bool]]
) -> None:
    """Wait for the calls under way, if the failed run `first` may have met one. `slot` is for its repeat.

    The wait is brief, unless the untouched code fails beside them too or the first run timed out.
    """
    if not first.was_shared or attempt.slots.is_alone(slot):
        return
    timed_out = first.failure and first.failure.timed_out
    is_brief = not (timed_out or await fails_without_work()) and attempt.has_free_retry
    await attempt.slots.until_alone(slot, BRIEF_WAIT_S if is_brief else None)


def may_be_collision(first: Outcome, repeat: Outcome) -> bool:
    """Return whether the repeat failed too, and neither failure was seen alone."""
    return bool(repeat.failure) and first.was_shared and repeat.was_shared
