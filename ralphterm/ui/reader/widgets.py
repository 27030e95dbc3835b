"""The base app and the widgets that the reader, the plan browser and the rewind picker share."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import App
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import OptionList

from ralphterm.errors import Interrupted
from ralphterm.ui.reader import styles

Result = TypeVar("Result")
_SIGTERM_EXIT_CODE = 143


class FullScreenApp(App[Result]):
    """A Textual app that handles each key completely before it reads the next.

    Textual queues keys for the focused widget and runs their bindings later. Keys that arrive together, from
    a fast typist or a slow connection, could then reach a dialog that an earlier one of them had closed.
    """

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    ALLOW_SELECT = False
    CSS = """
    * { scrollbar-size-vertical: 1; }
    Screen { overflow: hidden hidden; }
    OptionList:nocolor > .option-list--option-highlighted { text-style: bold underline; }
    .bar { height: 1; background: $panel; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self) -> None:
        # Without this, Textual answers NO_COLOR with shades of grey, which are colours still.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.register_theme(styles.THEME)
        self.theme = styles.THEME.name
        self.animation_level = "none"

    def run(self, **options: Any) -> Result | None:
        """Run until the app is closed. On SIGTERM, restore the terminal and raise `Interrupted`."""

        async def run_until_terminated() -> Result | None:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit, None, _SIGTERM_EXIT_CODE)
            return await self.run_async(**options)

        handler = signal.getsignal(signal.SIGTERM)
        try:
            result = asyncio.run(run_until_terminated())
        finally:
            signal.signal(signal.SIGTERM, handler)
        if self.return_code == _SIGTERM_EXIT_CODE:
            raise Interrupted(_SIGTERM_EXIT_CODE)
        return result

    async def on_event(self, event: events.Event) -> None:
        if self.return_code is not None and isinstance(event, events.InputEvent | events.Paste):
            return
        match event:
            case events.Key(character=str(character), is_printable=True) if "alt+" not in event.key:
                await self.handle_key_press(event.key, character)
            case events.Key():
                await self.handle_key_press(event.key)
            case events.Paste():
                await self.handle_key_press("paste", event.text)
            case events.MouseScrollUp():
                await self.handle_key_press("wheel_up")
            case events.MouseScrollDown():
                await self.handle_key_press("wheel_down")
            case events.AppBlur():
                # Textual would clear the focus, which decides what the next key does.
                pass
            case _:
                await super().on_event(event)

    async def handle_key_press(self, key: str, text: str = "") -> None:
        """Run the key's binding, or else type its text. A paste and the mouse wheel count as keys."""
        if active := self.screen.active_bindings.get(key):
            await self.run_action(active.binding.action, active.node)
        elif text:
            await self.type_text(text)

    async def type_text(self, text: str) -> None:
        """Take text that was typed or pasted. An app that has no text field ignores it."""


class ChoiceList(OptionList, can_focus=False):
    """A list that does not take the focus. Its app binds the keys that move it."""

    DEFAULT_CSS = "ChoiceList { border: none; padding: 0; }"

    def move(self, steps: int) -> None:
        """Move the highlight, stopping at either end."""
        self.highlighted = (self.highlighted or 0) + steps


class TextView(ScrollView):
    """Text that scrolls, and is laid out again when the width changes."""

    DEFAULT_CSS = "TextView { overflow: hidden auto; scrollbar-gutter: stable; scrollbar-size: 0 1; }"
    BINDINGS: ClassVar = [
        Binding("up", "scroll_rows(-1)"),
        Binding("down", "scroll_rows(1)"),
        Binding("wheel_up", "scroll_rows(-3)"),
        Binding("wheel_down", "scroll_rows(3)"),
        Binding("pageup", "scroll_pages(-1)"),
        Binding("pagedown", "scroll_pages(1)"),
    ]

    def __init__(self, rows_for_width: Callable[[int], list[Text]]) -> None:
        super().__init__()
        self._rows_for_width = rows_for_width
        self._rows: list[Text] = []

    @property
    def text_width(self) -> int:
        return max(self.scrollable_content_region.width, 8)

    def on_resize(self) -> None:
        self.reload()

    def reload(self) -> None:
        width = self.text_width
        self._rows = self._rows_for_width(width)
        self.virtual_size = Size(width, len(self._rows))
        self.refresh(layout=True)

    def scroll_to_row(self, index: int) -> None:
        self.scroll_to(y=index, animate=False, immediate=True, force=True)

    def action_scroll_rows(self, rows: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + rows, animate=False, immediate=True)

    def action_scroll_pages(self, pages: int) -> None:
        self.action_scroll_rows(pages * self.size.height)

    def render_line(self, y: int) -> Strip:
        return render_row(self, self._rows, self.scroll_offset.y + y)


def render_row(widget: Widget, rows: list[Text], index: int) -> Strip:
    """Return one of the rows as a line of the widget, or a blank line if there is no such row."""
    # Assembled anew, since `render` leaves out the style of a text that has no spans.
    row = Text.assemble(rows[index] if index < len(rows) else "")
    row.truncate(max(widget.scrollable_content_region.width, 1), overflow="ellipsis")
    strip = Strip(row.render(widget.app.console)).apply_style(widget.rich_style)
    return strip.adjust_cell_length(widget.size.width, widget.rich_style)
