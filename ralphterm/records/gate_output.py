"""What the agents and commands of a run print, in step with its events."""

from collections.abc import Iterator
from pathlib import Path

from ralphterm import events
from ralphterm.events import Event
from ralphterm.records.tails import Tail
from ralphterm.text import one_line, printable


def log_path(run_folder: Path, recorded: str) -> Path:
    """Where a log is now. The repository may have been moved since the run."""
    return run_folder / recorded.rpartition(f"/{run_folder.name}/")[2]


class GateOutput:
    """Yields blocks of quoted lines, so that no text of an agent's can start a line."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._names_tasks = False
        # For each task, the logs of the gate that it is in. Reviewers can run side by side.
        self._open: dict[str, dict[Path, Tail]] = {}

    def before(self, event: Event) -> Iterator[str]:
        """The rest of the output that this event follows."""
        if isinstance(event, events.GateStarted | events.GateEnded | events.Waiting | events.TaskEnded):
            yield from self._read(event.task_id, is_complete=True)
        elif isinstance(event, events.RunEnded):
            yield from self.so_far(is_complete=True)

    def note(self, event: Event, run_folder: Path | None = None) -> None:
        match event:
            case events.RunStarted():
                self._names_tasks = event.jobs > 1
            case events.GateStarted(log=str(log)):
                path = log_path(run_folder, log) if run_folder else Path(log)
                self._open.setdefault(event.task_id, {}).setdefault(path, Tail(path))
            case events.AttemptStarted() | events.GateEnded() | events.TaskEnded():
                self._open.pop(event.task_id, None)

    def so_far(self, is_complete: bool = False) -> Iterator[str]:
        for task_id in self._open:
            yield from self._read(task_id, is_complete)

    def _read(self, task_id: str, is_complete: bool) -> Iterator[str]:
        margin = f"[{one_line(task_id)}] > " if self._names_tasks else "  > "
        for tail in self._open.get(task_id, {}).values():
            for lines in tail.read(is_complete, self._limit):
                yield margin + printable("\n".join(lines)).replace("\n", f"\n{margin}")
