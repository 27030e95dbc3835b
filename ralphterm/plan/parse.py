"""Turns a plan's text into a Plan."""

from bisect import bisect_right

from ralphterm.errors import Refusal
from ralphterm.plan import limits
from ralphterm.plan.checkpoints import leads_with_risky_verb
from ralphterm.plan.criteria import read_criteria
from ralphterm.plan.dependencies import Placement, direct_dependencies
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.labels import flags, unique_ids
from ralphterm.plan.markdown import read_outline
from ralphterm.plan.model import Plan, Task, TasksBy
from ralphterm.plan.notices import listed, reading_notices, refuse_swallowed_tasks
from ralphterm.plan.outline import Heading, Item, Outline
from ralphterm.plan.references import References
from ralphterm.plan.rules import Draft, find_tasks
from ralphterm.plan.skeleton import is_bold_heading
from ralphterm.plan.sketch import refuse_oversized
from ralphterm.plan.source import Source, count_lines
from ralphterm.plan.validation import read_validation


def parse_plan(text: str, tasks_by: TasksBy | None = None, name: str = "the plan") -> Plan:
    limits.check_size(len(text.encode(errors="replace")), name)
    limits.check_count(count_lines(text), limits.MAX_LINES, "lines", name)
    source = Source(text)
    fences = pair_fences(source)
    refuse_oversized(source, fences, tasks_by, name)
    outline = read_outline(source, fences, name)
    validation = read_validation(outline, name)
    reading = find_tasks(outline, tasks_by, validation.lines)
    if not reading.drafts and any(is_bold_heading(source, line) for line in outline.prose):
        outline = read_outline(source, fences, name, bold_headings=True)
        validation = read_validation(outline, name)
        reading = find_tasks(outline, tasks_by, validation.lines)._replace(
            rule="each bold Task or Phase line"
        )
    refuse_swallowed_tasks(outline, reading, fences, name)
    limits.check_count(len(reading.drafts), limits.MAX_TASKS, "tasks", name)
    if not reading.drafts:
        raise _no_tasks(outline, tasks_by, name)

    tasks = _tasks(outline, reading.drafts, name)
    taken = validation.lines.union(*(range(task.line, task.last_line + 1) for task in tasks))
    owned = validation.lines | {step.line for task in tasks for step in task.steps}
    steps = [item.step for item in outline.items if item.step]
    notices = [*reading_notices(outline, reading, fences, taken), *validation.notices]
    if repeats := [
        t.line for t, d in zip(tasks, reading.drafts, strict=True) if d.label.id not in ("", t.id)
    ]:
        notices.append(f"Tasks that repeat an earlier id get a suffix such as -2: {listed(repeats)}.")
    return Plan(
        text=text,
        tasks=tasks,
        validation_commands=tuple(validation.commands),
        criteria=tuple(read_criteria(outline, taken)),
        unowned_boxes=tuple(step.line for step in steps if not step.done and step.line not in owned),
        notices=tuple(notices),
        tasks_by=reading.tasks_by,
        rule=reading.rule,
    )


def _tasks(outline: Outline, drafts: list[Draft], name: str) -> tuple[Task, ...]:
    source = outline.source
    ids = unique_ids([draft.label.id for draft in drafts])
    extents = _extents(outline, drafts)
    references = References(outline, drafts, ids, name)
    placements = []
    for position, draft in enumerate(drafts):
        stated = references.stated(position, extents[position])
        section = draft.section.line if draft.section else 0
        group = section if "p" in flags(source.bodies[draft.start.line]) else None
        named = {ids[other]: line for other, line in stated.lines.items()}
        placements.append(Placement(ids[position], group, stated.explicit, named))
    dependencies = direct_dependencies(placements, name)

    tasks = []
    for draft, id_, lines in zip(drafts, ids, extents, strict=True):
        start = draft.start
        steps = [*start.steps] if isinstance(start, Heading) else []
        steps += [box.step for box in draft.boxes if box.step]
        marked = [source.bodies[start.line], *map(outline.item_text, draft.boxes)]
        is_marked = any("checkpoint" in flags(text) for text in marked)
        to_do = [draft.label.title, *(step.text for step in steps if not step.done)]
        task = Task(
            id=id_,
            title=draft.label.title or f"Task {id_}",
            line=start.line,
            pending=not steps or not all(step.done for step in steps),
            depends_on=dependencies[id_],
            checkpoint=is_marked or any(map(leads_with_risky_verb, to_do)),
            is_marked=is_marked,
            text=source.text[source.starts[start.line] : source.end_of(lines[-1])],
            steps=tuple(steps),
            last_line=lines[-1],
            heading_end=source.end_of(start.last_line if isinstance(start, Heading) else start.line),
        )
        tasks.append(task)
    return tuple(tasks)


def _extents(outline: Outline, drafts: list[Draft]) -> list[range]:
    """Each task's lines. A box task also takes the notes below it, which are often not indented."""
    source = outline.source
    breaks = [heading.line for heading in outline.headings]
    breaks += [line for line, text in enumerate(source.lines) if text == "---" and not source.lines[line - 1]]
    breaks = [*sorted(breaks), source.last + 1]
    stops = [*(draft.start.line for draft in drafts[1:]), source.last + 1]
    extents = []
    for draft, stop in zip(drafts, stops, strict=True):
        if isinstance(draft.start, Item):
            own = max(box.last_line for box in draft.boxes)
            stop = min(stop, breaks[bisect_right(breaks, min(own, source.last))])
        else:
            stop = min(stop, draft.start.stop)
        while stop - 1 > draft.start.line and source.lines[stop - 1].strip() in ("", "---"):
            stop -= 1
        extents.append(range(draft.start.line, max(stop, draft.start.line + 1)))
    return extents


def _no_tasks(outline: Outline, tasks_by: TasksBy | None, name: str) -> Refusal:
    remedy = "Write each task as a `### Task 1: Title` heading or as a `- [ ] Title` box."
    if not outline.source.text.strip("\ufeff \t\r\n"):
        return Refusal(f"There are no tasks in {name}: it is empty.", remedy)
    others: tuple[TasksBy, ...] = ("box", "heading")
    for other in others:
        if other != tasks_by and (drafts := find_tasks(outline, other, set()).drafts):
            remedy = (
                f"To take each {other} as a task, from line {drafts[0].start.line}, use --tasks-by {other}."
            )
            break
    return Refusal(f"There are no tasks in {name}.", remedy)
