"""The lines by which an agent gives its answer."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.quotations import Quotations, blocks_of

COMPLETED = "COMPLETED"
BLOCKED = "BLOCKED"
REVIEW_PASS = "REVIEW_PASS"
REVIEW_FAIL = "REVIEW_FAIL"
BLOCKING = "BLOCKING"
MINOR = "MINOR"
GOAL_MET = "GOAL_MET"
GOAL_NOT_MET = "GOAL_NOT_MET"
GOAL_STOP = "GOAL_STOP"
CRITERION = "CRITERION"
NEXT_PASS = "NEXT_PASS"
LOOP_DONE = "LOOP_DONE"
MANUAL = "MANUAL"
COMMIT = "COMMIT"
NOTE = "NOTE"

BY_ROLE = {
    "implementer": (COMPLETED, BLOCKED),
    "reviewer": (REVIEW_PASS, REVIEW_FAIL),
    "judge": (GOAL_MET, GOAL_NOT_MET, GOAL_STOP),
    "planner": (),
}
# These do not count from a call that failed.
APPROVALS = (COMPLETED, REVIEW_PASS, GOAL_MET)
# The labels of a reviewer's findings.
FINDINGS = (BLOCKING, MINOR)
# Markers that an agent may give besides its role's answer.
_ASIDES = (CRITERION, NEXT_PASS, LOOP_DONE, MANUAL, COMMIT, NOTE)

_WORDS = "|".join(word for words in (*BY_ROLE.values(), _ASIDES) for word in words)
# The start of a remark that negates its marker, as in `GOAL_MET: false`.
DENIAL = (
    r"[ \t:*_`-]*(?i:(?:no|false)(?=[ \t]*(?:$|[^\w\s]))"
    r"|(?:not|never|partly|partially|almost|cannot|un(?:met|clear|known|sure))\b)"
)
_WITH_REMARK = rf"[.!]?|[:\u2013\u2014-](?!{DENIAL}).*"
# What may follow these on their line. More would make them a sentence.
_TAILS = {
    REVIEW_PASS: r"[.!]?",
    GOAL_MET: _WITH_REMARK,
    LOOP_DONE: _WITH_REMARK,
    **dict.fromkeys((MANUAL, COMMIT, NOTE), r"[*_`]*:.*"),
}
_STYLE = r"[*_`]{0,6}"
_HEADING = r"(?:#{1,6}[ \t]+)?"
# Not after a space: that is how a diff shows a line of a file.
_OPENING = rf"{_HEADING}{_STYLE}(?:(?i:(?:final )?verdict){_STYLE}:{_STYLE}[ \t]*{_STYLE})?"
_WORD = rf"(?P<word>{_WORDS})(?!_*[A-Za-z0-9])"
_DASH = "\N{EN DASH}|\N{EM DASH}"
# Findings come in lists, and a blocking one must not be missed, so their labels have more forms.
_FINDING_OPENING = rf"{_HEADING}(?:[-*] |\d+[.)] )?{_STYLE}[\[(]?"
_LABEL = (
    r"(?P<label>BLOCKING|MINOR|Blocking|Minor|(?<=[\[(*`])(?:blocking|minor))(?i: findings?| issues?)?"
    rf"(?={_STYLE}(?:[:\])]| ?(?:{_DASH})| - | \(|[ \t]*$))"
)
_MARKER = re.compile(
    rf"\n(?P<opening>{_OPENING}(?={_WORDS})|{_FINDING_OPENING}(?!{_WORDS}))(?:{_WORD}|{_LABEL})(?P<tail>.*)".encode(),
    re.M,
)
_COULD_BE_MARKER = re.compile(rf"^(?=[^\S\n]*{_OPENING}{_WORD}|{_FINDING_OPENING}{_LABEL})", re.M)
_NO_FINDING = re.compile(
    r"[\W_]*(?:$|(?:none|nothing|no|n/a|0|fixed|resolved)(?: blocking| minor)?"
    r"(?: findings?| issues?)?(?: found| left| remain\w*)?"
    r"(?:[\W_]*$|[*_]*(?:[.;]\s| [(\u2013\u2014-])))",
    re.I,
)
# These may go on in a list or in indented lines below.
_CONTINUED = (GOAL_NOT_MET, CRITERION, *FINDINGS)
_CONTINUATION = re.compile(rb"(?:\n?\n(?:[ \t]+\S|[-*+] |\d+[.)] )[^\n]*){0,50}")
_REFUSALS = (BLOCKED, REVIEW_FAIL, GOAL_NOT_MET, GOAL_STOP)


class Marker(NamedTuple):
    """A marker word, such as BLOCKED, and the text that follows it."""

    word: str
    remark: str


def last_marker(reply: Path, words: Collection[str], prompt: str = "") -> Marker | None:
    """Return the marker that decides: the last among `words` that the reply does not quote.

    Failing that, a refusal counts as the last line of a code block that ends the reply. To miss it could
    commit work that its agent has given up on.
    """
    quotations, refusal = Quotations(reply, prompt), None
    for marker, start, end in _marker_lines(reply, words, quotations):
        if not quotations.is_in_code_block(start):
            return marker
        if marker.word in _REFUSALS and quotations.has_only_a_fence_after(end):
            refusal = marker
    return refusal


def markers_last_first(reply: Path, words: Collection[str], prompt: str = "") -> Iterator[Marker]:
    """Yield the markers among `words` in a reply, from last to first.

    Those in a code block or in an echo of the `prompt` are left out.
    """
    quotations = Quotations(reply, prompt)
    for marker, start, _ in _marker_lines(reply, words, quotations):
        if not quotations.is_in_code_block(start):
            yield marker


def _marker_lines(
    reply: Path, words: Collection[str], quotations: Quotations
) -> Iterator[tuple[Marker, int, int]]:
    """Yield each marker that is no echo, with the offsets of its line, from last to first."""
    # A finding's label need not be in capitals.
    labels = [form for word in words if word in FINDINGS for form in (word.title(), word.lower())]
    for block in blocks_of(reply, last_first=True):
        if not any(map(block.has, (*words, *labels))):
            continue
        for found in reversed(list(block.lines(_MARKER))):
            start, end = block.offset + found.start(), block.offset + found.end() - 1
            marker = _read(found)
            if not (marker and marker.word in words):
                continue
            if not quotations.is_echo(start, end, must_go_on=marker.word in (*_REFUSALS, BLOCKING)):
                yield marker, start, end


def _read(line: re.Match[bytes]) -> Marker | None:
    """Return the marker on a line that starts like one, or None if the line is a sentence."""
    word, opening = (line["word"] or line["label"]).decode().upper(), line["opening"].decode()
    tail = _without_closing(opening, line["tail"].decode(errors="replace"))
    # "`COMPLETED` is now a status" and "## COMPLETED STEPS" are no answers.
    is_styled_approval = word in APPROVALS and re.search("[`#]", opening)
    if not re.fullmatch(_TAILS.get(word, _WITH_REMARK if is_styled_approval else ".*"), tail):
        return None
    if word == NOTE and opening.startswith("# "):
        # A comment in code that was printed.
        return None
    if word in FINDINGS:
        tail = re.sub(r"^[\])]?[\s*_]*[:\u2013\u2014-]?", "", tail)
    if word in _CONTINUED and (below := _CONTINUATION.match(line.string, line.end())):
        more = below[0]
        if word in FINDINGS and (following := _MARKER.search(more)):
            more = more[: following.start()]
        tail += more.decode(errors="replace")
    remark = tail.lstrip(":*_ \t").strip()
    if word in FINDINGS and _NO_FINDING.match(remark):
        return None
    return Marker(word, "" if remark in (".", "!") else remark)


def _without_closing(opening: str, tail: str) -> str:
    """Return the rest of a marker's line without the signs that close those before the marker."""
    if opening.startswith("#"):
        tail = re.sub(r" #+\s*$", "", tail)
    if re.search("[*_`]", opening):
        tail = re.sub(r"(?<=[*_`])[.!]\s*$", "", tail)
    for sign in "`*":
        runs = re.findall(rf"[{sign}]+", opening.removeprefix("* "))
        if len(runs) % 2:
            run = re.escape(runs[-1])
            # A pair in the remark, as around a file's name, stays.
            signs = re.finditer(rf"(?<!\S){run}[^\s{sign}][^{sign}]*{run}|({run})", tail)
            if closing := next((each for each in signs if each[1]), None):
                tail = tail[: closing.start()] + tail[closing.end() :]
    return tail.strip("*_ \t")


def takes_back(reply: str, yes: str, no: str) -> bool:
    """Whether a line that is almost the marker `no` comes after the last that is the marker `yes`."""
    approvals = list(re.finditer(rf"^{_OPENING}{yes}", reply, re.M))
    loosely = re.compile(rf"^[ \t>#*+\d.)_`-]*(?:(?:final )?verdict\W*)?{no}", re.I | re.M)
    return bool(approvals and loosely.search(reply, approvals[-1].end()))


def without_marker(reply: str, word: str) -> str:
    """Return the reply without the lines that start with this marker."""
    return re.sub(rf"^{_OPENING}{word}.*\n?", "", reply, flags=re.M)


def escape_markers(prompt: str) -> str:
    """Quote each line of the prompt that would be a marker if an agent echoed it."""
    return _COULD_BE_MARKER.sub("| ", prompt)
