"""Opens a target: locks it, recovers from a killed run, and makes a workspace's worktree."""

from contextlib import ExitStack

from ralphterm.events import Notify
from ralphterm.git.checkout import Checkout
from ralphterm.git.status import require_no_conflicts
from ralphterm.run.recovery.killed_run import recover
from ralphterm.state.documents import AcceptedUncommitted, RunMark
from ralphterm.state.rewinds import PendingRewind
from ralphterm.state.store import Busy, Store
from ralphterm.workspace.named.workspace import Workspace, store_of
from ralphterm.workspace.stopped_work import leave_in_checkout
from ralphterm.workspace.target import Target


def needs_recovery(store: Store) -> bool:
    """Return whether a killed command, or version 1, left steps to finish. No run may be going on."""
    return bool(
        store.read(RunMark) or store.read(PendingRewind) or any(w.version_1 for w in store.unfinished())
    )


def lock_and_recover(stack: ExitStack, caller: Checkout, workspace: Workspace | None, notify: Notify) -> None:
    """Lock the target until the stack is closed, and recover it. This is for commands other than a run."""
    store = store_of(caller, workspace)
    try:
        stack.enter_context(store.held())
    except Busy as busy:
        raise Busy(busy.cause, "Wait for it to end, or stop it with `ralphterm pause`.") from None
    checkout = _existing_checkout(caller, workspace)
    if needs_recovery(store):
        recover(checkout, caller, store, notify)
    if checkout:
        checkout.require_no_operation()
        require_no_conflicts(checkout)


def target_of(stack: ExitStack, caller: Checkout, workspace: Workspace | None, notify: Notify) -> Target:
    """Return the target, which `lock_and_recover` has locked.

    For a workspace whose worktree is gone, the caller's checkout stands in, with the workspace's store.
    """
    checkout = _existing_checkout(caller, workspace) or caller
    target = Target(checkout, caller, store_of(caller, workspace), "", notify)
    stack.callback(target.close)
    return target


def open_target(
    stack: ExitStack, caller: Checkout, workspace: Workspace | None, run_id: str, notify: Notify
) -> Target:
    """Lock and recover the target of a run, and make the workspace's worktree if it is missing."""
    store = store_of(caller, workspace)
    stack.enter_context(store.held())
    existing = _existing_checkout(caller, workspace)
    recover(existing, caller, store, notify)
    if workspace and not existing:
        workspace.create()
    checkout = workspace.checkout() if workspace else caller
    checkout.require_no_operation()
    target = Target(checkout, caller, store, run_id, notify)
    stack.callback(target.close)
    if not existing:
        _rebuild(Target(checkout, caller, store, run_id, notify))
    return target


def _existing_checkout(caller: Checkout, workspace: Workspace | None) -> Checkout | None:
    """Return the workspace's checkout, or with no workspace the caller's. None if the worktree is missing."""
    if not workspace:
        return caller
    return workspace.checkout() if workspace.exists else None


def _rebuild(target: Target) -> None:
    """Put back what was uncommitted in a worktree that vanished."""
    try:
        accepted = target.store.read(AcceptedUncommitted)
        if accepted and accepted.head == target.head_tree():
            target.files.switch(accepted.head, accepted.tree)
        for work in target.store.unfinished():
            if work.in_checkout:
                # Otherwise its files would count as thrown away.
                work.leave_checkout()
                target.store.write(work)
                leave_in_checkout(target, work)
                target.warn(
                    f"The workspace was gone. It is rebuilt with the last saved work of task {work.task_id}."
                )
    finally:
        target.close()
