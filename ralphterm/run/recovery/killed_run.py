"""Finishes the steps that a killed run was in, and ends its processes.

A run writes a `RunMark` when it starts and deletes it when it ends, so a mark in a store that nobody has
locked means a kill. Each task is stored before every step, and its phase says what is left to do. Recovery
runs no agent and no gate: it leaves every task idle, kept or accepted, and the next run resumes the rest. It
can be killed too, so each step must be safe to repeat, and the mark is deleted last.
"""

import os
from contextlib import closing, nullcontext
from pathlib import Path

from ralphterm.errors import RalphtermError
from ralphterm.events import Notice, Notify, RunEnded, TaskEnded
from ralphterm.files import rmtree
from ralphterm.git.checkout import Checkout
from ralphterm.process.environment import noninteractive_env
from ralphterm.process.leftovers import end_killed_run
from ralphterm.reports.run_records import RunRecords
from ralphterm.run.landing_steps import accepted_event, finish_landing
from ralphterm.run.recovery import version_1
from ralphterm.run.recovery.rewinds import finish_killed_rewind
from ralphterm.run.run_patch import end_records, run_patch, with_unfinished
from ralphterm.run.signals import send_signal
from ralphterm.run.task_source import FIXES, STAGES
from ralphterm.secrets import Secrets
from ralphterm.state.documents import HookedCommit, RunMark
from ralphterm.state.rewinds import PendingRewind
from ralphterm.state.store import Store
from ralphterm.state.task import Accepted, Idle, Implementing, Kept, Landing, TaskState
from ralphterm.workspace.copies.folder import remove_if_empty
from ralphterm.workspace.copies.registry import remove_abandoned
from ralphterm.workspace.known_secrets import find_secrets
from ralphterm.workspace.post_commit import settle_hook
from ralphterm.workspace.stopped_work import finish_switch
from ralphterm.workspace.target import Target
from ralphterm.workspace.work_in_copy import take_work_from_copy


def recover_if_dead(caller: Checkout, notify: Notify) -> None:
    """Recover the caller's own checkout, if a run or a rewind was killed there."""
    store = Store.of(caller, caller.root)
    if (store.read(RunMark) or store.read(PendingRewind)) and not store.is_held():
        with store.held():
            recover(caller, caller, store, notify)


def recover(checkout: Checkout | None, caller: Checkout, store: Store, notify: Notify) -> None:
    """Finish what a killed rewind, a killed run or version 1 left undone. The store must be locked.

    `checkout` is the one that the run worked on, or None for a workspace whose worktree is gone. `caller` is
    the one in which the command was typed. Version 1 is the format of the store that release 0.1.0 wrote.
    """
    exists = checkout is not None
    if rewinding := store.read(PendingRewind):
        finish_killed_rewind(checkout, caller, store, rewinding, notify)
    mark = store.read(RunMark)
    if not mark:
        _upgrade_from_version_1(checkout, caller, store, notify)
        return

    runs_elsewhere = _runs_in_original_repository(mark, caller)
    _end_processes(mark, runs_elsewhere, notify)
    _remove_scratch_locks(store)
    with closing(Target(checkout or caller, caller, store, mark.run_id, notify)) as target:
        with target.staging.clearing_stale_locks(target.head.read().branch) if exists else nullcontext():
            works = store.unfinished()
            secrets = find_secrets(caller, os.environ)
            _recover_tasks(target, works, exists, secrets)
        amended, stop = _finish_post_commit_hook(target, exists)
        if version_1.has_left_files(caller, works):
            stop = version_1.take_in(target, works, mark, exists) or stop
        _end_records(target, mark, works, amended, secrets)
        _delete_stages(store, works)
    _remove_copies(caller, mark, runs_elsewhere)
    store.delete(RunMark)
    if stop:
        raise stop


def _recover_tasks(target: Target, works: list[TaskState], exists: bool, secrets: Secrets) -> None:
    """Finish the step that each task was in. `exists` is False if the worktree is gone."""
    landings = []
    for work in works:
        was_switching = work.switching is not None
        _finish_writing_files(target, work, exists)
        match work.phase:
            case Idle():
                if not was_switching:
                    _save_idle_work(target, work)
            case Implementing():
                # The copy has files that the trees lack.
                take_work_from_copy(target, work)
            case Kept():
                # The user may still be editing the copy. The run that resumes the task reads it.
                pass
            case Landing():
                # Last, when no other task's files are half written in the checkout.
                landings.append(work)
            case Accepted():
                # Never stored: a task's state is deleted as it is accepted.
                pass
    for work in landings:
        if exists:
            finish_landing(target, work, secrets)
        else:
            _finish_landing_without_worktree(target, work)


def _finish_writing_files(target: Target, work: TaskState, exists: bool) -> None:
    """Finish putting the task's files into the checkout, or taking them out. Any phase can be in that."""
    if work.version_1 and exists:
        version_1.mend_switches(target, work)
    if not work.switching:
        return
    if exists:
        finish_switch(target, work)
    else:
        work.end_switch()
        target.store.write(work)


def _save_idle_work(target: Target, work: TaskState) -> None:
    """Save a restore point of work that only its copy, about to be removed, keeps from `git gc`."""
    if not (work.is_empty or work.in_checkout or work.version_1):
        target.save_point(f"Task {work.task_id} as the killed run left it", work, is_routine=True)


def _finish_landing_without_worktree(target: Target, work: TaskState) -> None:
    """Accept the task if a branch has its commit. Otherwise the next run lands it again."""
    commit = work.landing and work.landing.commit
    if commit and target.git("for-each-ref", "--contains", commit, "refs/heads"):
        target.store.delete(TaskState, work.key)
        work.accept()
    else:
        work.cancel_landing()
        target.store.write(work)


def _upgrade_from_version_1(
    checkout: Checkout | None, caller: Checkout, store: Store, notify: Notify
) -> None:
    """Take in the files of a run of version 1 that ended without a kill."""
    works = store.unfinished()
    if version_1.has_left_files(caller, works):
        with closing(Target(checkout or caller, caller, store.opened(), "", notify)) as target:
            version_1.take_in(target, works, None, exists=checkout is not None)


def _runs_in_original_repository(mark: RunMark, caller: Checkout) -> bool:
    """Return whether the user copied this repository during the run, which goes on in the original."""
    _, common_dir = mark.roots
    return common_dir != str(caller.common_dir) and send_signal(mark, 0)


def _end_processes(mark: RunMark, runs_elsewhere: bool, notify: Notify) -> None:
    """End what the run left running, tell the user of the kill, and remove the run's temporary folder."""
    ended = 0 if runs_elsewhere else end_killed_run(mark.token)
    leftovers = f" Ended the processes that it left running ({ended})." if ended else ""
    notify(Notice(level="info", text=f"Run {mark.run_id} was killed.{leftovers}"))
    if not runs_elsewhere:
        rmtree(mark.temporary_folder, ignore_errors=True)


def _remove_scratch_locks(store: Store) -> None:
    """Remove the locks that git left on ralphterm's private index files."""
    for lock in store.scratch.glob("**/*.lock"):
        lock.unlink()


def _finish_post_commit_hook(target: Target, exists: bool) -> tuple[dict[str, str], RalphtermError | None]:
    """Check what a post-commit hook did, if the run was killed while one ran.

    Return the new id of the task's commit by its old one, and the error to stop with, if any.
    """
    hooked = target.store.read(HookedCommit) if exists else None
    if not hooked:
        return {}, None
    commit, stop = settle_hook(target, hooked)
    return {hooked.commit: commit}, stop


def _end_records(
    target: Target, mark: RunMark, works: list[TaskState], amended: dict[str, str], secrets: Secrets
) -> None:
    """Complete the run's journal, and write its summary and patch."""
    if not (target.checkout.data_dir / "runs" / mark.run_id / "events.jsonl").exists():
        return
    with closing(RunRecords(target.checkout.data_dir, mark.run_id, secrets)) as records:
        if not records.earlier_events:
            return
        _record_landings(records, mark, works)
        _record_amended_commits(records, amended)
        head = records.summary.head_commit
        tree = with_unfinished(records, target.objects, head, works)
        patch = run_patch(records, target.objects, tree, secrets)
        if any(isinstance(event, RunEnded) for event in records.earlier_events):
            records.write(patch)
        else:
            end_records(
                records, patch, head, "interrupted", RalphtermError("The run was killed."), was_killed=True
            )


def _record_landings(records: RunRecords, mark: RunMark, works: list[TaskState]) -> None:
    """Record as accepted the run's tasks whose landing recovery has just finished."""
    open_tasks = {task.id for task in records.summary.tasks if task.status != "accepted"}
    for work in works:
        is_of_run = work.plan in (mark.plan, FIXES) and work.task_id in open_tasks
        if is_of_run and work.is_accepted and work.landing:
            records.emit(accepted_event(work, work.landing.commit))


def _record_amended_commits(records: RunRecords, amended: dict[str, str]) -> None:
    for task in records.summary.tasks_and_stages:
        commit = amended.get(task.commit or "", task.commit)
        if commit != task.commit:
            records.emit(
                TaskEnded(task_id=task.id, status="accepted", commit=commit, empty_diff=task.empty_diff)
            )


def _delete_stages(store: Store, works: list[TaskState]) -> None:
    """Delete the state of stages, such as a final review, since no run resumes one."""
    for work in works:
        if work.plan == STAGES:
            store.delete(TaskState, work.key)


def _remove_copies(caller: Checkout, mark: RunMark, runs_elsewhere: bool) -> None:
    """Remove the working copies that hold no unfinished work, and their folder if that empties it."""
    remove_abandoned(caller, noninteractive_env(os.environ))
    if mark.copies_folder and not runs_elsewhere:
        remove_if_empty(caller, Path(mark.copies_folder))
