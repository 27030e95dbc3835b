"""Takes the plan out of a planner's reply, or out of the file that the reply names."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.plan.compare import lines_of
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.labels import read_label
from ralphterm.plan.load import read_text
from ralphterm.plan.model import HEADING, Source

_OPENING_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})[ \t]*(?:(?:markdown|md|text|plaintext)\b[^`]*)?", re.I)
# Each try reads the rest of the reply, so there is a limit.
_MOST_TRIES = 40
_YAML_KEY = re.compile(r"[\w-]+:(?:\s|$)")
_PLAN_SECTION = re.compile(r"(?i)validation|criteria")
# How a model speaks to the person after the plan. "If you find a cache, clear it" is still the plan.
_CLOSING_REMARK = re.compile(
    r"(?i)[\W_]*(?:do you|should i|feel free|happy to|hope this|please (?:review|let|confirm)|does this"
    r"|(?:if|once|when) you(?:.d| would|.re| are)? (?:like|want|prefer|approve|agree|confirm|happy|ready)"
    r"|i(?:.m| am| can| have|.ve|.ll wait| did|.ll (?:start|begin|proceed))|ready to|that.s the"
    r"|(?:this|the) plan (?:is|has|covers|keeps|should))\b"
    r"|(?:.*[.!] )?\**(?:would you|shall i|want me to)\b|.*\blet me know\b|</?[\w-]*plan>$"
)
_OPENING_REMARK = re.compile(
    r"(?i)[\W_]*(?:here(?:.s| is| are)|below is|sure|okay|certainly|great|perfect|now (?:i|let)|let me|i"
    r"|based on my)\b"
)
_FENCE_AFTER_REMARK = re.compile(r"([^`\n]{1,300}:) ?`{3,}(?:markdown|md)?\s*\n")
_FILE_ENDING = r"\.(?i:md|markdown|txt)"
_FILE_NAMES = (
    re.compile(rf"[`'\"]([^`'\"\n]{{1,300}}{_FILE_ENDING})(?=[`'\"])"),
    re.compile(rf"(?<![^\s`'\"(<\[*:])([^\s`'\"()<>\[\]*:]{{1,300}}{_FILE_ENDING})\b"),
)


def plan_in(reply: str, files: Sequence[str] = (), earlier: str = "") -> str:
    """Return the plan's text, without a fence or remarks around it.

    `files` are the texts of the files that the planner wrote. One of those is the plan, unless the reply
    holds more work. What the `earlier` version had before or after its tasks is never a remark.
    """
    own_lines = set(lines_of(earlier)) - {"", "---"}
    if found := _FENCE_AFTER_REMARK.match(reply):
        reply = f"{found[1]}\n{reply[found.end(1) :].lstrip()}"
    texts = [_without_remarks(_unfenced(lines_of(reply)), own_lines)]
    texts += map(lines_of, files)
    lines = max(reversed(texts), key=_weight)
    return "\n".join(lines).strip("\n") + "\n"


def files_named_in(reply: str, folders: Sequence[Path], home: str, since_ns: int) -> Iterator[str]:
    """Yield the text of each file that the reply names and that was written since that time."""
    for name in dict.fromkeys(name for pattern in _FILE_NAMES for name in pattern.findall(reply)):
        path = home + name[1:] if name.startswith("~/") else name
        for file in dict.fromkeys(folder / path for folder in folders):
            with suppress(OSError, ValueError, Refusal):
                if os.stat(file).st_mtime_ns >= since_ns:
                    yield read_text(file, name)


def _unfenced(lines: list[str]) -> list[str]:
    """Return the content of the fence that holds the plan, or all lines if the plan is in no fence."""
    blocks, reached = [], 0
    openings = [at for at, line in enumerate(lines) if _OPENING_FENCE.fullmatch(line)]
    for opening in openings[:_MOST_TRIES]:
        if opening >= reached and (block := _fence_content(lines, opening)):
            blocks.append(block)
            if _work_lines(block):
                reached = opening + len(block) + 2
    # Of two versions, the later counts.
    block = max(reversed(blocks), key=_weight, default=[])
    return block if any(_weight(block)) and not _is_example(block, lines) else lines


def _is_example(block: list[str], reply: list[str]) -> bool:
    """Return whether the plan is the text around the fences, and not this block."""
    other_work, work = _work_lines(reply), _work_lines(block)
    if not work:
        return any(_weight(reply))
    return len(other_work) >= len(work) or any(HEADING.match(reply[at]) for at in other_work)


def _fence_content(lines: list[str], opening: int) -> list[str]:
    """Return the lines in the fence that opens here.

    Models put fences of the same length inside it, so it ends at the last line that leaves those paired.
    """
    mark = re.split(r"[^`~]", lines[opening].strip(), maxsplit=1)[0]
    margin = lines[opening].partition(mark)[0]
    closings, is_in_longer_fence = [], False
    for at in range(opening + 1, len(lines)):
        if lines[at].lstrip().startswith(mark + mark[0]):
            is_in_longer_fence = not is_in_longer_fence
        elif lines[at].strip() == mark and not is_in_longer_fence:
            closings.append(at)
    for closing in closings[::-1][:_MOST_TRIES]:
        content = [line.removeprefix(margin) for line in lines[opening + 1 : closing]]
        if pair_fences(Source("\n".join(content))).balanced:
            return content
    return []


def _without_remarks(lines: list[str], own_lines: set[str]) -> list[str]:
    # A plan with no boxes has its work in the lists and sections under its headings.
    work = _work_lines(lines) or [at for at in _unfenced_lines(lines) if HEADING.match(lines[at])]
    if not work:
        return lines
    start = _start(lines, work[0])
    front_matter = (at for at in range(start) if lines[at] == "---" and _YAML_KEY.match(lines[at + 1]))
    start = min([start, *front_matter, *(at for at in range(start) if lines[at] in own_lines)])
    return lines[start : _end(lines, work[-1], own_lines)]


def _start(lines: list[str], first_work: int) -> int:
    """Return the index of the plan's title, or else of the first line that is no remark."""
    headings = [at for at in _unfenced_lines(lines) if at <= first_work and HEADING.match(lines[at])]
    if titles := [at for at in headings if lines[at].startswith("# ")]:
        return min([titles[0], *(at for at in headings if _PLAN_SECTION.search(lines[at]))])
    first = min([first_work, *headings])
    return next((at for at in range(first) if not _is_opening_remark(lines[at])), first)


def _is_opening_remark(line: str) -> bool:
    is_spoken = _OPENING_REMARK.match(line) or _CLOSING_REMARK.match(line)
    return bool(is_spoken) or not line.strip("- \t") or line.endswith(":")


def _end(lines: list[str], last_work: int, own_lines: set[str]) -> int:
    """Return the index at which closing remarks begin. They follow a list in the plan's last section."""
    visible = _unfenced_lines(lines)
    section = max([last_work, *(at for at in visible if HEADING.match(lines[at]))])
    source = Source("\n".join(lines))
    first_item = next((at for at in visible if at >= section and source.has_bullet(at + 1)), len(lines))
    last_own = max((at for at, line in enumerate(lines) if line in own_lines), default=0)
    for at in visible:
        starts_paragraph = not lines[at - 1].strip("- \t") or lines[at].startswith("</")
        is_prose = at > max(first_item, last_own) and not source.prefixes[at + 1]
        if is_prose and starts_paragraph and _CLOSING_REMARK.match(lines[at]):
            while not lines[at - 1].strip("- \t"):
                at -= 1
            return at
    return len(lines)


def _unfenced_lines(lines: list[str]) -> list[int]:
    fenced = pair_fences(Source("\n".join(lines))).lines()
    return [at for at in range(len(lines)) if at + 1 not in fenced]


def _weight(lines: list[str]) -> tuple[int, int]:
    """Return how much the text looks like a plan: by its work, and failing that by its headings."""
    headings = [at for at in _unfenced_lines(lines) if HEADING.match(lines[at]) or lines[at].startswith("**")]
    return len(_work_lines(lines)), len(headings)


def _work_lines(lines: list[str]) -> list[int]:
    """Return the indexes of the boxes and the Task or Phase headings that are outside fences."""
    source = Source("\n".join(lines))
    return [
        at
        for at in _unfenced_lines(lines)
        if source.has_box(at + 1)
        or (HEADING.match(lines[at]) and read_label(lines[at]).kind in ("task", "phase"))
    ]
