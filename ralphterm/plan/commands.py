"""The commands that a list item, a paragraph or a code block holds. None means that it cannot be told."""

import re

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.inline import code_of, split_code
from ralphterm.plan.outline import Verbatim
from ralphterm.plan.source import Source

_SHELLS = {"bash", "sh", "shell", "zsh", "console", "terminal", "shell-session", "shellsession", "sh-session"}
_NO_LANGUAGE = {"", "text", "txt", "plain", "plaintext"}
_OUTPUT_FOLLOWS = lazy_pattern(
    r"(?i)\W*(?:(?:expected|example|sample) (?:output|result)s?|expected|output)\W*$"
)
_JOINS_COMMANDS = lazy_pattern(r"[\s,;.]*(?:(?:and|then|&&)\s*)*")
_INTRODUCES_COMMAND = lazy_pattern(r"(?i)(?::|\brun|\bexecute)[\s*_]*$")
_REMARK = lazy_pattern(r"(?i)\W*(?:manual|note|expect|output|optional|do not|don.t|never)")


def script_commands(source: Source, block: Verbatim) -> list[str] | None:
    info = source.bodies[block.line].lstrip("`~ {.") if block.kind == "fence" else ""
    language = re.split(r"[\s,}:]", info.lower(), maxsplit=1)[0]
    if block.kind == "html" or language not in _SHELLS | _NO_LANGUAGE:
        return None
    above = source.bodies[block.line - 1] or source.bodies[max(block.line - 2, 0)]
    if language in _NO_LANGUAGE and _OUTPUT_FOLLOWS.match(above):
        return None
    lines = _dedented(source, block)
    has_command = any(line.strip() and not line.lstrip().startswith("#") for line in lines)
    return ["\n".join(lines).strip("\n")] if has_command else None


def span_commands(parts: list[str]) -> list[str] | None:
    """The first code span. In "In `web/`, run `npm test`" it is the one that is introduced."""
    if parts[0].strip("*_ "):
        introduced = (i for i in range(0, len(parts) - 1, 2) if _INTRODUCES_COMMAND.search(parts[i][-40:]))
        parts = parts[next(introduced, 0) :]
    only_commands = all(_JOINS_COMMANDS.fullmatch(prose) for prose in parts[2::2])
    spans = parts[1::2] if only_commands else parts[1:2]
    return [command for span in spans if (command := code_of(span))] or None


def paragraph_commands(text: str) -> list[str] | None:
    parts = split_code(text)
    if len(parts) == 1:
        return None
    if text.startswith("|"):
        return [code_of(parts[1]).replace("\\|", "|")] if code_of(parts[1]) else None
    stands_alone = not parts[0] and all(_JOINS_COMMANDS.fullmatch(prose) for prose in parts[2::2])
    if stands_alone or (_INTRODUCES_COMMAND.search(parts[0][-40:]) and not _REMARK.match(text)):
        return span_commands(parts)
    return None


def _dedented(source: Source, block: Verbatim) -> list[str]:
    prefix = source.prefixes[block.line]
    margin = " \t>" if ">" in prefix else " \t"
    width = len(prefix) if block.kind == "fence" else len(prefix) - len(prefix.lstrip())
    lines = [source.written[line] for line in block.content]
    return [line[:width].lstrip(margin) + line[width:] for line in lines]
