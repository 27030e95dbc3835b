"""Renders the report's timeline: a row for each task, with a bar for each gate and wait."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ralphterm.reports.history import History, Span
from ralphterm.reports.html.markup import Content, tag
from ralphterm.reports.html.report_data import ReportData
from ralphterm.reports.summary import Summary
from ralphterm.reports.wording import gate_name, outage_cause, wait_cause
from ralphterm.text import duration, one_line

# A shorter wait would be listed as "0.0s".
_SHORTEST_LISTED = 0.05
_MARKS = {"waiting": "waiting", "failed": "gate failed", "unfinished": "unfinished"}


class _Wait(NamedTuple):
    cause: str
    start: float
    end: float


def timeline(report: ReportData) -> Iterator[Element]:
    summary, history = report.summary, report.history
    gates = {task.id: _gates_of(history, task.id) for task in report.entries}
    captions = {span.name: gate_name(span.name) for spans in gates.values() for _, span in spans} | _MARKS
    yield tag("p.legend", (_legend(kind, caption) for kind, caption in captions.items()))
    ticks = "0s", duration(summary.duration_s / 2), duration(summary.duration_s)
    yield tag("div.row", tag("span"), tag("span.axis", (tag("span", tick) for tick in ticks)))
    for place, task in enumerate(report.entries, 1):
        if task.id not in history.attempts and task.id not in history.waits:
            continue
        waits = _waits_of(history, task.id)
        bars = [_gate_bar(summary, attempt, span) for attempt, span in gates[task.id]]
        bars += [_wait_bar(summary, wait) for wait in waits]
        yield tag(
            "div.row",
            tag("a", f"{task.id}: {one_line(task.title, 80)}", href=f"#task-{place}"),
            tag(
                "div",
                tag("svg", bars, role="img", aria_label=f"The gates and waits of task {task.id}"),
                _list_waits(waits),
            ),
            data_key=f"row-{place}",
        )


def _gates_of(history: History, task_id: str) -> list[tuple[int, Span]]:
    """Return the gates that ran for the task, each after the number of its attempt."""
    return [
        (attempt.number, span)
        for attempt in history.attempts.get(task_id, ())
        for span in attempt.spans
        if span.status != "skipped" and span.name != "waiting"
    ]


def _waits_of(history: History, task_id: str) -> list[_Wait]:
    """Return the task's waits for the scheduler and for its agents, in order."""
    waits = [
        _Wait(wait_cause(wait.kind, wait.task_ids), wait.start, wait.end)
        for wait in history.waits.get(task_id, ())
    ]
    waits += [
        _Wait(outage_cause(span.subjects[0], span.reason or ""), span.start, span.end)
        for attempt in history.attempts.get(task_id, ())
        for span in attempt.spans
        if span.name == "waiting"
    ]
    return sorted(waits, key=lambda wait: wait.start)


def _list_waits(waits: list[_Wait]) -> Content:
    totals: dict[str, float] = defaultdict(float)
    for wait in waits:
        totals[wait.cause] += wait.end - wait.start
    parts = [f"{duration(total)} for {cause}" for cause, total in totals.items() if total >= _SHORTEST_LISTED]
    return parts and tag("p.quiet", f"Waited {'; '.join(parts)}.")


def _legend(kind: str, caption: str) -> Element:
    swatch = tag("svg", tag(f"rect.{kind}", width="100%", height="100%", rx="2"), aria_hidden="true")
    return tag("span", swatch, caption)


def _gate_bar(summary: Summary, attempt: int, span: Span) -> Element:
    extent = _extent(summary, span.start, span.end)
    outcome = f"{gate_name(span.name)} {span.status}"
    return tag(
        "g",
        tag("title", f"Attempt {attempt}: {outcome}, {duration(span.end - span.start)}"),
        tag(f"rect.{span.name}", y="2", height="14", rx="2", **extent),
        span.status in ("failed", "unfinished") and tag(f"rect.{span.status}", y="17", height="5", **extent),
    )


def _wait_bar(summary: Summary, wait: _Wait) -> Element:
    return tag(
        "g",
        tag("title", f"Waited {duration(wait.end - wait.start)} for {wait.cause}"),
        tag("rect.waiting", y="6", height="6", rx="2", **_extent(summary, wait.start, wait.end)),
    )


def _extent(summary: Summary, start: float, end: float) -> dict[str, str]:
    """Return a bar's `x` and `width`. Even the shortest is wide enough to be seen."""
    whole = summary.duration_s or 1
    length = max(end - start, summary.duration_s / 400)
    return {"x": f"{(start - summary.started_at) / whole:.3%}", "width": f"{length / whole:.3%}"}
