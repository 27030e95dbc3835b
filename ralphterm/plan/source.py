"""A plan's text as numbered lines, and what a single line can look like."""

from itertools import accumulate

from ralphterm.patterns import lazy_pattern

LINE_END = lazy_pattern(r"\r\n?|\n")
# Indentation, quote marks and bullets: everything before a line's own content.
PREFIX = lazy_pattern(r"[ \t>]*(?:(?:[-*+]|[0-9]{1,9}[.)])(?:[ \t][ \t>]*|$))*")
# `[x](./url)` is a link. A star after the box marks optional work.
BOX = lazy_pattern(r"\[[ xX~-]\](?!\([^\s)]{0,200}[./#:])(?:\\?\*(?=\s|$))?")
HEADING = lazy_pattern(r"#{1,6}(?=[ \t]|$)")

# Editors and chat windows leave these where a space was typed. Each is one character, so offsets hold.
_ODD_SPACE = lazy_pattern("[\u00a0\u2007\u202f\u3000]")


class Source:
    """Every list is indexed by line number, so item 0 is a filler."""

    def __init__(self, text: str) -> None:
        self.text = text
        unmarked = text.removeprefix("\ufeff")
        self.written = ["", *LINE_END.split(unmarked)]
        spaced, odd_spaces = (unmarked, 0) if unmarked.isascii() else _ODD_SPACE.subn(" ", unmarked)
        self.lines = ["", *LINE_END.split(spaced)] if odd_spaces else self.written
        ends = LINE_END.findall(unmarked)
        lengths = (len(line) + len(end) for line, end in zip(self.written[1:], ends, strict=False))
        self.starts = [0, *accumulate(lengths, initial=len(text) - len(unmarked))]
        self.prefixes = [found[0] if (found := PREFIX.match(line)) else "" for line in self.lines]
        self.bodies = [line[len(p) :].rstrip() for line, p in zip(self.lines, self.prefixes, strict=True)]
        self.last = len(self.lines) - 1

    def end_of(self, line: int) -> int:
        return self.starts[line] + len(self.lines[line])

    def has_bullet(self, line: int) -> bool:
        return bool(self.prefixes[line].rstrip(" \t")[-1:].strip(">"))

    def has_box(self, line: int) -> bool:
        return bool(BOX.match(self.bodies[line])) and self.has_bullet(line)

    def indent(self, line: int) -> int:
        """The column at which the line's content starts."""
        return len(self.prefixes[line].expandtabs(4))


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n") + (not text.endswith(("\n", "\r")))
