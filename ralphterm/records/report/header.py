"""The top of the page: how the run ended, its totals, and the verdicts on its criteria."""

import time
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ralphterm.records.history import both_ends
from ralphterm.records.report.account import Account
from ralphterm.records.report.markup import Content, badge, dollars, notes, number, tag
from ralphterm.records.summary import Summary
from ralphterm.records.summary_markdown import speculated
from ralphterm.text import duration, one_line
from ralphterm.words import spoken

_NOT_ENDED = {
    "running": "The run was still going on when this page was written.",
    "killed": "The run did not record its end: it was killed, or its folder was copied while it ran.",
}


def header(account: Account, limit: int) -> Element:
    summary = account.summary
    started = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(summary.started_at))
    totals, facts = _totals(account).items(), _facts(summary).items()
    return tag(
        "header",
        tag("p.quiet", f"ralphterm run {summary.run_id} · {started}"),
        tag("h1", f"{spoken(summary.plan)} ", badge(account.state)),
        _callout(account),
        tag("dl.totals", (tag("div", tag("dt", name), tag("dd", value)) for name, value in totals)),
        tag("dl.facts", ((tag("dt", name), tag("dd", value)) for name, value in facts if value is not None)),
        notes(account.notices.get(None)),
        summary.test_marks
        and [
            tag("h2", "Skips and expected failures that the run added"),
            tag("pre", both_ends("\n".join(summary.test_marks), limit)),
        ],
    )


def criteria(summary: Summary) -> Iterator[Element]:
    for place, criterion in enumerate(summary.criteria, 1):
        yield tag(
            "div.task criterion",
            tag("p", badge(criterion.verdict), " ", tag("b", f"{place}: {one_line(criterion.text, 2000)}")),
            tag("p", one_line(criterion.evidence, 4000) or "The judge gave no evidence."),
        )


def _callout(account: Account) -> Content:
    state, reason, remedy = account.state, account.summary.reason, account.summary.remedy
    if state in _NOT_ENDED:
        return tag(f"p.callout {state}", _NOT_ENDED[state])
    return reason and tag(
        f"div.callout {state}",
        tag("p", one_line(reason, 4000)),
        remedy and tag("p", tag("code", one_line(remedy, 4000))),
    )


def _totals(account: Account) -> dict[str, str]:
    summary, usage = account.summary, account.summary.usage
    tally = Counter(account.status_of(task).replace("_", " ") for task in summary.tasks)
    return {
        "Tasks": ", ".join(f"{count}\N{NO-BREAK SPACE}{status}" for status, count in tally.items()) or "none",
        "Duration": duration(summary.duration_s),
        "Tokens in / out": f"{number(usage.input_tokens)} / {number(usage.output_tokens)}",
        "Reported cost": dollars(usage.cost_usd),
    }


def _facts(summary: Summary) -> dict[str, Content]:
    """None for a fact that is left out."""
    commits = f"{summary.base_commit[:12]}..{summary.head_commit[:12]}"
    speculation = speculated(summary)
    jobs = f"{summary.jobs}. Speculation {speculation}." if speculation else str(summary.jobs)
    return {
        "Implementer": _commands(summary.implementer),
        "Reviewers": _commands(*summary.reviewers),
        "Validation": _commands(*summary.validation_commands),
        "Judge": summary.judge and _commands(summary.judge),
        "Commits": tag("code", f"{commits} on {summary.branch or 'a detached HEAD'}"),
        "Workspace": summary.workspace and tag("code", summary.workspace),
        "Jobs": jobs if summary.jobs > 1 else None,
    }


def _commands(*commands: str | None) -> Content:
    return [tag("code", one_line(command, 1000)) for command in commands if command] or "none"
