"""Reads the marks, other than boxes, by which authors say that a task is done.

A task that is wrongly taken for done is never run, so a mark has to stand apart from the words around it.
"""

import re
from collections.abc import Iterable

from ralphterm.plan.labels import plain, without_code

_TICK = "[✅✔✓☑]\ufe0f?|:(?:white|heavy)_check_mark:"
_DONE = "done|completed?|finished|shipped|implemented|merged|resolved"
_WHEN = r"(?: (?:on |in )?[#0-9][\w./#-]{0,20})?"
_NOT_QUITE = re.compile(
    r"(?i)\b(?:not|partial\w*|partly|mostly|almost|nearly|except|but|pending|remain\w*|progress|wip|todo|"
    r"blocked|ready|planned|approved|reopened|needs?|awaiting)\b|\b[0-9]{1,2} ?%|\[ \]|\?"
)
_NAME = r"(?:[^\W\d]{1,12} ?#?)?[\w.-]{0,12}[0-9A-Z]"
_LEADING_TICK = re.compile(rf"(?:{_NAME}[.:)]? ?(?:[\u2013\u2014-] )?)?(?:{_TICK})")
_LEADING_SYMBOL = re.compile(rf"(?:{_NAME}[.:)]? )?([\u2600-\u27bf\U0001f300-\U0001faff])")
_STATUS_SYMBOLS = "✅✔✓☑☐🔲🔄🚧❌🟡🔴🟢🔵🟠⚪⚠🔜📋"
_SET_APART = re.compile(
    rf"(?i:[(\[](?:(?:{_TICK}) ?)?(?:status: )?(?:{_DONE}){_WHEN}(?: ?(?:{_TICK}))?"
    rf"(?:(?:[,:]| [\u2013\u2014-]) [^()]*)?[)\]]\W*$|"
    rf"(?: [-|·] | ?[\u2013\u2014] ?)(?:{_DONE}){_WHEN}(?: \([^()]*\))?\W*$|(?:{_TICK}) ?(?:{_DONE})\b)|"
    rf"^(?:{_NAME}[.:)]? )?(?:(?i:[(\[](?:done|completed?)[)\]])|(?:DONE|COMPLETED)(?::| [\u2013\u2014-]))|"
    rf"^(?:{_NAME}[.:)]? )?~~[^~]+~~\W*(?:$|(?i:{_DONE})\b)|^DONE (?i:task|phase|step)"
)
_LAST_WORD = re.compile(rf"(\S*?) ?(?:(?<= )(?:DONE|COMPLETED?)|{_TICK})(?: ?\([^()]*\)|{_WHEN})[.!]?$")
# After one of these, the mark is what the task is about: "Mark the order as DONE".
_NAMES_THE_MARK = re.compile(
    r"(?i)(?:an?|the|as|to|is|are|be|on|in|of|for|with|when|until|if|and|or|from|state|status|marker|signal|"
    r"prints?|shows?|emits?|returns?|sends?|add|handle|mark|use|display|render|detect|parse|[/→=]|->)"
)
_STATUS_LINE = re.compile(r"(?i)(?:^\W{0,8}|[|·] ?)status ?[:\uff1a] ?(.*)")
_DONE_STATUS = re.compile(
    rf"(?i)(?:(?:{_TICK}|🟢|\[x\]) ?)?(?:all (?:\w+ )?(?:tasks|steps|phases) )?"
    rf"\[?(?:{_DONE}|closed|cancell?ed|won.t do)\]?"
    rf"(?:$|[.,;!]| ?[(\u2013\u2014✅✔✓]| [|·-] | (?:on|in|as of|and) | [0-9]{{4}})|(?:{_TICK})(?:$| ?[(0-9])"
)
_TASK_ROW = re.compile(r"\| ?[*`]{0,2}((?:TASK|T|US)-?[0-9][\w.-]{0,20})[*`]{0,2} *\|")
_DONE_CELL = re.compile(rf"(?i)\| *(?:{_TICK}|\[x\]|(?:(?:{_TICK}) ?)?(?:{_DONE})) *\|")
_LONGEST_TITLE = 400


def are_symbols_decoration(titles: Iterable[str]) -> bool:
    """Return whether titles begin with symbols such as 🚀, among which a ✅ says nothing."""
    found = (_LEADING_SYMBOL.match(title.replace("*", "")) for title in titles if not title.isascii())
    return any(symbol[1] not in _STATUS_SYMBOLS for symbol in found if symbol)


def is_marked_done(title: str, among_decoration: bool = False) -> bool:
    """Return whether a heading or list item is marked as in "✅ Mix", "Mix (done)" or "Mix DONE"."""
    if len(title) > _LONGEST_TITLE:
        title = f"{title[: _LONGEST_TITLE // 2]} {title[-_LONGEST_TITLE // 2 :]}"
    title = plain(without_code(title))
    if found := _SET_APART.search(title):
        return not _NOT_QUITE.search(title, found.start())
    if title.isascii() and not any(word in title for word in ("DONE", "COMPLETE", "_mark:")):
        return False
    if _LEADING_TICK.match(title) and not among_decoration:
        return not _NOT_QUITE.search("".join(re.split(r"[(\[\u2013\u2014]| - ", title)[1:]))
    found = _LAST_WORD.search(title[-80:])
    if not found or _NAMES_THE_MARK.fullmatch(found[1]):
        return False
    return not _NOT_QUITE.search(found[0])


def status_says_done(line: str) -> bool | None:
    """Return whether a line such as `**Status:** Complete` says done, or None if it is no status line."""
    if "tatus" not in line[:200].lower() or "tatus" not in without_code(line[:200]).lower():
        return None
    found = _STATUS_LINE.search(" ".join(re.sub(r"[*_`]", "", line[:_LONGEST_TITLE]).split()))
    if not found:
        return None
    return bool(_DONE_STATUS.match(found[1])) and not _NOT_QUITE.search(found[1])


def task_row(line: str) -> tuple[str, bool] | None:
    """Return the id in a table row such as `| TASK-001 | Mix | ✅ |`, and whether the row says done."""
    found = _TASK_ROW.match(line)
    return (found[1], bool(_DONE_CELL.search(line[-_LONGEST_TITLE:]))) if found else None
