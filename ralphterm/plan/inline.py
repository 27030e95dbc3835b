"""Code spans and emphasis within a line, in linear time: a full inline parser has slow cases."""

from ralphterm.patterns import lazy_pattern

_BACKTICKS = lazy_pattern(r"`+")
_STRONG = lazy_pattern(r"(?<![\w/*.])\*{2,3}(?=[^\s/*])|(?<=[^\s/*])\*{2,3}(?![/*])")


def split_code(text: str) -> list[str]:
    """Prose at the even indexes, and code spans with their backticks at the odd ones."""
    if "`" not in text:
        return [text]
    runs = [found.span() for found in _BACKTICKS.finditer(text)]
    closers: dict[int, int] = {}
    next_of_length: dict[int, int] = {}
    for index in reversed(range(len(runs))):
        length = runs[index][1] - runs[index][0]
        if length in next_of_length:
            closers[index] = next_of_length[length]
        next_of_length[length] = index
    parts, position = [], 0
    for index, (start, _) in enumerate(runs):
        if start >= position and index in closers and text[start - 1 : start] != "\\":
            end = runs[closers[index]][1]
            parts += [text[position:start], text[start:end]]
            position = end
    return [*parts, text[position:]]


def code_of(span: str) -> str:
    return span.strip("`").strip()


def without_code(text: str) -> str:
    return "`".join(split_code(text)[::2])


def plain(text: str) -> str:
    """The text without emphasis marks and comments. Code spans, globs and `__init__` stay as they are."""
    if "**" in text or "<!--" in text:
        parts = split_code(text)
        parts[::2] = [_STRONG.sub("", _without_comments(prose)) for prose in parts[::2]]
        text = "".join(parts)
    text = " ".join(text.split())
    for mark in ("__", "_", "*") if text.endswith(("_", "*")) else ():
        if text.startswith(mark) and text.endswith(mark) and " " in text:
            text = text[len(mark) : -len(mark)]
    return text


def _without_comments(prose: str) -> str:
    first, *comments = prose.split("<!--")
    return first + "".join(comment.partition("-->")[2] for comment in comments)
