"""What the reader asks of the planner, and what it knows of a call that is under way."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol


class PlannerRequest(NamedTuple):
    """What the person in the reader asks of the planner."""

    verb: Literal["submit", "reject", "ask"]
    # The reason or the question.
    text: str = ""


class PlannerCall(Protocol):
    """A call of the planner that goes on beside the reader."""

    # The latest thing that it has reported.
    progress: str

    @property
    def has_succeeded(self) -> bool: ...

    def poll(self) -> str | None:
        """Return None while it goes on, and then its message: an answer, a failure, or nothing."""

    def stop(self) -> None:
        """Ask it to stop, without waiting for that."""

    def close(self) -> None:
        """Stop it if it still goes on, and wait until it has ended."""


CallPlanner = Callable[[PlannerRequest], PlannerCall]
