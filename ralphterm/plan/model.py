"""What a plan says, as values."""

from dataclasses import dataclass
from typing import Literal

TasksBy = Literal["heading", "box"]


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    line: int
    pending: bool
    # Direct dependencies only: those of a dependency, ticked or not, count as well.
    depends_on: tuple[str, ...]
    checkpoint: bool
    # The task's own Markdown, as written.
    text: str


@dataclass(frozen=True)
class Plan:
    # The whole file, with its BOM and line ends: `text.encode()` gives the same bytes back.
    text: str
    tasks: tuple[Task, ...]
    validation_commands: tuple[str, ...]
    criteria: tuple[str, ...]
    # Lines of the open boxes that belong to no task.
    unowned_boxes: tuple[int, ...]
    # What the reader should know about how the plan was read, a sentence each.
    notices: tuple[str, ...]
