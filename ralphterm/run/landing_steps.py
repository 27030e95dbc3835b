"""The steps of a landing that follow the commit. Each is safe to repeat, as recovery does after a kill."""

from ralphterm.events import TaskEnded
from ralphterm.git.objects import merge_or_ours
from ralphterm.git.working_files import Drafts
from ralphterm.model import is_label
from ralphterm.run.plan_file import tick_on_disk
from ralphterm.secrets import Secrets
from ralphterm.state.documents import AcceptedUncommitted
from ralphterm.state.memory import TaskRecords
from ralphterm.state.rewinds import AcceptedTaskLog
from ralphterm.state.task import Landing, TaskState
from ralphterm.text import listing
from ralphterm.workspace.target import Target


def finish_landing(target: Target, work: TaskState, secrets: Secrets) -> None:
    """Complete a landing that a run was killed in.

    If the branch does not have the commit, the task goes back to idle, and keeps the gates that it has
    passed.
    """
    assert work.landing
    landing = work.landing
    if landing.commit and not target.head.is_ancestor(landing.commit, target.head.read().commit):
        work.cancel_landing()
        target.store.write(work)
        return
    if landing.commit:
        move_index(target, work, landing)
    write_files(target, work, landing)
    if not is_label(work.plan):
        tick_on_disk(target, work, landing.tasks_by)
    accept_landed(target, work, landing, secrets)


def write_files(target: Target, work: TaskState, landing: Landing, drafted: Drafts | None = None) -> None:
    if landing.switch and (kept := target.files.switch(*landing.switch, drafted)):
        target.warn(
            f"You changed {listing(kept)} just as the task landed, so your version stays and lacks "
            "the task's change.",
            work,
        )


def accept_landed(target: Target, work: TaskState, landing: Landing, secrets: Secrets) -> None:
    """Log the task as accepted, and delete its state. After this there is nothing left to recover."""
    objects = target.objects
    AcceptedTaskLog(target.store).note_accepted(
        work, landing, objects.changes(work.base, work.candidate), secrets
    )
    if not is_label(work.plan):
        TaskRecords(target.checkout).add(work, landing, target.store.key, secrets)
    if not landing.commit:
        target.accept_uncommitted(f"After task {work.task_id} was accepted", landing.parent, landing.tree)
    else:
        target.store.delete(AcceptedUncommitted)
    target.store.delete(TaskState, work.key)
    work.accept()


def move_index(target: Target, work: TaskState, landing: Landing) -> None:
    with target.staging.held():
        staged = target.staged_tree()
        target.staging.move(staged, index_after(target, work, landing, staged, target.head_tree()))


def index_after(target: Target, work: TaskState, landing: Landing, staged: str, head: str) -> str:
    """Return the tree for the index: it takes in the commit, and keeps what the user staged."""
    objects, parent = target.objects, target.objects.tree_of(landing.parent)
    changed = set(objects.changes(parent, landing.tree))
    wanted = merge_or_ours(objects, parent, landing.staged, landing.tree)
    wanted = objects.take_from(wanted, landing.tree, changed & {work.plan})
    # After a kill, the user may have staged or committed these since.
    since = {*objects.changes(landing.staged, staged), *objects.changes(landing.tree, head)}
    return objects.take_from(staged, wanted, changed - since)


def accepted_event(work: TaskState, commit: str | None) -> TaskEnded:
    notes = work.progress.notes
    return TaskEnded(
        task_id=work.task_id, status="accepted", commit=commit, empty_diff=work.is_empty, notes=notes
    )
