"""Stores which runs wait for a person, and which have been asked to pause."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import model_validator

from ralphterm.errors import Ask, HoldReason
from ralphterm.git.checkout import Checkout
from ralphterm.model import Model
from ralphterm.state.documents import Document, RunMark, RunPolicy
from ralphterm.state.migration import upgrade_hold
from ralphterm.state.store import Store


class PauseRequest(Document):
    """Asks a run to hold after its current attempt."""

    stored_as = "pause"

    # The token of the run that is to pause.
    token: str


class Hold(Model):
    """A run that has ended to wait for a person."""

    run_id: str
    workspace_id: str | None
    workspace: str | None = None
    branch: str | None = None
    since: float
    # The reasons that have no answer yet.
    reasons: list[HoldReason]
    # The command that continues the run, if one does.
    command: str | None = None
    policy: RunPolicy

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, content: Any) -> Any:
        return upgrade_hold(content)

    @property
    def asks(self) -> list[Ask]:
        return [reason.ask for reason in self.reasons if reason.ask]

    def for_moved_plan(self, plan: str) -> "Hold":
        """Return the hold for the plan's new path, without the stored commands that name the old one."""
        reasons = [
            replace(reason, plan=plan, advice="" if reason.ask else reason.advice) for reason in self.reasons
        ]
        return self.model_copy(update={"reasons": reasons, "command": None})


class HeldRuns(Document):
    """A checkout's holds, by plan. The plan's next run removes its hold."""

    stored_as = "holds"

    plans: dict[str, Hold] = {}

    @classmethod
    @contextmanager
    def editing(cls, store: Store) -> Iterator["HeldRuns"]:
        """Change the store's holds atomically."""
        with store.transaction():
            holds = store.read_or_empty(cls)
            earlier = holds.model_copy(deep=True)
            yield holds
            if holds.plans != earlier.plans:
                store.write(holds)

    def withdraw(self, plan: str, ask: Ask) -> None:
        """Remove an ask that has been answered, and with the last one the hold."""
        if (hold := self.plans.get(plan)) and ask in hold.asks:
            hold.reasons = [reason for reason in hold.reasons if reason.ask != ask]
            if not hold.asks:
                del self.plans[plan]


class CheckoutState(NamedTuple):
    """A checkout's run and holds."""

    # The run that is going on, or that was killed and not yet recovered from.
    mark: RunMark | None
    is_running: bool
    holds: HeldRuns
    store: Store


def checkout_states(repository: Checkout) -> list[CheckoutState]:
    """Return the state of each checkout that has a run or a hold."""
    states = []
    for store in Store.all_of(repository):
        mark, holds = store.read(RunMark), store.read_or_empty(HeldRuns)
        if mark or holds.plans:
            states.append(CheckoutState(mark, bool(mark) and store.is_held(), holds, store))
    return states
