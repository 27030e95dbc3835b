"""The planner's answer, in a panel that scrolls."""

from rich.text import Text

from ralphterm.text import printable
from ralphterm.ui.reader import look
from ralphterm.ui.reader.document import Document
from ralphterm.ui.reader.rows import framed


class Message:
    def __init__(self, text: str) -> None:
        self._document = Document(printable(text).strip())
        self.is_open = self.exists = bool(self._document.text)
        self._top, self._height, self._hidden = 0, 1, 0

    @property
    def hint(self) -> str:
        return f"{'↑↓ scroll · ' if self._hidden else ''}Esc closes the message · ^O brings it back"

    def rows(self, width: int, most: int) -> list[Text]:
        lines = range(1, self._document.last + 1)
        rows = [row for line in lines for row in self._document.rows(line, max(width - 4, 4))]
        self._height = max(most - 2, 1)
        self._hidden = max(len(rows) - self._height, 0)
        self._top = min(self._top, self._hidden)
        end = self._top + self._height
        title = f"Message · {self._top + 1} to {end} of {len(rows)}" if self._hidden else "Message"
        return framed(title, rows[self._top : end], width, look.ACCENT)

    def press(self, key: str) -> bool:
        """Whether the key was for the panel. One that is seen whole leaves the arrows to the plan."""
        steps = {"up": -1, "down": 1, "wheel_up": -3, "wheel_down": 3}
        steps |= {"pageup": -self._height, "pagedown": self._height}
        steps |= {"home": -self._hidden, "end": self._hidden}
        if not self.is_open:
            return False
        if key in ("escape", "enter"):
            self.is_open = False
            return True
        self._top = min(max(self._top + steps.get(key, 0), 0), self._hidden)
        return key in steps and self._hidden > 0
