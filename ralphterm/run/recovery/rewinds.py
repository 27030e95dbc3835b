"""Carries out a stored rewind. Every step can be repeated, so the next command finishes a killed one."""

import time
from collections.abc import Callable
from contextlib import closing

from ralphterm.errors import RalphtermError, from_os_error
from ralphterm.events import Notice
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import GitFailed
from ralphterm.git.refs import move_head
from ralphterm.model import is_label
from ralphterm.process.leftovers import end_killed_run
from ralphterm.run.recovery.ticks import retick
from ralphterm.state.documents import AcceptedUncommitted
from ralphterm.state.goals import Goals, GoalStore
from ralphterm.state.holds import HeldRuns
from ralphterm.state.plan import PlanState
from ralphterm.state.plan_store import PlanStore
from ralphterm.state.rewinds import AcceptedTaskLog, LastRewind, PendingRewind
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState
from ralphterm.workspace.target import Target


def finish_rewind(target: Target, pending: PendingRewind) -> None:
    """Make those of the rewind's changes that are not made yet, and delete its row."""
    # First, since a rewind that is killed and then given up may have moved the branch.
    _withdraw_final_passes(target, pending)
    _move_branch(target, pending)
    half_done = "The rewind is half done, and the next `ralphterm rewind POINT` or run finishes it."
    try:
        if pending.jump:
            _move_files(target, pending)
            retick(target, pending.to_open, pending.to_tick)
            target.staging.refresh()
        _replace_stored_state(target, pending)
    except (RalphtermError, OSError) as failure:
        error = from_os_error(failure) if isinstance(failure, OSError) else failure
        raise RalphtermError(error.cause, f"{error.remedy} {half_done}") from None
    except KeyboardInterrupt:
        target.warn(half_done)
        raise


def finish_killed_rewind(
    checkout: Checkout | None,
    caller: Checkout,
    store: Store,
    pending: PendingRewind,
    notify: Callable[[Notice], None],
) -> None:
    """Finish a rewind that was killed, or give it up if the branch has changed since.

    The store must be locked. `checkout` is None if the worktree has vanished.
    """
    end_killed_run(pending.token)
    for lock in store.scratch.glob("*.lock"):
        lock.unlink()
    saved = f"The state before it is saved as {pending.undo_point}."
    with closing(Target(checkout or caller, caller, store, "", notify)) as target:
        head = target.head.read()
        old, new = pending.head
        if not checkout or head.branch != pending.branch or (old != new and head.commit not in (old, new)):
            target.warn(f"A rewind was cut short, and is given up because HEAD has changed since. {saved}")
            store.delete(PendingRewind)
            return
        checkout.require_no_operation()
        with target.staging.clearing_stale_locks(head.branch):
            finish_rewind(target, pending)
        target.say(f"A rewind was cut short, and is now finished. {saved}")


def _withdraw_sign_offs(target: Target, pending: PendingRewind) -> None:
    """Cancel the sign-offs that were asked or given for the work that the rewind replaces."""
    states = ["waiting", "approved"] if pending.jump else []
    if pending.restores_context:
        # A rejection's reason is context, since it goes into the next prompt.
        states.append("rejected")
    for work in pending.old_works:
        plan_store = PlanStore(target.checkout, work.plan)
        key = f"{target.store.key}/{work.task_id}"
        if (known := plan_store.read().sign_offs.get(key)) and known.state in states:
            with HeldRuns.editing(target.store) as holds:
                holds.withdraw(work.plan, ("sign-off", work.task_id))
            with plan_store.editing() as state:
                # Not forgotten, so that the task's next diff still waits for a person.
                state.sign_offs[key] = known.model_copy(update={"state": "reworked"})


def _withdraw_final_passes(target: Target, pending: PendingRewind) -> None:
    """Make a plan's report and final review due again if they passed on code that is rewound."""
    if not pending.jump:
        return
    log = AcceptedTaskLog(target.store)
    for known in Store.shared(target.checkout).read_all(PlanState):
        if known.passed_at and not log.was_in_effect(known.passed_at, pending.jump.to):
            with PlanStore(target.checkout, known.plan).editing() as state:
                state.owes_report = True
                state.owes_review = state.owes_review or bool(state.reviewed_tree)
                state.reviewed_tree = state.passed_at = None


def _move_branch(target: Target, pending: PendingRewind) -> None:
    old, new = pending.head
    if old == new:
        return
    if target.head.read().commit != new:
        try:
            move_head(target.git, old, new, "rewind")
        except GitFailed:
            # Nothing has changed, so nothing is left to finish.
            target.store.delete(PendingRewind)
            raise
    # From here on, a commit that the user makes after a kill is no reason to give up.
    pending.head = new, new
    target.store.write(pending)


def _move_files(target: Target, pending: PendingRewind) -> None:
    """Update the working tree and the index, except for what the user has changed or staged meanwhile."""
    objects = target.objects
    old_files, new_files = pending.files
    target.files.switch(old_files, new_files)
    written = objects.changes(old_files, new_files).keys() - target.files.differing(new_files, pending.exact)
    target.exact.restore(pending.exact, written)

    old_index, new_index = pending.staged
    staged = target.staged_tree()
    paths = objects.changes(old_index, new_index).keys() - objects.changes(old_index, staged).keys()
    target.staging.move(staged, objects.take_from(staged, new_index, paths))


def _replace_goals(target: Target, before: Goals, after: Goals) -> None:
    """Store the new goals, except for one that another command has changed meanwhile."""
    with GoalStore(target.caller).editing() as goals:
        if goals.current == before.current:
            goals.current = after.current
        if goals.achieved == before.achieved:
            goals.achieved = after.achieved


def _note_for_status(target: Target, pending: PendingRewind) -> None:
    opened = {task.task_id for task in pending.to_open if not is_label(task.plan)}
    ticked = {task.task_id for task in pending.to_tick if not is_label(task.plan)}
    target.store.write(
        LastRewind(
            at=time.time(),
            directory=str(target.root),
            opened=sorted(opened - ticked),
            ticked=sorted(ticked - opened),
        )
    )


def _replace_stored_state(target: Target, pending: PendingRewind) -> None:
    store = target.store
    _withdraw_sign_offs(target, pending)
    if pending.goals:
        _replace_goals(target, *map(Goals.model_validate, pending.goals))
    for work in pending.new_works:
        store.write(work)
    for key in {work.key for work in pending.old_works} - {work.key for work in pending.new_works}:
        store.delete(TaskState, key)
    if pending.accepted:
        store.write(pending.accepted)
    else:
        store.delete(AcceptedUncommitted)
    if pending.jump:
        AcceptedTaskLog(store).add(pending.jump)
        _note_for_status(target, pending)
    store.delete(PendingRewind)
