"""A small terminal emulator, enough to read a dialog that an interactive agent shows."""

import codecs
import re

from ralphterm.process.terminal import COLUMNS, ROWS
from ralphterm.text import ESCAPE_CODE, LONGEST_ESCAPE_CODE

_TOKEN = re.compile(rf"\x1b\[(\d{{0,5}})(?:;(\d{{0,5}}))?([A-DGHJK])|{ESCAPE_CODE}|([^\x00-\x1f]+)|[\r\n]")
_ESCAPE_CODE = re.compile(ESCAPE_CODE)
# Lines and blocks, which draw frames and logos.
_BOX_DRAWING = re.compile(r"[\u2500-\u259f]")


class EmulatedScreen:
    """The characters that a terminal would show after the output so far."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._lines = [""] * ROWS
        self._row = self._column = 0

    def text(self) -> str:
        """Return what is on the screen, without frames, blank lines or repeated spaces."""
        lines = (" ".join(_BOX_DRAWING.sub(" ", line).split()) for line in self._lines)
        return "\n".join(filter(None, lines))

    def feed(self, data: bytes) -> None:
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        start = text.rfind("\x1b", -LONGEST_ESCAPE_CODE)
        if start != -1 and not _ESCAPE_CODE.match(text, start):
            text, self._unfinished = text[:start], text[start:]
        for token in _TOKEN.finditer(text):
            first, second, command, characters = token.groups()
            if characters:
                self._write(characters)
            elif command:
                self._apply_control_sequence(command, int(first or 0), int(second or 0))
            elif token[0] == "\r":
                self._column = 0
            elif token[0] == "\n":
                self._next_line()

    def _write(self, characters: str) -> None:
        for character in characters:
            if self._column >= COLUMNS:
                self._next_line()
            line = self._lines[self._row].ljust(self._column)
            self._lines[self._row] = line[: self._column] + character + line[self._column + 1 :]
            self._column += 1

    def _next_line(self) -> None:
        self._column = 0
        if self._row == ROWS - 1:
            self._lines = [*self._lines[1:], ""]
        else:
            self._row += 1

    def _apply_control_sequence(self, command: str, first: int, second: int) -> None:
        row, column, count = self._row, self._column, first or 1
        match command:
            case "A" | "B":
                row += count if command == "B" else -count
            case "C" | "D":
                column += count if command == "C" else -count
            case "G":
                column = count - 1
            case "H":
                row, column = count - 1, (second or 1) - 1
            case "K":
                self._lines[row] = "" if first else self._lines[row][:column]
            case "J":
                kept = [] if first else [*self._lines[:row], self._lines[row][:column]]
                self._lines = kept + [""] * (ROWS - len(kept))
        self._row, self._column = min(max(row, 0), ROWS - 1), min(max(column, 0), COLUMNS - 1)
