"""Reads a plan's block structure with mistune."""

import re
from typing import Any

from ralphterm.imports import only_parts_of
from ralphterm.patterns import lazy_pattern
from ralphterm.plan.fences import Fences
from ralphterm.plan.limits import MAX_LEVELS, too_deep
from ralphterm.plan.outline import Item, Outline, Verbatim
from ralphterm.plan.skeleton import TAG, skeleton
from ralphterm.plan.source import Source

with only_parts_of("mistune"):
    from mistune.block_parser import BlockParser
    from mistune.core import BlockState

Token = dict[str, Any]

_QUOTED_LINE = lazy_pattern(r" {0,3}>[ \t]?(.*\n?)")


def read_outline(source: Source, fences: Fences, name: str, *, bold_headings: bool = False) -> Outline:
    state = _State()
    state.process(skeleton(source, fences, bold_headings))
    _Parser(max_nested_level=MAX_LEVELS + 2).parse(state)
    reader = _Reader(Outline(source), name)
    reader.read(state.tokens, None, 0)
    return reader.outline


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
    def __init__(self, outline: Outline, name: str) -> None:
        self.outline = outline
        self.source = outline.source
        self.name = name
        self.reached = 0

    def read(self, tokens: list[Token], item: Item | None, depth: int) -> None:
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

    def _item(self, tokens: list[Token], parent: Item | None, depth: int) -> None:
        # An item that opens with another list, a quote or code has no text of its own.
        line = _first_line(tokens[:1]) if tokens and "text" in tokens[0] else 0
        item = self.outline.add_item(line, parent) if line else None
        self.read(tokens, item or parent, depth)
        if item:
            item.last_line = self.reached

    def _heading(self, token: Token, item: Item | None) -> None:
        lines = TAG.findall(token["text"])
        underlined = token["style"] == "setext"
        line = int(lines[0]) if lines else 0
        # Text that runs into a `---` was not meant as a heading, and a quoted heading is not the plan's.
        accidental = underlined and (len(lines) > 1 or token.get("continued") or item)
        if not line or accidental or ">" in self.source.prefixes[line] or self.source.has_box(line):
            self._paragraph(token, item)
        else:
            self.reached = line + underlined
            self.outline.add_heading(line, self.reached, token["attrs"]["level"])

    def _paragraph(self, token: Token, item: Item | None) -> None:
        for line in map(int, TAG.findall(token["text"])):
            self.reached = line
            self.outline.prose[line] = item
            if item and item.line == line:
                continue
            if self.source.has_box(line):
                # Indented too far, or numbered from 2: running text to CommonMark, but a box to its author.
                self.outline.prose[line] = self.outline.add_item(line, item)
            elif item and item.text_end == line - 1:
                item.text_end = line

    def _verbatim(self, token: Token, item: Item | None) -> None:
        raw = token["raw"]
        found = TAG.search(raw)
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
        self.reached = content.stop - 1 + (block.kind == "fence" and block.closed)


def _first_line(tokens: list[Token]) -> int:
    for token in tokens:
        found = TAG.search(token.get("text") or token.get("raw", ""))
        if line := int(found[1]) if found else _first_line(token.get("children", [])):
            return line
    return 0
