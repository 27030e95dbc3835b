"""The content of `summary.json`, and how it is computed from a run's events."""

from pydantic import Field

from ralphterm import events
from ralphterm.events import Criterion, Event, Usage
from ralphterm.model import EvidenceResult, GateStatus, Model, Result, TaskStatus


class EvidenceSummary(Model):
    """What validation gave on the new code with the old tests, and on the old code with the new ones."""

    old_tests: EvidenceResult | None = None
    without_change: EvidenceResult | None = None


class Spending(Model):
    """The totals of some agent calls."""

    calls: int = 0
    duration_s: float = 0
    usage: Usage = Field(default_factory=Usage)

    def add(self, call: events.AgentCalled) -> None:
        self.calls += 1
        self.duration_s = round(self.duration_s + call.duration_s, 3)
        self.usage = self.usage.plus(call.usage)


class RoleSummary(Spending):
    """The totals of the agent calls in one role."""

    # Those that were called, fallbacks included.
    agents: list[str] = []


class TaskSummary(Model):
    """What a run did with one task or stage."""

    id: str
    title: str
    status: TaskStatus
    attempts: int = 0
    commit: str | None = None
    gates: dict[str, GateStatus]
    evidence: EvidenceSummary = Field(default_factory=EvidenceSummary)
    weak_tests: list[str] = []
    reason: str | None = None
    skipped: bool = False
    empty_diff: bool = False
    workspace: str | None = None
    duration_s: float = 0
    usage: Usage = Field(default_factory=Usage)
    roles: dict[str, RoleSummary] = {}
    uncommitted_files: list[str] = []
    denied_tool_calls: list[str] = []
    remarks: list[str] = []
    minor_findings: list[str] = []
    notes: list[str] = []


class Speculation(Model):
    """The time that tasks saved and wasted by starting before their dependencies were accepted."""

    saved_s: float = 0
    wasted_s: float = 0


class Summary(Model):
    """A run's result, settings, tasks and totals."""

    schema_version: int = events.SCHEMA_VERSION
    run_id: str
    plan: str
    # Until the run ends, this is what would be true if it died now.
    result: Result = "interrupted"
    reason: str | None = "The run has not ended, or it was killed."
    remedy: str | None = None
    advice: str | None = None
    continue_command: str | None = None
    base_commit: str
    head_commit: str
    branch: str | None
    workspace: str | None
    runs_folder: str = ".ralphterm/runs"
    jobs: int
    speculation: Speculation | None = None
    # How long the agent calls would take one after another.
    calls_in_a_row_s: float = 0
    # Reviews that had to be repeated, and attempts that were started too early.
    thrown_away: Spending = Field(default_factory=Spending)
    # Only in a pass of a loop.
    reply: str | None = None
    started_at: float
    duration_s: float = 0
    implementer: str | None
    reviewers: list[str]
    judge: str | None = None
    validation_commands: list[str]
    usage: Usage = Field(default_factory=Usage)
    roles: dict[str, RoleSummary] = {}
    tasks: list[TaskSummary]
    stages: list[TaskSummary] = []
    criteria: list[Criterion] = []
    manual_steps: list[events.StepForPerson] = []
    pull_request: str | None = None
    warnings: list[str] = []
    test_marks: list[str] = []

    @property
    def tasks_and_stages(self) -> list[TaskSummary]:
        return [*self.tasks, *self.stages]

    @property
    def open_tasks(self) -> set[str]:
        return {task.id for task in self.tasks if task.status not in ("accepted", "already_done")}

    def is_stage(self, task_id: str) -> bool:
        return any(stage.id == task_id for stage in reversed(self.stages))


class SummaryFold:
    """Follows events, and keeps `summary` up to date. It exists from the run's first event on."""

    summary: Summary

    def __init__(self) -> None:
        self._tasks: dict[str, TaskSummary] = {}
        self._task_starts: dict[str, float] = {}
        self._initial_gates: dict[str, GateStatus] = {}
        # By task, the calls of its current attempt, and those of a review that it has passed.
        self._calls: dict[str, list[events.AgentCalled]] = {}
        self._passed_reviews: dict[str, list[events.AgentCalled]] = {}

    def __call__(self, event: Event) -> None:
        task_id = getattr(event, "task_id", None)
        # A full disk can lose the line that added a task.
        if task_id and task_id not in self._tasks and not isinstance(event, events.TaskAdded | events.Notice):
            return
        match event:
            case events.RunStarted():
                self._start(event)
            case events.Notice(level="warning"):
                prefix = f"Task {event.task_id}: " if event.task_id else ""
                self.summary.warnings.append(prefix + event.text)
            case events.ValidationFound():
                self.summary.validation_commands = [*self.summary.validation_commands, event.command]
                self._initial_gates["validation"] = "not_run"
            case events.EvidenceFound():
                task = self._tasks[event.task_id]
                task.evidence, task.weak_tests = EvidenceSummary(**event.model_dump()), event.weak_tests
            case events.TaskPutBack():
                self._throw_away(self._calls.pop(event.task_id, []))
            case events.TaskAdded():
                gates = {} if event.is_stage else self._initial_gates
                added = TaskSummary(id=event.task_id, title=event.title, status="pending", gates=gates)
                self._tasks[added.id] = added
                (self.summary.stages if event.is_stage else self.summary.tasks).append(added)
            case events.CriteriaJudged():
                self.summary.criteria = event.criteria
            case events.StepsLeft():
                self.summary.manual_steps = event.steps
            case events.AttemptStarted():
                task = self._tasks[event.task_id]
                task.attempts, task.uncommitted_files = event.attempt, event.uncommitted_files
                task.gates = {} if self.summary.is_stage(task.id) else dict(self._initial_gates)
                task.evidence, task.weak_tests = EvidenceSummary(), []
                task.remarks, task.minor_findings = [], []
                self._task_starts.setdefault(task.id, event.at)
                self._calls[task.id] = []
            case events.AgentCalled():
                self._add_call(event)
            case events.GateEnded():
                self._tasks[event.task_id].gates[event.gate] = event.status
                if event.gate == "review":
                    self._end_review(event)
                    self._tasks[event.task_id].remarks = event.remarks
                    self._tasks[event.task_id].minor_findings = event.minor_findings
            case events.TaskEnded():
                task = self._tasks[event.task_id]
                task.status, task.commit, task.reason = event.status, event.commit, event.reason
                task.empty_diff, task.workspace = event.empty_diff, event.workspace
                task.notes = event.notes or task.notes
                task.duration_s = round(event.at - self._task_starts.get(task.id, event.at), 3)
                self.summary.head_commit = event.commit or self.summary.head_commit
            case events.PullRequestUpdated():
                self.summary.pull_request = event.url
            case events.PassReplied():
                self.summary.reply = event.text.strip()
            case events.WorkKept():
                self._tasks[event.task_id].workspace = event.workspace
            case events.Speculated():
                total = self.summary.speculation = self.summary.speculation or Speculation()
                total.saved_s = round(total.saved_s + event.saved_s, 3)
                total.wasted_s = round(total.wasted_s + event.wasted_s, 3)
            case events.RunEnded():
                self._end(event)
        # A killed run's journal is ended by the next run, which may be days later.
        if not (isinstance(event, events.RunEnded) and event.was_killed):
            self.summary.duration_s = round(event.at - self.summary.started_at, 3)

    def _start(self, event: events.RunStarted) -> None:
        self._initial_gates = {
            "completion": "not_run",
            "validation": "not_run" if event.validation_commands else "skipped",
            "review": "not_run" if event.reviewers else "skipped",
        }
        for task in event.tasks:
            self._tasks[task.id] = TaskSummary(
                id=task.id,
                title=task.title,
                status="pending" if task.pending else "already_done",
                skipped=task.skipped,
                gates=self._initial_gates,
            )
        self.summary = Summary(
            **event.model_dump(exclude={"tasks"}),
            head_commit=event.base_commit,
            started_at=event.at,
            tasks=list(self._tasks.values()),
        )

    def _end(self, event: events.RunEnded) -> None:
        summary = self.summary
        summary.result = event.result
        summary.reason = event.reason
        summary.remedy = event.remedy
        summary.advice = event.advice
        summary.continue_command = event.continue_command
        summary.head_commit = event.head_commit
        summary.test_marks = event.test_marks

    def _add_call(self, event: events.AgentCalled) -> None:
        task = self._tasks[event.task_id]
        task.denied_tool_calls += event.denials
        self._calls.setdefault(task.id, []).append(event)
        self.summary.calls_in_a_row_s = round(self.summary.calls_in_a_row_s + event.duration_s, 3)
        for totals in (task, self.summary):
            totals.usage = totals.usage.plus(event.usage)
            role = totals.roles.setdefault(event.role, RoleSummary())
            role.add(event)
            if event.agent not in role.agents:
                role.agents.append(event.agent)

    def _end_review(self, event: events.GateEnded) -> None:
        """Count an earlier review that passed as thrown away, if it had to be made again."""
        calls = self._calls.get(event.task_id, [])
        if reviews := [call for call in calls if call.role == "reviewer"]:
            self._calls[event.task_id] = [call for call in calls if call.role != "reviewer"]
            self._throw_away(self._passed_reviews.pop(event.task_id, []))
            if event.status == "passed":
                self._passed_reviews[event.task_id] = reviews

    def _throw_away(self, calls: list[events.AgentCalled]) -> None:
        for call in calls:
            self.summary.thrown_away.add(call)
