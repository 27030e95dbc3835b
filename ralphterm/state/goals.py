"""Stores a checkout's goal, which commands in other terminals can change during its run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from pydantic import Field

from ralphterm.events import Usage, format_usage
from ralphterm.git.checkout import Checkout
from ralphterm.model import Model
from ralphterm.state.documents import Document
from ralphterm.state.process_lock import ProcessLock
from ralphterm.state.store import Store
from ralphterm.text import counted, duration

LONGEST_CONDITION = 4000


class Goal(Model):
    """A condition to work towards, with its options and its progress."""

    condition: str
    check: str | None
    # The options that it was started with, and the folder, from the checkout's root.
    flags: dict[str, Any]
    folder: str
    # Options that held a secret, and so were not kept.
    withheld: list[str] = []
    state: Literal["active", "paused", "achieved"] = "active"
    reason: str | None = None
    # Set by `goal pause`. A goal that waits for sign-off is paused without it.
    is_told_to_pause: bool = False
    max_turns: int
    # The turn after which the run is held. Resuming from there adds `max_turns` to it.
    last_turn: int
    turns: int = 0
    # Whether the judge has given a verdict on the latest turn.
    is_judged: bool = True
    # What the judge and the checks have found missing, a turn each.
    missing: list[str] = []
    # The store of the checkout or workspace that it is worked on in.
    store: str | None = None
    base_commit: str | None = None
    started_at: float = Field(default_factory=time.time)
    # The time worked on it, up to the moment `counted_at`.
    elapsed_s: float = 0
    counted_at: float = Field(default_factory=time.time)
    usage: Usage = Field(default_factory=Usage)
    run_id: str | None = None


def describe_effort(goal: Goal) -> str:
    """Return the turns, time and tokens that the goal has taken, in words."""
    tokens = format_usage(goal.usage) or "no tokens reported"
    return f"{counted(goal.turns, 'turn')} and {duration(goal.elapsed_s)}, with {tokens}"


class Goals(Document):
    """A checkout's current goal, and the last one that was achieved."""

    stored_as = "goals"

    current: Goal | None = None
    achieved: Goal | None = None


class GoalStore:
    """Reads and changes a checkout's goals."""

    def __init__(self, checkout: Checkout) -> None:
        self._store = Store.of(checkout, checkout.root)
        self.process_lock = ProcessLock(self._store.folder / "goal.lock")

    def opened(self) -> Self:
        self._store.opened()
        return self

    def read(self) -> Goals:
        return self._store.read_or_empty(Goals)

    @contextmanager
    def editing(self) -> Iterator[Goals]:
        with self._store.transaction():
            goals = self.read()
            yield goals
            self._store.write(goals)

    def latest(self) -> Goal | None:
        """Return the current goal with its state and time brought up to date, or else the last achieved."""
        goals = self.read()
        if not (goal := goals.current):
            return goals.achieved
        if goal.state == "active" and self.process_lock.is_alive:
            goal.elapsed_s += max(0, time.time() - goal.counted_at)
        elif goal.state == "active":
            goal.state, goal.reason = "paused", "Its process ended before it was done."
        return goal
