"""Fences as their authors pair them.

Plans quote Markdown files, and often put a fence inside another of the same length. CommonMark ends the
outer one early, which exposes the example and hides the real steps and tasks that follow it.
"""

from typing import NamedTuple

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.source import Source

FENCE = lazy_pattern(r"(`{3,}(?=[^`]*$)|~{3,})")


class Fences(NamedTuple):
    # From each outermost opening line to its closing line.
    spans: list[range]
    # The lines that open or close a fence inside another.
    inner: set[int]
    balanced: bool

    def lines(self) -> set[int]:
        return {line for span in self.spans for line in span}


def pair_fences(source: Source) -> Fences:
    """Let a fence with a language nest, if all fences then pair up. Otherwise follow CommonMark."""
    marks = [
        (line, found[1])
        for line, body in enumerate(source.bodies)
        if body.startswith(("```", "~~~")) and (found := FENCE.match(body, endpos=1000))
    ]
    nested = _pair(source, marks, nest=True)
    return nested if nested.balanced else _pair(source, marks, nest=False)


def _pair(source: Source, marks: list[tuple[int, str]], *, nest: bool) -> Fences:
    fences = Fences([], set(), balanced=True)
    opened_at, opening, depth = 0, "", 0
    for line, mark in marks:
        if not depth:
            opened_at, opening, depth = line, mark, 1
        elif not could_close(source, line, opened_at, opening):
            continue
        elif source.bodies[line] != mark:
            if nest:
                depth += 1
                fences.inner.add(line)
        elif depth := depth - 1:
            fences.inner.add(line)
        else:
            fences.spans.append(range(opened_at, line + 1))
    if depth:
        fences.spans.append(range(opened_at, source.last + 1))
    return fences._replace(balanced=not depth)


def missing_margins(source: Source, fences: Fences) -> dict[int, str]:
    """Indentation for the lines of a list item's fence that lack it, and so would end the item."""
    margins = {}
    for span in fences.spans if fences.balanced else ():
        indent = source.indent(span[0])
        short = [line for line in span if indent and source.bodies[line] and source.indent(line) < indent]
        is_work = (source.has_box(line) or source.bodies[line].startswith("##") for line in span)
        if short and ">" not in source.prefixes[span[0]] and not any(is_work):
            margins.update(dict.fromkeys(short, " " * indent))
    return margins


def could_close(source: Source, line: int, opened_at: int, opening: str) -> bool:
    return (
        source.bodies[line].startswith(opening)
        and not source.has_bullet(line)
        and source.indent(line) < source.indent(opened_at) + 4
    )
