"""The runs that wait for a person, or have been asked to."""

from ralphterm.errors import Ask, subject_of
from ralphterm.model import Model
from ralphterm.records.state import Document, RunPolicy


class PauseAsked(Document):
    # Of the run that was asked.
    token: str


class Hold(Model):
    run_id: str
    workspace_id: str | None
    workspace: str | None = None
    branch: str | None = None
    since: float
    reason: str
    remedy: str
    # What a person can answer, and has not yet.
    asks: list[Ask]
    policy: RunPolicy


class Holds(Document):
    """The plans that wait for a person. Running a plan again is the answer."""

    plans: dict[str, Hold] = {}

    def withdraw(self, plan: str, ask: Ask) -> bool:
        """A hold stays until all that it asks is answered. False if it did not ask this."""
        if not ((hold := self.plans.get(plan)) and ask in hold.asks):
            return False
        hold.asks.remove(ask)
        about = f"{subject_of(ask)} ", f"{subject_of(ask)}: "
        hold.reason, hold.remedy = (
            "\n".join(line for line in text.split("\n") if not line.startswith(about))
            for text in (hold.reason, hold.remedy)
        )
        if not hold.asks:
            del self.plans[plan]
        return True
