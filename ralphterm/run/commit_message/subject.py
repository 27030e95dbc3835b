"""Writes a commit's subject in a convention."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ralphterm.git.convention import CONVENTIONAL, STANDARD_TYPES, TICKET, Case, Convention, Subject
from ralphterm.text import cut_between_words

# For each type, the first words of a title that suggest it.
_VERBS = {
    "fix": "fix repair correct resolve prevent mend",
    "refactor": "refactor rename move extract simplify split restructure",
    "docs": "document describe",
    "test": "test",
    "perf": "speed optimize optimise",
    "chore": "archive bump upgrade remove delete clean tidy",
}
_FILES = {
    "docs": re.compile(r"docs?/.*|.*\.(mdx?|rst|adoc)"),
    "test": re.compile(r"(.*/)?((tests?|specs?|__tests__)/.*|test_[^/]*|[^/]*[._](test|spec)\.\w+)"),
    "ci": re.compile(r"\.github/workflows/.*|\.circleci/.*|\.gitlab-ci\.yml"),
}
# What other conventions call each type.
_SYNONYMS = {
    "feat": "feature enh add new imp \u2728 :sparkles:",
    "fix": "bug bugfix \U0001f41b :bug:",
    "refactor": "ref maint \u267b :recycle:",
    "docs": "doc \U0001f4dd :memo:",
    "test": "tests tst \u2705 :white_check_mark:",
    "perf": "\u26a1 :zap:",
    "chore": "maint misc \U0001f527 :wrench:",
    "ci": "\U0001f477 :construction_worker:",
}


class Change(NamedTuple):
    """What a commit's message is written from. No text in it holds a secret."""

    task_id: str
    title: str
    plan: str
    branch: str = ""
    paths: Sequence[str] = ()
    # What the implementer proposed as the subject, and said of its work.
    proposal: str = ""
    body: str = ""


def write_subject(convention: Convention, change: Change, prefix: str | None = None) -> str | None:
    """Return the subject, with `prefix` if that is given, or None if it needs a ticket that nothing names.

    A `commit_message` of several lines gives all of them.
    """
    parts = _parts(convention, change)
    if not parts:
        return None
    prefix = prefix or parts.prefix
    if parts.scope:
        prefix += f"({parts.scope})"
    if parts.is_breaking:
        prefix += "!"

    def with_text(text: str) -> str:
        return convention.layout.format(
            prefix=prefix, title=text, id=change.task_id, plan=change.plan
        ).strip()

    text = _in_case(parts.text.rstrip(".") if convention.kind else parts.text, convention.case)
    if (excess := len(with_text(text).partition("\n")[0]) - convention.longest_subject) > 0:
        text = cut_between_words(text, max(len(text) - excess, 10)).rstrip(" .,:;(")
    return with_text(text)


def _parts(convention: Convention, change: Change) -> Subject | None:
    if not convention.kind:
        return Subject("", "", False, change.title)
    if convention.kind == "ticket":
        return _with_ticket(convention, change)
    said = change.proposal or change.title
    given = convention.parse(said) or _in_other_form(convention, change) or Subject("", "", False, said)
    prefix = given.prefix if _allows(convention, given.prefix) else _fitting_prefix(convention, change)
    return given._replace(prefix=prefix, scope=_scope(convention, change, given.scope))


def _in_other_form(convention: Convention, change: Change) -> Subject | None:
    """Return the parts of a proposal such as `Feat: x`, whose prefix must not end up behind another."""
    given = CONVENTIONAL.parse(re.sub(r"^\w+", lambda word: word[0].lower(), change.proposal))
    if given and convention.kind != "type":
        return Subject("", "", False, given.text)
    return given


def _with_ticket(convention: Convention, change: Change) -> Subject | None:
    """Take the ticket from the title, the branch or the plan's name. One from the history would be wrong."""
    projects = {prefix.partition("-")[0] for prefix in convention.prefixes}
    for name in (change.title, change.branch, change.plan):
        # Branches and files are often named in lower case, which is only safe to read with known projects.
        for ticket in re.findall(rf"\b{TICKET}", name.upper() if projects else name):
            if not projects or ticket.partition("-")[0] in projects:
                text = re.sub(rf"^\[?{ticket}\b[\]: ]*", "", change.title)
                return Subject(ticket, "", False, text or change.title)
    return None


def _allows(convention: Convention, prefix: str) -> bool:
    if convention.has_fixed_prefixes or not prefix:
        return prefix in convention.prefixes
    return convention.kind != "type" or prefix in (*convention.prefixes, *STANDARD_TYPES)


def _fitting_prefix(convention: Convention, change: Change) -> str:
    known, kind = convention.prefixes, _type_of(change)
    names = [kind, *_SYNONYMS[kind].split()]
    of_type = next((each for name in names for each in known if each.lower().rstrip("\ufe0f") == name), None)
    if convention.kind == "type":
        return of_type or next(filter(lambda each: _allows(convention, each), (kind, "chore", *known)))
    if len(known) == 1 or convention.kind == "emoji":
        return of_type or known[0]
    return _named_by(known, change) or of_type or _folder_of(change) or known[0]


def _type_of(change: Change) -> str:
    for kind, pattern in _FILES.items():
        if change.paths and all(map(pattern.fullmatch, change.paths)):
            return kind
    verb = change.title.lower().partition(" ")[0]
    return next((kind for kind, verbs in _VERBS.items() if verb in verbs.split()), "feat")


def _scope(convention: Convention, change: Change, proposed: str) -> str:
    if convention.kind != "type" or convention.scope == "never":
        return ""
    if proposed and (proposed in convention.scopes or not convention.has_fixed_scopes):
        return proposed
    if (fitting := _named_by(convention.scopes, change)) or convention.scope == "fitting":
        return fitting
    return convention.scopes[0] if convention.scopes else _folder_of(change) or "all"


def _named_by(names: Sequence[str], change: Change) -> str:
    """Return the name that most of the changed paths have as a part, or else one that the title has."""
    for texts in (change.paths, [change.title]):
        patterns = {name: re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.I) for name in names}
        counts = Counter(name for name in names for text in texts if patterns[name].search(text))
        if counts:
            return counts.most_common(1)[0][0]
    return ""


def _folder_of(change: Change) -> str:
    """Return the folder that has most of the changed files. A file at the root counts as its own."""
    names = Counter(path.parent.name or path.stem for path in map(PurePosixPath, change.paths))
    return re.sub(r"[^\w-]", "", names.most_common(1)[0][0].lower()) if names else ""


def _in_case(text: str, case: Case) -> str:
    match case:
        case "kept":
            return text
        case "capital":
            return text[:1].upper() + text[1:]
        case "lower":
            return re.sub(r"^\w+", lambda word: word[0].lower(), text) if text[:1].isupper() else text
        case "all-lower":
            return text.lower()
