"""Work that a reader might expect and we would pass over: refused if it is a task, else pointed out."""

from collections.abc import Iterator

from ralphterm.errors import Refusal
from ralphterm.patterns import lazy_pattern
from ralphterm.plan.fences import FENCE, Fences, could_close
from ralphterm.plan.labels import read_label
from ralphterm.plan.outline import Outline, Verbatim, enclosing
from ralphterm.plan.rules import Reading
from ralphterm.plan.source import HEADING, Source

_ALMOST_BOX = lazy_pattern(r"[-*+]?\[ ?\](?!\()|[-*+]\[[xX]\]|\[(?: {2,3}| [xX] ?|[xX] |[/>!?✓✔✅])\](?!\()")
_ALMOST_HEADING = lazy_pattern(r"(?i)(?:#{1,6} ?|\*\*)task ?[0-9]")
_MAX_LISTED = 8


def refuse_swallowed_tasks(outline: Outline, reading: Reading, fences: Fences, name: str) -> None:
    kinds = {"task"} | {draft.label.kind for draft in reading.drafts if draft.label.kind}
    boxes_are_tasks = reading.tasks_by == "box" or not reading.drafts
    source = outline.source
    ids = {draft.label.id for draft in reading.drafts}
    for block in outline.verbatim:
        left_open = _is_left_open(source, block, fences)
        # A missing closing line shifts every later pair, and only the last fence is seen to be open.
        if not left_open and (fences.balanced or block.kind != "fence"):
            continue
        for line in block.content:
            body = source.bodies[line]
            label = read_label(body if HEADING.match(body) else "")
            # One `#` and a number is more likely a comment in a script.
            is_heading = label.kind in kinds and (label.kind == "task" or body.startswith("##"))
            is_task = is_heading and (left_open or label.id not in ids)
            if is_task or (boxes_are_tasks and source.has_box(line)):
                raise Refusal(
                    f"The {block.kind} on line {block.line} of {name} is not closed, "
                    f"and hides the task on line {line}.",
                    "Close it." if block.kind == "comment" else "Close it, or make an outer fence longer.",
                )


def _is_left_open(source: Source, block: Verbatim, fences: Fences) -> bool:
    if not block.closed:
        return True
    # A fence that was never closed ends where the next one does, and has that one's opening inside it.
    opening = FENCE.match(source.bodies[block.line]) if block.kind == "fence" else None
    return opening is not None and any(
        line not in fences.inner and could_close(source, line, block.line, opening[0])
        for line in block.content
    )


def reading_notices(outline: Outline, reading: Reading, fences: Fences, taken: set[int]) -> Iterator[str]:
    source = outline.source
    for block in outline.verbatim:
        hidden = [line for line in block.content if source.has_box(line)]
        if hidden and _is_left_open(source, block, fences):
            yield f"The {block.kind} on line {block.line} is not closed, and hides boxes: {listed(hidden)}."
        elif hidden and block.kind in ("indented", "html"):
            where = "indented as code" if block.kind == "indented" else "in HTML with no blank line above"
            yield f"Boxes that are {where} are not work: {listed(hidden)}."
    if nested := [span[0] for span in fences.spans if not fences.inner.isdisjoint(span)]:
        yield f"Fences that hold others of the same length are read as whole examples: {listed(nested)}."
    prose = [line for line in outline.prose if not source.has_box(line)]
    if lines := [line for line in prose if _ALMOST_BOX.match(source.bodies[line])]:
        yield f"Only `- [ ]`, `[x]`, `[-]` and `[~]` are boxes, so these are not: {listed(lines)}."
    html = (line for block in outline.verbatim if block.kind == "html" for line in block.content)
    lines = [line for line in sorted([*prose, *html]) if _ALMOST_HEADING.match(source.lines[line])]
    if lines and reading.tasks_by == "heading":
        yield f"A heading starts with `#` and a space, outside HTML, so these are no tasks: {listed(lines)}."
    if lines := _idle_phases(outline, reading, taken):
        yield f"These headings look like work, but are no tasks and hold none: {listed(lines)}."
    starts = {block.line for block in outline.verbatim if block.kind == "fence"}
    for heading in outline.headings:
        if heading.topic == "checks" and heading.line not in taken:
            section = range(heading.line, heading.stop)
            if any(line in starts or source.bodies[line].startswith("`") for line in section):
                yield (
                    f'Line {heading.line}: "{heading.label.title[:60]}" is not run. '
                    'Only commands under "Validation Commands" are.'
                )


def _idle_phases(outline: Outline, reading: Reading, taken: set[int]) -> list[int]:
    # A checklist of steps often has a heading for each further down, with its details.
    described = {draft.label[:2] for draft in reading.drafts}
    described |= {h.label[:2] for draft in reading.drafts for h in enclosing(draft.section)}
    return [
        heading.line
        for heading in outline.headings
        if heading.label.kind in ("task", "phase")
        and heading.label[:2] not in described
        and taken.isdisjoint(range(heading.line, heading.stop))
    ]


def listed(lines: list[int]) -> str:
    more = f" and {len(lines) - _MAX_LISTED:,} more" if len(lines) > _MAX_LISTED else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_MAX_LISTED]))}{more}"
