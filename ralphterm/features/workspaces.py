"""Creates a named workspace, and removes one or a kept copy after saving any work in it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from ralphterm.config import Settings
from ralphterm.errors import Refusal
from ralphterm.events import Notify
from ralphterm.files import COPY_PREFIX
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import GitFailed
from ralphterm.git.status import unsaved_nested_work
from ralphterm.git.worktrees import worktrees
from ralphterm.plan.load import archive_path
from ralphterm.process.environment import noninteractive_env
from ralphterm.process.supervisor import Supervisor
from ralphterm.run.opening import lock_and_recover, open_target, target_of
from ralphterm.run.recovery.killed_run import recover
from ralphterm.state.documents import WorkspaceState
from ralphterm.state.plan_store import forget_sign_offs
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.copies.registry import CopyEntry
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.known_secrets import find_secrets
from ralphterm.workspace.named.listing import kept_in, recorded_workspaces
from ralphterm.workspace.named.location import inner_folder
from ralphterm.workspace.named.plan_sync import CleanupTicks
from ralphterm.workspace.named.setup import prepare_workspace
from ralphterm.workspace.named.workspace import Workspace, save_ignored_files, store_of
from ralphterm.workspace.sandbox import sandbox_for
from ralphterm.workspace.target import Target
from ralphterm.workspace.work_in_copy import take_work_from_copy


async def create_workspace(
    workspace: Workspace, settings: Settings, token: str, env: Mapping[str, str], notify: Notify
) -> None:
    """Make and prepare a workspace without running anything in it."""
    sandbox = sandbox_for(workspace.caller, settings, env)
    supervisor = Supervisor(token, settings.timeout, settings.idle_timeout, sandbox)
    supervisor.install_signal_handlers()
    with ExitStack() as stack:
        target = await blocking(open_target, stack, workspace.caller, workspace, "", notify)
        secrets = find_secrets(workspace.caller, env, settings)
        await prepare_workspace(
            workspace, target, settings.workspace, supervisor, noninteractive_env(env), secrets
        )


def clean_up(caller: Checkout, name: str, force: bool, dry_run: bool, notify: Notify) -> list[str]:
    """Remove the workspace or the kept working copy, and return lines that say what was done and kept."""
    with ExitStack() as stack:
        if name.startswith(COPY_PREFIX):
            return _remove_copy(stack, caller, name, force, dry_run, notify)
        return _remove_workspace(stack, Workspace(caller, name), force, dry_run, notify)


def _remove_copy(
    stack: ExitStack, caller: Checkout, name: str, force: bool, dry_run: bool, notify: Notify
) -> list[str]:
    for workspace in (None, *recorded_workspaces(caller)):
        store = store_of(caller, workspace)
        if not (work := next((work for work in store.unfinished() if kept_in(work) == name), None)):
            continue
        root = (CopyEntry(caller, name).own_root or name) if work.copy_name else inner_folder(caller) / name
        if not force:
            raise Refusal(
                f"Workspace {name} has the unfinished work of task {work.task_id} of {work.plan}.",
                "Run the plan again to continue it, or add --force, which saves it as a restore point first.",
            )
        if dry_run:
            return [f"Would remove {root}."]
        lock_and_recover(stack, caller, workspace, notify)
        if work.version_1:
            recover(_checkout_of(caller, workspace), caller, store, notify)
        target = target_of(stack, caller, workspace, notify)
        # Recovery may have changed it.
        work = store.read(TaskState, work.key) or work
        if work.copy_name:
            take_work_from_copy(target, work)
        point = target.save_point(f"Before removing workspace {name}", work)
        store.delete(TaskState, work.key)
        lines = [f"Removed {root}.", f"Kept its state as {point}."]
        saved = SavedFiles.of_plan(caller.data_dir, store.key, work.plan)
        if names := saved.names():
            lines.append(f"Kept the ignored files {listing(names)}. {saved.how_to_copy(caller.root)}")
        return lines
    return []


def _checkout_of(caller: Checkout, workspace: Workspace | None) -> Checkout | None:
    if not workspace:
        return caller
    return workspace.checkout() if workspace.exists else None


def _remove_workspace(
    stack: ExitStack, workspace: Workspace, force: bool, dry_run: bool, notify: Notify
) -> list[str]:
    caller, store = workspace.caller, workspace.store
    stack.enter_context(store.held())
    checkout = _checkout_of(caller, workspace)
    if not dry_run:
        recover(checkout, caller, store, notify)
    target = Target(checkout or caller, caller, store, "", notify)
    stack.callback(target.close)
    for work in store.unfinished():
        if kept_in(work):
            _require_force(workspace, _changed_files(target, [work]), force)
        if work.copy_name and not dry_run:
            take_work_from_copy(target, work)
    ignored_plans = dict(workspace.state.ignored_plans)
    if checkout:
        lines = _save_work(workspace, target, force, dry_run)
        ignored_plans |= _ignored_plans(workspace, target)
    else:
        lines = _save_vanished_work(workspace, target, force, dry_run)
    tip = workspace.tip()
    merged = not tip or target.head.is_ancestor(tip, caller.git("rev-parse", "HEAD"))
    if merged:
        lines += _copy_ticks_to_checkout(workspace, ignored_plans, dry_run, notify)
    if dry_run:
        verb = "delete" if merged else "keep"
        fate = f" and {verb} the branch {workspace.branch}" if tip else ""
        return [f"Would remove {workspace.path}{fate}.", *lines]
    if checkout:
        lines += save_ignored_files(target, workspace.id, target.head_tree(), workspace.state.carried)
    target.close()
    workspace.remove()
    store.clear()
    forget_sign_offs(caller, store.key)
    lines.insert(0, f"Removed {workspace.path}.")
    if not merged:
        store.write(WorkspaceState(stage="created", ignored_plans=ignored_plans))
        lines.append(
            f"Kept the branch {workspace.branch}, which is not merged. Merge it, "
            f"or run `git branch -D {workspace.branch}`."
        )
    elif tip:
        try:
            caller.git("branch", "-D", workspace.branch)
            lines.append(f"Deleted the branch {workspace.branch}, which was merged.")
        except GitFailed as error:
            lines.append(f"Kept the branch {workspace.branch}: {error.cause}")
    return lines


def _save_work(workspace: Workspace, target: Target, force: bool, dry_run: bool) -> list[str]:
    """Save the workspace's uncommitted work as a restore point, which needs --force."""
    if any(worktree.locked and worktree.path == workspace.path for worktree in worktrees(target.caller)):
        raise Refusal(f"Workspace {workspace.id} is locked.", f"Run `git worktree unlock {workspace.path}`.")
    status, committed = target.status(), target.head_tree()
    if nested := unsaved_nested_work(target.root, target.objects, committed, status):
        raise Refusal(
            f"Workspace {workspace.id} has work in a submodule or nested repository, "
            f"which no restore point can hold: {listing(nested)}.",
            "Push it, move it out or delete it, then clean up again.",
        )
    head, staged = target.head.read(), target.staged_tree()
    found = target.files.ids(committed, {*status.changed, *status.untracked}).items()
    dirty = {
        path
        for path, entry in found
        if entry != target.objects.lookup(committed, path)
        and (not entry or workspace.state.disposable.get(path) != entry.oid)
    }
    dirty |= target.objects.changes(committed, staged).keys()
    set_aside = [work for work in target.store.unfinished() if not (work.in_checkout or work.is_empty)]
    dirty |= _changed_files(target, set_aside)
    _require_force(workspace, dirty, force)
    if dry_run or not (dirty or head.branch is None):
        return []
    tree = target.current_tree(status.untracked, status)
    trees = {"staged": staged, "exact": target.exact.as_tree(target.exact.capture(tree, dirty))}
    trees |= {f"task-{number}": work.candidate for number, work in enumerate(set_aside, 1)}
    point = target.points.save(f"Before removing workspace {workspace.id}", tree, head.commit, trees=trees)
    lines = [f"Kept its state as {point}."]
    for number, work in enumerate(set_aside, 1):
        if work.candidate != tree:
            source = target.points.beside(point, f"task-{number}")
            lines.append(
                f"Take the work of task {work.task_id} with `git restore --source {source} -- PATH`."
            )
    return lines


def _save_vanished_work(workspace: Workspace, target: Target, force: bool, dry_run: bool) -> list[str]:
    """Save the unfinished work of a workspace whose worktree is gone, which needs --force."""
    if workspace.state.stage != "creating" and workspace.path.exists() and any(workspace.path.iterdir()):
        raise Refusal(
            f"{workspace.path} is no longer a worktree, but has files.", "Move them out or delete them."
        )
    works = [work for work in target.store.unfinished() if not work.is_empty]
    _require_force(workspace, _changed_files(target, works), force)
    if dry_run:
        return []
    lines = []
    for work in works:
        point = target.save_point(f"Before removing workspace {workspace.id}", work)
        lines.append(f"Kept the work of task {work.task_id} as {point}.")
    return lines


def _changed_files(target: Target, works: list[TaskState]) -> set[str]:
    return {path for work in works for path in target.objects.changes(work.base, work.candidate)}


def _require_force(workspace: Workspace, dirty: set[str], force: bool) -> None:
    if dirty and not force:
        raise Refusal(
            f"Workspace {workspace.id} has uncommitted work: {listing(dirty)}.",
            "Commit it there, or add --force, which saves it as a restore point first.",
        )


def _ignored_plans(workspace: Workspace, target: Target) -> dict[str, str]:
    """Return the text of the workspace's plans that git ignores, whose ticks no commit has."""
    texts = {}
    for name in workspace.state.carried:
        path = name if (target.root / name).exists() else str(archive_path(Path(name)))
        if (target.root / path).is_file() and not target.objects.lookup(target.current_tree([path]), path):
            texts[name] = (target.root / path).read_bytes().decode(errors="replace")
    return texts


def _copy_ticks_to_checkout(
    workspace: Workspace, plans: dict[str, str], dry_run: bool, notify: Notify
) -> list[str]:
    """Copy the ticks of ignored plans to the user's own files, as a merge does for tracked plans."""
    caller = workspace.caller
    ticks = [CleanupTicks(workspace, name, text) for name, text in plans.items()]
    if not dry_run and any(each.merged for each in ticks):
        # A run there, live or killed, would take the ticks for an agent's and undo them.
        with (store := Store.of(caller, caller.root)).held():
            recover(caller, caller, store, notify)
            ticks = [CleanupTicks(workspace, name, text) for name, text in plans.items()]
            for each in ticks:
                each.write()
    return [line for each in ticks for line in each.describe(dry_run)]
