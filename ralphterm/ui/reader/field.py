"""Text that is being typed. It claims none of the chords that are the reader's verbs."""

import re

from rich.text import Text

from ralphterm.ui.reader import look
from ralphterm.ui.reader.rows import harmless, wrapped


class Field:
    def __init__(self, text: str = "") -> None:
        self.text = harmless(text)
        self._cursor = len(self.text)

    def insert(self, text: str) -> None:
        self._replace(self._cursor, self._cursor, harmless(text))

    def press(self, key: str) -> None:
        at = self._cursor
        match key:
            case "left":
                self._cursor = max(at - 1, 0)
            case "right":
                self._cursor = min(at + 1, len(self.text))
            case "ctrl+left" | "alt+left":
                self._cursor = self._word_start()
            case "ctrl+right" | "alt+right":
                word = re.match(r"\s*\S*", self.text[at:])
                self._cursor += word.end() if word else 0
            case "home":
                self._cursor = 0
            case "end":
                self._cursor = len(self.text)
            case "backspace":
                self._replace(max(at - 1, 0), at)
            case "delete" | "ctrl+d":
                self._replace(at, at + 1)
            case "ctrl+w" | "ctrl+backspace" | "alt+backspace":
                self._replace(self._word_start(), at)
            case "ctrl+u":
                self._replace(0, at)
            case "ctrl+j" | "shift+enter" | "alt+enter":
                self.insert("\n")

    def rows(self, width: int, most: int) -> list[Text]:
        """At most so many, around the cursor."""
        before, after = self.text[: self._cursor], self.text[self._cursor :]
        # At the end of a line, the cursor needs a cell to stand on.
        after = after if after[:1] not in ("", "\n") else f" {after}"
        rows = wrapped(Text.assemble(before, (after[0], look.CURSOR), after[1:]), width)
        at_cursor = next((index for index, row in enumerate(rows) if row.spans), 0)
        first = max(at_cursor - most + 1, 0)
        return rows[first : first + most]

    def _word_start(self) -> int:
        before = self.text[: self._cursor].rstrip()
        return max(before.rfind(" "), before.rfind("\n")) + 1

    def _replace(self, start: int, end: int, text: str = "") -> None:
        self.text = self.text[:start] + text + self.text[end:]
        self._cursor = start + len(text)
