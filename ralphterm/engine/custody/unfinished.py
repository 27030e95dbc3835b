"""Brings a task's work into the working tree, and takes other tasks' work out of it."""

from collections.abc import Iterable

from ralphterm.engine.custody.keepsakes import trees_of_work
from ralphterm.engine.custody.ownership import note_users_files, rejoin, separate, task_paths, user_paths
from ralphterm.engine.custody.site import Site
from ralphterm.errors import RalphtermError
from ralphterm.plan.model import Task
from ralphterm.records.rewind_state import Facts
from ralphterm.records.work import AcceptedUncommitted, Feedback, Progress, Work
from ralphterm.text import listing
from ralphterm.vcs.merge import merge, merge_or_ours
from ralphterm.words import is_label, spoken


def begin(site: Site, plan: str, task: Task, no_commit: bool) -> Work:
    work = Work.new(plan, task, *_state(site, no_commit))
    _note_exact_files(site, work)
    return work


def resume(site: Site, work: Work, no_commit: bool) -> None:
    """Bring unfinished work up to date with whatever happened since the run that left it."""
    if work.parked:
        unpark(site, work, no_commit, with_conflicts=True)
        return
    left_as = work.model_copy()
    find_again(site, work, no_commit)
    note_users_files(site.objects, work)
    unstage_own(site, work)
    # What has landed since is no edit of the user's.
    left = merge_or_ours(site.objects, left_as.base, left_as.after, work.base)
    note_joined_edits(site, work, left, work.after, task_paths(site.objects, work))


def unstage_own(site: Site, work: Work) -> None:
    """If the user has staged the task's files, their next commit would bring that version back."""
    if (staged := site.staged_tree()) != work.staged:
        if site.objects.changes(staged, work.staged).keys() & site.objects.changes(staged, work.after).keys():
            site.points.save(f"What was staged of task {work.task_id}", staged, work.head)
        site.staging.move(staged, work.staged)


def note_joined_edits(site: Site, work: Work, left: str, found: str, paths: Iterable[str]) -> None:
    """The user's edits to these files become the task's, but a rewind must still know them for theirs."""
    edited = site.objects.changes(left, found).keys() & set(paths) - {work.plan}
    if edited:
        work.joined = sorted({*work.joined, *edited})
        joined = site.objects.take_from(found, left, edited), found
        title = f"With your edits, which join task {work.task_id}: {listing(edited, 3)}"
        facts = Facts(kind="work", works=[work], accepted=site.store.read(AcceptedUncommitted), joined=joined)
        trees = trees_of_work(work) | {"unedited": joined[0], "edited": found}
        site.save_facts(title, found, work.head, facts, trees)


def find_again(site: Site, work: Work, no_commit: bool) -> None:
    """For work that is in the working tree. Nothing is stored, and no file is touched."""
    had_work = not work.is_empty
    if site.current_tree() != site.snapshots.tree:
        # A landing has worked out the tree with its tick, which no snapshot has seen.
        site.snapshots.take()
    site.known_tree = site.snapshots.follow_tracking(
        site.objects.changes(work.before, work.after), resumed=True
    )
    rejoin(site.objects, work, *_state(site, no_commit))
    if had_work and work.is_empty:
        work.progress = Progress()
    _note_exact_files(site, work)


def set_aside(site: Site, works: Iterable[Work], no_commit: bool) -> list[Work]:
    """Returns those that were in the working tree."""
    return [work for work in works if work.is_in_checkout and park(site, work, no_commit)]


def give_back(site: Site, works: Iterable[Work], no_commit: bool) -> None:
    """Only one of them, since the working tree holds the work of one task at most."""
    first = next((work for work in works if work.parked), None)
    if first and is_vacant(site):
        unpark(site, first, no_commit, with_conflicts=False)


def is_vacant(site: Site) -> bool:
    return all(work.is_settled and not work.is_in_checkout for work in site.store.unfinished())


def park(site: Site, work: Work, no_commit: bool) -> bool:
    """Take the work out of the working tree, where it would spoil other tasks' checks."""
    resume(site, work, no_commit)
    if work.is_empty:
        site.store.write(work)
        return False
    point = site.save_point(f"Before setting task {work.task_id} aside", work)
    work.parked = True
    _switch(site, work, work.before)
    fate = "while other tasks are checked" if work.is_orphan else "and comes back with that task"
    if not (is_label(work.plan) or (site.caller.root / work.plan).exists()):
        fate += ", if a plan of that name is run again"
    site.say(
        f"The unfinished work of task {work.task_id} of {spoken(work.plan)} is set aside as {point}, {fate}."
    )
    if edited := task_paths(site.objects, work).intersection(work.joined):
        site.warn(
            f"Your edits to {listing(edited)} had joined task {work.task_id}, and are set aside with it. "
            f"They come back with it, and `git show {point}:PATH` shows a file meanwhile."
        )
    return True


def unpark(site: Site, work: Work, no_commit: bool, with_conflicts: bool) -> bool:
    head, base, current, staged = _state(site, no_commit)
    fresh = work.model_copy(
        update={
            "head": head,
            "base": base,
            "candidate": base,
            "before": current,
            "after": current,
            "staged": staged,
        }
    )
    _note_exact_files(site, fresh)
    moved = merge(site.objects, work.base, fresh.base, work.candidate)
    working = merge(site.objects, fresh.base, fresh.before, moved.tree)
    overlaps = working.conflicts or separate(site.objects, fresh, working.tree).overlaps
    if not with_conflicts and (overlaps or moved.conflicts):
        return False
    if overlaps:
        raise RalphtermError(
            f"The unfinished work of task {work.task_id} overlaps your uncommitted work in "
            f"{listing(overlaps)}.",
            "Commit or stash your changes to those files.",
        )
    for name in ("head", "base", "before", "staged", "exact"):
        setattr(work, name, getattr(fresh, name))
    note_users_files(site.objects, work)
    work.after, work.candidate, work.parked = working.tree, moved.tree, False
    if moved.conflicts:
        note_conflicts(work, moved.conflicts)
    if not with_conflicts:
        # No attempt follows, whose point would hold these trees.
        site.save_point(f"Task {work.task_id} as it was given back", work, is_routine=True)
    _switch(site, work, work.after)
    return True


def note_conflicts(work: Work, paths: frozenset[str]) -> None:
    earlier = f"Before that: {work.feedback.reason}\n{work.feedback.detail}" if work.feedback else ""
    work.conflicted, work.progress = sorted(paths), Progress()
    work.feedback = Feedback(
        gate="completion",
        reason="Other work was committed meanwhile, "
        f"and this task's work conflicts with it in {listing(paths)}. "
        "Resolve the conflicts so that both changes hold, and remove git's conflict markers.",
        detail=earlier,
    )


def finish_switch(site: Site, work: Work) -> None:
    assert work.switching
    apply_switch(site, work.switching, work)
    work.switching = None
    site.store.write(work)


def apply_switch(site: Site, switch: tuple[str, str], work: Work) -> None:
    site.switch(rest_of_switch(site, switch), work)


def rest_of_switch(site: Site, switch: tuple[str, str]) -> str:
    """A file that has changed again since the switch was planned is left alone."""
    objects, current = site.objects, site.snapshots.take()
    edits = {}
    for path, (old, new) in objects.changes(*switch).items():
        # git removes a file before it writes it, and may have died between the two.
        if (found := objects.lookup(current, path)) == old or not objects.content(found):
            edits[path] = new
    return objects.edit(current, edits)


def _switch(site: Site, work: Work, tree: str) -> None:
    work.switching = site.current_tree(), tree
    site.store.write(work)
    finish_switch(site, work)


def _state(site: Site, no_commit: bool) -> tuple[str, str, str, str]:
    return site.head.read().commit, site.base_tree(no_commit), site.current_tree(), site.staged_tree()


def _note_exact_files(site: Site, work: Work) -> None:
    untouched = user_paths(site.objects, work) - site.objects.changes(work.before, work.after).keys()
    work.exact = site.exact.capture(work.before, untouched)
