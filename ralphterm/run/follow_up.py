"""What a run leaves for the user to follow up: stopped work, ignored files, and packages to update."""

from ralphterm.errors import RalphtermError
from ralphterm.events import WorkKept
from ralphterm.run.context import RunContext
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.stopped_work import leave_in_checkout
from ralphterm.workspace.target import Target, trees_of_work
from ralphterm.workspace.user_edits import note_users_files, with_doubts


async def finish(run: RunContext) -> None:
    """Leave stopped work where the user finds it, and remove the other copies."""
    if not run.has_started:
        return
    try:
        await _leave_stopped_work(run)
        _name_saved_files(run)
        _name_package_updates(run)
    finally:
        await run.copies.close()


async def _leave_stopped_work(run: RunContext) -> None:
    """Put the first stopped task's work into the checkout if it fits, and keep the others' in copies."""
    target, copies = run.target, run.copies
    if not target.checkout.exists:
        return
    unfinished = [work for work in target.store.unfinished() if work.is_settled]
    begun = [work for work in unfinished if work.key in run.begun_tasks]
    begun.sort(key=lambda work: run.begun_tasks[work.key].line)
    stopped = [
        work for work in begun if work.key in copies.stopped and (work.in_checkout or not work.is_empty)
    ]
    # The checkout shows one task of a plan. An earlier run may have left one that this run did not begin.
    has_room = not any(
        work.in_checkout and work.plan == run.source.name and work not in begun for work in unfinished
    )
    is_on_branch = (
        target.head.read().branch == copies.recipe.branch and not target.checkout.operation_under_way()
    )
    if begun and is_on_branch:
        now = await blocking(lambda: note_users_files(target, target.status()))
        for work in begun:
            work.set_users_files(with_doubts(target.objects, work.users_files, now))
    for work in begun:
        is_wanted = work in stopped and (work.in_checkout or (has_room and work is stopped[0]))
        if is_on_branch and is_wanted and await blocking(leave_in_checkout, target, work):
            if files := target.objects.changes(work.base, work.candidate):
                target.say(
                    f"The work of task {work.task_id} is left uncommitted in {target.root}: {listing(files)}."
                )
        elif work in stopped and not work.is_empty:
            await _keep_in_copy(run, work)
        else:
            # Any tree beside the base and the candidate needs a restore point to keep it from `git gc`.
            if len(trees_of_work(work)) > 2 or not work.is_empty:
                _save_point(target, work)
            target.store.write(work)


def _name_saved_files(run: RunContext) -> None:
    saved, root = run.saved_files, run.target.root
    saved.forget_identical(root)
    if names := saved.names():
        run.target.warn(
            f"Agents made or changed ignored or untracked files, so no commit has them: {listing(names)}. "
            f"{saved.how_to_copy(root)}"
        )


def _name_package_updates(run: RunContext) -> None:
    target = run.target
    if not (target.checkout.exists and run.begun_tasks):
        return
    if commands := run.copies.packages.commands_for_user(target.base_tree()):
        when = "Once you have merged the work, update" if target.is_workspace else "Update"
        target.warn(f"The project's packages have changed. {when} yours with: {' && '.join(commands)}")


async def _keep_in_copy(run: RunContext, work: TaskState) -> None:
    """Show the work in a copy that outlasts the run. If there is none to be had, only save it."""
    target, copies = run.target, run.copies
    try:
        if not copies.has_copy_for(work.key):
            run.supervisor.check_interrupt()
        copy = await copies.acquire(work.key)
        copy.has_documents = False
        await blocking(copy.show, work.head, work.candidate, None, run.saved_files)
    except RalphtermError:
        point = _save_point(target, work)
        target.store.write(work)
        target.say(f"The work of task {work.task_id} is saved as {point}, and comes back with that task.")
        return
    copy.save_recovery_record()
    work.keep_in(copy.name)
    _save_point(target, work)
    target.store.write(work)
    await copies.keep(copy)
    run.records.emit(WorkKept(task_id=work.task_id, workspace=str(copy.root)))


def _save_point(target: Target, work: TaskState) -> str:
    return target.save_point(f"Task {work.task_id} as the run left it", work, is_routine=True)
