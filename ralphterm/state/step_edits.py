"""What a run and `plan step` tell each other: which tasks have started, and how the others were edited.

Each side reads and writes these in one transaction, so an edit either reaches its task or is refused.
"""

from collections.abc import Callable
from typing import Self

from ralphterm.model import Model
from ralphterm.plan.model import Task
from ralphterm.state.documents import Document
from ralphterm.state.store import Store


class StartedTask(Document):
    """A task of the plan that the checkout's run has started."""

    stored_as = "started-task"

    # The task's id in the run.
    key: str
    run_id: str
    title: str
    text: str

    def redacted(self, redact: Callable[[str], str]) -> Self:
        return self.model_copy(update={"title": redact(self.title), "text": redact(self.text)})


class StepEdit(Model):
    """A task as it was before an edit, and the lines that take its place."""

    task_id: str
    title: str
    text: str
    new_lines: str


class PendingStepEdits(Document):
    """The edits that a run has not applied to its tasks yet."""

    stored_as = "step-edits"

    run_id: str
    edits: list[StepEdit] = []


class StepEdits:
    """The started tasks and the edits of one run. What a killed run has left counts for no other."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id

    def note_started(self, task: Task) -> None:
        self._store.write(StartedTask(key=task.id, run_id=self._run_id, title=task.title, text=task.text))

    def started(self) -> list[StartedTask]:
        return [each for each in self._store.read_all(StartedTask) if each.run_id == self._run_id]

    def add(self, edit: StepEdit) -> None:
        self._store.write(PendingStepEdits(run_id=self._run_id, edits=[*self.pending(), edit]))

    def pending(self) -> list[StepEdit]:
        stored = self._store.read(PendingStepEdits)
        return stored.edits if stored and stored.run_id == self._run_id else []

    def drop_pending(self) -> None:
        self._store.delete(PendingStepEdits)

    def clear(self) -> None:
        with self._store.transaction():
            self.drop_pending()
            for each in self._store.read_all(StartedTask):
                self._store.delete(StartedTask, each.key)
