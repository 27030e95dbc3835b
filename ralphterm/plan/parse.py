"""Turns a plan's text into a Plan."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.plan.boxes import ADDED_LINE, ADDED_STEP
from ralphterm.plan.checkpoints import is_risky
from ralphterm.plan.checks import read_checks
from ralphterm.plan.coverage import refuse_left_out_work
from ralphterm.plan.criteria import read_criteria
from ralphterm.plan.dependencies import DependencyReader, TaskOrder, direct_dependencies
from ralphterm.plan.done_tasks import DoneMarks
from ralphterm.plan.fences import Fences, pair_fences
from ralphterm.plan.labels import flags, unique_ids
from ralphterm.plan.load import read_text
from ralphterm.plan.manual_steps import read_manual_steps
from ralphterm.plan.markdown import is_bold_heading, read_outline, refuse_oversized
from ralphterm.plan.model import (
    MAX_LINES,
    MAX_TASKS,
    Plan,
    Source,
    Step,
    Task,
    TasksBy,
    check_count,
    check_size,
    count_lines,
)
from ralphterm.plan.notices import (
    calls_itself_done,
    check_notices,
    left_out_steps,
    reading_notices,
    refuse_colour_codes,
    refuse_hidden_tasks,
    status_notices,
    step_notices,
)
from ralphterm.plan.other_formats import import_command, refuse_json, refuse_tasks_kept_elsewhere
from ralphterm.plan.outline import Heading, Item, Outline
from ralphterm.plan.tasks import FoundTask, FoundTasks, find_tasks
from ralphterm.plan.validation import Validation, read_validation
from ralphterm.plan.whole_file import was_run_as_one_task, whole_file_task
from ralphterm.text import list_lines

_WRITE_TASKS = "Write each task as a `### Task 1: Title` heading or as a `- [ ] Title` box."


def read_plan(path: Path, tasks_by: TasksBy | None = None, name: str | None = None) -> Plan:
    """Read and parse a plan file. Errors call it by `name`, or else by its path."""
    name = name or str(path)
    return parse_plan(read_text(path, name), tasks_by, name)


def parse_plan(text: str, tasks_by: TasksBy | None = None, name: str = "the plan") -> Plan:
    """Parse a plan, or refuse one that cannot be run. Errors call it by `name`.

    Without `tasks_by`, the plan's structure decides what its tasks are.
    """
    check_size(len(text.encode(errors="replace")), name)
    refuse_json(text, name)
    check_count(count_lines(text), MAX_LINES, "lines", name)
    if not text.strip("\ufeff \t\r\n"):
        raise Refusal(f"There are no tasks in {name}: it is empty.", _WRITE_TASKS)
    source = Source(text)
    fences = pair_fences(source)
    refuse_oversized(source, fences, None if tasks_by == "file" else tasks_by, name)
    outline = read_outline(source, fences, name)
    if tasks_by == "file" or (not tasks_by and was_run_as_one_task(source)):
        return _as_one_task(outline, fences, name)
    return _as_tasks(outline, fences, tasks_by, name)


def _as_tasks(outline: Outline, fences: Fences, tasks_by: TasksBy | None, name: str) -> Plan:
    outline, validation, found = _find(outline, fences, tasks_by, name)
    refuse_colour_codes(outline, name)
    refuse_hidden_tasks(outline, found, fences, name)
    check_count(len(found.tasks), MAX_TASKS, "tasks", name)
    tasks, order_notices = _tasks(outline, found, name)
    refuse_tasks_kept_elsewhere(outline, tasks, tasks_by, name)
    if not tasks:
        raise _no_tasks(outline, tasks_by, name)
    used_lines = validation.lines.union(*(range(task.line, task.last_line + 1) for task in tasks))
    if not tasks_by:
        refuse_left_out_work(outline, found, used_lines, name, _other_ways(name))

    notices = [*reading_notices(outline, found, fences, used_lines), *validation.notices, *order_notices]
    left_out = left_out_steps(outline, tasks, used_lines)
    notices += step_notices(left_out)
    pairs = zip(tasks, found.tasks, strict=True)
    if repeats := [task.line for task, each in pairs if each.label.id not in ("", task.id)]:
        notices.append(f"Tasks that repeat an earlier id get a suffix such as -2: {list_lines(repeats)}.")
    plan = Plan(outline.source.text, tasks, (), (), (), tuple(notices), found.tasks_by, found.rule)
    if left_out and not calls_itself_done(outline, used_lines):
        plan = plan._replace(next_steps=tuple(item.line for item in left_out))
    return _with_sections(plan, outline, validation, used_lines)


def _as_one_task(outline: Outline, fences: Fences, name: str) -> Plan:
    validation = read_validation(outline, name)
    try:
        usual_tasks = _as_tasks(outline, fences, None, name).tasks
    except Refusal:
        usual_tasks = ()
    is_finished = bool(usual_tasks) and not any(task.pending for task in usual_tasks)
    task = whole_file_task(outline, validation.lines, is_finished, name)
    if task.pending:
        refuse_tasks_kept_elsewhere(outline, (), "file", name)
    if any(each.pending and each.checkpoint for each in usual_tasks):
        task = task._replace(checkpoint=True)
    notices = tuple(validation.notices)
    if is_finished and task.line_to_add:
        notices += ("The file counts as done, since every task that can be read in it is done.",)
    plan = Plan(outline.source.text, (task,), (), (), (), notices, "file", "the whole file")
    return _with_sections(plan, outline, validation, validation.lines)


def _find(
    outline: Outline, fences: Fences, tasks_by: TasksBy | None, name: str
) -> tuple[Outline, Validation, FoundTasks]:
    """Find the tasks. If there are none that are certain, read the plan again with bold lines as headings."""
    source = outline.source
    validation = read_validation(outline, name)
    found = find_tasks(outline, tasks_by, validation.lines)
    is_certain = found.tasks and not (found.are_steps or found.are_beside_work)
    if is_certain or not any(is_bold_heading(source, line) for line in outline.prose):
        return outline, validation, found
    bold_outline = read_outline(source, fences, name, bold_headings=True)
    bold_validation = read_validation(bold_outline, name)
    bold = find_tasks(bold_outline, tasks_by, bold_validation.lines)
    if not any(is_bold_heading(source, each.start.line) for each in bold.tasks):
        return outline, validation, found
    return bold_outline, bold_validation, bold._replace(rule="each bold Task or Phase line")


def _with_sections(plan: Plan, outline: Outline, validation: Validation, used_lines: set[int]) -> Plan:
    """Return the plan with its commands, criteria and checks, and the open boxes that are in no task."""
    criteria = read_criteria(outline, used_lines)
    owners = () if plan.tasks_by == "file" else plan.tasks
    checks = read_checks(outline, owners, validation.sections | criteria.sections)
    owned = validation.lines | {step.line for task in plan.tasks for step in task.steps}
    steps = [item.step for item in outline.items if item.step]
    plan = plan._replace(
        tasks=tuple(
            task._replace(checks=tuple(own)) if (own := checks.of_task.get(task.id)) else task
            for task in plan.tasks
        ),
        validation_commands=tuple(validation.commands),
        criteria=tuple(criteria.texts),
        checks=tuple(checks.of_plan),
        unowned_boxes=tuple(step.line for step in steps if not step.done and step.line not in owned),
    )
    return plan._replace(notices=(*plan.notices, *status_notices(outline, plan), *check_notices(plan)))


def _tasks(outline: Outline, found: FoundTasks, name: str) -> tuple[tuple[Task, ...], list[str]]:
    """Return the tasks with their ids, steps and dependencies, and notices about their order."""
    source = outline.source
    found_tasks = found.tasks
    ids = unique_ids([each.label.id for each in found_tasks])
    extents = _extents(outline, found_tasks)
    done_marks = DoneMarks(outline, found_tasks)
    reader = DependencyReader(outline, found_tasks, ids, name)
    orders = []
    for position, each in enumerate(found_tasks):
        written = reader.read(position, extents[position])
        section = each.section.line if each.section else 0
        group = section if "p" in flags(source.bodies[each.start.line]) else None
        named = {ids[other]: line for other, line in written.lines.items()}
        orders.append(TaskOrder(ids[position], group, written.explicit, named))
    dependencies = direct_dependencies(orders, name)

    tasks = []
    for each, id_, lines, order in zip(found_tasks, ids, extents, orders, strict=True):
        start = each.start
        steps = [*start.steps] if isinstance(start, Heading) else []
        # The box that ralphterm added below a heading may also have been read as a list item.
        steps = list(dict.fromkeys([*steps, *(box.step for box in each.boxes if box.step)]))
        marked = [source.bodies[start.line], *map(outline.item_text, each.boxes)]
        is_marked = any("checkpoint" in flags(text) for text in marked)
        has_done_status = all(step.text == ADDED_STEP for step in steps) and done_marks.says_done(each, lines)
        task = Task(
            id=id_,
            title=each.label.title or f"Task {id_}",
            line=start.line,
            pending=not all(step.done for step in steps) if steps else not has_done_status,
            depends_on=dependencies[id_],
            checkpoint=is_marked or any(map(is_risky, _what_it_asks(outline, each, steps, lines))),
            is_marked=is_marked,
            text=source.text[source.starts[start.line] : source.end_of(lines[-1])],
            steps=tuple(steps),
            last_line=lines[-1],
            heading_end=source.end_of(_last_title_line(start)),
            has_written_order=order.explicit or bool(order.named) or order.group is not None,
            line_to_add="" if steps else _margin_below(source, start) + ADDED_LINE,
            has_done_status=has_done_status,
        )
        tasks.append(read_manual_steps(task))
    notices = []
    if lines_left := reader.unknown_lines:
        notices.append(
            f"These name an id that no task has, so their tasks wait for all above: {list_lines(lines_left)}."
        )
    return tuple(tasks), notices


def _what_it_asks(outline: Outline, task: FoundTask, steps: list[Step], lines: range) -> Iterator[str]:
    """Yield the task's title and open steps. Where its author wrote no box, its list items are its steps."""
    yield task.label.title
    yield from (step.text for step in steps if not step.done)
    yield from (
        outline.item_text(b) for b in task.boxes if b.text_end > b.line and b.step and not b.step.done
    )
    if all(step.text == ADDED_STEP for step in steps):
        is_described = False
        for line in filter(outline.prose.__contains__, lines):
            item = outline.prose[line]
            if not item:
                # "Allow users to:" introduces a list of features.
                is_described = outline.source.bodies[line].endswith((" to:", " can:"))
            elif (
                item.line == line
                and not is_described
                and outline.nearest_topic(line) in ("", "steps", "changes")
            ):
                yield outline.item_text(item)


def _last_title_line(start: Heading | Item) -> int:
    if isinstance(start, Heading):
        return start.last_line
    return start.line if start.step else start.text_end


def _margin_below(source: Source, start: Heading | Item) -> str:
    """Return the indentation of a box that is added to the task: in an item, that of its nested list."""
    if isinstance(start, Heading):
        return ""
    below = start.text_end + 1
    if below <= start.last_line and source.has_bullet(below):
        return source.lines[below][: -len(source.lines[below].lstrip())]
    return " " * source.indent(start.line)


def _extents(outline: Outline, found_tasks: list[FoundTask]) -> list[range]:
    """Return each task's lines. An item also takes the notes below it, which are often not indented."""
    source = outline.source
    breaks = [*outline.breaks]
    if items := [each.start for each in found_tasks if isinstance(each.start, Item)]:
        are_boxes = all(item.step for item in items)
        captions = (each for each in outline.captions if not source.prefixes[each.line])
        breaks += [each.line for each in captions if (each.topic == "next" if are_boxes else each.ends_steps)]
    breaks.sort()
    stops = [*(each.start.line for each in found_tasks[1:]), source.last + 1]
    extents = []
    for each, stop in zip(found_tasks, stops, strict=False):
        if isinstance(each.start, Item):
            own = max(item.last_line for item in (each.start, *each.boxes))
            stop = min(stop, breaks[bisect_right(breaks, min(own, source.last))])
        else:
            stop = min(stop, each.start.stop)
        while stop - 1 > each.start.line and source.lines[stop - 1].strip() in ("", "---"):
            stop -= 1
        extents.append(range(each.start.line, max(stop, each.start.line + 1)))
    return extents


def _other_ways(name: str) -> str:
    return f"Run the whole file as one task with --tasks-by file, or split it with {import_command(name)}."


def _no_tasks(outline: Outline, tasks_by: TasksBy | None, name: str) -> Refusal:
    """Return the error for a plan without tasks, with each --tasks-by value that would find some."""
    remedy = _WRITE_TASKS
    others: tuple[TasksBy, ...] = ("box", "heading")
    for other in others:
        if other != tasks_by and (found_tasks := find_tasks(outline, other, set()).tasks):
            line = found_tasks[0].start.line
            remedy = f"To take each {other} as a task, from line {line}, use --tasks-by {other}."
            break
    return Refusal(f"There are no tasks in {name}.", f"{_other_ways(name)} {remedy}")
