"""Pairs the code fences of a Markdown text.

Plans quote Markdown files, and often put a fence inside another of the same length. CommonMark ends the
outer one early, which exposes the example and hides the real steps and tasks that follow it.
"""

import re
from typing import NamedTuple

from ralphterm.plan.model import Source

FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})")


class Fences(NamedTuple):
    """Where a text's code fences are."""

    # From each outermost opening line to its closing line.
    spans: list[range]
    # The lines that open or close a fence inside another.
    inner: set[int]
    balanced: bool

    def lines(self) -> set[int]:
        return {line for span in self.spans for line in span}


def pair_fences(source: Source) -> Fences:
    """Pair each opening fence with its closing one.

    A fence with a language may nest, if all fences then pair up. Otherwise CommonMark's rule holds.
    """
    marks = [
        (line, found[1])
        for line, body in enumerate(source.bodies)
        if body.startswith(("```", "~~~")) and (found := FENCE.match(body, endpos=1000))
    ]
    nested = _pair(source, marks, nest=True)
    return nested if nested.balanced else _pair(source, marks, nest=False)


def could_close(source: Source, line: int, opened_at: int, opening: str) -> bool:
    """Return whether this line has the marks and indentation to close the fence opened at `opened_at`."""
    return (
        source.bodies[line].startswith(opening)
        and not source.has_bullet(line)
        and source.indent(line) < source.indent(opened_at) + 4
    )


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
        elif depth > 1:
            depth -= 1
            fences.inner.add(line)
        else:
            depth = 0
            fences.spans.append(range(opened_at, line + 1))
    if depth:
        fences.spans.append(range(opened_at, source.last + 1))
    return fences._replace(balanced=not depth)
