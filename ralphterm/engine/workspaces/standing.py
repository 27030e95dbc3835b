"""Unfinished work as the next run would find it, with the user's edits to it. No file is touched."""

from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.unfinished import find_again
from ralphterm.engine.workspaces.lanes import take_in_edits
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.records.work import Work


def is_without_commits(site: Site, work: Work) -> bool:
    """Whether it was begun on top of work that was accepted under --no-commit."""
    return work.base != site.objects.tree_of(work.head)


def as_it_stands(site: Site, stored: Work) -> Work:
    work = stored.model_copy(deep=True)
    if work.lane:
        lane = Workspace(site.caller, work.lane)
        if lane.exists and lane.owner == site.root:
            take_in_edits(site.lane(lane.checkout()), work)
    elif not work.parked:
        find_again(site, work, is_without_commits(site, work))
    return work


def parked(work: Work, head: str) -> Work:
    """The work with nothing left of the working tree that it was in."""
    trees = {"head": head, "before": work.base, "staged": work.base, "after": work.candidate}
    steps = dict.fromkeys(("lane", "watch", "switching", "landing"))
    return work.model_copy(
        deep=True, update={**trees, **steps, "parked": True, "exact": {}, "nested_changes": []}
    )
