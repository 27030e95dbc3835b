"""Writes lines and tables for people, and JSON for programs. No text is interpreted as markup."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from rich.style import Style

from ralphterm.events import Event, Notice
from ralphterm.reports.progress import Line, narrate
from ralphterm.reports.summary import Summary
from ralphterm.secrets import Secrets
from ralphterm.text import one_line, printable
from ralphterm.ui.output import STYLES, send

# A line as pieces of text, each with its style in Rich's notation.
StyledLine = list[tuple[str, str]]

# GitHub's runner acts on a line such as `::error::text`, even if it is indented.
_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*):(?=:.*::)", re.M)


class Screen:
    """A command's output, without secrets. With --json, only the document goes to stdout."""

    def __init__(self, env: Mapping[str, str], as_json: bool, secrets: Secrets | None = None) -> None:
        self.as_json = as_json
        self.stream = sys.stderr if as_json else sys.stdout
        self._secrets = Secrets(env) if secrets is None else secrets
        self.can_redraw = self.stream.isatty() and env.get("TERM", "") not in ("", "dumb", "unknown")
        self.in_colour = self.can_redraw and not env.get("NO_COLOR")

    def follow(self, event: Event, summary: Summary) -> None:
        """Print the progress lines of an event."""
        for line in narrate(event, summary):
            self.tell(line)

    def tell(self, line: Line) -> None:
        """Print one progress line."""
        self._write([(f"{line.clock} ", "dim"), (line.text, STYLES[line.tone])])

    def notice(self, notice: Notice) -> None:
        # No line may start with text that is not ours, since a CI runner could take it for a command.
        text = printable(self._secrets.redact(notice.text)).replace("\n", "\n  | ")
        if notice.level == "warning":
            self.say(f"warning: {text}", "warning")
        else:
            self.say(text)

    def say(self, text: str, tone: str = "plain") -> None:
        """Print text that may quote a plan, an agent or a user."""
        self._write([(self._safe(text), STYLES[tone])])

    def ring(self, title: str, message: str) -> None:
        """Send the terminal a desktop notification, and ring its bell in case it shows none."""
        if self.can_redraw:
            send(self.stream, f"\x1b]9;{one_line(f'{title}. {message}', 240)}\x1b\\")
        if self.stream.isatty():
            send(self.stream, "\x07")

    def styled(self, lines: Iterable[StyledLine]) -> None:
        """Print lines that have styles of their own."""
        for line in lines:
            plain = "".join(text for text, _ in line)
            # A secret may span several pieces.
            if self._safe(plain) == plain:
                self._write(line)
            else:
                self.say(plain)

    def document(self, value: object) -> None:
        """Print the value as JSON on stdout."""
        text = self._secrets.redact(json.dumps(value, indent=2))
        # The same JSON, with nothing in it that a CI runner takes for a command.
        send(sys.stdout, text.replace("##", "#\\u0023") + "\n")

    def _safe(self, text: str) -> str:
        text = printable(self._secrets.redact(text))
        return text if self.can_redraw else _WORKFLOW_COMMAND.sub(r"\1: ", text)

    def _write(self, line: StyledLine) -> None:
        pieces = (Style.parse(style).render(text) if self.in_colour else text for text, style in line)
        send(self.stream, "".join(pieces) + "\n")


def show_table(screen: Screen, heading: Sequence[str], body: Iterable[Sequence[str]]) -> None:
    rows = [heading, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        screen.say(line.rstrip(), "heading" if row is heading else "plain")
