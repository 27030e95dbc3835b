"""The lines by which an agent gives its answer."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

COMPLETED, BLOCKED, REVIEW_PASS, REVIEW_FAIL = "COMPLETED", "BLOCKED", "REVIEW_PASS", "REVIEW_FAIL"
OF_ROLE = {"implementer": (COMPLETED, BLOCKED), "reviewer": (REVIEW_PASS, REVIEW_FAIL), "planner": ()}

_WORDS = "|".join(word for words in OF_ROLE.values() for word in words)
_EMPHASIS = r"[*_]{0,3}"
_OPENING = rf"{_EMPHASIS}(?:(?i:verdict){_EMPHASIS}:{_EMPHASIS}[ \t]*{_EMPHASIS})?"
# Not after a space: that is how a diff shows a line of a file.
_MARKER = re.compile(rf"\n{_OPENING}({_WORDS})(?!_*[A-Za-z0-9])([^\n]*)".encode())
_COULD_BE_MARKER = re.compile(rf"^(?=[^\S\n]*{_OPENING}(?:{_WORDS}))", re.M)
_BLOCK, _LONGEST_LINE = 1 << 20, 4096


class Marker(NamedTuple):
    word: str
    remark: str


def last_marker(reply: Path, words: Collection[str]) -> Marker | None:
    """Reads from the end in blocks, since a reply can be all that a command printed."""
    with reply.open("rb") as file:
        for start in reversed(range(0, reply.stat().st_size, _BLOCK)):
            file.seek(max(start - 1, 0))
            block = (b"" if start else b"\n") + file.read(_BLOCK + _LONGEST_LINE)
            if not any(word.encode() in block for word in words):
                continue
            for found in reversed(list(_MARKER.finditer(block))):
                marker = Marker(found[1].decode(), found[2].decode(errors="replace").strip("*_ \t"))
                alone = marker.remark in ("", ".", "!")
                if found.start() < _BLOCK and marker.word in words and (alone or marker.word != REVIEW_PASS):
                    return marker._replace(remark=marker.remark.lstrip(":*_ \t"))
    return None


def defused(prompt: str) -> str:
    """The prompt with no line that would be a marker if an agent echoed it."""
    return _COULD_BE_MARKER.sub("| ", prompt) if re.search(_WORDS, prompt) else prompt
