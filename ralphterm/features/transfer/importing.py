"""`state import`: checks all of a state file, with its objects in quarantine, and only then applies it."""

from contextlib import ExitStack
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.events import Notify
from ralphterm.features.transfer.archive import PACK, StateFile, damaged, opened_state_file
from ralphterm.features.transfer.checkout_import import UNSHALLOW_REMEDY, CheckoutImport, fast_forward_commit
from ralphterm.features.transfer.manifest import ExportedCheckout, Manifest
from ralphterm.features.transfer.moved_plans import import_moves, require_same_paths
from ralphterm.features.transfer.objects import Quarantine, is_complete, quarantine
from ralphterm.features.transfer.records import RunHistories, known_runs, unpacked_runs
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import GitFailed
from ralphterm.git.objects import SYMLINK, prefixes
from ralphterm.git.worktrees import Worktree, worktrees
from ralphterm.run.opening import lock_and_recover, target_of
from ralphterm.state.holds import HeldRuns
from ralphterm.state.memory import TaskRecords
from ralphterm.state.plan_store import PlanStore
from ralphterm.state.store import Store
from ralphterm.workspace.named.location import restore_links
from ralphterm.workspace.named.workspace import Workspace
from ralphterm.workspace.target import Target


def import_state(caller: Checkout, path: Path, notify: Notify) -> int:
    """Import the state file, and return how many of its runs were new to this clone."""
    with opened_state_file(path, caller.common_dir) as file, ExitStack() as stack:
        manifest = file.manifest
        workspaces = [_workspace(caller, exported) for exported in manifest.checkouts]
        for workspace in (None, *filter(None, workspaces)):
            lock_and_recover(stack, caller, workspace, notify)
        require_same_paths(caller, manifest)
        histories = RunHistories(known_runs(caller), manifest.runs)
        checkouts = [exported for exported in manifest.checkouts if _is_wanted(caller, exported, histories)]
        with quarantine(caller) as quarantined:
            _unpack(quarantined, file)
            _check_checkouts(quarantined.checkout, file, checkouts, histories, notify)
            runs = stack.enter_context(unpacked_runs(file, caller))
            quarantined.admit()
        caller.open_own_folder()
        for exported in checkouts:
            _import_checkout(caller, exported, manifest, histories, notify)
        if any(workspaces):
            restore_links(caller)
        for state in manifest.plan_states:
            PlanStore(caller, state.plan).take_in(state)
            _release_answered_holds(caller, state.plan)
        TaskRecords(caller).take_in(manifest.task_records, Store.of(caller, caller.root).key)
        import_moves(caller, manifest, notify)
        # Last, since the runs are what marks this import as done.
        runs.admit(manifest, caller)
        return len(runs.ids)


def _check_checkouts(
    trial: Checkout,
    file: StateFile,
    checkouts: list[ExportedCheckout],
    histories: RunHistories,
    notify: Notify,
) -> None:
    """Refuse if any of the checkouts cannot be imported. `trial` sees the objects in quarantine."""
    with ExitStack() as stack:
        caller, known = target_of(stack, trial, None, notify), worktrees(trial)
        for exported in checkouts:
            _check_objects(caller, exported, file.path)
            workspace = _workspace(trial, exported)
            if workspace and not workspace.exists:
                _check_workspace_can_be_made(caller, workspace, exported, known)
            else:
                # Making one runs its checks.
                CheckoutImport(target_of(stack, trial, workspace, notify), exported, file.manifest, histories)


def _release_answered_holds(caller: Checkout, plan: str) -> None:
    """Remove the holds for sign-offs that were answered in the other clone."""
    sign_offs = PlanStore(caller, plan).read().sign_offs
    answers = {key: each for key, each in sign_offs.items() if each.state != "waiting"}
    if not answers:
        return
    for store in Store.all_of(caller):
        with HeldRuns.editing(store) as holds:
            for key, answer in answers.items():
                if key.startswith(f"{store.key}/"):
                    holds.withdraw(plan, ("sign-off", answer.task_id))


def _workspace(caller: Checkout, exported: ExportedCheckout) -> Workspace | None:
    return None if exported.workspace_id is None else Workspace.for_user(caller, exported.workspace_id)


def _is_wanted(caller: Checkout, exported: ExportedCheckout, histories: RunHistories) -> bool:
    """Return False for a workspace that was imported and then cleaned up, unless the file has a newer run."""
    workspace = _workspace(caller, exported)
    if not workspace or workspace.exists:
        return True
    return not histories.has_run_in(workspace.id) or bool(histories.updated_plans(exported))


def _unpack(quarantined: Quarantine, file: StateFile) -> None:
    try:
        with file.archive.open(PACK) as pack:
            quarantined.unpack(pack)
    except GitFailed as error:
        raise damaged(file.path, error.cause) from None


def _check_objects(target: Target, exported: ExportedCheckout, path: Path) -> None:
    """Refuse if objects are missing or of the wrong kind, or if a plan would be written through a link."""
    if not is_complete(target.git, exported):
        shallow = (target.checkout.common_dir / "shallow").exists()
        raise Refusal(
            f"{path} is from another repository, or builds on commits that this clone lacks.",
            UNSHALLOW_REMEDY
            if shallow
            else "Run `git fetch` in a clone of the repository that it came from.",
        )
    objects = target.objects
    if target.git("cat-file", "-t", exported.tip) != "commit" or any(
        objects.tree_of(tree) != tree for tree in exported.trees
    ):
        raise damaged(path, "it names an object of the wrong kind")
    for tree in filter(None, (objects.tree_of(exported.tip), exported.accepted)):
        for name in exported.plans:
            *folders, file = (objects.lookup(tree, prefix) for prefix in prefixes(name))
            if any(folders) or (file and file.mode == SYMLINK):
                raise damaged(path, "a plan in it lies behind a link")


def _check_workspace_can_be_made(
    target: Target, workspace: Workspace, exported: ExportedCheckout, known: list[Worktree]
) -> None:
    """Refuse if a workspace that has no worktree here cannot get one at the exported commit."""
    if any(work.in_checkout for work in workspace.store.unfinished()):
        raise Refusal(
            f"Workspace {workspace.id} has unfinished work here, and its folder is gone.",
            f"Rebuild it with `ralphterm workspace create {workspace.id}`, and import again.",
        )
    workspace.require_room()
    for worktree in known:
        if worktree.branch == f"refs/heads/{workspace.branch}" and worktree.path not in workspace.known_paths:
            raise Refusal(
                f"{workspace.branch} is checked out in {worktree.path}.", "Switch to another branch there."
            )
    if own := workspace.tip():
        fast_forward_commit(target, own, exported.tip, workspace.branch)


def _import_checkout(
    caller: Checkout, exported: ExportedCheckout, manifest: Manifest, histories: RunHistories, notify: Notify
) -> None:
    workspace = _workspace(caller, exported)
    if workspace and not workspace.exists:
        if not workspace.tip():
            caller.git("branch", "--no-track", workspace.branch, exported.tip)
        workspace.create_without_link()
    with ExitStack() as stack:
        target = target_of(stack, caller, workspace, notify)
        CheckoutImport(target, exported, manifest, histories).execute()
        if workspace and histories.updated_plans(exported):
            workspace.state.carried |= exported.carried
            workspace.state.disposable |= exported.disposable
            workspace.save()
            target.say(f"Workspace {workspace.id} is at {workspace.link}.")
