"""Tells from its wording whether a step needs a person: to check something, push or install a hook."""

import re

from ralphterm.plan.checkpoints import commands_run, is_git_push
from ralphterm.plan.clauses import WRITING_VERB, Clause, clauses
from ralphterm.plan.hook_wording import changes_git_hooks
from ralphterm.plan.labels import without_code
from ralphterm.plan.model import Manual

_HINT = re.compile(
    r"manual|human|by hand|by eye|visual|real |physical|actual |acceptance|UAT|exploratory|sign.?off|approval"
    r"|push|\.git/hooks|\b(?:ask|have|user) ",
    re.I,
)
_FLAG = re.compile(r"\[(?:manual|human)\\?\](?!\()", re.I)
_CHECK = (
    r"(?:(?:re-?|smoke[- ]|spot[- ]|double[- ]|sanity[- ])?(?:test|check)|verify|confirm|inspect|review"
    r"|validate|audit|try|compare|QA|exercise|walk through|click through)"
)
_PERSON = (
    r"(?:the |an? )?(?:user|human|person|someone|QA|tester|designer|maintainer|owner|product owner|team"
    r"|stakeholders?|colleague|teammate)"
)
_GOES_ON = (
    r"(?:$| (?:on|in|of|with|for|against|using|via|that|by|per|at|across|to|from|after|before)\b| [\"`])"
)
# "Manual test", but not "Manual test procedure".
_NAMES_A_CHECK = re.compile(
    r"(?:(?P<verb>perform|do|run|conduct|complete|execute|carry out|(?:verify|confirm) (?:with|by|via)) )?"
    r"(?:(?:an?|the|one|final|quick|full|user) )*"
    r"(?:(?:manual|human|exploratory|user acceptance) (?:[\w/-]+ ){0,2}?"
    r"(?:tests?|testing|smoke|smoke-test|verification|validation|checks?|QA|review|inspection|walkthrough"
    r"|sign-?off|acceptance|approval)|visual (?:check|inspection|verification|review|QA)|UAT)"
    rf"(?: checklist| pass| steps| required| needed| [0-9]+|(?(verb) [\w-]+|(?!)))?{_GOES_ON}",
    re.I,
)
_ORDERS_A_CHECK = re.compile(
    rf"(?:manually|visually) (?:{_CHECK}|ensure|make sure)\b"
    # Not "Verify that the job can be started manually", which a test can do.
    rf"|{_CHECK}\b(?:(?! (?:can|cannot|when|if|be|is|are|was|were|not|\w+ed(?= manually| by hand)) ).)*? "
    rf"(?:manually|by hand|by eye|visually){_GOES_ON}"
    rf"|{_CHECK}(?: it| this)? (?:manually|by hand) (?!\w+ed\b)"
    rf"|(?:{_CHECK}|run|open)\b.* on (?:an? |the )?(?:real|physical|actual) (?:\w+ )?"
    r"(?:i?phone|ipad|device|tablet|hardware)s?\b"
    rf"|(?:(?:ask|get) {_PERSON} to|have {_PERSON}|(?:an? )?human(?: to| must)?) "
    r"(?:manually )?(?:verify|test|review|check|inspect|try|sign off|approve|confirm (?:that|it|the))\b"
    r"(?!.* (?:their|before|when)\b)"
    rf"|(?:get|obtain|wait for|await) (?:{_PERSON}(?:'s)? )?(?:sign-?off|approval)(?:$| from | on | of )",
    re.I,
)
_TAG = re.compile(r"manual(?:ly| step| only)?|by hand|human", re.I)
_OWN_GIT_STEP = re.compile(r"(?:git )?(?:commit|stage)\b|git add\b", re.I)
_GIT_COMMAND = re.compile(r"git (?:-[cC] \S+ )*(?:add|commit|push)\b")
_LONGEST_LABEL = 3


def read_manual(step: str) -> Manual:
    """Return how much of a step only a person can do, going by its words."""
    if not _HINT.search(step):
        return "no"
    if _FLAG.search(without_code(step)):
        return "wholly"
    parts = clauses(step)
    for index in range(len(parts)):
        if _asks_for_check(parts, index):
            return "wholly" if _is_only_a_check(parts, index) else "partly"
    if not any(is_git_push(parts, index) or changes_git_hooks(parts, index) for index in range(len(parts))):
        return "no"
    is_only_git = all(_is_label(parts, index) or _is_git_step(parts, index) for index in range(len(parts)))
    return "wholly" if is_only_git else "partly"


def _asks_for_check(parts: list[Clause], index: int) -> bool:
    clause = parts[index]
    if _ORDERS_A_CHECK.match(clause.text):
        return True
    named = _NAMES_A_CHECK.match(clause.text)
    is_tag = len(parts) > 1 and clause.joint in ("", "(") and _TAG.fullmatch(clause.text)
    # In "Document unit tests and manual testing" it is only what is written about.
    is_object = clause.joint and any(WRITING_VERB.match(each.text) for each in parts[:index])
    return bool(named and named["verb"]) or (bool(named or is_tag) and not is_object)


def _is_only_a_check(parts: list[Clause], index: int) -> bool:
    """Return whether the step has no work for an agent before or after this clause."""
    is_remark = parts[index].joint == "(" and not WRITING_VERB.match(parts[0].text)
    if not (is_remark or all(_is_label(parts, earlier) for earlier in range(index))):
        return False
    later = parts[index + 1 :]
    # What follows "Manual test:" says how the person does it.
    if not later or _is_set_off(later[0]):
        return True
    if later[0].joint in ("and", "&", ",") and _is_bare_name(parts[index]) and " " not in later[0].text:
        return False
    return not any(WRITING_VERB.match(each.text) and each.joint != "(" for each in later)


def _is_bare_name(clause: Clause) -> bool:
    """Return whether the clause is no more than a name such as "Manual testing"."""
    found = _NAMES_A_CHECK.match(clause.text)
    return bool(found and found[0] == clause.text and not re.search(r" (?:on|in|with|of)$", found[0]))


def _is_label(parts: list[Clause], index: int) -> bool:
    """Return whether the clause only introduces the next, as "Task:" or "Conductor -" does."""
    text = parts[index].text
    is_short = len(text.split()) <= _LONGEST_LABEL and not WRITING_VERB.match(text)
    return is_short and index + 1 < len(parts) and _is_set_off(parts[index + 1])


def _is_set_off(clause: Clause) -> bool:
    return clause.joint[:1] in (":", ")", "-", "\u2013", "\u2014")


def _is_git_step(parts: list[Clause], index: int) -> bool:
    if changes_git_hooks(parts, index):
        return True
    if commands := commands_run(parts, index):
        return all(map(_GIT_COMMAND.match, commands))
    return bool(_OWN_GIT_STEP.match(parts[index].text)) or is_git_push(parts, index)
