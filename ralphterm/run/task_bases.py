"""Gives each task its earlier work and its base, moves the work to a new base, and delivers it."""

from collections.abc import Callable, Collection
from itertools import filterfalse

from ralphterm.errors import RalphtermError
from ralphterm.git.objects import MergeResult, Objects, merge
from ralphterm.model import is_label
from ralphterm.plan.model import Task
from ralphterm.run.attempt import TaskContext
from ralphterm.run.context import RunContext
from ralphterm.run.plan_file import PlanFile
from ralphterm.run.task_source import FIXES, STAGES
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.delivery import Delivery, plan_delivery
from ralphterm.workspace.failures import WorktreeVanished
from ralphterm.workspace.manual_fix import doubt_about, require_committed, take_in_fix
from ralphterm.workspace.packages.installs import manifest_changes
from ralphterm.workspace.packages.manifests import name_of, parent, upward
from ralphterm.workspace.stopped_work import (
    note_conflicts,
    owned_files,
    refresh_from_checkout,
    resume,
    set_aside,
)
from ralphterm.workspace.target import Target
from ralphterm.workspace.work_in_copy import take_work_from_copy

# The lock files that validation's install brings up to date.
_REBUILT_LOCKS = {
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "Cargo.lock",
    "go.sum",
}


class Backlog:
    """The unfinished work that earlier runs left for a plan's tasks.

    Making one drops the work whose task is ticked or gone.
    """

    def __init__(
        self,
        target: Target,
        name: str,
        task_of: Callable[[TaskState], Task | None],
        was_moved_from: Callable[[str], bool] = lambda _: False,
        keeps: Callable[[TaskState], bool] = lambda _: False,
    ) -> None:
        """Take in the stored work. That which it `keeps` is left as it is."""
        self._target = target
        self._name = name
        self.by_task: dict[str, TaskState] = {}
        for work in filterfalse(keeps, target.store.unfinished()):
            if was_moved_from(work.plan):
                work.move_to_plan(name)
            task = task_of(work) if work.plan == name else None
            if work.plan not in (name, STAGES):
                self._take_plan_from(work)
            elif task and task.pending and task.id not in self.by_task:
                work.assign(task)
                self.by_task[task.id] = work
            else:
                self._drop(work)

    def set_aside(self, task_ids: Collection[str]) -> None:
        """Take the work of skipped tasks out of the checkout."""
        for task_id in self.by_task.keys() & set(task_ids):
            set_aside(self._target, self.by_task[task_id])

    def take_from_copies(self, task_ids: Collection[str]) -> dict[str, str]:
        """Take these tasks' work out of its kept copies. Return the copies' names by its key."""
        kept = [work for task_id, work in self.by_task.items() if task_id in task_ids and work.copy_name]
        names = {work.key: work.copy_name or "" for work in kept}
        for work in kept:
            take_work_from_copy(self._target, work)
        return names

    def _take_plan_from(self, work: TaskState) -> None:
        """Take the plan that is being run out of another plan's work, which may have written it."""
        objects = self._target.objects
        if work.in_checkout and self._name in owned_files(objects, work):
            before, after = work.in_checkout
            before = objects.take_from(before, after, {self._name})
            work.show_in_checkout(before, after)
            work.set_trees(candidate=objects.take_from(work.candidate, work.base, {self._name}))
            self._target.store.write(work)

    def _drop(self, work: TaskState) -> None:
        """Forget work that no pending task resumes. Its files stay, or are saved in a restore point."""
        target = self._target
        if work.copy_name:
            take_work_from_copy(target, work)
        refresh_from_checkout(target, work)
        if not work.is_empty and work.plan == self._name:
            self._save_and_report(work)
        target.store.delete(TaskState, work.key)

    def _save_and_report(self, work: TaskState) -> None:
        target = self._target
        point = target.save_point(f"Task {work.task_id} left the plan unfinished", work)
        gone = "belongs to another branch" if is_label(work.plan) else "is now ticked or gone from the plan"
        fate = (
            "stays in the working tree as your own, and is saved"
            if work.in_checkout
            else "is not in the working tree, but is saved"
        )
        target.warn(f"Task {work.task_id} was unfinished, and {gone}. Its work {fate} as {point}.")
        edited = target.objects.changes(work.base, work.candidate).keys() & set(work.joined)
        if edited and not work.in_checkout:
            target.warn(
                f"Your edits to {listing(edited)} were part of it, and are saved with it. "
                f"`git restore --source {point} -- PATH` takes a file from there."
            )


def drop_unneeded_fixes(target: Target, task_id: str) -> None:
    """Forget an earlier run's unfinished fixes whose id starts with `task_id`, once their check passes."""

    def is_other_work(work: TaskState) -> bool:
        return not (work.plan == FIXES and work.task_id.startswith(task_id))

    Backlog(target, FIXES, lambda work: None, keeps=is_other_work)


class TaskBases:
    """The git side of the scheduler. Its methods that are not async block, so call them in a thread."""

    def __init__(self, run: RunContext, backlog: Backlog, plan: PlanFile | None) -> None:
        self._run = run
        self._target = run.target
        self._objects = run.target.objects
        self._backlog = backlog
        self._plan = plan
        self._under_way: dict[str, TaskState] = {}
        # The uncommitted plan is part of every base, until a commit has it.
        self._uncommitted_plan = {plan.name: plan.entry} if plan and plan.entry else {}

    @property
    def capacity(self) -> int:
        """How many tasks can be under way at once."""
        return self._run.copies.most_for_agents

    def head(self) -> str:
        """Return the commit that a task builds on when nothing is queued."""
        return self._target.base_commit(self._objects.edit(self._target.base_tree(), self._uncommitted_plan))

    async def begin_task(self, task: Task, base: str) -> TaskContext:
        """Begin the task on the commit `base`, with any work that an earlier run left of it."""
        context = TaskContext(self._target, await blocking(self._begin, task, base))
        self._under_way[context.work.key] = context.work
        self._run.copies.stopped.discard(context.work.key)
        return context

    def move(self, context: TaskContext, base: str, with_conflicts: bool) -> bool:
        """Move the work to another base, and return whether that went without conflicts.

        With conflicts it moves only if `with_conflicts` is set, and then goes back to the implementer.
        """
        work, tree = context.work, self._objects.tree_of(base)
        merged = merge(self._objects, work.base, tree, work.candidate)
        moved = without_lock_conflicts(self._objects, merged, work.base, work.candidate, tree)
        if moved.conflicts and not with_conflicts:
            return False
        if merged.conflicts:
            self._target.save_point(f"Task {work.task_id} before its conflict", work)
        if locks := merged.conflicts - moved.conflicts:
            self._target.say(
                f"The package manager will rebuild {listing(locks)}, which is in conflict.", work
            )
        if moved.conflicts:
            note_conflicts(work, moved.conflicts)
        work.set_trees(head=base, base=tree, candidate=moved.tree)
        return not moved.conflicts

    def delivery(self, context: TaskContext) -> Delivery | None:
        """Plan the delivery. Return None if the branch is no longer what the work was validated on."""
        run, target, work = self._run, self._target, context.work
        if not target.checkout.exists:
            raise WorktreeVanished(target.root)
        head = target.head.read()
        if head.branch != run.copies.recipe.branch or target.checkout.operation_under_way():
            raise RalphtermError(
                f"Someone switched branch, or began a merge or rebase, in {target.root} during the run.",
                "Go back to the branch, or use --workspace-id to keep the checkout for yourself.",
            )
        base, plan = target.base_tree(), self._plan
        if plan and (committed := self._objects.lookup(target.head_tree(), plan.name)) != plan.committed:
            # The user has committed an edit to the plan, which no task's commit may take back.
            plan.read_again(committed)
            self._uncommitted_plan = {}
        # A change to the plan alone, such as a tick, needs no new validation.
        if target.head.read() != head or self._objects.changes(work.base, base).keys() - {work.plan}:
            return None
        commits = not run.settings.no_commit
        others = list(self._under_way.values())
        return plan_delivery(target, work, head.commit, base, commits, others)

    async def end_task(self, context: TaskContext, is_stopped: bool) -> None:
        """Give back the copy. A task that is neither accepted nor stopped has only lost its base."""
        work, copies = context.work, self._run.copies
        del self._under_way[work.key]
        if work.is_accepted:
            self._uncommitted_plan = {}
        else:
            self._backlog.by_task[work.task_id] = work
            if is_stopped:
                copies.stopped.add(work.key)
        if context.copy:
            await copies.release(context.copy)
        if not work.is_accepted and work.is_settled and self._target.checkout.exists:
            await blocking(self._target.store.write, work)

    def _begin(self, task: Task, base: str) -> TaskState:
        run, target = self._run, self._target
        work = self._backlog.by_task.pop(task.id, None)
        if is_new := work is None:
            work = TaskState.new(run.source.name, task, base, self._objects.tree_of(base), run.users_files)
        run.source.brief(work, is_new)
        run.begun_tasks[work.key] = task
        if not is_new:
            resume(target, work)
        if run.settings.verify_only:
            self._take_in_fix(work, is_new)
        self.move(TaskContext(target, work), base, with_conflicts=True)
        return work

    def _take_in_fix(self, work: TaskState, is_new: bool) -> None:
        run, target = self._run, self._target
        if not is_new and (edits := take_in_fix(target, work, run.documents.names)):
            target.say(
                f"What you changed since task {work.task_id} stopped is taken as part of it: "
                f"{listing(edits)}."
            )
        if not run.settings.no_commit:
            require_committed(target, work, set(run.documents.uncommitted).difference(work.joined))
        if not is_new and work.users_files.doubtful:
            target.warn(f"{doubt_about(work.task_id, work.users_files.doubtful)}, so it is left out.")


def without_lock_conflicts(
    objects: Objects, merged: MergeResult, base: str, candidate: str, onto: str
) -> MergeResult:
    """Return the merge with each lock file in conflict as the tree `onto` has it.

    One whose manifests the task did not change stays in conflict, since nothing else says what it wanted.
    """
    locks = {
        path for path in merged.conflicts if name_of(path) in _REBUILT_LOCKS and objects.lookup(onto, path)
    }
    if not locks:
        return merged
    changed = manifest_changes(objects, base, candidate)
    folders = {
        folder for path in changed if name_of(path) not in _REBUILT_LOCKS for folder in upward(parent(path))
    }
    rebuilt = {path for path in locks & changed if parent(path) in folders}
    return MergeResult(objects.take_from(merged.tree, onto, rebuilt), merged.conflicts - rebuilt)
