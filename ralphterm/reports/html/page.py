"""Renders the HTML report: the result, criteria, timeline and costs, and then the task cards."""

import base64
import hashlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ralphterm.model import display_name
from ralphterm.reports.html.markup import Content, badge, dollars, html, notes, number, tag
from ralphterm.reports.html.report_data import ReportData
from ralphterm.reports.html.task_cards import TaskCards
from ralphterm.reports.html.timeline import timeline
from ralphterm.reports.summary import RoleSummary, Summary
from ralphterm.reports.wording import (
    count_statuses,
    evidence_by_task,
    overlap_result,
    speculation_result,
    steps_for_a_person,
)
from ralphterm.text import cut_middle, duration, one_line, printable

_REFRESHING = "The run is going on. This page refreshes by itself until it ends."
_NOT_ENDED = {
    "running": "The run was still running when this page was written.",
    "killed": "The run did not record its end: it was killed, or its folder was copied while it ran.",
}


class FollowOptions(NamedTuple):
    """How a page of `report --follow` behaves. Only such a page has a script, which keeps its place."""

    # The seconds until it reloads, or None if it is the last.
    refresh_s: float | None


def render_page(report: ReportData, following: FollowOptions | None = None) -> Iterator[bytes]:
    """Yield the page in pieces, so that only one task's files are in memory at a time."""
    summary, cards = report.summary, TaskCards(report)
    script = _read_asset("follow.js") if following else None
    yield b'<!doctype html>\n<html lang="en">\n' + html(_head(report, script))
    is_refreshing = bool(following and following.refresh_s)
    yield _body_start(report, following) + html(_header(report, cards.limit, is_refreshing)) + b"<main>\n"
    if summary.criteria:
        yield from _section("criteria", "Acceptance criteria", _criteria(summary))
    if report.history.attempts:
        yield from _section("timeline", "Timeline", timeline(report))
    yield from _section("tasks", "Tasks", cards)
    if summary.roles:
        yield from _section("usage", "Tokens, cost and time", _usage_table(report))
    yield b"</main>\n"
    if script:
        yield html(tag("p", id="refresh", role="status", hidden=""), tag("script", script))
    yield b"</body>\n</html>\n"


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _only(source: str) -> str:
    """Return the source expression with which a content security policy allows just this text."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _body_start(report: ReportData, following: FollowOptions | None) -> bytes:
    """Return the body's start tag, with what the script needs to know."""
    body = tag("body")
    if following:
        body = tag("body", data_run=report.summary.run_id, data_written=f"{time.time():.3f}")
        if following.refresh_s:
            body.set("data-refresh", f"{following.refresh_s:.1f}")
    return html(body).replace(b"</body>", b"")


def _head(report: ReportData, script: str | None) -> Element:
    style = _read_asset("page.css")
    policy = f"default-src 'none'; style-src {_only(style)}; base-uri 'none'; form-action 'none'"
    if script:
        policy += f"; script-src {_only(script)}"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="generator", content="ralphterm"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="color-scheme", content="light dark"),
        tag("title", f"{one_line(display_name(report.summary.plan))}: {report.state}"),
        tag("style", style),
    )


def _section(anchor: str, title: str, parts: Iterable[Element]) -> Iterator[bytes]:
    yield f'<section id="{anchor}" data-key="{anchor}">\n'.encode() + html(tag("h2", title))
    yield from map(html, parts)
    yield b"</section>\n"


def _header(report: ReportData, limit: int, is_refreshing: bool) -> Element:
    summary = report.summary
    started = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(summary.started_at))
    totals, facts = _totals(report).items(), _facts(summary).items()
    return tag(
        "header",
        tag("p.quiet", f"ralphterm run {summary.run_id} · {started}"),
        tag("h1", f"{display_name(summary.plan)} ", badge(report.state)),
        tag("p.callout running", _REFRESHING) if is_refreshing else _callout(report),
        tag("dl.totals", (tag("div", tag("dt", name), tag("dd", value)) for name, value in totals)),
        tag("dl.facts", ((tag("dt", name), tag("dd", value)) for name, value in facts if value is not None)),
        notes(report.notices.get(None)),
        summary.reply and [tag("h2", "Reply"), tag("pre", printable(summary.reply), data_key="reply")],
        summary.test_marks
        and [
            tag("h2", "Skips and expected failures that the run added"),
            tag("pre", cut_middle("\n".join(summary.test_marks), limit), data_key="test-marks"),
        ],
    )


def _criteria(summary: Summary) -> Iterator[Element]:
    for place, criterion in enumerate(summary.criteria, 1):
        yield tag(
            "div.task criterion",
            tag("p", badge(criterion.verdict), " ", tag("b", f"{place}: {one_line(criterion.text, 2000)}")),
            tag("p", one_line(criterion.evidence, 4000) or "The judge gave no evidence."),
        )


def _callout(report: ReportData) -> Content:
    state, reason, remedy = report.state, report.summary.reason, report.summary.remedy
    if state in _NOT_ENDED:
        return tag(f"p.callout {state}", _NOT_ENDED[state])
    return reason and tag(
        f"div.callout {state}",
        tag("p", one_line(reason, 4000)),
        remedy and tag("p", tag("code", one_line(remedy, 4000))),
    )


def _totals(report: ReportData) -> dict[str, str]:
    summary, usage = report.summary, report.summary.usage
    counts = count_statuses(map(report.status_of, summary.tasks))
    return {
        "Tasks": ", ".join(each.replace(" ", "\N{NO-BREAK SPACE}", 1) for each in counts) or "none",
        "Duration": duration(summary.duration_s),
        "Tokens in / out": f"{number(usage.input_tokens)} / {number(usage.output_tokens)}",
        "Reported cost": dollars(usage.cost_usd),
    }


def _facts(summary: Summary) -> dict[str, Content]:
    """Return the facts of the header by name. One that is None is left out."""
    commits = f"{summary.base_commit[:12]}..{summary.head_commit[:12]}"
    jobs = f"{summary.jobs}."
    if overlap := overlap_result(summary):
        jobs += f" It took {overlap}."
    if speculation := speculation_result(summary):
        jobs += f" Speculation {speculation}."
    return {
        "Implementer": _commands(summary.implementer),
        "Reviewers": _commands(*summary.reviewers),
        "Validation": _commands(*summary.validation_commands),
        "Judge": summary.judge and _commands(summary.judge),
        "Commits": tag("code", f"{commits} on {summary.branch or 'a detached HEAD'}"),
        "Pull request": summary.pull_request and _link(summary.pull_request),
        "Workspace": summary.workspace and tag("code", summary.workspace),
        "Jobs": jobs if summary.jobs > 1 else None,
        "Test evidence": " ".join(evidence_by_task(summary)) or None,
        "Left for a person": "; ".join(steps_for_a_person(summary)) or None,
    }


def _link(url: str) -> Element:
    # A run's folder may come from anywhere, and its address must not run a script.
    return tag("a", url, href=url, rel="noreferrer") if url.startswith("https://") else tag("code", url)


def _commands(*commands: str | None) -> Content:
    return [tag("code", one_line(command, 1000)) for command in commands if command] or "none"


def _usage_table(report: ReportData) -> Iterator[Element]:
    table = tag(
        "table",
        tag("thead", _row("Task", "Role", "Cost", "Time", "Calls", "Tokens in", "Tokens out")),
        tag("tbody", (_rows(one_line(task.id, 40), task.roles) for task in report.entries)),
        tag("tfoot", _rows("All", report.summary.roles)),
    )
    yield tag("div.scrolls", table, data_key="usage-table")
    yield tag(
        "p.quiet", "A dash is a figure that the agent did not report. Sums hold only what was reported."
    )


def _rows(task: str, roles: dict[str, RoleSummary]) -> Iterator[Element]:
    for role, total in roles.items():
        usage = total.usage
        tokens = number(usage.input_tokens), number(usage.output_tokens)
        yield _row(task, role, dollars(usage.cost_usd), duration(total.duration_s), str(total.calls), *tokens)


def _row(task: str, role: str, *figures: str) -> Element:
    return tag("tr", tag("th", task), tag("th", role), (tag("td", figure) for figure in figures))
