"""`plan move` and `plan forget`. A plan is known by its path, so these are how its state follows its file."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ralphterm.errors import Refusal
from ralphterm.events import Notify
from ralphterm.files import PLANS_FOLDER, as_on_disk, root_above, shown
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import OWN_IDENTITY
from ralphterm.plan.load import find_plan
from ralphterm.run.opening import lock_and_recover, target_of
from ralphterm.run.task_bases import Backlog
from ralphterm.state.documents import ReworkCounts, RunMark, ValidationNotes, WorkspaceState
from ralphterm.state.holds import HeldRuns, checkout_states
from ralphterm.state.plan import PlanState
from ralphterm.state.plan_store import PlanStore
from ralphterm.state.rewinds import AcceptedTaskLog
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.named.listing import named_workspaces
from ralphterm.workspace.named.workspace import Workspace, store_of


def old_plan_path(caller: Checkout, argument: str, cwd: Path) -> Path:
    """Return the path of the plan that an argument names, even if its file is gone.

    Messages name a plan by its path from the root, so that works in any folder.
    """
    known = _known_plans(caller)
    typed = os.path.expanduser(argument)
    if (cwd / typed).is_file():
        return as_on_disk(cwd / typed)
    for path in (cwd / typed, caller.root / typed):
        is_listed = path.parent == caller.root / PLANS_FOLDER and path.is_file()
        if is_listed or shown(Path(os.path.realpath(path)), caller.root) in known:
            return path
    # Before `find_plan`, which would take a part of another plan's name.
    namesakes = [caller.root / name for name in known if argument in (Path(name).name, Path(name).stem)]
    if len(namesakes) == 1 and not _is_whole_name_of_a_plan(caller, argument):
        return namesakes[0]
    with suppress(Refusal):
        return find_plan(argument, cwd, caller.root)
    return cwd / typed


def new_plan_path(old_path: Path, argument: str, cwd: Path) -> Path:
    """Return the path that the plan is to have. A bare word is a name beside the old plan."""
    if not argument.strip():
        raise Refusal("The new name is empty.", "Give a name, a path or a folder.")
    path = cwd / os.path.expanduser(argument)
    if path.is_dir() or argument.endswith("/"):
        return path / old_path.name
    has_suffix = bool(path.suffix) and path.suffix.lower() in (".md", old_path.suffix.lower())
    was_moved_there = path.is_file() and not old_path.exists()
    if "/" in argument or has_suffix or was_moved_there:
        return path
    return old_path.with_name(f"{argument}.md")


def move_plan(caller: Checkout, old_path: Path, new_path: Path, notify: Notify) -> tuple[str, str]:
    """Move the file, unless that is done already, and then its state. Return the two names."""
    old, new = (shown(Path(os.path.realpath(path)), caller.root) for path in (old_path, new_path))
    with ExitStack() as stack:
        workspaces = [each for each in named_workspaces(caller) if old in each.state.carried]
        for workspace in (None, *workspaces):
            lock_and_recover(stack, caller, workspace, notify)
        # Only under the locks, since another command may just have moved it.
        _require_movable(caller, old, new)
        _require_no_run(caller, old, new)
        if _is_only_in_head(caller, old):
            # There is no state to move, and what the new path has gained since must stay.
            with PlanStore(caller, new).editing(is_decision=False) as state:
                state.former_paths = [*state.former_paths, old]
            return old, new
        for workspace in workspaces:
            _require_nothing_overwritten(workspace, old, new)
        # Each step can be done again, and until the last the plan counts as gone, so a kill loses nothing.
        _move_file(caller, old, new)
        for workspace in workspaces:
            _move_in_workspace(workspace, old, new)
        for store in Store.all_of(caller):
            _move_saved_files(caller, store, old, new)
        with Store.shared(caller).transaction():
            # A run may have started in a checkout that is not locked here.
            _require_no_run(caller, old, new)
            for store in Store.all_of(caller):
                _move_in_store(store, old, new)
            PlanStore(caller, new).take_over(PlanStore(caller, old))
    return old, new


def forget_plan(caller: Checkout, path: Path, notify: Notify) -> str:
    """Drop the state of a plan that is gone, and return its name. Unfinished work is saved first."""
    name = shown(Path(os.path.realpath(path)), caller.root)
    if os.path.lexists(path):
        raise Refusal(f"{name} is still there.", "Only a plan that you have deleted can be forgotten.")
    _require_known(caller, name)
    for workspace in (None, *named_workspaces(caller)):
        _release_work(caller, workspace, name, notify)
    with Store.shared(caller).transaction():
        _require_no_run(caller, name)
        _require_no_work_elsewhere(caller, name)
        for store in Store.all_of(caller):
            with HeldRuns.editing(store) as holds:
                holds.plans.pop(name, None)
        PlanStore(caller, name).forget()
    return name


def _release_work(caller: Checkout, workspace: Workspace | None, name: str, notify: Notify) -> None:
    """Recover from a killed run of the plan, and save its unfinished work as a restore point."""
    store = store_of(caller, workspace)
    mark = store.read(RunMark)
    if _work_of(store, name) or (mark and mark.plan == name):
        with ExitStack() as stack:
            lock_and_recover(stack, caller, workspace, notify)
            # A backlog saves and releases the work that no task claims.
            Backlog(target_of(stack, caller, workspace, notify), name, lambda _: None)


def _work_of(store: Store, plan: str) -> list[TaskState]:
    return [work for work in store.unfinished() if work.plan == plan]


def _has_files(work: TaskState) -> bool:
    return bool(not work.is_empty or work.copy_name)


def _require_movable(caller: Checkout, old: str, new: str) -> None:
    has_old, has_new = ((caller.root / name).is_file() for name in (old, new))
    if old == new:
        raise Refusal(f"Both paths name {old}.", "Give the plan's present path, and then its new one.")
    if has_old and os.path.lexists(caller.root / new):
        raise Refusal(f"{new} exists already.", "Choose another path, or remove one of the two plans.")
    if not (has_old or has_new):
        raise Refusal(
            f"Neither {old} nor {new} is a file.",
            "Check both. `ralphterm plan list` shows the plans.",
        )
    if not (has_old or _is_only_in_head(caller, old)):
        _require_known(caller, old)
    if any(_has_files(work) for store in Store.all_of(caller) for work in _work_of(store, new)):
        remedy = "Finish that first." if has_new else f"Drop it with `ralphterm plan forget {new}`."
        raise Refusal(f"{new} has unfinished work of its own.", remedy)


def _is_only_in_head(caller: Checkout, name: str) -> bool:
    """Return whether HEAD has the plan, though its file is gone and nothing is stored about it."""
    path = caller.root / name
    if path.is_file() or name in _known_plans(caller) or PlanStore(caller, name).moved_to():
        return False
    _, kind = caller.git.attempt("cat-file", "-t", f"HEAD:{name}", ok=(0, 128))
    return kind.strip() == b"blob"


def _known_plans(caller: Checkout) -> set[str]:
    """Return the names of the plans that something is stored about."""
    names = {state.plan for state in Store.shared(caller).read_all(PlanState)}
    return names | {work.plan for store in Store.all_of(caller) for work in store.unfinished()}


def _is_whole_name_of_a_plan(caller: Checkout, argument: str) -> bool:
    return any((caller.root / PLANS_FOLDER / name).is_file() for name in (argument, f"{argument}.md"))


def _require_known(caller: Checkout, name: str) -> None:
    if name not in _known_plans(caller):
        raise Refusal(
            f"Nothing is stored about {name}.",
            "Give its old path. `ralphterm status` names the plans that are gone.",
        )


def _require_no_run(caller: Checkout, *names: str) -> None:
    for state in checkout_states(caller):
        if state.mark and state.mark.plan in names:
            remedy = "Wait for it, or hold it with `ralphterm pause`."
            if not state.is_running:
                remedy = "It was killed. Run it again in the checkout that `ralphterm status` names."
            raise Refusal(f"Run {state.mark.run_id} of {state.mark.plan} has not ended.", remedy)


def _require_no_work_elsewhere(caller: Checkout, name: str) -> None:
    launches = PlanStore(caller, name).read().launches
    for store in Store.all_of(caller):
        if not (store.key in launches and _work_of(store, name)):
            continue
        folder = launches[store.key].cwd(caller.common_dir)
        if folder.is_dir() and root_above(folder) != caller.root:
            raise Refusal(
                f"{name} has unfinished work in {folder}.",
                "Finish it there, or delete the plan and run `ralphterm plan forget` there.",
            )


def _require_nothing_overwritten(workspace: Workspace, old: str, new: str) -> None:
    """Refuse if the workspace has a file at the new path, other than a plan that a run copied in."""
    if not (workspace.exists and workspace.caller.inside(workspace.caller.root / new)):
        return
    path = workspace.path / new
    if not ((workspace.path / old).is_file() and os.path.lexists(path)):
        return
    copied = workspace.state.disposable.get(new)
    if not (path.is_file() and copied == workspace.checkout().git("hash-object", "--", new)):
        raise Refusal(
            f"{workspace.link / new} exists already.",
            "Choose another path, or remove that file from the workspace.",
        )


def _move_file(checkout: Checkout, old: str, new: str) -> None:
    """Move the file if it is there. If git tracks it, the move is staged."""
    source, destination = checkout.root / old, checkout.root / new
    if not source.is_file():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    if checkout.inside(source) and checkout.inside(destination) and checkout.git("ls-files", "--", old):
        checkout.git("mv", "--force", "--", old, new)
    else:
        shutil.move(source, destination)


def _move_in_workspace(workspace: Workspace, old: str, new: str) -> None:
    """Move the workspace's copy and commit that, so that a merge finds the plan under one name."""
    if not (workspace.exists and workspace.caller.inside(workspace.caller.root / new)):
        return
    checkout = workspace.checkout()
    _move_file(checkout, old, new)
    if checkout.git("ls-tree", "--name-only", "HEAD", "--", old) and (checkout.root / new).exists():
        identity = {} if checkout.has_identity(os.environ) else OWN_IDENTITY
        checkout.git(
            "commit", "--quiet", "--message", f"Move the plan to {new}", "--", old, new, env=identity
        )


def _move_saved_files(caller: Checkout, store: Store, old: str, new: str) -> None:
    """Move the ignored files that the plan's agents made. Those of an earlier plan stay until pruned."""
    source = SavedFiles.of_plan(caller.data_dir, store.key, old).folder
    destination = SavedFiles.of_plan(caller.data_dir, store.key, new).folder
    if not source.exists():
        return
    if destination.exists():
        destination.rename(SavedFiles.new(caller.data_dir, destination.name).folder)
    source.rename(destination)


def _move_in_store(store: Store, old: str, new: str) -> None:
    # A task that changed nothing at the new path must not take the place of its work from the old.
    for work in _work_of(store, new):
        if not _has_files(work):
            store.delete(TaskState, work.key)
    for work in _work_of(store, old):
        work.move_to_plan(new)
        store.write(work)
    AcceptedTaskLog(store).note_moved(old, new)
    with HeldRuns.editing(store) as holds:
        holds.plans.pop(new, None)
        if held := holds.plans.pop(old, None):
            holds.plans[new] = held.for_moved_plan(new)
    if counts := store.read(ReworkCounts):
        _rename_key(counts.plans, old, new)
        store.write(counts)
    if notes := store.read(ValidationNotes):
        _rename_key(notes.rebuilt, old, new)
        store.write(notes)
    if state := store.read(WorkspaceState):
        for by_path in (state.carried, state.disposable, state.ignored_plans):
            _rename_key(by_path, old, new)
        store.write(state)


def _rename_key(values: dict[str, Any], old: str, new: str) -> None:
    if old in values:
        values[new] = values.pop(old)
