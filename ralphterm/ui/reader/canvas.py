"""A full-screen Textual app that paints its own rows and takes every key itself.

With no focus to move and no binding in between, keys are handled in the order in which they were typed,
however fast, and no chord is taken by a widget.
"""

import asyncio
import os
import signal
from typing import TypeVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from ralphterm.errors import Interrupted
from ralphterm.ui.reader import look

Result = TypeVar("Result")
_TERMINATED = 143


class CanvasApp(App[Result]):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    CSS = f"""
    Canvas {{ width: 100%; height: 100%; background: {look.BACKGROUND}; color: {look.FOREGROUND}; }}
    Canvas:ansi {{ background: ansi_default; color: ansi_default; }}
    """

    def __init__(self) -> None:
        # Without this, Textual answers NO_COLOR with shades of grey, which are colours still.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self._canvas = Canvas(self)

    def show(self) -> Result | None:
        """Run until it is closed. SIGTERM closes it too, so that the terminal is given back."""
        before = signal.getsignal(signal.SIGTERM)
        try:
            result = asyncio.run(self._run_until_terminated())
        finally:
            signal.signal(signal.SIGTERM, before)
        if self.return_code == _TERMINATED:
            raise Interrupted(_TERMINATED)
        return result

    async def _run_until_terminated(self) -> Result | None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit, None, _TERMINATED)
        return await self.run_async()

    def rows(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def pressed(self, key: str) -> None:
        raise NotImplementedError

    def typed(self, text: str) -> None:
        raise NotImplementedError

    def clicked(self, target: dict[str, int]) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._canvas

    def repaint(self) -> None:
        self._canvas.repaint()

    async def on_event(self, event: events.Event) -> None:
        if self.return_code is not None and isinstance(event, events.InputEvent | events.Paste):
            return
        match event:
            case events.Key(character=str(character), is_printable=True) if "alt+" not in event.key:
                self.typed(character)
            case events.Key():
                self.pressed(event.key)
            case events.Paste():
                self.typed(event.text)
            case events.MouseScrollUp():
                self.pressed("wheel_up")
            case events.MouseScrollDown():
                self.pressed("wheel_down")
            case events.MouseDown(button=1):
                self.clicked(self.screen.get_style_at(event.screen_x, event.screen_y).meta)
            case _:
                await super().on_event(event)
                return
        self.repaint()


class Canvas(Widget):
    def __init__(self, painter: CanvasApp[Result]) -> None:
        super().__init__()
        self._paint = painter.rows
        self._painted: tuple[Size, list[Text]] | None = None

    def repaint(self) -> None:
        self._painted = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if not self._painted or self._painted[0] != self.size:
            self._painted = self.size, self._paint(*self.size)
        rows = self._painted[1]
        # Assembled anew, since `render` leaves out the style of a text that has no spans.
        row = Text.assemble(rows[y] if y < len(rows) else "")
        strip = Strip(row.render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)
