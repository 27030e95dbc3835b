"""Plan, Review or Auto. It follows from the hold and the edit policy, and is never stored."""

from typing import Literal

from ralphterm.records.plan_ledger import PlanLedger
from ralphterm.records.state import RunPolicy
from ralphterm.words import EditPolicy

Mode = Literal["Plan", "Review", "Auto"]


def mode_of(is_held: bool, edits: EditPolicy) -> Mode:
    return "Plan" if is_held else "Review" if edits == "review" else "Auto"


def set_edit_policy(ledger: PlanLedger, edits: EditPolicy) -> None:
    """The one way to change between Review and Auto."""
    with ledger.editing() as state:
        state.edits, state.policy_changes = edits, state.policy_changes + 1


class RunMode:
    def __init__(self, ledger: PlanLedger, policy: RunPolicy) -> None:
        self.ledger, self.policy = ledger, policy

    @property
    def edits(self) -> EditPolicy:
        """A flag holds until the policy is changed while the run goes on. The config's is only a default."""
        state = self.ledger.read()
        flag_holds = self.policy.was_given and state.policy_changes == self.policy.changes_at_start
        return self.policy.edits if flag_holds or not state.edits else state.edits

    @property
    def is_chosen(self) -> bool:
        return self.policy.was_given or self.ledger.read().edits is not None

    def switch(self) -> None:
        set_edit_policy(self.ledger, "auto" if self.edits == "review" else "review")
