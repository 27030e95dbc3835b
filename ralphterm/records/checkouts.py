"""What is going on in each checkout of a repository, read without holding any of them."""

from typing import NamedTuple

from ralphterm.records.holds import Holds
from ralphterm.records.state import RunMark
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout


class CheckoutState(NamedTuple):
    # The run that is going on, or that was killed and not yet recovered from.
    mark: RunMark | None
    is_running: bool
    holds: Holds
    store: Store


def checkout_states(repository: Checkout) -> list[CheckoutState]:
    states = []
    for store in Store.all_of(repository):
        mark, holds = store.read(RunMark), store.read(Holds) or Holds()
        if mark or holds.plans:
            states.append(CheckoutState(mark, bool(mark) and store.is_held(), holds, store))
    return states
