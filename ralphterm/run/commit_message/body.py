"""Takes a commit's body and a proposed subject from the implementer's reply."""

import itertools
import re
import textwrap
from contextlib import suppress
from pathlib import Path

from ralphterm.agents.markers import COMMIT
from ralphterm.agents.notes import LEFT_OUT
from ralphterm.agents.public_text import clean_model_text
from ralphterm.files import COPY_PREFIX
from ralphterm.state.task import Reply
from ralphterm.text import cut_between_words, one_line, printable

_LONGEST_BODY = 1500
# Printed output with more lines than this is a log, of which only the last paragraph can be an account.
_MOST_PRINTED_LINES = 30
_CODE_BLOCK = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)", re.M | re.S)
_MARKER_LINE = re.compile(r"^[#*_` ]*[A-Z][A-Z_]{3,}[*_`]*(?:[.!]?[*_` ]*$|:.*)\n?", re.M)
# Headings, rules, tables, and what `git am` would take for the start of the patch.
_LAYOUT_LINE = re.compile(r"^ *(?:#+ |[-=*_]{3,}|\||diff -|Index: |\[\.\.\. ralphterm cut).*$", re.M)
_SENTENCE_WITH_NOTE = re.compile(
    rf"(?:^|(?<=[.!?]) )(?:(?![.!?] ).)*{re.escape(LEFT_OUT)}.*?(?:[.!?](?= )|$)", re.M
)
_LINK = re.compile(r"\[([^\[\]\n]+)\]\((?!https?:)[^)\n]*\)")
_ITEM = re.compile(r" *(?:[-*+]|\d+[.)]) +")
_WORD = re.compile(r"[(\"']?[^\W\d_]+(?:['\u2019-][^\W\d_]+)*[)\"'.,:;!?]*")
# No line may start with what git takes for a comment, or a linter for a trailer.
_NO_BREAK = re.compile(r" (?=#|---|[\w-]+:)")


def proposed_subject(reply: Reply) -> str:
    """Return the subject of the reply's last `COMMIT:` line, or "" if it has none."""
    remarks = (remark.strip("\"' ") for word, remark in reply.asides if word == COMMIT)
    subjects = (one_line(re.sub(r"^`([^`]*)`?$", r"\1", remark), 500) for remark in remarks)
    return clean_model_text(next((subject for subject in subjects if " " in subject), ""))


def account_of(reply: Reply, copies: Path) -> str:
    """Return what the reply says of the work, with a line for each paragraph or item of a list.

    `copies` is the folder of the working copies, whose paths mean nothing in a commit.
    """
    text = printable(reply.text if reply.has_own_file else _without_echoed_prompt(reply))
    text = without_paths_of_copies(text, copies)
    text = _LAYOUT_LINE.sub("", _MARKER_LINE.sub("", _CODE_BLOCK.sub("", text)))
    text = _LINK.sub(r"\1", _SENTENCE_WITH_NOTE.sub("", text))
    lines = clean_model_text(text).split("\n")
    paragraphs = _paragraphs(lines if reply.has_own_file else _prose_of(lines))
    sizes = itertools.accumulate(map(len, paragraphs))
    kept = [each for each, size in zip(paragraphs, sizes, strict=True) if size <= _LONGEST_BODY]
    if paragraphs and not kept:
        kept = [cut_between_words(paragraphs[0], _LONGEST_BODY)]
    # Such a line introduces a block or a paragraph that was left out.
    while kept and kept[-1].endswith(":"):
        kept.pop()
    return clean_model_text("\n\n".join(kept).replace("**", ""))


def without_paths_of_copies(text: str, copies: Path) -> str:
    """Return the text with each path into a working copy made relative. `copies` is their folder."""
    return re.sub(re.escape(f"{copies}/{COPY_PREFIX}") + r"\d+/?", "", text)


def wrapped(body: str, width: int) -> str:
    lines = []
    for line in body.split("\n"):
        indent = " " * item.end() if (item := _ITEM.match(line)) else ""
        glued = _NO_BREAK.sub("\0", line)
        lines += textwrap.wrap(
            glued, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        ) or [""]
    return "\n".join(lines).replace("\0", " ")


def _without_echoed_prompt(reply: Reply) -> str:
    with suppress(OSError):
        prompt = Path(reply.transcript).with_suffix(".prompt.md").read_text("utf-8", "replace")
        if last_line := prompt.strip().rpartition("\n")[2]:
            return reply.text.rpartition(last_line)[2]
    return reply.text


def _prose_of(lines: list[str]) -> list[str]:
    """Return the lines of a command's whole output that read as an account of its work."""
    is_prose = [_is_prose(line) for line in lines]
    for number in range(1, len(lines)):
        # The end of a sentence that began on the line above.
        if is_prose[number - 1] and lines[number - 1][-1] not in ".!?" and lines[number].endswith("."):
            is_prose[number] = True
    if len(lines) <= _MOST_PRINTED_LINES:
        return [line if keep else "" for line, keep in zip(lines, is_prose, strict=True)]
    count = len(list(itertools.takewhile(bool, reversed(is_prose))))
    return lines[-count:] if 0 < count <= _MOST_PRINTED_LINES // 2 else []


def _is_prose(line: str) -> bool:
    words = _ITEM.sub("", line, count=1).split() if _ITEM.match(line) else line.split()
    if len(words) < 2 or line.endswith("...") or not (words[0][0].isalpha() or words[0][0] == "`"):
        return False
    is_whole = line.endswith((".", "!")) or line.startswith(("- ", "* ")) or len(words) >= 6
    return is_whole and 2 * sum(bool(_WORD.fullmatch(word)) for word in words) >= len(words)


def _paragraphs(lines: list[str]) -> list[str]:
    paragraphs = []
    for has_text, group in itertools.groupby(lines, key=lambda line: bool(line.strip())):
        if has_text:
            parts = (f"\n{line}" if _ITEM.match(line) else f" {line.strip()}" for line in group)
            paragraphs.append("".join(parts).strip())
    return paragraphs
