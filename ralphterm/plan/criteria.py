"""The plan's acceptance criteria. Those inside a task are that task's own business."""

from ralphterm.plan.inline import plain
from ralphterm.plan.outline import Item, Outline, parents


def read_criteria(outline: Outline, taken: set[int]) -> list[str]:
    """`taken` holds the lines of tasks and of validation commands."""
    criteria: list[str] = []
    reached = 0
    for heading in outline.headings:
        if heading.topic == "criteria" and heading.line >= reached and heading.line not in taken:
            reached = heading.stop
            section = range(heading.last_line + 1, heading.stop)
            lines = [line for line in section if line in outline.prose and line not in taken]
            criteria += _from_items(outline, lines) or _from_prose(outline, lines)
    return [text for criterion in criteria if (text := plain(criterion))]


def _from_items(outline: Outline, lines: list[int]) -> list[str]:
    """One criterion for each outermost item, with the items under it."""
    texts: dict[Item, list[str]] = {}
    for line in lines:
        if (item := outline.prose[line]) and item.line == line:
            outermost = [item, *parents(item)][-1]
            texts.setdefault(outermost, []).append(outline.item_text(item))
    return [f"{first} ({'; '.join(nested)})" if nested else first for first, *nested in texts.values()]


def _from_prose(outline: Outline, lines: list[int]) -> list[str]:
    """One criterion for each paragraph or table row."""
    paragraphs: list[list[str]] = []
    for line in lines:
        body = outline.source.bodies[line]
        if body.startswith("|"):
            if body.strip("|-: "):
                paragraphs.append([" | ".join(cell.strip() for cell in body.strip("|").split("|"))])
            else:
                del paragraphs[-1:]  # The row above the rule names the columns.
        elif paragraphs and line - 1 in outline.prose:
            paragraphs[-1].append(body)
        else:
            paragraphs.append([body])
    return [" ".join(paragraph) for paragraph in paragraphs]
