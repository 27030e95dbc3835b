"""Markdown tables, with their columns lined up."""

import re
from functools import cached_property
from itertools import chain, repeat, zip_longest

from rich.text import Text

from ralphterm.ui.reader import look
from ralphterm.ui.reader.inline import styled
from ralphterm.ui.reader.rows import fitted, single_row, wrapped

_BORDER = re.compile(r"(?<!\\)\|")
_DASHES = re.compile(r":?-+:?")
_NARROWEST = 4


def cells_of(line: str) -> list[str]:
    cells = [cell.strip().replace("\\|", "|") for cell in _BORDER.split(line.removeprefix("|"))]
    return cells if cells[-1] or len(cells) == 1 else cells[:-1]


def is_divider(line: str) -> bool:
    return "|" in line and "-" in line and all(_DASHES.fullmatch(cell) for cell in cells_of(line))


class Table:
    def __init__(self, first_line: int, lines: list[str]) -> None:
        self._first_line, self._lines = first_line, lines

    def rows(self, line: int, width: int) -> list[Text] | None:
        """None if there are too many columns for the width."""
        index, widths = line - self._first_line, self._widths(width)
        if not widths:
            return None
        if index == 1:
            return [Text("─┼─".join("─" * each for each in widths), look.FAINT)]
        cells = chain(self._cells(index), repeat(Text()))
        columns = [wrapped(cell, each) for cell, each in zip(cells, widths, strict=False)]
        border = Text.assemble((" │ ", look.FAINT))
        return [
            border.join(fitted(part, each) for part, each in zip(parts, widths, strict=True))
            for parts in zip_longest(*columns, fillvalue=Text())
        ]

    def _cells(self, index: int) -> list[Text]:
        return [
            styled(single_row(cell), "" if index else look.STRONG) for cell in cells_of(self._lines[index])
        ]

    @cached_property
    def _wanted(self) -> list[int]:
        rows = (self._cells(index) for index in range(len(self._lines)) if index != 1)
        lengths = ([cell.cell_len for cell in row] for row in rows)
        return [max(1, *column) for column in zip_longest(*lengths, fillvalue=0)]

    def _widths(self, width: int) -> list[int]:
        """The widest columns give way first."""
        room = width - 3 * (len(self._wanted) - 1)
        for limit in range(width, _NARROWEST - 1, -1):
            widths = [min(each, limit) for each in self._wanted]
            if sum(widths) <= room:
                return widths
        return []
