"""A lane for each task, with a bar for each of its gates."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ralphterm.records.history import Span
from ralphterm.records.report.account import Account
from ralphterm.records.report.markup import tag
from ralphterm.records.summary import Summary
from ralphterm.text import duration, one_line

_KINDS = ("completion", "validation", "review", "judge", "commit", "waiting", "failed", "unfinished")
_CAPTIONS = {"commit": "git hook", "failed": "gate failed"}


def timeline(account: Account) -> Iterator[Element]:
    summary, attempts = account.summary, account.history.attempts
    marks = "0s", duration(summary.duration_s / 2), duration(summary.duration_s)
    yield tag("p.legend", map(_legend, _KINDS))
    yield tag("div.lane", tag("span"), tag("span.axis", (tag("span", mark) for mark in marks)))
    for place, task in enumerate(account.entries, 1):
        if task.id in attempts:
            bars = (
                _bar(summary, attempt.number, span)
                for attempt in attempts[task.id]
                for span in attempt.spans
                if span.status != "skipped"
            )
            yield tag(
                "div.lane",
                tag("a", f"{task.id}: {one_line(task.title)}", href=f"#task-{place}"),
                tag("svg", bars, role="img", aria_label=f"The gates of task {task.id}"),
            )


def _legend(kind: str) -> Element:
    swatch = tag("svg", tag(f"rect.{kind}", width="100%", height="100%", rx="2"), aria_hidden="true")
    return tag("span", swatch, _CAPTIONS.get(kind, kind))


def _bar(summary: Summary, attempt: int, span: Span) -> Element:
    length = span.end - span.start
    # Even the shortest gate gets a sliver that can be seen.
    extent = span.start - summary.started_at, max(length, summary.duration_s / 400)
    x, width = (f"{100 * seconds / (summary.duration_s or 1):.3f}%" for seconds in extent)
    what = span.name if span.name == "waiting" else f"{span.name} {span.status}"
    return tag(
        "g",
        tag("title", f"Attempt {attempt}: {what}, {duration(length)}"),
        tag(f"rect.{span.name}", x=x, width=width, y="2", height="14", rx="2"),
        span.status in ("failed", "unfinished")
        and tag(f"rect.{span.status}", x=x, width=width, y="17", height="5"),
    )
