"""Fits styled text into rows of terminal cells."""

import re
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells
from rich.style import Style
from rich.text import Text

from ralphterm.text import plain
from ralphterm.ui.reader import look

_WORD = re.compile(r"[^ ]+ ?| ")


def harmless(text: str) -> str:
    """Escape codes are shown and not hidden, since whoever reviews a text must see all of it."""
    return plain(text).expandtabs(4)


def single_row(text: str) -> str:
    return harmless(text).replace("\n", " ")


def breaks(text: str, width: int) -> list[int]:
    """Where each row after the first starts. The space that ends a row may hang one cell over."""
    width = max(width, 2)
    offsets, used = [], 0
    for word in _WORD.finditer(text):
        needed = cell_len(word[0].rstrip(" ") or " ")
        if used + needed <= width:
            used += cell_len(word[0])
            continue
        start = word.start()
        for piece in chop_cells(word[0].rstrip(" ") or " ", width):
            if start:
                offsets.append(start)
            start, used = start + len(piece), cell_len(piece)
        used += word.end() - start
    return offsets


def wrapped(text: Text, width: int) -> list[Text]:
    return [
        row for line in text.split("\n", allow_blank=True) for row in line.divide(breaks(line.plain, width))
    ]


def hanging(first: Text, later: Text, text: Text, width: int) -> list[Text]:
    """Wrapped beside a margin, which has one form for the first row and one for the rest."""
    rows = wrapped(text, width - first.cell_len)
    return [Text.assemble(later if index else first, row) for index, row in enumerate(rows)]


def fitted(text: Text, width: int, background: Style | str = "") -> Text:
    row = Text.assemble(text, style=background)
    loses_words = cell_len(row.plain.rstrip()) > width
    row.truncate(max(width, 1), overflow="ellipsis" if loses_words else "crop", pad=True)
    return row


def spread(left: Text, right: Text, width: int) -> Text:
    """A row of a bar, in which the left part gives way."""
    return fitted(Text.assemble(fitted(left, width - right.cell_len - 2), " ", right), width, look.BAR)


def framed(title: str, rows: Iterable[Text], width: int, style: Style) -> list[Text]:
    """The rows have `width - 4` cells."""
    top = Text(f"╭─ {title} ".ljust(width - 1, "─")[: width - 1] + "╮", style)
    inside = [row.copy() for row in rows]
    for row in inside:
        row.truncate(max(width - 3, 1), overflow="crop", pad=True)
    sides = [Text.assemble(("│ ", style), row, ("│", style)) for row in inside]
    return [top, *sides, Text(f"╰{'─' * (width - 2)}╯", style)]


def clickable(text: Text, **target: int) -> Text:
    text.stylize(Style(meta=target))
    return text
