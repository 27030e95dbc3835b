"""Code, emphasis and links within one line of Markdown."""

import re

from rich.style import Style
from rich.text import Text

from ralphterm.ui.reader import look

# The search is quadratic on a line full of marks that never close.
_LONGEST_STYLED = 3000
_SPAN = re.compile(
    r"\\(?P<escaped>[\\`*_|\[\]~#])"
    r"|(?<!`)(?P<ticks>`+)(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
    r"|\*\*\*(?P<both>[^\s*](?:.*?\S)??)\*\*\*"
    r"|(?<![\w/])\*\*(?P<strong>[^\s/](?:.*?\S)??)\*\*"
    # Not inside a word or a path, where these are a product, a glob or a name.
    r"|(?<![\w*/])(?P<mark>[*_])(?P<italic>[^\s*_./](?:[^`]*?[^\s*_/])??)(?P=mark)(?![\w*])"
    r"|~~(?P<struck>\S.*?)~~"
    r"|\[(?P<label>[^\[\]]+)\]\((?P<address>[^\s)]+)\)"
)
_EMPHASES = {
    "both": Style(bold=True, italic=True),
    "strong": look.STRONG,
    "italic": Style(italic=True),
    "struck": Style(strike=True),
    "label": Style(underline=True),
}


def styled(line: str, style: Style | str = "") -> Text:
    text, done = Text(style=style), 0
    for found in _SPAN.finditer(line) if len(line) <= _LONGEST_STYLED else ():
        text.append(line[done : found.start()] + (found["escaped"] or ""))
        text.append(found["code"] or "", look.CODE)
        for name, emphasis in _EMPHASES.items():
            if found[name]:
                text.append(styled(found[name], emphasis))
        if found["address"]:
            # The agent will read the address, so the person sees it too.
            text.append(f" ({found['address']})", look.FAINT)
        done = found.end()
    return text.append(line[done:])
