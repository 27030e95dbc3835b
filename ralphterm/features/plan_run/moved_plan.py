"""Finds the old name of a moved plan, which the first commit with the new name removes."""

import os

from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.workspace.target import Target


def former_path(target: Target, config: PlanRunConfig) -> str | None:
    """Return the path that the branch still has the plan under, if no file is there now."""
    objects, head = target.objects, target.head_tree()
    # Once the move is committed, a file at an earlier path is not the plan.
    if objects.lookup(head, config.name):
        return None
    paths = reversed(config.mode.plan_store.read().former_paths)
    latest = next((path for path in paths if objects.lookup(head, path)), None)
    return latest if latest and not os.path.lexists(target.root / latest) else None
