"""Opens the working tree of a run: holds it, recovers from a dead run, and makes or rebuilds a workspace."""

from collections.abc import Mapping
from contextlib import ExitStack

from ralphterm.config.settings import Settings, WorkspaceSettings
from ralphterm.engine import recovery
from ralphterm.engine.custody.site import Site
from ralphterm.engine.workspaces.preparation import prepare
from ralphterm.engine.workspaces.redirection import Redirection
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.events import Notify
from ralphterm.process.environment import unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.state import AcceptedUncommitted
from ralphterm.records.store import Store
from ralphterm.threads import blocking
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.snapshots import Snapshots


def open_site(
    stack: ExitStack, caller: Checkout, workspace: Workspace | None, run_id: str, notify: Notify
) -> Site:
    store = workspace.store if workspace else Store(caller, caller.root)
    stack.enter_context(store.held())
    missing = workspace and not workspace.exists
    recovery.recover(
        None if missing else workspace.checkout() if workspace else caller, caller, store, notify
    )
    if workspace and missing:
        workspace.create()
    checkout = workspace.checkout() if workspace else caller
    checkout.require_at_rest()
    site = Site(checkout, caller, store, run_id, notify)
    stack.callback(site.close)
    if missing:
        _rebuild(Site(checkout, caller, store, run_id, notify))
    return site


async def create_workspace(
    workspace: Workspace, settings: Settings, token: str, env: Mapping[str, str], notify: Notify
) -> None:
    supervisor = Supervisor(token, settings.timeout, settings.idle_timeout)
    supervisor.take_signals()
    with ExitStack() as stack:
        site = await blocking(open_site, stack, workspace.caller, workspace, "", notify)
        await prepare_workspace(workspace, site, settings.workspace, supervisor, unattended(env))


async def prepare_workspace(
    workspace: Workspace,
    site: Site,
    settings: WorkspaceSettings,
    supervisor: Supervisor,
    env: Mapping[str, str],
) -> None:
    if workspace.state.stage == "prepared":
        return
    if settings.copy_globs or settings.setup:
        before = _untracked(site)
        try:
            await prepare(
                site,
                settings,
                supervisor,
                Redirection(site.caller.root, site.root).variables(env, settings.setup),
            )
        finally:
            workspace.state.disposable |= {
                path: blob for path, blob in _untracked(site).items() if path not in before
            }
            workspace.save()
    workspace.state.stage = "prepared"
    workspace.save()


def _untracked(site: Site) -> dict[str, str]:
    """The blobs of the files that differ from HEAD. The site's own first snapshot is left for later."""
    tree = Snapshots(site.checkout, site.objects, site.scratch, None).tree
    return {path: new.oid for path, (_, new) in site.objects.changes(site.head_tree(), tree).items() if new}


def _rebuild(site: Site) -> None:
    """Put back what was uncommitted in a worktree that vanished."""
    try:
        accepted = site.store.read(AcceptedUncommitted)
        if accepted and accepted.head == site.head_tree():
            site.snapshots.switch(accepted.tree)
        for work in site.store.unfinished():
            if work.parked or work.lane or work.before == work.after == work.base:
                continue
            if work.head == site.head.read().commit:
                site.switch(work.after, work)
            else:
                work.parked = True
                site.store.write(work)
            site.warn(
                f"The worktree was gone. It is rebuilt with the last saved work of task {work.task_id}."
            )
    finally:
        site.close()
