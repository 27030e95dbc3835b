"""Makes text from outside safe to show, and formats counts, durations and sizes."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

# Control sequences, strings such as window titles and links, and two-character escapes.
ESCAPE_CODE = (
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[ -/]*[0-OQ-WYZ\\`-~])"
)
LONGEST_ESCAPE_CODE = 2100

_ESCAPE_CODE = re.compile(ESCAPE_CODE)
_LINE_BREAK = re.compile(r"\r\n|[\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners act on these anywhere in a line of the log.
_RUNNER_COMMAND = re.compile(r"##(?=\[|vso\[)")
_LAST_WORD = re.compile(r"[^\W_]+$")


def plain(text: str) -> str:
    """Return the text with one kind of line break, and with control characters made visible."""
    if text.replace("\n", "").isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], _LINE_BREAK.sub("\n", text))


def diff_lines(diff: str) -> list[str]:
    """Return a diff's lines, safe to show. A line break that git does not count cannot pass for one."""
    lines = diff.removesuffix("\n").split("\n")
    return [plain(line.removesuffix("\r")).replace("\n", "↵") for line in lines]


def printable(text: str) -> str:
    """Return the text without escape codes or CI commands, so that it is safe in a terminal or a log."""
    return _RUNNER_COMMAND.sub("## ", plain(_ESCAPE_CODE.sub("", text)))


def one_line(text: str, limit: int = 200) -> str:
    """Return the text as one printable line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else cut_between_words(line, limit - 1) + "…"


def cut_between_words(text: str, limit: int) -> str:
    """Return at most `limit` characters of the text. A word is split only if it takes over half of them."""
    if len(text) <= limit:
        return text
    short = text[:limit]
    if text[limit].isalnum() and (word := _LAST_WORD.search(short)) and word.start() >= limit // 2:
        short = short[: word.start()]
    return short.rstrip(" -_")


def cut_middle(text: str, limit: int) -> str:
    """Cut the middle out of a long text. Most of what stays is the end, where a verdict usually is."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[... {len(text) - limit:,} characters cut here ...]\n{text[head - limit :]}"


def digest(*parts: object) -> str:
    """Return a short hash of the values, which is the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def listing(names: Iterable[str], limit: int = 10) -> str:
    """Join the names in sorted order, and cut a long list short with "and 3 more"."""
    ordered = sorted(names)
    more = f" and {len(ordered) - limit} more" if len(ordered) > limit else ""
    return ", ".join(ordered[:limit]) + more


def list_lines(lines: list[int], limit: int = 8) -> str:
    """Return a phrase such as "lines 3, 7", shortened if there are many."""
    more = f" and {len(lines) - limit:,} more" if len(lines) > limit else ""
    noun = "lines" if len(lines) > 1 else "line"
    return f"{noun} {', '.join(map(str, lines[:limit]))}{more}"


def counted(number: int, noun: str) -> str:
    """Return a count with its noun, such as "1 task" or "2 tasks"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """Format seconds as "4.2s", "3m05s" or "1h20m"."""
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def byte_size(size: int) -> str:
    if size < 1e3:
        return counted(size, "byte")
    if size < 1e6:
        return f"{size / 1e3:.1f} kB"
    if size < 1e9:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e9:.1f} GB"


def excerpt(path: Path, limit: int, head_share: float = 0.25) -> str:
    """Return the file's text or, if it is too long, its two ends around a line that names the file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= limit:
            return file.read().decode(errors="replace")
        head = file.read(int(limit * head_share))
        file.seek(size - (limit - len(head)))
        tail = file.read(limit)
    cut = f"\n[... ralphterm cut {size - limit:,} bytes here. The whole text is in {path} ...]\n"
    return head.decode(errors="replace") + cut + tail.decode(errors="replace")


def fenced(text: str, language: str = "") -> str:
    """Put the text in a Markdown code block that it cannot close."""
    fence = "`" * max((len(run) + 1 for run in re.findall(r"`{3,}", text)), default=3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def as_sentence(text: str) -> str:
    """Return the text with one full stop at its end, unless it is a question."""
    return text if text.endswith("?") else f"{text.rstrip('.')}."
