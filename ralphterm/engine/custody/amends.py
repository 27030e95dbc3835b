"""Keeps a task's commit what passed, though a post-commit hook may amend it."""

import os

from ralphterm.engine.custody.site import Site
from ralphterm.errors import RalphtermError
from ralphterm.records.trail import Trail
from ralphterm.records.work import HookedCommit
from ralphterm.text import listing
from ralphterm.vcs.history import Commit, commits_between, move_head, pushed
from ralphterm.vcs.merge import merge_or_ours


def watch_hook(site: Site, task_id: str, commit: str) -> HookedCommit:
    mark = f"ralphterm-hook-{os.urandom(4).hex()}"
    hooked = HookedCommit(task_id=task_id, commit=commit, staged=site.staged_tree(), mark=mark)
    site.store.write(hooked)
    return hooked


def settle_hook(site: Site, hooked: HookedCommit) -> tuple[str, RalphtermError | None]:
    """The task's commit as the branch now has it, and why the run cannot go on if it cannot."""
    result = _settle(site, hooked)
    site.store.delete(HookedCommit)
    return result


def _settle(site: Site, hooked: HookedCommit) -> tuple[str, RalphtermError | None]:
    passed, head, objects = hooked.commit, site.head.read(), site.objects
    if head.commit == passed:
        return passed, None
    (original,) = commits_between(site.git, f"{passed}^", passed)
    if not (amend := _replacement(site, original, hooked.mark)):
        return passed, None
    if amend.parents != original.parents:
        # Rebased, as by `git pull --rebase`, so its tree also has what others committed.
        return amend.id, None
    files = objects.changes(objects.tree_of(passed), objects.tree_of(amend.id))
    if not files:
        Trail(site.store).note_amended(passed, amend.id)
        return amend.id, None
    said = f"The post-commit hook amended the commit of task {hooked.task_id} in {listing(files)}"
    if head.commit != amend.id or pushed(site.git, [amend]):
        return amend.id, RalphtermError(
            f"{said}, which no gate has seen. It is pushed or built on, so it was not taken back.",
            f"Check `git diff {passed[:12]} {amend.id[:12]}`, and make such changes in a pre-commit hook.",
        )
    point = site.points.save(f"Task {hooked.task_id} as the hook amended it", site.head_tree(), amend.id)
    # The index first: once the branch is back, a run that follows a kill finds nothing to do.
    staged = site.staged_tree()
    site.staging.move(staged, merge_or_ours(objects, site.head_tree(), staged, hooked.staged))
    move_head(site.git, amend.id, passed, "put back")
    site.warn(
        f"{said}, which no gate has seen. The amend was taken back and saved as {point}, "
        "and the files stay as they are. What a pre-commit hook changes is validated and committed."
    )
    return passed, None


def _replacement(site: Site, passed: Commit, mark: str) -> Commit | None:
    """The commit that the hook put in the place of the task's, by an amend or a rebase."""
    later = commits_between(site.git, passed.parents[0], site.head.read().commit)
    if passed in later:
        return None
    marked = site.head.marked_commits(mark)
    own = (each for each in later if each.id in marked)
    return next(
        (each for each in own if each.parents == passed.parents or each.message == passed.message), None
    )
