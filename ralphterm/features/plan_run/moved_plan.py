"""Finds the old name of a moved plan, which the first commit with the new name removes."""

import os

from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.git.checkout import Checkout
from ralphterm.workspace.target import Target


def former_path(target: Target, config: PlanRunConfig) -> str | None:
    """Return the path that the branch still has the plan under, if the user has no file there now."""
    objects, head = target.objects, target.head_tree()
    # Once the move is committed, a file at an earlier path is not the plan.
    if objects.lookup(head, config.name):
        return None
    paths = config.mode.plan_store.read().former_paths[::-1] or _staged_from(target.caller, config.name)
    latest = next((path for path in paths if objects.lookup(head, path)), None)
    if not latest or os.path.lexists(target.caller.root / latest):
        return None
    if not (config.workspace and os.path.lexists(target.root / latest)):
        return latest
    # The workspace's file may have ticks or edits that the new one lacks.
    has_more = latest in config.workspace.state.carried or target.files.differing(head, [latest])
    return None if has_more else latest


def _staged_from(checkout: Checkout, name: str) -> list[str]:
    """Return the old path of a file whose rename is staged, as `git mv` leaves it."""
    options = ("--cached", "-z", "-M", "--diff-filter=R", "--name-status")
    fields = checkout.git.fields("diff-index", *options, "HEAD", "--")
    return [old for old, new in zip(fields[1::3], fields[2::3], strict=True) if new == name]
