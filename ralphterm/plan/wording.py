"""A plan's words apart from its progress, and how lines move from one version to the next."""

import re
from difflib import SequenceMatcher

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.model import ADDED_STEP, Plan
from ralphterm.plan.source import LINE_END
from ralphterm.text import digest

_ADDED_LINE = lazy_pattern(rf"(?:\r\n?|\n)- \[[ x]\] {re.escape(ADDED_STEP)}")
_MARK = lazy_pattern(r"\[[xX~-]\]")


def unticked(plan: Plan) -> str:
    """The plan with every task open again."""
    characters = list(plan.text)
    for step in (step for task in plan.tasks for step in task.steps if step.done):
        characters[step.offset] = " "
    return _ADDED_LINE.sub("", "".join(characters))


def wording(text: str) -> str:
    """The same for two texts that differ only in ticks, line ends and the lines that ralphterm adds."""
    return "\n".join(lines_of(_MARK.sub("[ ]", _ADDED_LINE.sub("", text)))).rstrip("\n")


def fingerprint(text: str) -> str:
    return digest(wording(text))


def count_ticks(plan: bytes) -> int:
    return plan.lower().count(b"[x]")


def lines_of(text: str) -> list[str]:
    """Line n is at index n - 1."""
    lines = LINE_END.split(text.removeprefix("\ufeff"))
    return lines[:-1] if len(lines) > 1 and not lines[-1] else lines


def follow_lines(old: str, new: str) -> dict[int, int]:
    """Where each line of `old` is in `new`. One that is gone is where it was taken out."""
    moved, last = {}, len(lines_of(new))
    for _, start, end, new_start, new_end in _differences(old, new):
        for offset in range(end - start):
            moved[start + offset + 1] = min(
                new_start + min(offset, max(new_end - new_start - 1, 0)) + 1, last
            )
    return moved


def changed_lines(old: str, new: str) -> list[int]:
    """The lines of `new` that are added or reworded."""
    changes = [change for change in _differences(old, new) if change[0] != "equal"]
    return [line + 1 for _, _, _, start, end in changes for line in range(start, end)]


def _differences(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    before, after = (lines_of(_MARK.sub("[ ]", text)) for text in (old, new))
    return list(SequenceMatcher(None, before, after).get_opcodes())
