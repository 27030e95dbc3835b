"""Tells what a reply only quotes, in a code block or in an echo of its prompt, from the agent's own words."""

import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_BLOCK = 1 << 20
_LONGEST_LINE = 4096
_FENCE = re.compile(rb"\n {0,3}(`{3,}(?=[^`\n]*$)|~{3,})(.*)", re.M)
# A terminal changes spaces and line breaks, and may draw Markdown. The bar stays: it marks the lines that
# a prompt quotes, so an agent that says again what it said last time is not taken to echo them.
_LAYOUT = (string.whitespace + string.punctuation.replace("|", "")).encode()
# How much of what stands beside a line must be the prompt's too, in bytes without the layout.
_ECHO_CONTEXT = 32


class Block(NamedTuple):
    """A piece of a file. `data` begins one byte before `offset`, and runs on into the next piece."""

    offset: int
    data: bytes

    def has(self, text: str) -> bool:
        """Say whether the text is in this piece. It looks for each byte first, which is many times faster."""
        wanted = text.encode()
        return all(byte in self.data for byte in wanted) and wanted in self.data

    def lines(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        """Yield the lines that start in this piece and match. The pattern begins with a line break."""
        return (found for found in pattern.finditer(self.data) if found.start() < _BLOCK)


def blocks_of(path: Path, last_first: bool = False) -> Iterator[Block]:
    """Read a reply in blocks, since it can be all that a command printed."""
    offsets = range(0, path.stat().st_size, _BLOCK)
    with path.open("rb") as file:
        for offset in reversed(offsets) if last_first else offsets:
            file.seek(max(offset - 1, 0))
            yield Block(offset, (b"" if offset else b"\n") + file.read(_BLOCK + _LONGEST_LINE))


class Quotations:
    """The places in a reply that repeat the prompt or stand in a code block."""

    def __init__(self, reply: Path, prompt: str) -> None:
        self._reply = reply
        self._prompt = prompt.encode(errors="replace").translate(None, _LAYOUT)

    def is_echo(self, start: int, end: int, must_go_on: bool) -> bool:
        """Whether the line at these offsets and the words before it are the prompt's, however wrapped.

        With `must_go_on` the words after it must be too, so a refusal that the task dictates is no echo.
        """
        line = self._words(start, end)
        if line not in self._prompt:
            return False
        before = self._words(max(0, start - _LONGEST_LINE), start)[-_ECHO_CONTEXT:]
        after = self._words(end, end + _LONGEST_LINE)
        return any(
            after.startswith(self._prompt[found.end() : found.end() + _ECHO_CONTEXT]) or not must_go_on
            for found in re.finditer(re.escape(before + line), self._prompt)
            if len(before) == _ECHO_CONTEXT or found.start() == 0
        )

    def is_in_code_block(self, offset: int) -> bool:
        return bisect_right(self._borders, offset) % 2 == 1

    def has_only_a_fence_after(self, offset: int) -> bool:
        return not self._read(offset, _LONGEST_LINE).strip(b"`~ \t\n")

    def _words(self, start: int, end: int) -> bytes:
        return self._read(start, end - start).translate(None, _LAYOUT)

    def _read(self, offset: int, size: int) -> bytes:
        with self._reply.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    @cached_property
    def _borders(self) -> list[int]:
        """The offsets at which code blocks begin and end, in turn.

        A fence that is never closed begins no block, since output can show part of a file.
        """
        borders: list[int] = []
        opening, start, depth = b"", 0, 0
        for offset, fence, language in self._fences():
            if not depth:
                opening, start, depth = fence, offset, 1
            elif fence.startswith(opening) and language:
                # A quoted Markdown file has code blocks of its own.
                depth += 1
            elif fence.startswith(opening):
                depth -= 1
                if borders[-2:-1] == [start]:
                    del borders[-2:]
                borders += start, offset
        return borders

    def _fences(self) -> Iterator[tuple[int, bytes, bytes]]:
        for block in blocks_of(self._reply):
            if block.has("```") or block.has("~~~"):
                for found in block.lines(_FENCE):
                    yield block.offset + found.start(), found[1], found[2].strip()
