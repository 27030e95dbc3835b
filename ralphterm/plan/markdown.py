"""Reads a plan's block structure with mistune.

mistune reads a skeleton: each line's structure, with its number in place of its text. It reports no line
numbers, so we read them from those tags. And since it never sees the text, no text can make it slow.
"""

import re
from itertools import islice
from typing import Any

from mistune.block_parser import BlockParser
from mistune.core import BlockState

from ralphterm.plan.fences import FENCE, Fences
from ralphterm.plan.labels import read_label
from ralphterm.plan.model import (
    HEADING,
    MAX_BOXES,
    MAX_HEADINGS,
    MAX_LEVELS,
    MAX_TASKS,
    Source,
    TasksBy,
    check_count,
    too_deep,
)
from ralphterm.plan.outline import Item, Outline, Verbatim, is_added_step, is_whole_file_step
from ralphterm.plan.tasks import find_tasks

_TAG = re.compile(r"L([0-9]+)")

_MAX_WIDTH = 600
_RULE = re.compile(r"[-_* \t]*|=+|`{3,}|~{3,}")
_HTML_START = re.compile(r"<!--|</?[a-z][a-z0-9-]{0,30}(?=[ \t>]|/>|$)")
_HTML_END = re.compile(r"-->|</(?:pre|script|style|textarea)>")
_OPAQUE_HTML = re.compile(r"<!--|-->|</?(?:pre|script|style|textarea)\b")

_Token = dict[str, Any]

_QUOTED_LINE = re.compile(r" {0,3}>[ \t]?(.*\n?)")


def is_bold_heading(source: Source, line: int) -> bool:
    """Return whether this is a line such as `**Phase 1: Setup**`."""
    text = source.lines[line]
    bold = text.startswith("**") and text.rstrip(": \t").endswith("**")
    return bold and read_label(text).kind in ("task", "phase")


def read_outline(source: Source, fences: Fences, name: str, *, bold_headings: bool = False) -> Outline:
    """Return the plan's blocks. With `bold_headings`, a bold Task or Phase line counts as a heading."""
    state = _State()
    state.process(_skeleton(source, fences, bold_headings))
    _Parser(max_nested_level=MAX_LEVELS + 2).parse(state)
    reader = _Reader(Outline(source), name)
    reader.read(state.tokens, None, 0)
    return reader.outline


def refuse_oversized(source: Source, fences: Fences, tasks_by: TasksBy | None, name: str) -> None:
    """Refuse a plan that is beyond a limit, before mistune spends time on it."""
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
        tasks = find_tasks(_rough_outline(source, lines, name), tasks_by, set()).tasks
        check_count(len(tasks), MAX_TASKS, "tasks", name)
        if not tasks:
            # They are slow to tell from other bold lines, so counting stops at the first too many.
            found = islice((line for line in bold if is_bold_heading(source, line)), MAX_HEADINGS + 1)
            check_count(len(list(found)), MAX_HEADINGS, "headings or more", name)


def _missing_margins(source: Source, fences: Fences) -> dict[int, str]:
    """Return indentation for the lines of a list item's fence that lack it, and so would end the item."""
    margins: dict[int, str] = {}
    if not fences.balanced:
        return margins
    for span in fences.spans:
        indent = source.indent(span[0])
        short = [line for line in span if indent and source.bodies[line] and source.indent(line) < indent]
        is_work = (source.has_box(line) or source.bodies[line].startswith("##") for line in span)
        if short and ">" not in source.prefixes[span[0]] and not any(is_work):
            margins.update(dict.fromkeys(short, " " * indent))
    return margins


def _skeleton(source: Source, fences: Fences, bold_headings: bool) -> str:
    """Return the text that mistune reads: each line's structure, with its number for its words."""
    start = source.front_matter.stop
    lines = [""] * (start - 1)
    fenced = fences.lines() if fences.balanced else set()
    margins = _missing_margins(source, fences)
    for line in range(start, source.last + 1):
        prefix = margins.get(line, source.prefixes[line])[:_MAX_WIDTH]
        if line in fences.inner:
            lines.append(f"{prefix}L{line}")
        elif line < source.last and HEADING.match(source.bodies[line + 1]) and _is_plain_html(source, line):
            # `</details>` would take the heading below it for more HTML.
            lines.append("")
        elif is_whole_file_step(source, line):
            lines.append("")
        elif bold_headings and is_bold_heading(source, line):
            lines.append(f"###### L{line}")
        # An added step would take the lines below it for its own, and change how they are read.
        elif line in fenced or not (is_added_step(source, line) and _may_end_heading(source, line - 1)):
            lines.append(prefix + _structure(source.bodies[line], f"L{line}"))
    return "\n".join(lines) + "\n"


def _is_plain_html(source: Source, line: int) -> bool:
    text = source.lines[line].strip().lower()
    return bool(_HTML_START.match(text)) and not _OPAQUE_HTML.search(text)


def _may_end_heading(source: Source, line: int) -> bool:
    underline = set(source.lines[line].strip()) in ({"="}, {"-"})
    return underline or bool(HEADING.match(source.bodies[line])) or is_bold_heading(source, line)


def _structure(body: str, tag: str) -> str:
    if _RULE.fullmatch(body):
        return body[:_MAX_WIDTH]
    if ">" in body:
        tag += "".join(sorted(set(_HTML_END.findall(body.lower()))))
    if body[0] == "#" and (found := HEADING.match(body)):
        return f"{found[0]} {tag}"
    if body[0] in "`~" and (found := FENCE.match(body, endpos=_MAX_WIDTH)):
        return found[0] + tag
    if body[0] == "<" and (found := _HTML_START.match(body.lower())):
        if found[0] == "<!--":
            return f"<!-- {tag}"
        alone = body.find(">") == len(body) - 1
        return f"{found[0]}>" if alone else f"{found[0]}> {tag}"
    return tag


def _visible_lines(source: Source, fences: Fences) -> list[int]:
    """Return the lines that are not blank, fenced or in a comment."""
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


def _rough_outline(source: Source, lines: list[int], name: str) -> Outline:
    """Return an outline from indentation alone, which is quick and good enough for counting."""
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


class _State(BlockState):
    """Continues a paragraph in a new token. mistune copies the whole paragraph for every line."""

    def add_paragraph(self, text: str) -> None:
        self.tokens.append({"type": "paragraph", "text": text, "continued": self._in_paragraph()})

    def append_paragraph(self) -> int | None:
        if not self._in_paragraph():
            return None
        end = self.find_line_end()
        self.add_paragraph(self.get_text(end))
        return end

    def _in_paragraph(self) -> bool:
        return bool(self.tokens) and self.tokens[-1]["type"] == "paragraph"


class _Parser(BlockParser):
    """Ends a quote at its last `>`. mistune takes a heading below it for more of the quote."""

    def extract_block_quote(self, m: re.Match[str], state: BlockState) -> tuple[str, None, set[int]]:
        lines = []
        while found := _QUOTED_LINE.match(state.src, state.cursor):
            lines.append(found[1])
            state.cursor = found.end()
        return "".join(lines), None, set()


class _Reader:
    """Adds mistune's tokens to an outline."""

    def __init__(self, outline: Outline, name: str) -> None:
        self.outline = outline
        self.source = outline.source
        self.name = name
        # The last line that was read.
        self.reached = 0

    def read(self, tokens: list[_Token], item: Item | None, depth: int) -> None:
        if depth > MAX_LEVELS:
            raise too_deep(_first_line(tokens) or self.reached + 1, self.name)
        for token in tokens:
            match token["type"]:
                case "list":
                    for child in token["children"]:
                        self._item(child["children"], item, depth + 1)
                case "block_quote":
                    self.read(token["children"], item, depth + 1)
                case "heading":
                    self._heading(token, item)
                case "paragraph" | "block_text":
                    self._paragraph(token, item)
                case "block_code" | "block_html":
                    self._verbatim(token, item)

    def _item(self, tokens: list[_Token], parent: Item | None, depth: int) -> None:
        # An item that opens with another list, a quote or code has no text of its own.
        line = _first_line(tokens[:1]) if tokens and "text" in tokens[0] else 0
        item = self.outline.add_item(line, parent) if line else None
        self.read(tokens, item or parent, depth)
        if item:
            item.last_line = self.reached

    def _heading(self, token: _Token, item: Item | None) -> None:
        lines = _TAG.findall(token["text"])
        underlined = token["style"] == "setext"
        line = int(lines[0]) if lines else 0
        # Text that runs into a `---` was not meant as a heading, and a quoted heading is not the plan's.
        accidental = underlined and (len(lines) > 1 or token.get("continued") or item)
        if not line or accidental or ">" in self.source.prefixes[line] or self.source.has_box(line):
            self._paragraph(token, item)
        else:
            self.reached = line + 1 if underlined else line
            self.outline.add_heading(line, self.reached, token["attrs"]["level"])

    def _paragraph(self, token: _Token, item: Item | None) -> None:
        for line in map(int, _TAG.findall(token["text"])):
            self.reached = line
            self.outline.prose[line] = item
            if item and item.line == line:
                continue
            if self.source.has_box(line) or (not item and self.source.has_bullet(line)):
                # Indented too far, or numbered from 2: running text to CommonMark, but an item to its author.
                # A box with no bullet is not nested in the item above, unless it is indented.
                parent = item if self.source.prefixes[line] else None
                self.outline.prose[line] = self.outline.add_item(line, parent)
            elif item and item.text_end == line - 1:
                item.text_end = line

    def _verbatim(self, token: _Token, item: Item | None) -> None:
        raw = token["raw"]
        found = _TAG.search(raw)
        if not found:
            return
        first = int(found[1]) - raw.count("\n", 0, found.start())
        stop = first + raw.removesuffix("\n").count("\n") + 1
        content = range(max(first, 1), min(stop, self.source.last + 1))
        if token.get("style") == "fenced":
            closed = stop <= self.source.last and self.source.bodies[stop].startswith(token["marker"])
            block = Verbatim("fence", first - 1, content, closed, item)
        elif token["type"] == "block_code":
            block = Verbatim("indented", first, content, True, item)
        elif raw.lstrip().startswith("<!--"):
            block = Verbatim("comment", first, content, "-->" in raw, item)
        else:
            block = Verbatim("html", first, content, True, item)
        self.outline.verbatim.append(block)
        has_closing_line = block.kind == "fence" and block.closed
        self.reached = content.stop if has_closing_line else content.stop - 1


def _first_line(tokens: list[_Token]) -> int:
    for token in tokens:
        found = _TAG.search(token.get("text") or token.get("raw", ""))
        line = int(found[1]) if found else _first_line(token.get("children", []))
        if line:
            return line
    return 0
