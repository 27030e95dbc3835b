"""What a plan says, as values."""

from typing import Literal, NamedTuple

TasksBy = Literal["heading", "box"]

# The text of the box that records a finished task which had none.
ADDED_STEP = "Done (ralphterm)"


class Step(NamedTuple):
    """One of a task's boxes."""

    line: int
    text: str
    done: bool
    # Where the character between the brackets is in `Plan.text`.
    offset: int


class Task(NamedTuple):
    id: str
    title: str
    line: int
    pending: bool
    # Direct dependencies only: those of a dependency, ticked or not, count as well.
    depends_on: tuple[str, ...]
    checkpoint: bool
    # The task's own Markdown, as written.
    text: str
    # A task that is a box has that box as its first step.
    steps: tuple[Step, ...] = ()
    # A checkpoint by a written `[checkpoint]`, and not only by its leading verb.
    is_marked: bool = False
    last_line: int = 0
    # Where its heading ends in `Plan.text`, before the line end: a task with no box gets one there.
    heading_end: int = 0


class Plan(NamedTuple):
    # The whole file, with its BOM and line ends: `text.encode()` gives the same bytes back.
    text: str
    tasks: tuple[Task, ...]
    validation_commands: tuple[str, ...]
    criteria: tuple[str, ...]
    # Lines of the open boxes that belong to no task.
    unowned_boxes: tuple[int, ...]
    # What the reader should know about how the plan was read, a sentence each.
    notices: tuple[str, ...]
    tasks_by: TasksBy = "heading"
    # What was taken for a task, as a phrase: "each Task heading".
    rule: str = ""
