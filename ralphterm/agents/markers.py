"""The lines by which an agent gives its answer."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

COMPLETED, BLOCKED, REVIEW_PASS, REVIEW_FAIL = "COMPLETED", "BLOCKED", "REVIEW_PASS", "REVIEW_FAIL"
GOAL_MET, GOAL_NOT_MET, GOAL_STOP = "GOAL_MET", "GOAL_NOT_MET", "GOAL_STOP"
OF_ROLE = {
    "implementer": (COMPLETED, BLOCKED),
    "reviewer": (REVIEW_PASS, REVIEW_FAIL),
    "judge": (GOAL_MET, GOAL_NOT_MET, GOAL_STOP),
    "planner": (),
}
# A call that failed has said none of these.
APPROVALS = (COMPLETED, REVIEW_PASS, GOAL_MET)
CRITERION, NEXT_PASS, LOOP_DONE = ASIDES = "CRITERION", "NEXT_PASS", "LOOP_DONE"

_WORDS = "|".join(word for words in (*OF_ROLE.values(), ASIDES) for word in words)
# How grounds begin that take back the word before them, as in `GOAL_MET: false`.
DENIAL = (
    r"[ \t:*_`-]*(?i:(?:no|false)(?=[ \t]*(?:$|[^\w\s]))"
    r"|(?:not|never|partly|partially|almost|cannot|un(?:met|clear|known|sure))\b)"
)
_WITH_GROUNDS = rf"[.!]?|[:\u2013\u2014-](?!{DENIAL}).*"
# What may follow these on their line. More would make them a sentence.
_TAILS = {
    REVIEW_PASS: r"[.!]?",
    GOAL_MET: _WITH_GROUNDS,
    LOOP_DONE: _WITH_GROUNDS,
}
_EMPHASIS = r"[*_]{0,3}"
_OPENING = rf"{_EMPHASIS}(?:(?i:verdict){_EMPHASIS}:{_EMPHASIS}[ \t]*{_EMPHASIS})?"
# Not after a space: that is how a diff shows a line of a file.
_MARKER = re.compile(rf"\n{_OPENING}({_WORDS})(?!_*[A-Za-z0-9])([^\n]*)".encode())
_COULD_BE_MARKER = re.compile(rf"^(?=[^\S\n]*{_OPENING}(?:{_WORDS}))", re.M)
# These may go on in a list or in indented lines below.
_CONTINUED = (GOAL_NOT_MET, CRITERION)
_CONTINUATION = re.compile(rb"(?:\n?\n(?:[ \t]+\S|[-*+] |\d+[.)] )[^\n]*){0,50}")
_BLOCK, _LONGEST_LINE = 1 << 20, 4096


class Marker(NamedTuple):
    word: str
    remark: str


def last_marker(reply: Path, words: Collection[str]) -> Marker | None:
    return next(from_last_to_first(reply, words), None)


def from_last_to_first(reply: Path, words: Collection[str]) -> Iterator[Marker]:
    """Reads in blocks, since a reply can be all that a command printed."""
    with reply.open("rb") as file:
        for start in reversed(range(0, reply.stat().st_size, _BLOCK)):
            file.seek(max(start - 1, 0))
            block = (b"" if start else b"\n") + file.read(_BLOCK + _LONGEST_LINE)
            if not any(word.encode() in block for word in words):
                continue
            for found in reversed(list(_MARKER.finditer(block))):
                word, tail = found[1].decode(), found[2].decode(errors="replace").strip("*_ \t")
                if found.start() < _BLOCK and word in words and re.fullmatch(_TAILS.get(word, ".*"), tail):
                    below = _CONTINUATION.match(block, found.end()) if word in _CONTINUED else None
                    tail += below[0].decode(errors="replace") if below else ""
                    yield Marker(word, tail.lstrip(":*_ \t").strip())


def takes_back(reply: str, yes: str, no: str) -> bool:
    """Whether a line that is almost the marker `no` comes after the last that is the marker `yes`."""
    approvals = list(re.finditer(rf"^{_OPENING}{yes}", reply, re.M))
    loosely = re.compile(rf"^[ \t>#*+\d.)_-]*(?:verdict\W*)?{no}", re.I | re.M)
    return bool(approvals and loosely.search(reply, approvals[-1].end()))


def defused(prompt: str) -> str:
    """The prompt with no line that would be a marker if an agent echoed it."""
    return _COULD_BE_MARKER.sub("| ", prompt) if re.search(_WORDS, prompt) else prompt
