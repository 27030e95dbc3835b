"""Works out from a run's events what each task is doing now, and when its attempts and gates ran."""

from dataclasses import dataclass, field
from typing import Literal

from ralphterm import events
from ralphterm.events import Event, Waiting, WaitKind
from ralphterm.model import Gate, GateStatus
from ralphterm.text import cut_middle

_LONGEST_DETAIL = 16_000


@dataclass
class Wait:
    """A time in which the scheduler made a task wait."""

    kind: WaitKind
    # The dependencies, or the tasks ahead in the merge queue.
    task_ids: list[str]
    start: float
    end: float


@dataclass
class Activity:
    """What a task is doing now."""

    id: str
    title: str
    # 0 for a task that is only waiting to start, or to start again.
    attempt: int
    # Of the task's first attempt in this run.
    started_at: float
    gate: Gate = "completion"
    # Set between two gates, as when the task is in the merge queue.
    verdict: GateStatus | None = None
    subject: str | None = None
    log: str | None = None
    # Set while its agent is rate limited or down.
    outage: Waiting | None = None
    wait: Wait | None = None

    @property
    def is_under_way(self) -> bool:
        return self.attempt > 0


class ActivityFold:
    """Follows events, and keeps the activity of each task that is under way or waiting."""

    def __init__(self) -> None:
        self.current: dict[str, Activity] = {}
        self._titles: dict[str, str] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case events.RunStarted():
                self._titles = {task.id: task.title for task in event.tasks}
            case events.TaskAdded():
                self._titles[event.task_id] = event.title
            case events.AttemptStarted():
                earlier = self.current.get(event.task_id)
                started_at = earlier.started_at if earlier and earlier.is_under_way else event.at
                self.current[event.task_id] = Activity(event.task_id, event.title, event.attempt, started_at)
            case events.GateStarted() if task := self.current.get(event.task_id):
                task.gate, task.subject, task.log = event.gate, event.subject, event.log
                task.verdict = task.outage = None
            case events.Waiting() if task := self.current.get(event.task_id):
                task.gate, task.verdict, task.outage = event.gate, None, event
            case events.WaitStarted():
                title = self._titles.get(event.task_id, "")
                task = self.current.setdefault(event.task_id, Activity(event.task_id, title, 0, event.at))
                task.wait = Wait(event.waits_for, list(event.task_ids), event.at, event.at)
                task.outage = None
            case events.WaitEnded() if task := self.current.get(event.task_id):
                task.wait = None
                if not task.is_under_way:
                    del self.current[task.id]
            case events.GateEnded() if task := self.current.get(event.task_id):
                task.gate, task.verdict = event.gate, event.status
                task.subject = task.log = task.outage = None
            case events.EvidenceFound() if task := self.current.get(event.task_id):
                task.gate, task.verdict = "validation", "passed"
                task.subject = task.log = None
            case events.TaskEnded():
                self.current.pop(event.task_id, None)
                if event.status == "accepted":
                    self._remove_from_waits(event.task_id)
            case events.RunEnded():
                self.current.clear()

    def _remove_from_waits(self, accepted_id: str) -> None:
        for task in self.current.values():
            if task.wait and accepted_id in task.wait.task_ids:
                task.wait.task_ids.remove(accepted_id)


@dataclass
class Span:
    """One run of a gate or, with the name "waiting", a wait for an agent to be available."""

    name: Gate
    start: float
    end: float
    status: GateStatus | Literal["unfinished"] = "unfinished"
    subjects: list[str] = field(default_factory=list)
    reason: str | None = None
    detail: str = ""


@dataclass
class AttemptHistory:
    """The gates and outages of one attempt, in order."""

    number: int
    spans: list[Span] = field(default_factory=list)

    @property
    def failure(self) -> Span | None:
        return next((span for span in reversed(self.spans) if span.status == "failed"), None)


class History:
    """Follows events, and keeps each task's attempts, gates and waits with their times."""

    def __init__(self) -> None:
        self.attempts: dict[str, list[AttemptHistory]] = {}
        self.waits: dict[str, list[Wait]] = {}
        self.has_ended = False
        self._open_waits: dict[str, Wait] = {}
        self._open_gates: dict[str, Span] = {}
        self._open_outages: dict[str, Span] = {}

    def __call__(self, event: Event) -> None:
        task_id = getattr(event, "task_id", None) or ""
        if outage := self._open_outages.pop(task_id, None):
            outage.end, outage.status = event.at, "passed"
        match event:
            case events.AttemptStarted():
                self._leave_gate(task_id, event.at)
                self.attempts.setdefault(task_id, []).append(AttemptHistory(event.attempt))
            case events.GateStarted():
                self._enter_gate(task_id, event.gate, event.at).subjects.append(event.subject)
            case events.GateEnded():
                span = self._enter_gate(task_id, event.gate, event.at - event.duration_s)
                span.status, span.reason = event.status, event.reason
                span.detail = cut_middle(event.detail, _LONGEST_DETAIL)
                self._leave_gate(task_id, event.at)
            case events.EvidenceFound() if running := self._open_gates.get(task_id):
                running.status = "passed"
                self._leave_gate(task_id, event.at)
            case events.Waiting():
                outage = Span("waiting", event.at, event.at, subjects=[event.agent], reason=event.reason)
                self._open_outages[task_id] = self._add(task_id, outage)
            case events.WaitStarted():
                self._end_wait(task_id, event.at)
                wait = Wait(event.waits_for, event.task_ids, event.at, event.at)
                self._open_waits[task_id] = wait
                self.waits.setdefault(task_id, []).append(wait)
            case events.WaitEnded():
                self._end_wait(task_id, event.at)
            case events.TaskEnded():
                self._leave_gate(task_id, event.at)
            case events.RunEnded():
                self.has_ended = True

    def extend_unfinished(self, until: float) -> None:
        """Make every gate and wait that has not ended last until this time."""
        for span in (*self._open_gates.values(), *self._open_outages.values()):
            span.end = max(span.start, until)
        for wait in self._open_waits.values():
            wait.end = max(wait.start, until)

    def last_failure(self, task_id: str) -> Span | None:
        """Return the gate that failed the task's last attempt."""
        return self.attempts[task_id][-1].failure if task_id in self.attempts else None

    def _end_wait(self, task_id: str, at: float) -> None:
        if wait := self._open_waits.pop(task_id, None):
            wait.end = max(wait.start, at)

    def _enter_gate(self, task_id: str, gate: Gate, at: float) -> Span:
        if task_id not in self._open_gates or self._open_gates[task_id].name != gate:
            self._leave_gate(task_id, at)
            self._open_gates[task_id] = self._add(task_id, Span(gate, at, at))
        return self._open_gates[task_id]

    def _leave_gate(self, task_id: str, at: float) -> None:
        if span := self._open_gates.pop(task_id, None):
            span.end = max(span.start, at)

    def _add(self, task_id: str, span: Span) -> Span:
        self.attempts.setdefault(task_id, [AttemptHistory(1)])[-1].spans.append(span)
        return span
