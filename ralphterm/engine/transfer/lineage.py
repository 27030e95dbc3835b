"""Tells which side is newer by the runs that each knows, since the clocks of two machines cannot."""

from ralphterm.engine.transfer.manifest import CarriedCheckout, CarriedRun


class Lineage:
    def __init__(self, own: list[CarriedRun], carried: list[CarriedRun]) -> None:
        own_ids, carried_ids = {run.id for run in own}, {run.id for run in carried}
        self._own = {(run.workspace_id, run.plan) for run in own}
        self._only_own = {(run.workspace_id, run.plan) for run in own if run.id not in carried_ids}
        self._only_carried = {(run.workspace_id, run.plan) for run in carried if run.id not in own_ids}

    def news(self, carried: CarriedCheckout) -> set[str]:
        """The plans of which the file tells something that this checkout has not heard."""
        place = carried.workspace_id
        # A plan that was run in a workspace is also a file of the caller's.
        named = {*carried.plans, *carried.holds, *(work.plan for work in carried.works)}
        never_run = {plan for plan in named if not self._was_run(plan, place)}
        return never_run | {plan for where, plan in self._only_carried if where == place}

    def has_gone_on(self, workspace_id: str | None, plan: str) -> bool:
        """Whether this clone has run the plan in a way that the file knows nothing of."""
        return (workspace_id, plan) in self._only_own or (workspace_id, plan) not in self._own

    def knows(self, workspace_id: str) -> bool:
        return any(place == workspace_id for place, _ in self._own)

    def _was_run(self, plan: str, place: str | None) -> bool:
        return any(name == plan and place in (None, where) for where, name in self._own)
