"""A rough outline from indentation alone, to refuse an oversized plan without the cost of reading it."""

from itertools import islice

from ralphterm.plan.fences import Fences
from ralphterm.plan.limits import MAX_BOXES, MAX_HEADINGS, MAX_LEVELS, MAX_TASKS, check_count, too_deep
from ralphterm.plan.model import TasksBy
from ralphterm.plan.outline import Item, Outline
from ralphterm.plan.rules import find_tasks
from ralphterm.plan.skeleton import is_bold_heading
from ralphterm.plan.source import HEADING, Source


def refuse_oversized(source: Source, fences: Fences, tasks_by: TasksBy | None, name: str) -> None:
    if source.last <= MAX_TASKS and max(map(len, source.prefixes)) <= MAX_LEVELS:
        return
    lines = _visible_lines(source, fences)
    boxes = sum(map(source.has_box, lines))
    check_count(boxes, MAX_BOXES, "boxes", name)
    headings = sum(bool(HEADING.match(source.lines[line])) for line in lines)
    check_count(headings, MAX_HEADINGS, "headings", name)
    bold = [line for line in lines if source.lines[line].startswith("**")]
    deep = any(len(source.prefixes[line]) > MAX_LEVELS for line in lines)
    if max(boxes, headings) > MAX_TASKS or len(bold) > MAX_HEADINGS or deep:
        drafts = find_tasks(_sketch(source, lines, name), tasks_by, set()).drafts
        check_count(len(drafts), MAX_TASKS, "tasks", name)
        if not drafts:
            # They are slow to tell from other bold lines, so counting stops at the first too many.
            found = islice((line for line in bold if is_bold_heading(source, line)), MAX_HEADINGS + 1)
            check_count(len(list(found)), MAX_HEADINGS, "headings or more", name)


def _visible_lines(source: Source, fences: Fences) -> list[int]:
    fenced = fences.lines()
    lines, in_comment = [], False
    for line, body in enumerate(source.bodies):
        if not body or line in fenced:
            continue
        if in_comment or body.startswith("<!--"):
            in_comment = "-->" not in body
        else:
            lines.append(line)
    return lines


def _sketch(source: Source, lines: list[int], name: str) -> Outline:
    outline = Outline(source)
    open_items: list[tuple[int, Item | None]] = []
    for line in lines:
        prefix = source.prefixes[line]
        if len(prefix) > MAX_LEVELS and len(prefix.replace(">", " > ").split(None, MAX_LEVELS)) > MAX_LEVELS:
            raise too_deep(line, name)
        if found := HEADING.match(source.lines[line]):
            outline.add_heading(line, line, len(found[0]))
            open_items.clear()
        elif source.has_bullet(line):
            indent = source.indent(line)
            while open_items and open_items[-1][0] + 2 > indent:
                open_items.pop()
            box = open_items[-1][1] if open_items else None
            open_items.append((indent, outline.add_item(line, box) if source.has_box(line) else box))
            if len(open_items) > MAX_LEVELS:
                raise too_deep(line, name)
    return outline
