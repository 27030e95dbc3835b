"""A plan as values, its text as numbered lines, and the limits on its size."""

import re
from itertools import accumulate
from typing import Literal, NamedTuple

from ralphterm.errors import Refusal
from ralphterm.plan.boxes import PREFIX, Box, as_typed, ends_in_bullet, has_symbol_boxes, line_box

TasksBy = Literal["heading", "box", "file"]
# How much of a step only a person can do. An agent does the rest of one that is "partly" so.
Manual = Literal["no", "partly", "wholly"]

LINE_END = re.compile(r"\r\n?|\n")
HEADING = re.compile(r"#{1,6}(?=[ \t]|$)")
_YAML_KEY = re.compile(r"[\w-]+:(?:\s|$)")

# The limits on a plan's size.
MAX_BYTES = 5_000_000
MAX_LINES = 200_000
MAX_BOXES = 50_000
MAX_HEADINGS = 20_000
MAX_TASKS = 5_000
MAX_DEPENDENCIES = 250_000
MAX_LEVELS = 50

_SPLIT_IT = "Split it into smaller plans."


class Step(NamedTuple):
    """One of a task's boxes."""

    line: int
    text: str
    done: bool
    # What says whether it is ticked, and where that is in `Plan.text`.
    mark: str
    offset: int
    # By its wording. Unless this is "no", ralphterm never ticks it.
    manual: Manual = "no"
    # Whether an accepted task has left it for a person, and what the implementer said of it.
    is_left: bool = False
    remark: str = ""


class Check(NamedTuple):
    """A section that says how to test the work. Agents are given it, and ralphterm does not run it."""

    line: int
    title: str
    # The section's Markdown, below its title.
    text: str


class Task(NamedTuple):
    """A heading, a list item or a whole file that is implemented, reviewed and committed as one piece."""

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
    # A checkpoint by a written `[checkpoint]`, and not only by its wording.
    is_marked: bool = False
    last_line: int = 0
    # Where a task with no box gets one in `Plan.text`: the end of its heading, its item's text or the file.
    heading_end: int = 0
    # Whether the author said when it may start, as with `Depends on:` or `[P]`, and not only by its place.
    has_written_order: bool = False
    # The line that a tick adds there, if the task needs one.
    line_to_add: str = ""
    # Whether words or a symbol say that it is done. That counts only while it has no box.
    has_done_status: bool = False
    checks: tuple[Check, ...] = ()
    # By the wording of its title.
    manual: Manual = "no"

    @property
    def needs_agent(self) -> bool:
        """Whether it is pending, and not only for steps that wait for a person."""
        if self.line_to_add or not self.steps:
            return self.pending and self.manual != "wholly"
        return self.pending and not all(s.done or s.is_left or s.manual == "wholly" for s in self.steps)


class Plan(NamedTuple):
    """A parsed plan file."""

    # The whole file, with its BOM and line ends: `text.encode()` gives the same bytes back.
    text: str
    tasks: tuple[Task, ...]
    validation_commands: tuple[str, ...]
    criteria: tuple[str, ...]
    # Lines of the open boxes that belong to no task.
    unowned_boxes: tuple[int, ...]
    # What the reader should know about how the plan was read, a sentence each.
    notices: tuple[str, ...]
    # None for a list of steps, which no --tasks-by value selects.
    tasks_by: TasksBy | None = "heading"
    # What was taken for a task, as a phrase: "each Task heading".
    rule: str = ""
    checks: tuple[Check, ...] = ()
    # Lines of the steps under Next Steps or the like that are in no task, unless the plan says it is done.
    next_steps: tuple[int, ...] = ()


class Source:
    """A text split into numbered lines.

    Every list is indexed by line number, so item 0 is a filler.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        without_bom = text.removeprefix("\ufeff")
        self.written = ["", *LINE_END.split(without_bom)]
        # The same lines, with ordinary spaces and bullets for odd ones.
        typed = as_typed(without_bom)
        self.lines = ["", *LINE_END.split(typed)]
        self._has_symbol_boxes = has_symbol_boxes(typed)
        ends = LINE_END.findall(without_bom)
        lengths = (len(line) + len(end) for line, end in zip(self.written[1:], ends, strict=False))
        # Where each line begins in `text`.
        self.starts = [0, *accumulate(lengths, initial=len(text) - len(without_bom))]
        # Each line in two parts: its indentation, quote marks and bullets, and the rest.
        self.prefixes = [found[0] if (found := PREFIX.match(line)) else "" for line in self.lines]
        self.bodies = [line[len(p) :].rstrip() for line, p in zip(self.lines, self.prefixes, strict=True)]
        self.last = len(self.lines) - 1
        # The lines of the YAML front matter, with both of its rules.
        self.front_matter = range(1, self._front_matter_end() + 1)

    def end_of(self, line: int) -> int:
        """Return where the line ends in `text`, before its line end."""
        return self.starts[line] + len(self.lines[line])

    def start_of_next(self, line: int) -> int:
        """Return where the line ends in `text`, after its line end."""
        return self.starts[line + 1] if line < self.last else len(self.text)

    def has_bullet(self, line: int) -> bool:
        return ends_in_bullet(self.prefixes[line])

    def box(self, line: int) -> Box | None:
        """Return the box that the line begins with. Its offsets count from the start of the line's body."""
        return line_box(self.prefixes[line], self.bodies[line], self._has_symbol_boxes)

    def text_after_box(self, line: int) -> str:
        """Return the line's body without the box that it begins with, if any."""
        box = self.box(line)
        return self.bodies[line][box.end :].strip() if box else self.bodies[line]

    def has_box(self, line: int) -> bool:
        return self.box(line) is not None

    def indent(self, line: int) -> int:
        """Return the column at which the line's body starts."""
        return len(self.prefixes[line].expandtabs(4))

    def _front_matter_end(self) -> int:
        """Return the last line of the front matter, or 0. Blank lines and comments may stand above it."""
        written = (n for n, body in enumerate(self.bodies) if body and not body.endswith("-->"))
        first, second = next(written, 0), next(written, 0)
        if self.lines[first].rstrip() == "---" and _YAML_KEY.match(self.lines[second]):
            for line in range(second + 1, self.last + 1):
                if self.lines[line].rstrip() in ("---", "..."):
                    return line
                if self.has_box(line) or self.lines[line].startswith("##"):
                    break
        return 0


def count_lines(text: str) -> int:
    line_ends = text.count("\n") + text.count("\r") - text.count("\r\n")
    return line_ends if text.endswith(("\n", "\r")) else line_ends + 1


def check_size(size: int, name: str) -> None:
    """Refuse a plan of too many bytes."""
    if size > MAX_BYTES:
        raise Refusal(f"Cannot read {name}: it is larger than {MAX_BYTES // 1_000_000} MB.", _SPLIT_IT)


def check_count(count: int, limit: int, things: str, name: str) -> None:
    """Refuse a plan that has more of these things than the limit."""
    if count > limit:
        raise Refusal(
            f"Cannot read {name}: it has {count:,} {things}, and the limit is {limit:,}.", _SPLIT_IT
        )


def too_deep(line: int, name: str) -> Refusal:
    """Return the error for a list or quote that is nested too deeply."""
    return Refusal(
        f"Line {line} of {name} is nested more than {MAX_LEVELS} levels deep.", "Flatten the list or quote."
    )
