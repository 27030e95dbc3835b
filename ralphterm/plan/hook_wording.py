"""Tells whether a clause asks for a change in .git/hooks, which never comes back from a working copy."""

import re

from ralphterm.plan.checkpoints import commands_run
from ralphterm.plan.clauses import Clause

_FOLDER = r"(?:the )?(?:\./)?\.git/hooks\b"
_ORDER = re.compile(
    r"(?:write|create|install|(?:sym)?link|update|edit|change|modify|extend|replace|remove|delete|make"
    rf"|set up|add(?! \S+ to (?:the |\S*[./]))) {_FOLDER}"
    r"|(?:add|append|write|create|install|copy|move|(?:sym)?link|put|place|save|update|set up|wire|call|run)"
    rf"\b(?P<what>.*?) (?:in|into|to|under|at|as) {_FOLDER}"
    rf"|(?:call|run|invoke|remove|delete)\b(?P<whence>.*?) from {_FOLDER}",
    re.I,
)
_COMMAND = re.compile(rf"(?:(?:cp|mv|ln|install|chmod|rm|tee) .*|.*> ?){_FOLDER}\S*\s*$")
# After one of these, the act is a program's, or is only written about.
_INDIRECT = re.compile(
    r"(?<!hook )\b(?:that|which) (?:\w+ )?(?:installs|copies|(?:sym)?links|writes|puts|places|adds|creates)\b"
    r"|\bto (?:install|copy|(?:sym)?link|write|put|place|add|create|build)\b"
    r"|\b(?:installer|installing|copying|linking|writing|readme|docs|documentation|section|note|about"
    r"|implement|command|function|(?:tests?|support|check) (?:for|of|that))\b|\w\(\)",
    re.I,
)


def changes_git_hooks(parts: list[Clause], index: int) -> bool:
    """Return whether the clause orders such a change, and not a program or a text about one."""
    if any(map(_COMMAND.match, commands_run(parts, index))):
        return True
    if not (order := _ORDER.match(_with_code(parts[index]))):
        return False
    start = max((each for each in range(index + 1) if not parts[each].joint), default=0)
    lead = [*map(_with_code, parts[start:index]), order["what"] or order["whence"] or ""]
    return not _INDIRECT.search(" ".join(lead))


def _with_code(clause: Clause) -> str:
    return re.sub(r"`([0-9]+)`", lambda found: clause.spans.get(found[1], ""), clause.text)
