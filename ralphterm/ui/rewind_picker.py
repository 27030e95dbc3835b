"""The rewind picker: the restore points above, and below what rewinding to the chosen one would do."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import OptionList, Static

from ralphterm.features.rewind.outcome import RewindPreview
from ralphterm.features.rewind.points import PointInfo
from ralphterm.features.rewind.rewind import RewindPart
from ralphterm.text import counted, diff_lines
from ralphterm.ui.reader import styles
from ralphterm.ui.reader.layout import left_and_right, visible, visible_line, wrap
from ralphterm.ui.reader.widgets import ChoiceList, FullScreenApp, TextView
from ralphterm.ui.rewind import saved_at

# Enough for the task's heading.
_LINES_ABOVE_TASK = 3
_SCOPES: dict[RewindPart | None, str] = {
    None: "code and context",
    "code": "code only",
    "context": "context only",
}
_DIFF_STYLES = {"diff ": styles.ACCENT, "@@": styles.CODE, "+": styles.CHANGED, "-": styles.PROBLEM}
# How many of the newest points are previewed to find the one to open on. Each takes a moment.
_POINTS_TRIED = 5


class Picker(FullScreenApp[tuple[str, RewindPart | None]]):
    """An app that returns the id of the chosen restore point, and which part of it to restore."""

    TITLE = "ralphterm rewind"
    CSS = (
        FullScreenApp.CSS
        + """
    ChoiceList { max-height: 33%; }
    #summary, #obstacle { max-height: 3; }
    TextView { height: 1fr; }
    """
    )
    BINDINGS: ClassVar = [
        Binding("up,k", "move(-1)", priority=True),
        Binding("down,j", "move(1)", priority=True),
        Binding("home,g", f"move({-sys.maxsize})", priority=True),
        Binding("end,G", f"move({sys.maxsize})", priority=True),
        Binding("b", "focused.scroll_pages(-1)"),
        Binding("space", "focused.scroll_pages(1)"),
        Binding("p", "toggle_prompt"),
        Binding("tab", "next_scope", priority=True),
        Binding("enter", "ask"),
        Binding("escape,q,ctrl+c,ctrl+q", "quit", priority=True),
    ]

    def __init__(
        self,
        points: list[PointInfo],
        preview: Callable[[str, RewindPart | None], RewindPreview],
        only: RewindPart | None,
    ) -> None:
        super().__init__()
        self._points = points
        self._preview = lru_cache(maxsize=16)(preview)
        self._only = only
        self._shows_prompt = False
        self._is_asking = False
        self._list = ChoiceList(*map(_entry, points))
        self._text = TextView(self._preview_rows)

    def compose(self) -> ComposeResult:
        yield self._list
        yield Static(id="heading", classes="bar")
        yield Static(id="summary")
        yield Static(id="obstacle")
        yield self._text
        yield Static(id="status", classes="bar")

    def on_mount(self) -> None:
        self.screen.set_focus(self._text)
        # The newest points are often just the present.
        for index, point in enumerate(self._points[:_POINTS_TRIED]):
            if not self._preview(point.id, self._only).changes_nothing:
                self._list.highlighted = index
                break
        self._show_preview()

    async def handle_key_press(self, key: str, text: str = "") -> None:
        was_asking = self._is_asking
        self._is_asking = False
        if was_asking and key in ("enter", "y"):
            self.exit((self._point.id, self._only))
        elif not (was_asking and key in ("escape", "q")):
            await super().handle_key_press(key, text)
        self._show_status()

    def action_move(self, steps: int) -> None:
        self._list.move(steps)

    def action_toggle_prompt(self) -> None:
        self._shows_prompt = not self._shows_prompt
        self._show_preview()

    def action_next_scope(self) -> None:
        scopes = list(_SCOPES)
        self._only = scopes[(scopes.index(self._only) + 1) % len(scopes)]
        self._show_preview()

    def action_ask(self) -> None:
        self._is_asking = True

    def on_mouse_down(self) -> None:
        self._is_asking = False
        self._show_status()

    @property
    def _point(self) -> PointInfo:
        return self._points[self._list.highlighted or 0]

    @on(OptionList.OptionHighlighted)
    def _show_preview(self) -> None:
        preview = self._preview(self._point.id, self._only)
        heading = f" {'Prompt' if self._shows_prompt else 'Diff'} · {self._point.id}"
        self.query_one("#heading", Static).update(Text(heading, styles.ACCENT))
        self.query_one("#summary", Static).update(Text(visible_line(preview.summary), styles.STRONG))
        obstacle = self.query_one("#obstacle", Static)
        obstacle.update(Text(visible_line(preview.obstacle or ""), styles.PROBLEM))
        obstacle.display = bool(preview.obstacle)
        self._text.reload()
        self._text.scroll_to_row(self._row_of_task(preview) if self._shows_prompt else 0)
        self._show_status()

    def _row_of_task(self, preview: RewindPreview) -> int:
        """Return the row a little above the task's text. What comes before is alike in every prompt."""
        above = (preview.prompt or "").split("\n")[: max(0, preview.lines_before_task - _LINES_ABOVE_TASK)]
        return len(wrap(Text(visible("\n".join(above))), self._text.text_width)) if above else 0

    def _preview_rows(self, width: int) -> list[Text]:
        preview = self._preview(self._point.id, self._only)
        if self._shows_prompt:
            return wrap(
                Text(visible(preview.prompt or "There is no prompt on record for this point.")), width
            )
        return [_diff_row(visible(line)) for line in diff_lines(preview.diff or "No file differs.")]

    def _show_status(self) -> None:
        if self._is_asking:
            badge = f" REWIND {_SCOPES[self._only]}? "
            hint = "  Enter does it · any other key goes back"
        else:
            badge = f" {_SCOPES[self._only]} "
            other = "diff" if self._shows_prompt else "prompt"
            hint = f" Enter rewinds · Tab scope · p {other} · PgDn more · Esc closes"
        self.query_one("#status", Static).update(Text.assemble((badge, styles.BADGE), hint))


def _entry(point: PointInfo) -> Table:
    """Return a point's row in the list."""
    left = Text.assemble(
        (f" {saved_at(point)[5:]} ", styles.FAINT),
        ("* " if point.kept else "  ", styles.COMMENT),
        visible_line(point.title),
    )
    return left_and_right(left, Text(f"{counted(len(point.files_changed), 'file')} since ", styles.FAINT))


def _diff_row(line: str) -> Text:
    return Text(line, next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), ""))
