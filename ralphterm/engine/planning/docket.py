"""What waits for a person under one name: a plan's path, or the label of work that has no plan."""

from ralphterm.config.settings import Settings
from ralphterm.errors import Ask
from ralphterm.records.plan_state import PlanLedger, SignOff
from ralphterm.records.state import Holds
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout


class Docket:
    def __init__(self, caller: Checkout, name: str, settings: Settings, text: str | None = None) -> None:
        self.caller, self.name, self.settings = caller, name, settings
        self.ledger = PlanLedger(caller, name, text)

    def note_answer(self, ask: Ask, sign_off: SignOff | None = None) -> None:
        """A hold stays in `status` until all that it asks is answered."""
        for store, holds in self._holds().items():
            hold = holds.plans.get(self.name)
            if hold and ask in hold.asks and (not sign_off or sign_off.workspace_id == hold.workspace_id):
                hold.asks.remove(ask)
                hold.reason = " ".join(f"Task {task_id} still waits ({kind})." for kind, task_id in hold.asks)
                if not hold.asks:
                    del holds.plans[self.name]
                store.write(holds)

    def _holds(self) -> dict[Store, Holds]:
        return {store: holds for store in Store.all_of(self.caller) if (holds := store.read(Holds))}
