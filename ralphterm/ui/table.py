"""Plain columns, which a script can cut as easily as a person can read."""

from collections.abc import Iterable, Sequence

from ralphterm.ui.screen import Screen


def show_table(screen: Screen, heading: Sequence[str], body: Iterable[Sequence[str]]) -> None:
    rows = [heading, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        screen.say(line.rstrip(), "heading" if row is heading else "plain")
