"""The plan on disk, and the ticks and the edits of steps that a run adds to it."""

from collections.abc import Callable

from ralphterm.files import write_user_file
from ralphterm.git.objects import Edits, Entry
from ralphterm.plan.compare import body_wording
from ralphterm.plan.edit_steps import replace_task
from ralphterm.plan.matching import has_new_step, match_task
from ralphterm.plan.model import Plan, Task, TasksBy
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.plan.ticks import tick_accepted
from ralphterm.state.step_edits import StepEdit
from ralphterm.state.task import TaskState
from ralphterm.workspace.target import Target


class PlanFile:
    """The plan that a run works on, as it was read and as the run has ticked it since."""

    def __init__(
        self, target: Target, name: str, plan: Plan, tasks_by: TasksBy | None, entry: Entry | None
    ) -> None:
        self.path = target.root / name
        self.name = name
        self.plan = plan
        self.tasks_by = tasks_by
        # None for a plan that is not committed: git ignores it, or it is outside the repository.
        self.entry = entry
        # Whether git stores other bytes than are on disk, as it does with line ends.
        self._is_converted = target.objects.content(entry) != plan.text.encode()
        # The plan's entry in the branch, when this run last looked.
        self.committed = target.objects.lookup(target.head_tree(), name)
        # The plan with this run's ticks so far.
        self.text = plan.text
        self._target = target
        self._ticked: list[TaskState] = []
        self._tasks = {task.id: task for task in plan.tasks}
        # Until then `plan` describes `text`, and ticking needs no parsing.
        self._was_read_again = False

    @property
    def has_left_steps(self) -> bool:
        """Whether a task that this run has ticked left a step for a person."""
        return any(work.left_steps for work in self._ticked)

    def task_of(self, work: TaskState) -> Task | None:
        """Return the plan's task that this work belongs to, if the plan still has it."""
        return match_task(self.plan, work.task_id, work.title, work.text)

    def task(self, task_id: str) -> Task | None:
        """Return the task as it now reads, unless an edit has removed it."""
        return self._tasks.get(task_id)

    def take_edit(self, edit: StepEdit, mark_left: Callable[[Plan], Plan]) -> None:
        """Take in an edit by `plan step`, inside a transaction. Tasks keep their ids and their order."""
        task = match_task(self.plan, edit.task_id, edit.title, edit.text)
        is_same = task and (task.id == edit.task_id or body_wording(task.text) == body_wording(edit.text))
        if not (task and is_same):
            # It was added during the run, and is read from disk when its turn comes.
            return
        edited = mark_left(self._parse(replace_task(self.plan, task, edit.new_lines)))
        remaining = [each for each in self.plan.tasks if each is not task or edit.new_lines.strip()]
        if len(remaining) != len(edited.tasks):
            self._target.warn(
                f"The edit of task {task.id} changes which tasks there are, so it waits for the next run."
            )
            return
        pairs = zip(remaining, edited.tasks, strict=True)
        self._tasks = {old.id: new._replace(id=old.id, depends_on=old.depends_on) for old, new in pairs}
        self.plan = edited._replace(tasks=tuple(self._tasks.values()))
        self.text = (
            self._with_edit(self.text, edit) if self._was_read_again else self._with_ticks(self._ticked)
        )
        if self._target.is_workspace and self.path.exists():
            text = self._with_edit(read_plan(self.path, self.tasks_by).text, edit)
            write_user_file(self.path, text.encode(), self._target.scratch)

    def read_again(self, committed: Entry | None) -> None:
        """Take the text from disk again, after a commit by someone else has changed the plan."""
        with self._target.store.transaction():
            self.text = read_plan(self.path, self.tasks_by).text
            self.committed = committed
            self._was_read_again = True

    def ticks(self, work: TaskState) -> Edits:
        """Return the tree edits that tick the task in its commit.

        There are none for a plan that git ignores, or that is outside the repository.
        """
        if not self.entry:
            return {}
        # An edit may be taken in by another thread.
        with self._target.store.transaction():
            text = self._with_tick(work).encode()
        if self._is_converted:
            options = ["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", f"--path={self.name}"]
            oid = self._target.git(*options, stdin=text)
        else:
            oid = self._target.objects.store(text)
        return {self.name: self.entry._replace(oid=oid)}

    def tick(self, work: TaskState, landed: str) -> None:
        """Tick the task in the file on disk, once its work has landed as the tree `landed`."""
        self.committed = self._target.objects.lookup(landed, self.name)
        # `plan step` writes the file in a transaction too, so neither write is lost.
        with self._target.store.transaction():
            ticked = self._with_tick(work)
            if (
                not self._was_read_again
                and self.path.exists()
                and self.path.read_bytes() == self.text.encode()
            ):
                write_user_file(self.path, ticked.encode(), self._target.scratch)
            else:
                tick_on_disk(self._target, work, self.tasks_by)
            self.text = ticked
            self._ticked.append(work)

    def _parse(self, text: str) -> Plan:
        return parse_plan(text, self.tasks_by, self.name)

    def _with_edit(self, text: str, edit: StepEdit) -> str:
        plan = self._parse(text)
        task = match_task(plan, edit.task_id, edit.title, edit.text)
        return replace_task(plan, task, edit.new_lines) if task else text

    def _with_tick(self, work: TaskState) -> str:
        if self._was_read_again:
            return _tick_unless_extended(self._parse(self.text), work)
        return self._with_ticks([*self._ticked, work])

    def _with_ticks(self, ticked: list[TaskState]) -> str:
        works = {each.task_id: each for each in ticked}.values()
        return tick_accepted(self.plan, [(self._tasks[w.task_id], w.text, w.left_steps) for w in works])


def tick_on_disk(target: Target, work: TaskState, tasks_by: TasksBy | None) -> None:
    """Tick the task in the plan as it is on disk now, where someone may have edited it."""
    path = target.root / work.plan
    if not path.exists():
        return
    plan = read_plan(path, tasks_by)
    if (ticked := _tick_unless_extended(plan, work)) != plan.text:
        write_user_file(path, ticked.encode(), target.scratch)
    elif (task := match_task(plan, work.task_id, work.title, work.text)) and has_new_step(task, work.text):
        target.warn("The task has gained a step since it was begun, so it stays open in the plan.", work)


def _tick_unless_extended(plan: Plan, work: TaskState) -> str:
    """Return the plan's text with the task ticked, unless the task is gone or has gained a step."""
    task = match_task(plan, work.task_id, work.title, work.text)
    if not task or has_new_step(task, work.text):
        return plan.text
    return tick_accepted(plan, [(task, work.text, work.left_steps)])
