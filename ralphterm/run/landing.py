"""The last step of an attempt: commits the work, updates the checkout and ticks the task.

The task is stored as `Landing` before the branch moves, so that the next run can finish after a kill.
"""

from collections.abc import Callable
from contextlib import nullcontext

from ralphterm.git.command import GitFailed
from ralphterm.process.terminal import Command
from ralphterm.run.attempt import Attempt
from ralphterm.run.landing_steps import accept_landed, accepted_event, index_after, move_index, write_files
from ralphterm.run.run_patch import run_patch
from ralphterm.state.task import Landing, TaskState
from ralphterm.threads import blocking
from ralphterm.workspace.delivery import Delivery
from ralphterm.workspace.post_commit import settle_hook, watch_hook
from ralphterm.workspace.sandbox import confined_hook


async def land(attempt: Attempt, message: str, delivery: Delivery, on_landed: Callable[[str], None]) -> bool:
    """Commit the work and tick the task. Return False, with nothing changed, if the user committed just then.

    `on_landed` is given the commit that later tasks build on.
    """
    run, target, work = attempt.run, attempt.run.target, attempt.work
    run.supervisor.check_interrupt()
    if not (landing := await blocking(_commit_and_tick, attempt, message, delivery)):
        return False
    commit = landing.commit
    try:
        _record_accepted(attempt, commit)
        if work.is_empty:
            target.warn("It was accepted with an empty diff: no file was changed.", work)
        if commit and target.hooks.has("post-commit"):
            commit = await _run_post_commit_hook(attempt, commit)
    finally:
        on_landed(commit or target.base_commit(landing.tree))
    return True


def land_nothing(attempt: Attempt) -> None:
    """Accept a task that has nothing to commit."""
    work = attempt.work
    attempt.target.store.delete(TaskState, work.key)
    work.accept()
    _record_accepted(attempt, None)


def _commit_and_tick(attempt: Attempt, message: str, delivery: Delivery) -> Landing | None:
    """Move the branch, the index, the files and the tick. Return None if the branch had moved on."""
    run, target, work = attempt.run, attempt.run.target, attempt.work
    ticked = run.source.ticks(attempt.work)
    tree = target.objects.edit(work.candidate, ticked)
    if target.is_workspace and (removed := {path: None for path, entry in ticked.items() if not entry}):
        # A moved plan's old name is gone from the user's checkout, but a workspace still has the file.
        old, new = delivery.switch
        delivery = delivery._replace(switch=(old, target.objects.edit(new, removed)))
    attempt.patch()
    if run.records.is_write_due or target.hooks.has("post-commit"):
        run.records.write(run_patch(run.records, target.objects, tree, run.secrets))
    parents = list(filter(None, (delivery.parent, run.source.merges)))
    commit = None if run.settings.no_commit else run.committer.commit(tree, parents, message)
    landing = Landing(commit=commit, tree=tree, tasks_by=run.settings.tasks_by, **delivery._asdict())
    hooks = target.hooks.has("reference-transaction")
    with (
        target.files.drafting(*landing.switch) if landing.switch else nullcontext() as drafted,
        # The index is not held while a hook runs, which may need it.
        target.staging.held() if commit and not hooks else nullcontext(),
    ):
        work.begin_landing(landing)
        target.store.write(work)
        is_index_moved = False
        try:
            if commit and not hooks:
                staged = target.staged_tree()
                wanted = index_after(target, work, landing, staged, tree)
                is_index_moved = target.staging.move_with_head(staged, wanted, delivery.parent, commit)
            elif commit and hooks:
                with confined_hook(run.supervisor.sandbox, target, run.env) as folder:
                    target.head.advance_with_hook(delivery.parent, commit, folder, run.env)
        except GitFailed:
            # Only someone else's commit is a reason to try again.
            if target.head.read().commit in (delivery.parent, commit):
                raise
            work.cancel_landing()
            target.store.write(work)
            return None
        target.head.read()
        if commit and not is_index_moved:
            move_index(target, work, landing)
        write_files(target, work, landing, drafted)
        run.source.tick(work, tree)
        accept_landed(target, work, landing, run.secrets)
    return landing


async def _run_post_commit_hook(attempt: Attempt, commit: str) -> str:
    """Run the hook, and return the task's commit, which the hook may have replaced."""
    run, target, work = attempt.run, attempt.run.target, attempt.work
    log = attempt.folder / "post-commit.log"
    hooked = await blocking(watch_hook, target, work.task_id, commit)
    variables = await blocking(run.committer.hook_variables, target.checkout.git_dir / "index")
    env = {**run.env, **variables, "GIT_REFLOG_ACTION": hooked.mark}
    command = Command(target.hooks.command("post-commit"), target.root, env, has_terminal=False)
    try:
        if failure := await attempt.execute(command, log, "post-commit"):
            target.warn(f"The post-commit hook {failure}. Its output is in {log}.", work)
    finally:
        commit, stop = await blocking(settle_hook, target, hooked)
        if commit != hooked.commit:
            target.say("The post-commit hook replaced the commit.", work)
            _record_accepted(attempt, commit)
        if stop:
            raise stop
    return commit


def _record_accepted(attempt: Attempt, commit: str | None) -> None:
    attempt.run.records.emit(accepted_event(attempt.work, commit))
