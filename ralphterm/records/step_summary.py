"""A run as the summary of a GitHub Actions step.

Other people's text stands only in `code` and `pre`, inside HTML blocks. Backslashes would stop Markdown, but
not what GitHub adds to it: bare links, mentions, emoji and formulas.
"""

import html
from collections import Counter

from ralphterm.records.history import History, both_ends
from ralphterm.records.summary import Summary, TaskSummary
from ralphterm.records.summary_markdown import spent
from ralphterm.text import counted, duration, one_line, printable
from ralphterm.words import spoken

# GitHub drops a step's whole summary if it is larger.
LARGEST_SUMMARY = 1024 * 1024
_MARKS = {"passed": "✅", "accepted": "✅", "already_done": "☑️", "failed": "❌", "blocked": "❌", "held": "⏸️"}
_COLUMNS = ("Task", "Status", "Attempts", "Validation", "Review", "Time", "Reported usage", "Commit")


def step_summary(summary: Summary, history: History, room: int) -> bytes:
    """As much as fits in `room` bytes, which may be nothing."""
    most = max(len(summary.tasks), len(summary.warnings), len(summary.criteria), 1)
    while len(content := _markdown(summary, history, most).encode()) > room:
        if not most:
            return b""
        most //= 2
    return content


def step_summary_of_no_run(plan: str, reason: str, remedy: str) -> bytes:
    return _joined([_heading(plan, "failed"), _pre(f"{reason}\n{remedy}")]).encode()


def _markdown(summary: Summary, history: History, most: int) -> str:
    """`most` bounds each list. Tasks that stopped the run are the last to be left out."""
    tally = Counter(task.status.replace("_", " ") for task in summary.tasks)
    facts = [*(f"{count} {status}" for status, count in tally.items()), duration(summary.duration_s)]
    facts += [
        f"{role}: {figures}" for role, total in summary.roles.items() if (figures := spent(total.usage))
    ]
    blocks = [_heading(spoken(summary.plan), summary.result), f"<p>{' · '.join(facts)}</p>"]
    if summary.reason:
        blocks.append(_pre(f"{summary.reason}\n{summary.remedy or ''}"))
    shown = {task.id for task in sorted(summary.tasks, key=lambda task: not task.reason)[:most]}
    tasks = [task for task in summary.tasks if task.id in shown]
    head = "".join(f"<th>{column}</th>" for column in _COLUMNS)
    blocks.append("\n".join(["<table>", f"<tr>{head}</tr>", *map(_row, tasks), "</table>"]))
    blocks += _left_out(len(summary.tasks) - most, "task")
    if summary.criteria:
        rows = (
            f"<tr><td>{_code(each.text, 1000)}</td><td>{each.verdict}</td>"
            f"<td>{_code(each.evidence, 1000)}</td></tr>"
            for each in summary.criteria[:most]
        )
        blocks += ["<h3>Acceptance criteria</h3>", "\n".join(["<table>", *rows, "</table>"])]
    for task in (*tasks, *summary.stages[:most]):
        if task.reason and (gate := history.last_failure(task.id)) and gate.detail.strip():
            blocks += [f"<h3>Task {_code(task.id)}: {gate.name} failed</h3>", _pre(gate.detail)]
    if summary.warnings:
        items = "".join(f"<li>{_code(warning, 1000)}</li>" for warning in summary.warnings[:most])
        blocks += [f"<h3>Warnings</h3><ul>{items}</ul>", *_left_out(len(summary.warnings) - most, "warning")]
    if summary.test_marks:
        blocks += [
            "<h3>Skips and expected failures that the run added</h3>",
            _pre("\n".join(summary.test_marks)),
        ]
    return _joined([*blocks, f"<p>Records: {_code(f'.ralphterm/runs/{summary.run_id}')}</p>"])


def _heading(plan: str, result: str) -> str:
    return f"<h2>{_MARKS.get(result, '⚠️')} {_code(plan)}: {result}</h2>"


def _row(task: TaskSummary) -> str:
    status = task.status.replace("_", " ") + " (skipped)" * task.skipped + " (empty diff)" * task.empty_diff
    cells = [_code(f"{task.id}: {task.title}"), f"{_MARKS.get(task.status, '')} {status}".strip()]
    if task.attempts:
        cells += [
            str(task.attempts),
            *(task.gates[gate].replace("_", " ") for gate in ("validation", "review")),
        ]
        cells += [
            duration(task.duration_s),
            spent(task.usage),
            _code(task.commit[:12]) if task.commit else "",
        ]
    cells += [""] * (len(_COLUMNS) - len(cells))
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _left_out(number: int, noun: str) -> list[str]:
    return [f"<p>The records have {counted(number, f'more {noun}')}.</p>"] if number > 0 else []


def _code(text: str, limit: int = 200) -> str:
    return f"<code>{html.escape(one_line(text, limit), quote=False)}</code>"


def _pre(text: str) -> str:
    """At the start of a block, `pre` lasts until its end tag, over blank lines too."""
    return f"<pre>{html.escape(both_ends(printable(text).strip(), 8000), quote=False)}</pre>"


def _joined(blocks: list[str]) -> str:
    # Blank lines at both ends part it from whatever else the step writes.
    return "\n\n".join(["", *blocks, ""])
