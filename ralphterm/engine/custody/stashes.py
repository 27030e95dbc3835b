"""Keeps the stash the user's. On a clean tree, `git stash; ...; git stash pop` takes the user's entry."""

import re
from contextlib import suppress
from pathlib import Path

from ralphterm.engine.custody.site import Site
from ralphterm.records.work import Watch, Work
from ralphterm.vcs.merge import Merged, merge
from ralphterm.vcs.stash import is_made_on

_APPLYING = re.compile(rb"^start .* stash (apply|branch|pop)\b", re.M)


def entries_to_keep(site: Site) -> list[str]:
    """Not those of other pooled worktrees, whose agents may be about to pop them."""
    entries = site.stash.entries()
    return [
        entry
        for entry in entries
        if not site.is_pooled or entry in site.stash_at_start or not is_made_on(entry, None)
    ]


def tracing(site: Site, watch: Watch) -> dict[str, str]:
    """Variables that have git list the call's commands, since `git stash apply` leaves no other trace.

    Content alone is no proof: the user may have stashed an earlier try at the same task.
    """
    if not watch.stash or watch.kind != "implementer":
        return {}
    return {"GIT_TRACE2": str(_trace(site, watch)), "GIT_TRACE2_BRIEF": "1"}


def was_applied(site: Site, watch: Watch) -> bool:
    with suppress(FileNotFoundError):
        return bool(watch.stash and _APPLYING.search(_trace(site, watch).read_bytes()))
    return False


def forget_trace(site: Site, watch: Watch) -> None:
    if watch.stash:
        _trace(site, watch).unlink(missing_ok=True)


def _trace(site: Site, watch: Watch) -> Path:
    return site.scratch / f"{watch.mark}.trace"


def put_back_stash(site: Site, work: Work, watch: Watch, watched: bool) -> str | None:
    """Returns the restore point, if anything had to be done."""
    with site.guard.turn:
        now = site.stash.entries()
        gone = [entry for entry in watch.stash if entry not in now]
        new = [
            entry for entry in now if entry not in watch.stash and is_made_on(entry, watch.head.branch_name)
        ]
        return _restore(
            site,
            f"after {watch.caller} of task {work.task_id}",
            gone,
            new if watched and not site.is_pooled else [],
        )


def drop_stashes_of_pool(target: Site) -> None:
    new = [
        entry
        for entry in target.stash.entries()
        if entry not in target.stash_at_start and is_made_on(entry, None)
    ]
    if target.head.read().branch and (point := _restore(target, "after the run", [], new)):
        target.warn(f"What agents left in the stash was taken out, and saved as the parents of {point}.")


def without_popped(site: Site, watch: Watch, start: str, tree: str) -> Merged:
    """`tree` without the content of the user's entries that came into it since `start`."""
    objects, conflicts = site.objects, frozenset[str]()
    for entry in watch.stash:
        commit = entry.split()[0]
        base, stashed = objects.tree_of(f"{commit}^1"), objects.tree_of(commit)
        if untracked := site.git.ask("rev-parse", "-q", "--verify", f"{commit}^3^{{tree}}"):
            stashed = objects.edit(
                stashed, {path: new for path, (_, new) in objects.changes(None, untracked).items()}
            )
        # Part of it may have been there at the start, and that part stays.
        applied = merge(objects, base, start, stashed).tree
        paths = objects.changes(start, applied).keys()
        if not paths or not paths <= objects.changes(start, tree).keys():
            continue
        # It came in if applying it once more would add nothing.
        again = merge(objects, base, tree, stashed)
        if objects.take_from(again.tree, tree, again.conflicts) == tree:
            undone = merge(objects, applied, tree, start)
            tree, conflicts = (
                objects.take_from(undone.tree, start, undone.conflicts),
                conflicts | undone.conflicts,
            )
    return Merged(tree, conflicts)


def _restore(site: Site, when: str, gone: list[str], new: list[str]) -> str | None:
    if not gone and not new:
        return None
    commits = [entry.split()[0] for entry in (*gone, *new)]
    point = site.points.save(f"The stash {when}", site.head_tree(), site.head.read().commit, commits=commits)
    site.stash.drop(new)
    site.stash.bring_back(gone)
    return point
