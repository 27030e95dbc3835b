"""Finds the phases that are work because the others of their series are, though they hold no task."""

import re
from collections import Counter

from ralphterm.plan.labels import plain
from ralphterm.plan.outline import Heading, Outline, enclosing
from ralphterm.plan.step_lists import looks_like_work, may_be_work
from ralphterm.plan.topics import NEVER_WORK, topic_of

_BACKGROUND = re.compile(
    r"(?i)(?:overview|summary|introduction|background|context|goals?|notes?|references?|risks?)\W*$"
)
# These count at the start of a sentence or remark, so "Handle the deferred jobs" is work.
_NOTHING_TO_DO = re.compile(
    r"(?i)(?:^|[.:;(\[\u2013\u2014]| - )[\W_]*(?:"
    r"(?:none(?: required| needed)?|n/a|skip(?:ped| this \w+)?|empty|deferred|postponed|cancell?ed|later|"
    r"future(?: work)?|out of scope|tbd)[_*]* ?(?:$|[.)\]\u2013\u2014]|- )|"
    r"not (?:applicable|needed|required)\b|nothing (?:to do|needed|required)\b|"
    r"no (?:[\w/-]+ ){0,3}tasks\b|(?:deferred|moved) to )|"
    r"^[\W_]*no (?:[\w/-]+ ){0,3}(?:needed|required)\b"
)
_OTHER_FIELD = re.compile(r"(?i)(?!status|tasks|note|skip)\w[\w -]{0,30}:")
_LONGEST_NOTE = 8


def series_of(heading: Heading) -> tuple[object, ...]:
    """Return what the headings of one series, such as Phases 1 to 3, have in common."""
    return heading.parent, heading.level, heading.label.kind


def peers(outline: Outline, holders: set[Heading], ignored: set[Heading]) -> list[Heading]:
    """Return the other headings in the series of these and of those above: Phase 2 between 1 and 3."""
    with_work = {h for holder in holders for h in enclosing(holder)}
    members = Counter(series_of(h) for h in outline.headings if h.label.kind and h not in ignored)
    working = Counter(series_of(h) for h in with_work if h.label.kind)

    def is_peer(heading: Heading) -> bool:
        if heading in with_work or heading in ignored or heading.topic == "validation":
            return False
        if heading.label.kind == "phase":
            return working[series_of(heading)] > 0
        mostly_work = 2 * working[series_of(heading)] > members[series_of(heading)]
        return mostly_work and not _BACKGROUND.match(heading.label.title)

    return [*filter(is_peer, outline.headings)]


def phases_without_tasks(outline: Outline, sections: set[Heading], ignored: set[Heading]) -> list[Heading]:
    """Return the phases that ask for work and have no task, beside the `sections` that tasks are under."""
    # "Phase 1 notes" is about a phase that has its tasks.
    taken = {(series_of(h), h.label.id) for section in sections for h in enclosing(section)}
    with_boxes = {
        h
        for item in outline.items
        if item.step and not outline.is_added(item)
        for h in enclosing(item.heading)
    }

    def is_work(heading: Heading) -> bool:
        if heading.label.kind != "phase":
            return may_be_work(heading) and looks_like_work(outline, heading)
        title = heading.label.title[:300]
        if topic_of(title) in NEVER_WORK or _NOTHING_TO_DO.search(title):
            return False
        return (
            heading in with_boxes
            or looks_like_work(outline, heading)
            or not _says_it_is_empty(outline, heading)
        )

    others = (h for h in peers(outline, sections, ignored) if (series_of(h), h.label.id) not in taken)
    return [*filter(is_work, others)]


def is_deferred(heading: Heading) -> bool:
    """Return whether the heading is a phase's, and says `(deferred)`."""
    return heading.label.kind == "phase" and "(deferred)" in heading.label.title.lower()


def _says_it_is_empty(outline: Outline, heading: Heading) -> bool:
    """Return whether the phase is only a short note, which says that there is nothing to do in it."""
    lines = [line for line in range(heading.line, heading.stop) if line in outline.prose]
    if len(lines) > _LONGEST_NOTE or sum(map(outline.source.has_bullet, lines)) > 1:
        return False
    texts = [plain(outline.source.bodies[line][:500]) for line in lines]
    # "Dependencies: None" says nothing of the work.
    notes = (text for text in texts if not _OTHER_FIELD.match(text))
    return any(map(_NOTHING_TO_DO.search, notes))
