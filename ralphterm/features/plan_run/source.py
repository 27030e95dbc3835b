"""Gives the attempts at a plan's tasks their wording, holds, prompt values and ticks."""

from collections.abc import Collection

from ralphterm.agents.markers import MANUAL, NOTE
from ralphterm.events import TaskEnded
from ralphterm.features.plan_run.added_tasks import id_in_plan
from ralphterm.features.plan_run.manual_steps import announce_waiting_task
from ralphterm.features.plan_run.memory import PlanMemory
from ralphterm.features.plan_run.moved_plan import former_path
from ralphterm.features.plan_run.preflight import PlanRunConfig
from ralphterm.git.objects import Edits
from ralphterm.plan.checks import checks_text
from ralphterm.plan.matching import match_task, tasks_ahead
from ralphterm.plan.model import Task
from ralphterm.run.approvals import PlanHolds
from ralphterm.run.context import RunContext
from ralphterm.run.plan_file import PlanFile
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.task_source import EarlierTasks, TaskSource
from ralphterm.state.step_edits import StepEdits
from ralphterm.state.task import TaskState

_LONGEST_PLAN = 80_000


class PlanTaskSource(TaskSource):
    """The tasks of a plan, as `plan step` has edited them until they start."""

    def __init__(
        self, run: RunContext, config: PlanRunConfig, file: PlanFile, holds: PlanHolds, graph: TaskGraph
    ) -> None:
        super().__init__(file.name, "plan")
        self._run = run
        self._config = config
        self._edits = StepEdits(run.target.store, run.id)
        self.asides = (MANUAL, NOTE)
        self.ancestors = lambda task_id: self._graph.ancestors(task_id)
        self.name_to_answer = holds.typed_name
        self.follow(file, holds, graph)

    def follow(self, file: PlanFile, holds: PlanHolds, graph: TaskGraph) -> None:
        """Serve the tasks of this reading of the plan from now on."""
        self.file = file
        self._holds = holds
        self._graph = graph
        self._memory = PlanMemory(self._run.target, file)
        if self._config.workspace:
            # These look open to `plan step`, which reads the user's copy.
            for done, _ in tasks_ahead(file.plan, self._config.callers_plan):
                self._edits.note_started(done)

    def require_approved(self) -> None:
        self._holds.require_released()

    def require_released(self, task: Task) -> None:
        self.take_edits()
        if (latest := self.file.task(task.id)) and self._holds.waits_at(latest):
            self._holds.require_task_released(latest._replace(id=id_in_plan(self._config, latest)))

    def take_edits(self) -> None:
        """Take in what `plan step` has changed since this was last called."""
        if not self._edits.pending():
            return
        with self._run.target.store.transaction():
            for edit in self._edits.pending():
                self.file.take_edit(edit, self._config.with_left_steps)
            self._edits.drop_pending()

    def checkpoints(self) -> set[str]:
        self.take_edits()
        return {task.id for task in self.file.plan.tasks if task.checkpoint}

    def start(self, task: Task) -> Task | None:
        while True:
            # Not inside the transaction, which would forget the edits if the task is held.
            self.require_released(task)
            with self._run.target.store.transaction():
                if not self._edits.pending():
                    latest = self.file.task(task.id)
                    self._edits.note_started(latest or task)
                    break
        if latest and (latest.needs_agent or latest.text == task.text):
            return latest
        if latest and latest.pending:
            announce_waiting_task(self._run, latest)
        else:
            reason = "has no open step left since the plan was edited"
            self._run.records.emit(TaskEnded(task_id=task.id, status="already_done", reason=reason))
        return None

    def present_id(self, task_id: str, title: str) -> str | None:
        task = match_task(self.file.plan, task_id, title)
        return task.id if task else None

    def earlier_tasks(self, in_base: Collection[str]) -> EarlierTasks:
        return self._memory.for_task(in_base)

    def brief(self, work: TaskState, is_new: bool) -> None:
        if task := self.file.task(work.task_id):
            work.assign(task)
        self._memory.follow(work)

    def prompt_values(self, task: Task) -> dict[str, object]:
        plan = self.file.plan
        # Without this run's ticks, so that it is the same for every task.
        text = plan.text.removeprefix("\ufeff")
        if len(text) > _LONGEST_PLAN:
            text = _shortened_plan(text, task.line, self.name)
        checks = checks_text([*task.checks, *plan.checks])
        return {**self._holds.prompt_values(), "plan_text": text, "things_to_check": checks}

    def ticks(self, work: TaskState) -> Edits:
        edits = self.file.ticks(work)
        if (
            edits
            and not self._run.settings.no_commit
            and (old := former_path(self._run.target, self._config))
        ):
            return {old: None, **edits}
        return edits

    def tick(self, work: TaskState, landed: str) -> None:
        self.file.tick(work, landed)


def _shortened_plan(text: str, line: int, path: str) -> str:
    """Return the plan's opening and the part around the task's line, with a note at each cut."""
    half = _LONGEST_PLAN // 2
    cut = f"\n[... ralphterm cut the plan here. The whole of it is in {path} ...]\n"
    offset = len(text) - len(text.split("\n", max(line, 1) - 1)[-1])
    start = max(half, offset - half // 2)
    parts = [text[:half]]
    if start > half:
        parts.append(cut)
    parts.append(text[start : start + half])
    if start + half < len(text):
        parts.append(cut)
    return "".join(parts)
