"""Under --verify-only, what the user has changed since the task stopped is their fix, and part of it."""

from ralphterm.engine.custody.ownership import user_paths, with_earlier_edits
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.unfinished import note_joined_edits, resume, unstage_own
from ralphterm.errors import RalphtermError
from ralphterm.records.work import UsersFiles, Work
from ralphterm.text import listing
from ralphterm.vcs.merge import merge, merge_or_ours


def resume_with_fix(site: Site, work: Work, no_commit: bool) -> list[str]:
    """Returns the files of the fix. Validation will see all of it, so the commit must hold all of it."""
    objects, left_as = site.objects, work.model_copy()
    if work.parked:
        # Asked first, since resuming stores the work, and the fix would then count as an earlier edit.
        _base_with_fix(site, left_as, site.base_tree(no_commit), site.current_tree())
    resume(site, work, no_commit)
    fixed = _base_with_fix(site, left_as, work.base, work.before)
    paths = objects.changes(work.base, fixed).keys()
    candidate, conflicts = merge(objects, work.base, work.candidate, fixed)
    before, more = merge(objects, fixed, work.before, work.base)
    _refuse_if_mixed(work, conflicts | more)
    unedited = merge_or_ours(objects, fixed, work.after, work.base)
    work.candidate, work.before = candidate, before
    # A file with nothing else of the user's in it is committed as it is, whatever was staged of it.
    wholly = paths - objects.changes(work.base, before).keys()
    work.staged = objects.take_from(work.staged, objects.tree_of(work.head), wholly)
    work.exact = {path: exact for path, exact in work.exact.items() if path not in paths}
    work.users_files = UsersFiles(base=work.base, tree=before)
    unstage_own(site, work)
    note_joined_edits(site, work, unedited, work.after, paths)
    return sorted(paths)


def require_committed(site: Site, work: Work, no_commit: bool) -> None:
    """If the task has no work of its own, any uncommitted file may be what the user did for it."""
    if (
        work.is_empty
        and not no_commit
        and (files := user_paths(site.objects, work) - site.accepted_uncommitted())
    ):
        error = RalphtermError(
            f"Task {work.task_id} has no work of its own, and your uncommitted work in {listing(files)} "
            "would be validated and then left out of its commit.",
            "Commit what belongs to the task, stash the other files with `git stash -u -- PATH`, "
            "and run it with --verify-only again.",
        )
        error.can_continue = False
        raise error


def _base_with_fix(site: Site, left_as: Work, base: str, users: str) -> str:
    """`users` is the working tree without the task's work."""
    objects, accepted = site.objects, site.base_tree(with_uncommitted=True)
    # Other tasks' work is no fix, though a run that commits leaves it to the user.
    of_others = objects.changes(base, accepted).keys() - objects.changes(accepted, users).keys()
    users = objects.take_from(users, base, {left_as.plan, *of_others})
    then, edited = left_as.users_files, objects.changes(base, users)
    # An earlier edit that is gone is no part of the fix.
    earlier = objects.take_from(base, with_earlier_edits(objects, then, base), edited)
    fixed, conflicts = merge(objects, earlier, base, users)
    _refuse_if_mixed(left_as, conflicts | (edited.keys() & then.doubtful))
    return fixed


def _refuse_if_mixed(work: Work, paths: frozenset[str]) -> None:
    if paths:
        raise RalphtermError(
            f"In {listing(paths)}, "
            f"a fix for task {work.task_id} cannot be told from your other uncommitted work.",
            "Commit or stash your changes to those files.",
        )
