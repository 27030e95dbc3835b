"""What waits for a person under one name: a plan's path, or the label of work that has no plan."""

from ralphterm.config.settings import Settings
from ralphterm.errors import Ask
from ralphterm.records.checkouts import checkout_states
from ralphterm.records.holds import Holds
from ralphterm.records.plan_ledger import PlanLedger, was_renamed
from ralphterm.records.plan_state import SignOff
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout


class Docket:
    def __init__(self, caller: Checkout, name: str, settings: Settings, text: str | None = None) -> None:
        self.caller, self.name, self.settings = caller, name, settings
        self.ledger = PlanLedger(caller, name, text)
        # The text that the person was first shown. Empty for work with no plan.
        self._first_text = text or ""

    def note_answer(self, ask: Ask, sign_off: SignOff | None = None) -> None:
        """Take it out of the holds, and tell the runs that go on."""
        from ralphterm.engine.signals import ANSWER_SIGNAL, send_signal

        sign_offs = self.ledger.read().sign_offs.items()
        places = {key.partition("/")[0] for key, each in sign_offs if sign_off and each.work == sign_off.work}
        for store, holds in self._holds().items():
            names = [self.name, *self._former_names(holds)] if not sign_off or store.key in places else []
            if sum(holds.withdraw(name, ask) for name in names):
                store.write(holds)
        for state in checkout_states(self.caller):
            if state.mark and state.is_running and state.mark.plan == self.name:
                send_signal(state.mark, ANSWER_SIGNAL)

    def former_name_asking(self, ask: Ask) -> str | None:
        """What the plan was called when a run asked this, if it has been renamed since."""
        held = ((name, holds) for holds in self._holds().values() for name in self._former_names(holds))
        return next((name for name, holds in held if ask in holds.plans[name].asks), None)

    def _former_names(self, holds: Holds) -> list[str]:
        text = self._first_text
        return [name for name in holds.plans if text and was_renamed(self.caller, name, text)]

    def _holds(self) -> dict[Store, Holds]:
        return {store: holds for store in Store.all_of(self.caller) if (holds := store.read(Holds))}
