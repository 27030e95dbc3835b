"""Reads what the report shows from a run's journal, whether the run ended, is running or was killed."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.events import Notice, RunEnded, RunStarted, TaskAdded
from ralphterm.reports.history import History
from ralphterm.reports.journal import JournalReader
from ralphterm.reports.summary import Summary, SummaryFold, TaskSummary


@dataclass
class ReportData:
    """Everything that the report shows of a run, except the files of its attempts."""

    folder: Path
    summary: Summary
    history: History
    # The result, or `running`, or `killed`.
    state: str
    # By task. Those about the whole run are under None.
    notices: dict[str | None, list[Notice]]
    # The ids of the tasks and stages that no plan lists.
    added: list[str]

    @property
    def entries(self) -> list[TaskSummary]:
        """The plan's tasks in its order, and then the others in the order that they were added."""
        place = {task_id: place for place, task_id in enumerate(self.added)}
        return sorted(self.summary.tasks_and_stages, key=lambda task: place.get(task.id, -1))

    def status_of(self, task: TaskSummary) -> str:
        if task.status == "pending" and task.attempts:
            return "running" if self.state == "running" else "unfinished"
        return "skipped" if task.skipped else task.status


def read_report_data(folder: Path, running: Collection[str]) -> ReportData:
    """Read the run in this folder. `running` has the ids of the runs that are running."""
    journal = folder / "events.jsonl"
    events = JournalReader(journal).new_events()
    first = next(events, None)
    if not isinstance(first, RunStarted):
        raise Refusal(f"{journal} does not begin with a run's start.", "Name another run.")
    fold, history = SummaryFold(), History()
    notices: dict[str | None, list[Notice]] = {}
    fold(first)
    state = "running" if first.run_id in running else "killed"
    end = first.at
    added: list[str] = []
    for event in events:
        fold(event)
        history(event)
        if isinstance(event, TaskAdded):
            added.append(event.task_id)
        elif isinstance(event, Notice):
            notices.setdefault(event.task_id, []).append(event)
        elif isinstance(event, RunEnded):
            if event.was_killed:
                break
            state = event.result
        end = max(end, event.at)
    if state == "running":
        end = max(end, time.time())
    history.extend_unfinished(end)
    summary = fold.summary
    summary.duration_s = end - first.at
    for task in summary.tasks_and_stages:
        # A task that never ended has no time in the summary.
        spans = [span for attempt in history.attempts.get(task.id, ()) for span in attempt.spans]
        if spans and not task.duration_s:
            task.duration_s = max(span.end for span in spans) - spans[0].start
    return ReportData(folder, summary, history, state, notices, added)
