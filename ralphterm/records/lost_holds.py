"""Holds whose plan is gone, so that no command could answer them."""

from ralphterm.files import root_above
from ralphterm.records.holds import Holds
from ralphterm.records.plan_ledger import PlanLedger
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout
from ralphterm.words import is_label

_REMEDY = (
    "The plan is no longer there. Put it back, or run it under its new name. "
    "If it is gone for good, `ralphterm prune --older-than 30d` drops this hold."
)


def explain_lost_holds(repository: Checkout, store: Store, holds: Holds) -> None:
    for plan in _lost(repository, store, holds):
        holds.plans[plan].remedy = _REMEDY


def prune_lost_holds(repository: Checkout, dry_run: bool) -> list[str]:
    """A plan that comes back is held again by its next run, so their age does not matter."""
    dropped = []
    for store in Store.all_of(repository):
        holds = store.read(Holds) or Holds()
        lost = _lost(repository, store, holds)
        if lost and not dry_run:
            store.write(Holds(plans={plan: hold for plan, hold in holds.plans.items() if plan not in lost}))
        dropped += lost
    return dropped


def _lost(repository: Checkout, store: Store, holds: Holds) -> list[str]:
    def is_there(plan: str) -> bool:
        launch = PlanLedger(repository, plan).read().launches.get(store.key)
        root = launch and root_above(launch.cwd(repository.common_dir))
        if ((root or repository.root) / plan).exists():
            return True
        branch = holds.plans[plan].branch
        return bool(
            branch and not repository.git.attempt("cat-file", "-e", f"{branch}:{plan}", ok=(0, 128))[0]
        )

    return [plan for plan in holds.plans if not (is_label(plan) or is_there(plan))]
