"""A person's answer about a diff does not outlast the rewind of that work."""

from ralphterm.engine.custody.site import Site
from ralphterm.records.plan_state import PlanLedger
from ralphterm.records.rewind_state import Rewinding
from ralphterm.records.state import Holds


def withdraw_answers(site: Site, rewinding: Rewinding) -> None:
    # A rejection's reason is context, since it goes into the next prompt.
    states = ("waiting", "approved") * bool(rewinding.jump) + ("rejected",) * rewinding.restores_context
    for work in rewinding.old_works:
        ledger, key = PlanLedger(site.checkout, work.plan), f"{site.store.key}/{work.task_id}"
        if (known := ledger.read().sign_offs.get(key)) and known.state in states:
            holds = site.store.read(Holds) or Holds()
            if (hold := holds.plans.get(work.plan)) and ("sign-off", work.task_id) in hold.asks:
                del holds.plans[work.plan]
                site.store.write(holds)
            with ledger.editing() as state:
                # Not forgotten, so that the task's next diff still waits for a person.
                state.sign_offs[key] = known.model_copy(update={"state": "reworked"})
