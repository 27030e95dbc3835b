"""Finds what a plan or a goal is for: its title, its request, and the issues that it closes."""

import re
from pathlib import Path

from ralphterm.features.plan_import.issues import AS_DATA
from ralphterm.features.pull_request.evidence import Subject
from ralphterm.git.checkout import Checkout
from ralphterm.github.names import Repository, issue_at
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.model import Source
from ralphterm.plan.origin import origin_of
from ralphterm.state.plan_store import PlanStore

# The lines that set an issue's text apart in a prompt.
_FENCE = re.compile(r"^`{3,}\w*\n?", re.M)
_ISSUE_HEADING = re.compile(r"^Issue https://\S+/(\d+):$", re.M)


def subject_of_plan(caller: Checkout, name: str, text: str, home: Repository | None) -> Subject:
    """Return a plan's subject. An issue of the repository `home` is named by its number alone."""
    request = PlanStore(caller, name).read().request or ""
    if AS_DATA in request:
        request = _ISSUE_HEADING.sub(r"Issue \1:", _FENCE.sub("", request.replace(AS_DATA, "")))
    title, introduction = _opening(text)
    closes = [_reference(url, home) for url in origin_of(text).closes]
    return Subject(
        title=title or Path(name).stem, request=request.strip(), introduction=introduction, closes=closes
    )


def subject_of_goal(condition: str) -> Subject:
    return Subject(title=condition, request=condition)


def _opening(text: str) -> tuple[str, str]:
    """Return the plan's title, and the text between that and the next heading or box."""
    source = Source(text)
    hidden = {*pair_fences(source).lines(), *source.front_matter}
    lines = (number for number in range(1, source.last + 1) if number not in hidden)
    title = next((number for number in lines if source.lines[number].startswith("# ")), None)
    if title is None:
        return "", ""
    end = next((n for n in lines if source.lines[n].startswith("#") or source.has_box(n)), source.last + 1)
    return source.lines[title][2:].strip(), "\n".join(source.lines[title + 1 : end]).strip()


def _reference(url: str, home: Repository | None) -> str:
    issue = issue_at(url)
    is_home = (
        issue and home and [part.lower() for part in issue.repository] == [part.lower() for part in home]
    )
    return f"#{issue.number}" if issue and is_home else url
