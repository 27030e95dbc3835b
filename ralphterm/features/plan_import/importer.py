"""Makes one draft from the sources of `plan import`, by conversion or through the planner."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ralphterm.config import Settings
from ralphterm.errors import Refusal
from ralphterm.events import Notice
from ralphterm.features.plan_import.conversion import convert
from ralphterm.features.plan_import.issues import Issue, IssueReader, quoted_issues
from ralphterm.features.plan_import.readers import all_readers, task_master
from ralphterm.features.plan_import.source_file import SourceFile
from ralphterm.features.plan_import.sources import find_sources
from ralphterm.features.plan_review.planner import LONGEST_REQUEST, Planner
from ralphterm.git.checkout import Checkout
from ralphterm.github.api import GitHub
from ralphterm.github.names import IssueName, Repository, ShortIssueName
from ralphterm.github.remotes import home_repository
from ralphterm.plan.origin import issue_front_matter
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, untick_all
from ralphterm.text import fenced, listing

_TITLE = re.compile(r"^# +(.*)", re.M)
_CODE_SPAN = re.compile(r"(?<!`)`([^`\n]{3,80})`(?!`)")


class Draft(NamedTuple):
    """A plan that is not saved yet."""

    # The words that its file is named after.
    subject: str
    text: str
    # What later agents are shown as the request that it is for.
    request: str | None = None


def draft_from(
    planner: Planner, documents: list[SourceFile], issues: list[Issue], notify: Callable[[Notice], None]
) -> Draft:
    """Return the planner's draft. Implementers and reviewers get the sources too, as its request."""
    parts = [f"Do what {file.name} asks for:\n\n{fenced(file.text)}" for file in documents]
    request = "\n\n".join([*parts, quoted_issues(issues)] if issues else parts)
    if len(request) > LONGEST_REQUEST:
        raise Refusal(
            f"The sources have {len(request):,} characters, and the planner takes {LONGEST_REQUEST:,}.",
            "Import fewer at a time, or split the document.",
        )
    origin = issue_front_matter(issue.name.url for issue in issues) if issues else ""
    # Only a source can say that work is done.
    text = untick_all(planner.plan(origin, request=request, from_document=True))
    for file in documents:
        with suppress(Refusal):
            text = carry_ticks(parse_plan(file.text), parse_plan(text))
        if lacking := {name for name in _CODE_SPAN.findall(file.text) if name not in text}:
            notify(Notice(text=f"The draft does not mention these from {file.name}: {listing(lacking)}."))
    return Draft(planner.secrets.redact(_subject(documents, issues)), text, request)


def _subject(documents: list[SourceFile], issues: list[Issue]) -> str:
    if len(issues) == 1:
        return f"issue {issues[0].name.number} {issues[0].title}"
    if issues:
        return " ".join(["issues", *(str(issue.name.number) for issue in issues)])
    title = _TITLE.search(documents[0].body)
    return title[1] if title else f"from {documents[0].path.stem}"


@dataclass
class Importer:
    """What an import needs. A conversion needs neither gh nor an agent, so those are looked for on use."""

    caller: Checkout
    settings: Settings
    cwd: Path
    env: Mapping[str, str]
    notify: Callable[[Notice], None]
    planner: Callable[[], Planner]

    def draft(self, arguments: list[str], labels: list[str], tag: str | None) -> Draft:
        sources = find_sources(arguments, all_readers(tag), self.cwd, self.caller.root, self.notify)
        if tag and not any(reader.name == task_master.NAME for reader in sources.known):
            raise Refusal("--tag applies only to Task Master's tasks.json.", "For issues, use --label.")
        if not sources.known:
            planner = self.planner()
            return draft_from(planner, sources.documents, self._issues(sources.issues, labels), self.notify)
        (reader, files), *other_formats = sources.known.items()
        if other_formats or sources.documents or sources.issues or labels:
            raise Refusal(
                f"{files[0].name} is from {reader.name}, and another source is of another kind.",
                "Import each kind with a command of its own.",
            )
        if self.settings.tasks_by not in (None, "heading"):
            self.notify(Notice(text="The draft's tasks are its headings: run it with --tasks-by heading."))
        return Draft(*convert(reader, files, self.notify))

    def _issues(self, names: list[IssueName | ShortIssueName], labels: list[str]) -> list[Issue]:
        """Return the named issues and then the labelled ones, each once."""
        if not names and not labels:
            return []
        reader = IssueReader(self._github, self.notify)
        whole = (name if isinstance(name, IssueName) else name.seen_from(self._home) for name in names)
        issues = [reader.named(name) for name in dict.fromkeys(whole)]
        if labels:
            issues += reader.labelled(self._home, labels)
        return list({issue.name.url.lower(): issue for issue in issues}.values())

    @cached_property
    def _github(self) -> GitHub:
        return GitHub(self.cwd, self.env, self.settings.max_wait, self.notify)

    @cached_property
    def _home(self) -> Repository:
        return home_repository(self._github, self.caller, self.env)
