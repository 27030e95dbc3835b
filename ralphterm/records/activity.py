"""What each task is doing now: a fold over the events, for the live view and `status`."""

from dataclasses import dataclass

from ralphterm import events
from ralphterm.events import Event, Waiting
from ralphterm.words import Gate, GateStatus


@dataclass
class Activity:
    id: str
    title: str
    attempt: int
    # Of the task's first attempt in this run.
    started_at: float
    gate: Gate = "completion"
    # Set between two gates, as when the task stands in the merge queue.
    verdict: GateStatus | None = None
    subject: str | None = None
    log: str | None = None
    waiting: Waiting | None = None


class ActivityFold:
    def __init__(self) -> None:
        self.current: dict[str, Activity] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case events.AttemptStarted():
                earlier = self.current.get(event.task_id)
                started_at = earlier.started_at if earlier else event.at
                self.current[event.task_id] = Activity(event.task_id, event.title, event.attempt, started_at)
            case events.GateStarted() if task := self.current.get(event.task_id):
                task.gate, task.subject, task.log = event.gate, event.subject, event.log
                task.verdict = task.waiting = None
            case events.Waiting() if task := self.current.get(event.task_id):
                task.gate, task.verdict, task.waiting = event.gate, None, event
            case events.GateEnded() if task := self.current.get(event.task_id):
                task.gate, task.verdict = event.gate, event.status
                task.subject = task.log = task.waiting = None
            case events.TaskEnded():
                self.current.pop(event.task_id, None)
            case events.RunEnded():
                self.current.clear()
