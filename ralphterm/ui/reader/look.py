"""Colours. Each meaning also has a mark or a weight, so that nothing is lost under NO_COLOR."""

from rich.style import Style

BACKGROUND, FOREGROUND = "#14171c", "#d5dae1"

FAINT = Style(color="#8590a0")
STRONG = Style(bold=True)
ACCENT = Style(color="#79b8ff", bold=True)
TITLE = ACCENT + Style(underline=True)
CODE = Style(color="#d2a8ff")
CODE_THEME = "github-dark"
QUOTE = Style(color="#a9b4c2", italic=True)
CHANGED = Style(color="#56d364")
COMMENT = Style(color="#e3b341")
PROBLEM = Style(color="#ff8b82", bold=True)
SELECTED = Style(bgcolor="#28364a")
BAR = Style(bgcolor="#20252e")
CURSOR = Style(reverse=True)
CHOSEN = ACCENT + CURSOR
BADGE = COMMENT + STRONG + CURSOR
