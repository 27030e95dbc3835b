"""`state export`: writes the state of every checkout to a state file."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from ralphterm.config import load_settings
from ralphterm.events import Notice, Notify
from ralphterm.features.transfer.archive import require_replaceable, write_archive
from ralphterm.features.transfer.manifest import ExportedCheckout, Manifest, is_exportable_plan
from ralphterm.features.transfer.objects import objects_to_export, packing
from ralphterm.features.transfer.records import files_of, known_runs, path_within_runs
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import Entry
from ralphterm.reports.journal import latest_run
from ralphterm.run.opening import lock_and_recover, target_of
from ralphterm.secrets import Secrets
from ralphterm.state.documents import AcceptedUncommitted, ReworkCounts, WorkspaceState
from ralphterm.state.goals import GoalStore
from ralphterm.state.holds import HeldRuns
from ralphterm.state.loops import LoopStore
from ralphterm.state.memory import TaskRecords
from ralphterm.state.plan import PlanState
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState, UsersFiles
from ralphterm.text import listing
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.known_secrets import committed_values, file_variables, given_variables
from ralphterm.workspace.named.location import store_path
from ralphterm.workspace.named.workspace import Workspace
from ralphterm.workspace.target import Target
from ralphterm.workspace.work_in_copy import edited_in_copy, with_users_edits


def export_state(caller: Checkout, path: Path, env: Mapping[str, str], notify: Notify) -> Manifest:
    """Write the state file, and return its manifest. Refuse while a run is going on."""
    require_replaceable(path)
    workspaces = _workspaces(caller)
    with ExitStack() as stack:
        for workspace in (None, *workspaces):
            lock_and_recover(stack, caller, workspace, notify)
        # Only now, since after a kill the config may have held an agent's edits.
        secrets = _secrets(caller, env)
        runs, folder = known_runs(caller), caller.data_dir / "runs"
        for run in runs:
            run.files = files_of(folder / run.id)
        plan_states = Store.shared(caller).read_all(PlanState)
        plans = {run.plan for run in runs} | {state.plan for state in plan_states if state.former_paths}
        target = target_of(stack, caller, None, notify)
        checkouts = [_describe_checkout(target, None, plans, secrets)]
        checkouts += [
            _describe_checkout(
                target_of(stack, caller, workspace, notify), workspace, workspace.state.carried, secrets
            )
            for workspace in workspaces
        ]
        latest = latest_run(caller)
        manifest = Manifest(
            root=str(caller.root),
            data_dir=str(caller.data_dir),
            checkouts=checkouts,
            runs=runs,
            plan_states=plan_states,
            task_records=TaskRecords(caller).in_effect(),
            latest=latest if latest in {run.id for run in runs} else None,
        )
        with packing(caller.git, objects_to_export(target, checkouts, secrets)) as pack:
            write_archive(path, manifest, pack, folder, secrets)
    _warn_of_goals_and_loops(caller, notify)
    return manifest


def _describe_checkout(
    target: Target, workspace: Workspace | None, plans: Iterable[str], secrets: Secrets
) -> ExportedCheckout:
    """Return what the state file holds of one checkout, with those of the `plans` that are uncommitted."""
    store, works = target.store, target.store.unfinished()
    if workspace and not workspace.exists:
        tip, branch = workspace.tip() or target.head.read().commit, None
        stored = store.read(AcceptedUncommitted)
        accepted = stored.tree if stored and stored.head == target.objects.tree_of(tip) else None
        texts = workspace.state.ignored_plans
        for work in works:
            work.set_trees(candidate=edited_in_copy(target, work))
    else:
        tip, branch = target.head.read().commit, target.head.read().branch_name
        accepted = target.base_tree()
        works = [with_users_edits(target, work) for work in works]
        texts = _uncommitted_plans(target, {*plans, *(work.plan for work in works)}, secrets)
    _warn_of_ignored_files(target, works)
    state = workspace.state if workspace else WorkspaceState()
    return ExportedCheckout(
        workspace_id=workspace.id if workspace else None,
        branch=branch,
        tip=tip,
        accepted=None if accepted == target.objects.tree_of(tip) else accepted,
        works=[_for_export(target, work, tip, secrets) for work in works],
        plans={name: text for name, text in texts.items() if is_exportable_plan(name)},
        holds=store.read_or_empty(HeldRuns).plans,
        reworks=store.read_or_empty(ReworkCounts).plans,
        carried=state.carried,
        disposable={name: state.disposable[name] for name in state.carried.keys() & state.disposable},
    )


def _warn_of_ignored_files(target: Target, works: list[TaskState]) -> None:
    """Warn that the ignored files which agents made do not reach the other clone."""
    for plan in sorted({work.plan for work in works}):
        saved = SavedFiles.of_plan(target.caller.data_dir, target.store.key, plan)
        if names := saved.names():
            target.warn(
                f"A state file holds no files that git ignores, so these that agents made stay in "
                f"{saved.folder}: {listing(names)}."
            )


def _uncommitted_plans(target: Target, names: set[str], secrets: Secrets) -> dict[str, str]:
    texts = {}
    for name in sorted(names):
        path = target.root / name
        committed = target.objects.lookup(target.head_tree(), name)
        if not path.is_file() or (committed and not target.files.differing(target.head_tree(), [name])):
            continue
        if not is_exportable_plan(name) or os.path.realpath(path) != str(path):
            target.warn(f"{name} is not a Markdown file in the repository, so take it along yourself.")
            continue
        content = path.read_bytes()
        if secrets.counts(content):
            target.warn(f"A secret in {name} is replaced in the export.")
        texts[name] = content.decode(errors="replace")
    return texts


def _for_export(target: Target, work: TaskState, tip: str, secrets: Secrets) -> TaskState:
    """Return the work without secrets, and without anything that refers to this clone's files."""
    _cut_secrets(target, work, secrets)
    progress = work.progress
    progress.validation_log = path_within_runs(progress.validation_log) or None
    for reply in progress.replies.values():
        reply.transcript = path_within_runs(reply.transcript)
    work.set_users_files(UsersFiles(base=work.base, tree=work.base))
    return work.detached(tip)


def _cut_secrets(target: Target, work: TaskState, secrets: Secrets) -> None:
    """Remove the secrets that the work adds. It would fail for them, so the implementer is told why."""
    if not secrets:
        return
    objects = target.objects
    edits: dict[str, Entry | None] = {}
    for path, (old, new) in objects.changes(work.base, work.candidate).items():
        if new and not old and secrets.redact(path) != path:
            edits[path] = None
        elif (
            new
            and secrets.counts(content := objects.content(new))
            and not secrets.counts(objects.content(old))
        ):
            edits[path] = new._replace(oid=objects.store(secrets.redact_bytes(content)))
    if not edits:
        return
    work.set_trees(candidate=objects.edit(work.candidate, edits))
    work.set_findings(work.findings, None)
    work.send_back_again(
        f"A secret was cut out of {listing(edits)}. Have the code read it from the environment."
    )
    target.warn(
        f"The work of task {work.task_id} has a secret in {listing(edits)}, which the export leaves out."
    )


def _warn_of_goals_and_loops(caller: Checkout, notify: Notify) -> None:
    left = [f"loop {loop.key}" for loop in LoopStore(caller).all()]
    if GoalStore(caller).read().current:
        left.append("the unfinished goal")
    if left:
        text = (
            f"A state file holds no goal or loop, so start these again in the other clone: {listing(left)}."
        )
        notify(Notice(text=text))


def _workspaces(caller: Checkout) -> list[Workspace]:
    """Return the named workspaces. They are found by their branches, which outlast their folders."""
    found = []
    for name in caller.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads/ralphterm/").split():
        if Store.of(caller, store_path(caller, name)).read(WorkspaceState):
            found.append(Workspace.for_user(caller, name))
    return found


def _secrets(caller: Checkout, env: Mapping[str, str]) -> Secrets:
    """Return the secrets to keep out. A value in the environment is one until it has been pushed."""
    settings = load_settings({}, env, caller.root)
    in_files, given = file_variables(caller, settings), list(given_variables(env, settings))
    strict = Secrets(given)
    examples = committed_values(caller, "HEAD", Secrets(in_files)) - {value for _, value in strict.variables}
    return Secrets([*in_files, *given], examples | committed_values(caller, "@{upstream}", strict))
