"""The workspaces of a run with several jobs. They go when the run ends, unless unfinished work is in them."""

import itertools
import os
from collections.abc import Collection
from contextlib import ExitStack, suppress

from ralphterm.engine.custody.nested import nested_failure, unsaved_nested_work
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.unfinished import note_joined_edits
from ralphterm.engine.workspaces.workspace import FOLDER, LANE_PREFIX, Workspace
from ralphterm.errors import RalphtermError
from ralphterm.records.store import Busy
from ralphterm.records.work import Work
from ralphterm.vcs.worktrees import registered, remove_worktree


def create(
    held: ExitStack, target: Site, base: str, wanted: str | None, reserved: Collection[str]
) -> tuple[Workspace, Site]:
    names = (name for number in itertools.count(1) if (name := f"{LANE_PREFIX}{number}") not in reserved)
    for name in itertools.chain(filter(None, [wanted]), names):
        workspace = Workspace(target.caller, name)
        with suppress(Busy), ExitStack() as trying:
            trying.enter_context(workspace.store.held())
            if not workspace.path.exists():
                workspace.create(lane_of=os.path.relpath(target.root, target.caller.root), base=base)
                held.push(trying.pop_all())
                break
    return workspace, target.lane(workspace.checkout())


def take_work_from(target: Site, work: Work) -> None:
    """Take the work out of the worktree that an earlier run kept. Whatever the user did there joins it."""
    assert work.lane
    workspace, site = Workspace(target.caller, work.lane), None
    if workspace.exists and workspace.owner == target.root:
        site, objects = target.lane(workspace.checkout()), target.objects
        if nested := unsaved_nested_work(site):
            failure = nested_failure(f"{workspace.path}/{path}" for path in nested)
            raise RalphtermError(f"Task {work.task_id} cannot go on: {failure.cause}.", failure.remedy)
        left = work.candidate
        if (current := take_in_edits(site, work)) != work.after:
            note_joined_edits(site, work, left, work.candidate, objects.changes(left, work.candidate))
            point = site.points.save(
                f"The workspace of task {work.task_id}, as it was taken over",
                current,
                site.head.read().commit,
            )
            if work.plan in objects.changes(work.after, current):
                target.warn(
                    "The plan in your checkout is the one that counts. "
                    f"The copy in {workspace.id} is saved as {point}."
                )
    work.former_lane = work.lane
    work.lane, work.parked, work.nested_changes = None, True, []
    target.store.write(work)
    if site:
        # Only now, since until the write a file that went missing would count as deleted from the work.
        _rescue_ignored_files(workspace, site)
    _remove(target, workspace)


def take_in_edits(lane: Site, work: Work) -> str:
    """Add to the work what the user did in its worktree, whose tree is returned. No file is touched."""
    objects = lane.objects
    lane.current_tree()
    current = lane.snapshots.follow_tracking(objects.changes(work.before, work.after), resumed=True)
    if current != work.after:
        work.candidate = objects.take_from(
            current, work.base, [work.plan, *objects.changes(work.base, work.before)]
        )
    return current


def remove_unused(target: Site, just_used: bool = False) -> None:
    """The target must be held, so that no run of its is using them."""
    in_use = {work.lane for work in target.store.unfinished()}
    folder = (target.caller.root / FOLDER).resolve()
    # A run can die between deleting a worktree and having git forget it.
    for path in {*folder.glob("*"), *registered(target.caller).values()}:
        if path.parent == folder and path.name.startswith(LANE_PREFIX) and path.name not in in_use:
            workspace = Workspace(target.caller, path.name)
            if not just_used and workspace.owner == target.root and workspace.exists:
                _save_edits(workspace, target.lane(workspace.checkout()))
            _remove(target, workspace)


def _save_edits(workspace: Workspace, site: Site) -> None:
    """A dead run left it idle, but someone may have worked in it since."""
    with suppress(RalphtermError):
        site.points.save(f"Before removing {site.root.name}", site.current_tree(), site.head.read().commit)
        _rescue_ignored_files(workspace, site)


def _rescue_ignored_files(workspace: Workspace, site: Site) -> None:
    # Here, so that a run with no kept workspace does not pay for importing it.
    from ralphterm.engine.workspaces.ignored_files import move_out_ignored_files

    move_out_ignored_files(workspace, site)


def _remove(target: Site, workspace: Workspace) -> None:
    if workspace.owner == target.root:
        with suppress(Busy), workspace.store.held():
            remove_worktree(target.caller, workspace.path)
            workspace.store.clear()
