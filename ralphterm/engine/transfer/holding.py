"""Holds a checkout for a transfer, without making a worktree that is not there."""

from contextlib import ExitStack

from ralphterm.engine.custody.site import Site
from ralphterm.engine.recovery import recover
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.events import Notify
from ralphterm.records.store import Busy, Store
from ralphterm.vcs.checkout import Checkout


def hold(stack: ExitStack, caller: Checkout, workspace: Workspace | None, notify: Notify) -> None:
    store = workspace.store if workspace else Store(caller, caller.root)
    try:
        stack.enter_context(store.held())
    except Busy as busy:
        raise Busy(busy.cause, "Wait for it to end, or hold it with `ralphterm pause`.") from None
    checkout = caller if not workspace else workspace.checkout() if workspace.exists else None
    recover(checkout, caller, store, notify)
    if checkout:
        checkout.require_at_rest()


def site_of(stack: ExitStack, caller: Checkout, workspace: Workspace | None, notify: Notify) -> Site:
    """For a workspace whose worktree is gone, the caller's checkout stands in, with the workspace's store."""
    checkout = workspace.checkout() if workspace and workspace.exists else caller
    site = Site(checkout, caller, workspace.store if workspace else Store(caller, caller.root), "", notify)
    stack.callback(site.close)
    return site
