"""A diff that waits for sign-off."""

from pathlib import Path

from ralphterm.text import plain
from ralphterm.ui.screen import Screen
from ralphterm.vcs.patches import without_binary_data

_TONES = {"+": "good", "-": "removed", "@": "quote", "d": "heading"}
_MOST_LINES = 2000


def show_patch(screen: Screen, path: Path) -> None:
    lines = plain(without_binary_data(path.read_bytes()).decode(errors="replace")).splitlines()
    for line in lines[:_MOST_LINES] or ["The diff is empty."]:
        screen.say(line, _TONES.get(line[:1], "plain"))
    if len(lines) > _MOST_LINES:
        screen.say(f"{len(lines) - _MOST_LINES:,} more lines are in {path}", "warning")
