"""Decides which headings, boxes or list items are a plan's tasks. The first rule that applies wins."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ralphterm.plan.labels import TASK_WORDS, Label
from ralphterm.plan.model import TasksBy
from ralphterm.plan.outline import Heading, Item, Outline, enclosing, outermost, parents
from ralphterm.plan.phases import is_deferred, peers, phases_without_tasks, series_of
from ralphterm.plan.step_lists import (
    find_steps,
    has_number,
    looks_like_work,
    may_be_work,
    next_steps,
    steps_around,
    steps_in_detail,
)
from ralphterm.plan.topics import BESIDE_WORK, NEVER_WORK, is_done_list

_TASK_CODE = re.compile(r"T-?[0-9]")
_CALLED_A_TASK = re.compile(rf"(?i)\W{{0,3}}(?:{TASK_WORDS})\W{{0,3}}:")
_ONLY_A_STATUS = re.compile(r"(?i)\W*(?:not |in.progress|to.?do|done|complete|pending|open|blocked|skip)")
_SUB_NUMBER = re.compile(r"\.[0-9]")


@dataclass(eq=False, repr=False)
class FoundTask:
    """A task's heading or list item and its steps, before it has an id or dependencies."""

    start: Heading | Item
    boxes: list[Item]
    # The heading that it stands under.
    section: Heading | None

    @property
    def label(self) -> Label:
        """The task's label. A phase that is one task gets an id such as phase-2, which no Task 2 has."""
        label = self.start.label
        return label._replace(kind="task", id=f"phase-{label.id}") if self.start is self.section else label


class FoundTasks(NamedTuple):
    """A plan's tasks, and the rule that found them."""

    tasks_by: TasksBy | None
    rule: str
    tasks: list[FoundTask]
    # Whether they are list items or sections with no box, which only their place makes tasks.
    are_steps: bool = False
    # Whether they are boxes under Testing, Prerequisites or the like, for want of anything else.
    are_beside_work: bool = False


def find_tasks(outline: Outline, tasks_by: TasksBy | None, command_lines: set[int]) -> FoundTasks:
    """Return the plan's tasks. A box on one of the `command_lines` is validation, and not work."""
    boxes = boxes_that_count(outline, command_lines)
    ignored = {heading for heading in outline.headings if _is_outside_work(heading)}
    found = _by_first_rule(outline, tasks_by, ignored, boxes)
    if tasks_by == "box" or found.are_beside_work:
        return found
    return _without_deferred_phases(_with_other_phases(outline, found, ignored, boxes))


def _by_first_rule(
    outline: Outline, tasks_by: TasksBy | None, ignored: set[Heading], boxes: list[Item]
) -> FoundTasks:
    # Those that ralphterm added must not change how the plan is read.
    written = [box for box in boxes if not outline.is_added(box)]
    work = [box for box in written if box.heading not in ignored]
    if tasks_by == "box":
        return _by_box(work or written)
    if headings := _task_headings(outline, ignored, work):
        return _by_heading("each Task heading", headings, boxes)
    if not tasks_by and (starts := _partly_boxed_steps(outline, work)):
        return _by_step(outline, starts, boxes)
    if not all(_is_beside_work(outline, box) for box in work):
        return _from_boxes(outline, tasks_by, ignored, work, boxes)
    if found := _without_boxes(outline, tasks_by, ignored, bool(work), boxes):
        return found
    return _from_boxes(outline, tasks_by, ignored, work, boxes)._replace(are_beside_work=bool(work))


def _with_other_phases(
    outline: Outline, found: FoundTasks, ignored: set[Heading], boxes: list[Item]
) -> FoundTasks:
    """Add a task for each phase that has none, beside phases that have some."""
    starts = {task.start for task in found.tasks}
    sections = {task.section for task in found.tasks if task.section}
    phases = [h for h in phases_without_tasks(outline, sections, ignored) if starts.isdisjoint(enclosing(h))]
    if not phases:
        return found
    owned = {task.start: task.boxes for task in _tasks_of_headings(phases, boxes)}
    added = [FoundTask(phase, owned.get(phase, []), phase) for phase in phases]
    tasks = sorted([*found.tasks, *added], key=lambda task: task.start.line)
    return found._replace(tasks=tasks, rule=f"{found.rule} and each phase without one")


def _without_deferred_phases(found: FoundTasks) -> FoundTasks:
    """Leave out the phases that have no box and are deferred."""
    tasks = [
        task
        for task in found.tasks
        if task.boxes or not (isinstance(task.start, Heading) and is_deferred(task.start))
    ]
    return found._replace(tasks=tasks)


def boxes_that_count(outline: Outline, command_lines: set[int]) -> list[Item]:
    """Return the items with a box, apart from validation commands, legends and references such as `[1]`."""

    def counts(item: Item) -> bool:
        topic = outline.nearest_topic(item.line)
        if topic == "legend":
            return not _ONLY_A_STATUS.match(item.text)
        return not (topic == "references" and item.step and item.step.mark.isdigit())

    return [item for item in outline.items if item.step and item.line not in command_lines and counts(item)]


def _partly_boxed_steps(outline: Outline, work: list[Item]) -> list[Heading | Item]:
    """Return the plan's steps, if only some of them have boxes. A box outside their list is one more step.

    Boxes under Done or the like are a record, beside which the steps are what is left.
    """
    boxes = [box for box in work if not _is_beside_work(outline, box)]
    if not boxes:
        return []
    starts = find_steps(outline)
    if not starts and all(map(_is_on_record, boxes)):
        starts = next_steps(outline)
    if not starts and not _is_in_a_phase(outline, boxes[0]):
        starts = steps_around(outline, boxes[0])
    known = set(starts)
    holders = {_nearest(box.heading, known.__contains__) or outermost(box) for box in boxes}
    others = [item for item in holders - known if isinstance(item, Item) and not _is_on_record(item)]
    if any(_is_in_a_phase(outline, item) for item in others):
        return []
    if holders.isdisjoint(known):
        return [] if others else starts
    bare = [start for start in starts if start not in holders]
    if all(isinstance(start, Item) for start in starts):
        # Beside boxes that have ids, a bullet with none is a note.
        is_step = _mostly_unnamed(boxes) or any(s.label.id or has_number(outline, s) for s in bare)
        return [*starts, *others] if bare and is_step else []
    if others or not all(isinstance(s, Heading) and s.parent and s.parent.topic == "steps" for s in starts):
        return []
    if 2 * len(bare) >= len(starts):
        return starts if _mostly_unnamed(boxes) else []
    # Numbered sections of which most have boxes are found by their numbers.
    is_work = any(isinstance(s, Heading) and not s.label.kind and looks_like_work(outline, s) for s in bare)
    return starts if is_work and _mostly_unnamed(boxes) else []


def _is_on_record(item: Item) -> bool:
    """Return whether the item is under Done, Completed or the like."""
    return any(is_done_list(heading.label.title) for heading in enclosing(item.heading))


def _is_in_a_phase(outline: Outline, item: Item) -> bool:
    """Return whether the item is under a numbered or Phase heading, other than the title."""
    return any(heading.label.kind and heading is not outline.title for heading in enclosing(item.heading))


def _without_boxes(
    outline: Outline, tasks_by: TasksBy | None, ignored: set[Heading], has_checklist: bool, boxes: list[Item]
) -> FoundTasks | None:
    """Return the tasks of a plan whose boxes, if it has any, are not its work."""
    title = outline.title
    headings = [h for h in outline.headings if h not in ignored and h is not title]
    if has_checklist:
        headings = [h for h in headings if outline.topics_at(h.line).isdisjoint(BESIDE_WORK)]
    if phases := [h for h in headings if h.label.kind == "phase"]:
        if detailed := steps_in_detail(outline, phases):
            return _by_step(outline, detailed, boxes)
        return _by_heading("each innermost Phase or Step heading", phases, boxes)
    if tickets := [h for h in headings if _TASK_CODE.match(h.label.id)]:
        return _by_heading("each heading with a task's id", tickets, boxes)
    is_named = title is not None and (title.label.kind == "phase" or bool(_TASK_CODE.match(title.label.id)))
    # A title that has a box has been run as the task, and stays it.
    is_decided = (is_named and title and title.steps) or (tasks_by and not has_checklist and not is_named)
    starts = [] if is_decided else find_steps(outline)
    if starts and (not tasks_by or all(isinstance(start, Heading) for start in starts)):
        return _by_step(outline, starts, boxes)
    return _by_heading("its title", [title], boxes) if title and is_named else None


def _from_boxes(
    outline: Outline, tasks_by: TasksBy | None, ignored: set[Heading], work: list[Item], boxes: list[Item]
) -> FoundTasks:
    """Return the tasks of a plan whose work is its boxes: the headings over them, or the boxes themselves."""
    title = None if tasks_by else outline.title
    numbered = [_nearest(box.heading, lambda h: bool(h.label.kind) and h is not title) for box in work]
    holders = {heading for heading in numbered if heading}
    # "4. Tasks" is where the tasks are, and not one of them.
    is_list = len(holders) == 1 and all(heading.topic in ("steps", "progress") for heading in holders)
    if 2 * sum(map(bool, numbered)) > len(work) and (tasks_by or (_mostly_unnamed(work) and not is_list)):
        series = sorted([*holders, *peers(outline, holders, ignored)], key=lambda heading: heading.line)
        return _by_heading("each numbered or Phase heading", series, boxes)
    if not tasks_by:
        return _by_box(work)
    if holders := {box.heading for box in work if box.heading}:
        return _by_heading("each heading with boxes", [h for h in outline.headings if h in holders], boxes)
    headings = [h for h in outline.headings if h.label.kind and h not in ignored]
    return _by_heading("each innermost numbered heading", headings, boxes)


def _is_outside_work(heading: Heading) -> bool:
    """Return whether the heading is in a section of criteria, future work or a final checklist."""
    # The title of the whole plan may well begin with "Future".
    return any(h.topic in NEVER_WORK and (h.parent or h.level > 1 or h.line > 3) for h in enclosing(heading))


def _is_beside_work(outline: Outline, box: Item) -> bool:
    """Return whether the box is under Testing, Prerequisites or the like, and that is part of no phase."""
    in_numbered_section = False
    for heading in reversed([h for h in enclosing(box.heading) if h is not outline.title]):
        if heading.topic in BESIDE_WORK:
            return bool(heading.label.kind) or not in_numbered_section
        if heading.label.kind in ("task", "phase"):
            return False
        in_numbered_section |= heading.label.kind == "number"
    caption = outline.caption_over(box.line)
    return not in_numbered_section and caption is not None and caption.topic in BESIDE_WORK | NEVER_WORK


def _nearest(heading: Heading | None, wanted: Callable[[Heading], bool]) -> Heading | None:
    return next(filter(wanted, enclosing(heading)), None)


def _task_headings(outline: Outline, ignored: set[Heading], work: list[Item]) -> list[Heading]:
    """Return the headings that call themselves a task, or else those that begin with a box."""

    def is_part_of_itself(heading: Heading) -> bool:
        return any(h.label[:2] == heading.label[:2] for h in enclosing(heading.parent))

    named = [h for h in outline.headings if h.label.kind == "task" and not is_part_of_itself(h)]
    if named == [outline.title] and any("progress" in outline.topics_at(box.line) for box in work):
        named = []  # The title of an ExecPlan, whose tasks are under Progress.
    with_boxes = {h for heading in {box.heading for box in work} for h in enclosing(heading)}
    certain = {h for h in named if not h.label.loose or h in with_boxes}
    certain_ids = {heading.label.id for heading in certain}
    # "Task 2 notes" is no task if there is a task 2 already, or if all the work is elsewhere.
    if named and (certain or not work):
        return [h for h in named if h in certain or h.label.id not in certain_ids]
    headings = [h for h in outline.headings if h not in ignored]
    boxed = {h for h in headings if h.steps and h.steps[0].line == h.line}
    # Where only some of a series have been given a box, the others are tasks too.
    series = {series_of(h) for h in boxed if h.label.kind or (h.parent and h.parent.topic == "steps")}
    return [h for h in headings if h in boxed or (series_of(h) in series and may_be_work(h))]


def _mostly_unnamed(boxes: list[Item]) -> bool:
    """Return whether at most half of the outermost boxes have an id, or begin with "Task:"."""
    outer = [box for box in boxes if not any(parent.step for parent in parents(box))]
    return 2 * sum(bool(box.label.id or _CALLED_A_TASK.match(box.text)) for box in outer) <= len(outer)


def _by_heading(rule: str, headings: list[Heading], boxes: list[Item]) -> FoundTasks:
    return FoundTasks("heading", rule, _tasks_of_headings(headings, boxes))


def _by_step(outline: Outline, starts: list[Heading | Item], boxes: list[Item]) -> FoundTasks:
    """Take each of these headings and list items for a task. An item owns the boxes in it."""
    headings = [start for start in starts if isinstance(start, Heading)]
    tasks = _tasks_of_headings(headings, boxes)
    added = {box.line: box for box in boxes if outline.is_added(box)}
    written: dict[Item, list[Item]] = {}
    for box in boxes:
        if box.line not in added:
            written.setdefault(outermost(box), []).append(box)
    for item in (start for start in starts if isinstance(start, Item)):
        # A formatter may have put a blank line above it.
        own = [added[line] for line in (item.text_end + 1, item.text_end + 2) if line in added]
        is_of_next_item = own and own[0].line > item.text_end + 1 and outline.source.bodies[item.text_end + 1]
        own = [*written.get(item, []), *([] if is_of_next_item else own[:1])]
        tasks.append(FoundTask(item, own, item.heading))
    tasks.sort(key=lambda task: task.start.line)
    rule = "each section of work" if len(headings) == len(starts) else "each item in the list of steps"
    return FoundTasks(None, rule, tasks, are_steps=True)


def _tasks_of_headings(headings: list[Heading], boxes: list[Item]) -> list[FoundTask]:
    tasks = {heading: FoundTask(heading, [], heading.parent) for heading in headings}
    for box in boxes:
        owner = _nearest(box.heading, lambda h: h in tasks or h.topic == "later")
        if owner in tasks:
            tasks[owner].boxes.append(box)
    # A heading that only groups other tasks is none itself.
    groups = {outer for heading in headings for outer in enclosing(heading.parent)}
    return [task for heading, task in tasks.items() if task.boxes or heading not in groups]


def _by_box(boxes: list[Item]) -> FoundTasks:
    """Take each outermost box for a task, with the boxes nested or numbered under it."""
    tasks: list[FoundTask] = []
    owners: dict[Item, FoundTask] = {}
    for box in boxes:
        owner = next((owners[parent] for parent in parents(box) if parent in owners), None)
        if not owner and tasks and _is_numbered_under(box, tasks[-1]):
            owner = tasks[-1]
        if not owner:
            owner = FoundTask(box, [], box.heading)
            tasks.append(owner)
        owner.boxes.append(box)
        owners[box] = owner
    return FoundTasks("box", "each outermost box", tasks)


def _is_numbered_under(box: Item, task: FoundTask) -> bool:
    """Return whether the box is numbered under the task, as 2.1 is under 2."""
    # Labels are slow to read, and most boxes have no such number.
    may_be = box.step and _SUB_NUMBER.search(box.step.text)
    return bool(may_be and task.label.id and box.label.id.startswith(f"{task.label.id}."))
