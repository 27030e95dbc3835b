"""The commit that a plan's work began from. An earlier run, another clone or a squash may lie between."""

import math

from ralphterm.engine.custody.site import Site
from ralphterm.plan.wording import count_ticks
from ralphterm.records.summary import Summary

_OPTIONS = ("log", "-z", "--first-parent", "--no-show-signature")


def before_first_task(site: Site, summary: Summary) -> str:
    is_tracked = site.objects.lookup(site.head_tree(), summary.plan)
    found = _before_first_tick(site, summary.plan) if is_tracked else None
    # A plan that came with its ticks may have had another name, or been untracked, for its first tasks.
    if not is_tracked or (found and not site.objects.lookup(site.objects.tree_of(found), summary.plan)):
        by_trailer = _before_first_trailer(site, summary)
        found = by_trailer if by_trailer and site.head.is_ancestor(by_trailer, found or by_trailer) else found
    return found if found and site.head.is_ancestor(found, summary.base_commit) else summary.base_commit


def _before_first_tick(site: Site, plan: str) -> str | None:
    objects, first, later_ticks = site.objects, None, math.inf
    for row in site.git.fields(*_OPTIONS, "--format=%H %P", "--", plan):
        commit, *parents = row.split()
        ticks = count_ticks(objects.content(objects.lookup(objects.tree_of(commit), plan)))
        # With more ticks than later, it is an older plan of the same name.
        if not 0 < ticks <= later_ticks:
            break
        first, later_ticks = parents[0] if parents else commit, ticks
    return first


def _before_first_trailer(site: Site, summary: Summary) -> str | None:
    ids, seen, first = {task.id for task in summary.tasks}, set(), None
    fields = "--format=%P%x09%(trailers:key=Ralphterm-Task,valueonly,separator=%x20)"
    for row in site.git.fields(*_OPTIONS, fields, "--grep=^Ralphterm-Task: ", f"-n{2 * len(ids) + 20}"):
        parents, _, task_id = row.partition("\t")
        if task_id in seen or not parents:
            break
        if task_id in ids:
            seen.add(task_id)
            first = parents.split()[0]
    return first
