"""Colours for a line of code. Each line stands alone, so nothing off the screen is read."""

from functools import cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from ralphterm.ui.reader import look

# Some lexers take very long over a very long line.
_LONGEST_LINE = 500


def coloured(code: str, language: str) -> Text:
    text = Text(code, look.CODE)
    if len(code) <= _LONGEST_LINE and (syntax := _syntax(language)):
        # Only the colours are taken: the text must stay as it is, and the selection has its own background.
        for start, end, style in syntax.highlight(code).spans:
            if isinstance(style, Style):
                text.stylize(Style(color=style.color), start, end)
    return text


@cache
def _syntax(language: str) -> Syntax | None:
    lexer = Syntax("", language).lexer if language else None
    return Syntax("", lexer, theme=look.CODE_THEME) if lexer else None
