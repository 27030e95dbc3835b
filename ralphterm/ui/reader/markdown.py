"""Renders Markdown one source line at a time.

Comments belong to line numbers, and every word of a plan must be shown. The Markdown renderers of Rich and
Textual join lines and leave out HTML and link definitions, so they do not fit.
"""

import re
from functools import cache, cached_property
from itertools import zip_longest

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from ralphterm.plan.compare import lines_of
from ralphterm.plan.fences import FENCE, pair_fences
from ralphterm.plan.model import HEADING, Source
from ralphterm.ui.reader import styles
from ralphterm.ui.reader.layout import visible_line, wrap, wrap_indented

_RULE = re.compile(r" {0,3}([-*_=])(?: *\1){2,} *")
_LANGUAGE = re.compile(r"[`~]+ *([\w+#-]+)")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_CELL_DASHES = re.compile(r":?-+:?")
_INLINE = re.compile(
    r"\\(?P<escaped>[\\`*_|\[\]~#])"
    r"|(?<!`)(?P<ticks>`+)(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
    r"|\*\*\*(?P<both>[^\s*](?:.*?\S)??)\*\*\*"
    r"|(?<![\w/])\*\*(?P<strong>[^\s/](?:.*?\S)??)\*\*"
    # Not inside a word or a path, where these are a product, a glob or a name.
    r"|(?<![\w*/])(?P<mark>[*_])(?P<italic>[^\s*_./](?:[^`]*?[^\s*_/])??)(?P=mark)(?![\w*])"
    r"|~~(?P<struck>\S.*?)~~"
    r"|\[(?P<label>[^\[\]]+)\]\((?P<address>[^\s)]+)\)"
)
_EMPHASES = {
    "both": Style(bold=True, italic=True),
    "strong": styles.STRONG,
    "italic": Style(italic=True),
    "struck": Style(strike=True),
    "label": Style(underline=True),
}
_MARGIN_MARKS = str.maketrans(">-*+", "│•••")
_NARROWEST_COLUMN = 4
# Longer lines stay plain, since _INLINE and some lexers would take very long over them.
_LONGEST_STYLED_LINE = 3000
_LONGEST_HIGHLIGHTED_LINE = 500


class Document:
    """A Markdown text whose lines are each rendered when they are first asked for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.line_count = len(lines_of(text))
        self._source = Source(text)
        self._fences = {line: span for span in pair_fences(self._source).spans for line in span}
        self._tables = self._find_tables()
        self._rendered: dict[tuple[int, int], list[Text]] = {}

    def rows(self, line: int, width: int) -> list[Text]:
        """Return the screen rows of one line. The first line is 1."""
        if (line, width) not in self._rendered:
            self._rendered[line, width] = self._render(line, width)
        return self._rendered[line, width]

    def all_rows(self, width: int) -> list[Text]:
        return [row for line in range(1, self.line_count + 1) for row in self.rows(line, width)]

    def _render(self, line: int, width: int) -> list[Text]:
        source = self._source
        if line in self._fences:
            return self._render_code(line, width)
        if _RULE.fullmatch(source.lines[line]):
            return [Text("─" * width, styles.FAINT)]
        # Deep nesting must leave room for the words.
        margin = source.prefixes[line].expandtabs(4).translate(_MARGIN_MARKS)[-(width // 2) :]
        first = _faint(margin)
        if line in self._tables and (rows := self._tables[line].rows(line, width - len(margin))):
            return [first + row for row in rows]
        body = visible_line(source.bodies[line])
        style = styles.QUOTE if "│" in margin else Style()
        box = source.box(line)
        # Any other mark, as in `[~]`, is shown as it is written.
        if box and body.startswith(("[ ]", "[x]", "[X]")):
            symbol = ("☑ ", styles.FAINT) if box.is_ticked else ("☐ ", styles.ACCENT)
            first = Text.assemble(_faint(re.sub(r"• +$", "", margin)), symbol)
            body = body[3:].lstrip()
        elif marks := HEADING.match(body):
            style = {1: styles.TITLE, 2: styles.ACCENT}.get(marks.end(), styles.STRONG)
            body = re.sub(r" #+$", "", body[marks.end() :]).strip()
        elif not margin and line < source.last and source.lines[line + 1].startswith("==="):
            style = styles.TITLE
        later = _faint(re.sub("[^│]", " ", first.plain))
        return wrap_indented(first, later, _render_inline(body, style), width)

    def _render_code(self, line: int, width: int) -> list[Text]:
        source, span = self._source, self._fences[line]
        opening = source.prefixes[span[0]]
        margin = re.sub("[^│]", " ", opening.expandtabs(4).translate(_MARGIN_MARKS))[: width // 2]
        fence = FENCE.match(source.bodies[line])
        if fence and line in (span[0], span[-1]):
            edge = "╭─ " if line == span[0] else "╰─ "
            words = _faint(visible_line(source.bodies[line][fence.end() :]))
        else:
            edge = "│ "
            # Only as much of the indentation as is the fence's own is taken off.
            code = re.sub(rf"^[ >]{{0,{source.indent(span[0])}}}", "", visible_line(source.written[line]))
            language = _LANGUAGE.match(source.bodies[span[0]])
            words = _highlight(code, language[1] if language else "")
        return wrap_indented(_faint(margin + edge), _faint(margin + "┆".ljust(len(edge))), words, width)

    def _find_tables(self) -> dict[int, "_Table"]:
        """Return the table that each line is in, for the lines that are in one."""
        bodies = self._source.bodies
        tables: dict[int, _Table] = {}
        for line in range(1, self.line_count):
            if line in tables or line in self._fences or "|" not in bodies[line]:
                continue
            if _is_table_divider(bodies[line + 1]):
                end = line + 2
                while end <= self.line_count and "|" in bodies[end] and not self._source.has_bullet(end):
                    end += 1
                tables |= dict.fromkeys(range(line, end), _Table(line, bodies[line:end]))
        return tables


class _Table:
    """The lines of a Markdown table, which share their column widths."""

    def __init__(self, first_line: int, lines: list[str]) -> None:
        self._first_line = first_line
        self._lines = lines

    def rows(self, line: int, width: int) -> list[Text]:
        """Return the screen rows of one line, or none if there are too many columns for the width."""
        widths = self._column_widths(width)
        if not widths:
            return []
        index = line - self._first_line
        if index == 1:
            return [_faint("─┼─".join("─" * each for each in widths))]
        cells = self._cells(index)
        cells += [Text()] * (len(widths) - len(cells))
        columns = [wrap(cell, each) for cell, each in zip(cells, widths, strict=True)]
        rows = []
        for parts in zip_longest(*columns, fillvalue=Text()):
            padded = (part + " " * (each - part.cell_len) for part, each in zip(parts, widths, strict=True))
            rows.append(_faint(" │ ").join(padded))
        return rows

    def _cells(self, index: int) -> list[Text]:
        style = Style() if index else styles.STRONG
        return [_render_inline(visible_line(cell), style) for cell in _split_cells(self._lines[index])]

    @cached_property
    def _widest_cells(self) -> list[int]:
        rows = (self._cells(index) for index in range(len(self._lines)) if index != 1)
        lengths = ([cell.cell_len for cell in row] for row in rows)
        return [max(1, *column) for column in zip_longest(*lengths, fillvalue=0)]

    def _column_widths(self, width: int) -> list[int]:
        """Return widths that fit, narrowing the widest columns first."""
        room = width - 3 * (len(self._widest_cells) - 1)
        for limit in range(width, _NARROWEST_COLUMN - 1, -1):
            widths = [min(each, limit) for each in self._widest_cells]
            if sum(widths) <= room:
                return widths
        return []


def _split_cells(line: str) -> list[str]:
    cells = [cell.strip().replace("\\|", "|") for cell in _CELL_BORDER.split(line.removeprefix("|"))]
    return cells if cells[-1] or len(cells) == 1 else cells[:-1]


def _is_table_divider(line: str) -> bool:
    return "|" in line and "-" in line and all(_CELL_DASHES.fullmatch(cell) for cell in _split_cells(line))


def _faint(text: str) -> Text:
    """Return faint text. Text that is added to it keeps its own style."""
    return Text().append(text, styles.FAINT)


def _render_inline(line: str, style: Style) -> Text:
    """Return the line with its code, emphasis and links styled."""
    if len(line) > _LONGEST_STYLED_LINE:
        return Text(line, style)
    text = Text(style=style)
    done = 0
    for found in _INLINE.finditer(line):
        text.append(line[done : found.start()] + (found["escaped"] or ""))
        text.append(found["code"] or "", styles.CODE)
        for name, emphasis in _EMPHASES.items():
            if found[name]:
                text.append(_render_inline(found[name], emphasis))
        if found["address"]:
            # The agent will read the address, so the person sees it too.
            text.append(f" ({found['address']})", styles.FAINT)
        done = found.end()
    return text.append(line[done:])


def _highlight(code: str, language: str) -> Text:
    """Return a line of code in the colours of its language. The lines around it are not read."""
    text = Text(code, styles.CODE)
    if len(code) <= _LONGEST_HIGHLIGHTED_LINE and (syntax := _syntax(language)):
        # Only the colours are taken: the text must stay as it is, and the selection has its own background.
        for start, end, style in syntax.highlight(code).spans:
            if isinstance(style, Style):
                text.stylize(Style(color=style.color), start, end)
    return text


@cache
def _syntax(language: str) -> Syntax | None:
    lexer = Syntax("", language).lexer if language else None
    return Syntax("", lexer, theme=styles.CODE_THEME) if lexer else None
