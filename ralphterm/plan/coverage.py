"""Refuses a reading that leaves most of what looks like work outside every task."""

import re
from collections.abc import Collection
from functools import cached_property

from ralphterm.errors import Refusal
from ralphterm.plan.boxes import MISTYPED_BOX
from ralphterm.plan.labels import PHASE_WORDS, TASK_WORDS
from ralphterm.plan.outline import Heading, Item, Outline, enclosing
from ralphterm.plan.status import is_marked_done, task_row
from ralphterm.plan.step_lists import is_numbered, looks_like_work, may_be_work
from ralphterm.plan.tasks import FoundTasks
from ralphterm.plan.topics import BESIDE_WORK, NEVER_WORK, asks_for_work
from ralphterm.text import list_lines

_MENTION = re.compile(rf"(?i)\b(?:{TASK_WORDS}|{PHASE_WORDS}) ?#?([0-9]{{1,9}}[a-z]?|[a-z]\b)")
# A section with one of these in its title is the place for all of a plan's phases.
_HOLDS_ALL_WORK = re.compile(
    rf"(?i){TASK_WORDS}|{PHASE_WORDS}|plan|implement|roadmap|phas|order|sequenc|timeline|schedule|strateg|"
    r"approach|roll-?out|execut|migrat|deliver|work|change|solution|develop|priorit|recommend|propos|progress|"
    r"procedure"
)
_NOT_WORK = NEVER_WORK | BESIDE_WORK | {"validation", "legend", "references"}
# One section or two boxes that are left out are pointed out, and not refused.
_FEWEST_SECTIONS = 2
_FEWEST_BOXES = 3


def refuse_left_out_work(
    outline: Outline, found: FoundTasks, used_lines: set[int], name: str, other_ways: str
) -> None:
    """Refuse the reading if it would skip most of the work. `used_lines` are those of tasks and commands."""
    coverage = _Coverage(outline, found, used_lines)
    remedy = f"{other_ways} To run only what was found, use --tasks-by {found.tasks_by or 'heading'}."
    if found.are_beside_work and (lines := coverage.text_outside()):
        raise Refusal(
            f"The only boxes in {name} are a checklist, from line {found.tasks[0].start.line}. "
            f"The work that is described from line {lines[0]} is in no task.",
            remedy,
        )
    if lines := coverage.boxes_outside() or coverage.sections_outside() or coverage.parts_outside():
        raise Refusal(
            f"Most of what looks like work in {name} is in no task, with {found.rule} as a task: "
            f"{list_lines(lines)}.",
            remedy if found.tasks_by else other_ways,
        )


def idle_phases(outline: Outline, found: FoundTasks, used_lines: set[int]) -> list[Heading]:
    """Return the Task and Phase headings that are not tasks, have none under them, and are named by none."""
    idle = [
        heading
        for heading in outline.headings
        if heading.label.kind in ("task", "phase")
        and heading.line not in used_lines
        and used_lines.isdisjoint(range(heading.line, heading.stop))
    ]
    if not idle:
        return []
    # A checklist of steps often has a heading for each further down, with its details.
    described = {each.label[:2] for each in found.tasks}
    described |= {h.label[:2] for each in found.tasks for h in enclosing(each.section)}
    boxes = (each.label.title for each in found.tasks if isinstance(each.start, Item))
    mentioned = {id_.lower() for text in boxes for id_ in _MENTION.findall(text[:300])}
    return [h for h in idle if h.label[:2] not in described and h.label.id.lower() not in mentioned]


class _Coverage:
    """Compares the work in a plan's tasks with that outside. Each result is the lines that are left out."""

    def __init__(self, outline: Outline, found: FoundTasks, used_lines: set[int]) -> None:
        self.outline = outline
        self.source = outline.source
        self.found = found
        self.used_lines = used_lines

    def text_outside(self) -> list[int]:
        """Return what a checklist leaves out. One that asks for work may have a preface."""
        lines: list[int] = []
        code = (block.line for block in self.outline.verbatim if block.kind == "fence")
        for line in sorted({*self.outline.prose, *code} - self.used_lines):
            heading = self.outline.heading_over(line)
            topics = self.outline.topics_at(line)
            is_preface = heading in (None, self.outline.title) or "background" in topics
            if topics.isdisjoint(_NOT_WORK) and not (self._ask_for_work and is_preface):
                lines.append(line)
        return lines

    def boxes_outside(self) -> list[int]:
        """Return the open boxes and rows of tasks that are in no task, if they outnumber the tasks' steps."""
        ids = {each.label.id for each in self.found.tasks}
        labels = {each.label[:2] for each in self.found.tasks if each.label.id}
        boxes = [item for item in self.outline.items if item.step and item.line not in self.used_lines]
        lines = [box.line for box in boxes if box.step and not box.step.done and box.label[:2] not in labels]
        rows = {}
        for line in self.outline.prose.keys() - self.used_lines:
            body = self.source.bodies[line]
            if (row := task_row(body)) and not row[1] and row[0] not in ids:
                rows[row[0]] = line
            elif MISTYPED_BOX.match(body) and not self.source.has_box(line):
                lines.append(line)
        if rows:
            words = {
                word for line in self.used_lines for word in re.findall(r"[\w-]+", self.source.bodies[line])
            }
            lines += [line for id_, line in rows.items() if id_ not in words]
        lines = [line for line in sorted(lines) if self.outline.topics_at(line).isdisjoint(_NOT_WORK)]
        if len(lines) < _FEWEST_BOXES:
            return []
        steps = 0
        for each in self.found.tasks:
            last = each.start.stop if isinstance(each.start, Heading) else each.start.last_line + 1
            written = [box for box in each.boxes if not self.outline.is_added(box)]
            steps += len(written) or self._count_text(range(each.start.line, last))
        return lines if len(lines) > steps else []

    def sections_outside(self) -> list[int]:
        """Return the headings of work that is in no task, if there is more of it than in the tasks."""
        headings = idle_phases(self.outline, self.found, self.used_lines)
        is_the_plans_list = self._are_called_tasks()
        if not is_the_plans_list:
            headings += filter(self._is_idle_section, self.outline.headings)
        headings = [
            heading
            for heading in headings
            if self.outline.topics_at(heading.line).isdisjoint(_NOT_WORK) and not is_marked_done(heading.text)
        ]
        has_steps = any(heading.topic in ("steps", "changes") for heading in headings)
        if len(headings) < _FEWEST_SECTIONS and not has_steps:
            return []
        # However short it is, what the plan itself calls a task weighs as much as a section.
        if is_the_plans_list and len(headings) <= len(self.found.tasks):
            return []
        outside = {line for heading in headings for line in range(heading.line, heading.stop)}
        only_checks = self._is_checklist and not is_the_plans_list
        main = (None, self.outline.title)
        skips_steps = not is_the_plans_list and any(h.topic == "steps" and h.parent in main for h in headings)
        if not (only_checks or skips_steps) and self._count_text(outside) <= self._count_text(
            self.used_lines
        ):
            return []
        return sorted({heading.line for heading in headings})

    def parts_outside(self) -> list[int]:
        """Return the other parts of the work, if the tasks are only the phases or steps of one part."""
        tasks = self.found.tasks
        sections = {each.section for each in tasks}
        if len(sections) != 1 or any(each.label.kind != "phase" for each in tasks):
            return []
        if any(not self.outline.is_added(box) for each in tasks for box in each.boxes):
            return []
        part = tasks[0].section
        above = [h for h in enclosing(part) if h is not self.outline.title]
        if not part or not above or any(h.topic or _HOLDS_ALL_WORK.search(h.text[:200]) for h in above):
            return []
        others = [h for h in self.outline.headings if h.parent is part.parent and h is not part]
        others = [h for h in others if may_be_work(h) and not is_marked_done(h.text)]
        outside = {line for heading in others for line in range(heading.line, heading.stop)}
        is_most = self._count_text(outside) > self._count_text(range(part.line, part.stop))
        if is_most or any(looks_like_work(self.outline, heading) for heading in others):
            return [heading.line for heading in others]
        return []

    def _is_idle_section(self, heading: Heading) -> bool:
        """Return whether this is a section of work, or a list of steps, with no task in it."""
        # Beside most lists of boxes, a section with no number is details or notes.
        if not is_numbered(heading) and heading.topic not in ("steps", "changes") and not self._may_be_checks:
            return False
        if not may_be_work(heading) or not self.used_lines.isdisjoint(range(heading.line, heading.stop)):
            return False
        if "background" in self.outline.topics_at(heading.line):
            return False
        is_step = heading.parent is not None and heading.parent.topic in ("steps", "changes")
        return is_step or heading.topic == "steps" or looks_like_work(self.outline, heading)

    def _are_called_tasks(self) -> bool:
        """Return whether the plan calls most of these its tasks, by their ids or their place."""
        if not self.found.tasks_by:
            return True
        called = 0
        for each in self.found.tasks:
            has_id = bool(each.label.id) if isinstance(each.start, Item) else each.label.kind != "number"
            topics = self.outline.topics_at(each.start.line)
            called += has_id or not topics.isdisjoint({"steps", "progress", "order"})
        return 2 * called > len(self.found.tasks) or (self._is_checklist and self._ask_for_work)

    @cached_property
    def _is_checklist(self) -> bool:
        """Whether all the tasks are under headings that call them a checklist."""
        starts = (self.outline.heading_over(each.start.line) for each in self.found.tasks)
        return all(heading and "checklist" in heading.text[:200].lower() for heading in starts)

    @cached_property
    def _may_be_checks(self) -> bool:
        """Whether the tasks are one section's boxes, of which most ask for no work."""
        sections = {self.outline.heading_over(each.start.line) for each in self.found.tasks}
        return (len(sections) == 1 or self._is_checklist) and not self._ask_for_work

    @cached_property
    def _ask_for_work(self) -> bool:
        """Whether most of the tasks' boxes begin with a verb such as add."""
        boxes = [box for each in self.found.tasks for box in each.boxes]
        return 2 * sum(asks_for_work(box.label.title) for box in boxes) > len(boxes)

    def _count_text(self, lines: Collection[int]) -> int:
        return sum(bool(self.source.bodies[line]) for line in lines)
