"""Renders the summary of a GitHub Actions step.

Other people's text goes only in `code` and `pre`, inside HTML blocks. Backslashes would stop Markdown,
but not what GitHub adds to it: bare links, mentions, emoji and formulas.
"""

import html

from ralphterm.events import format_usage
from ralphterm.model import display_name
from ralphterm.reports.history import History
from ralphterm.reports.summary import Summary, TaskSummary
from ralphterm.reports.wording import (
    count_statuses,
    evidence_by_task,
    gate_name,
    status_name,
    status_notes,
    steps_for_a_person,
)
from ralphterm.text import counted, cut_middle, duration, one_line, printable

# GitHub drops a step's whole summary if it is larger.
LARGEST_SUMMARY = 1024 * 1024
_MARKS = {"passed": "✅", "accepted": "✅", "already_done": "☑️", "failed": "❌", "blocked": "❌", "held": "⏸️"}
_COLUMNS = ("Task", "Status", "Attempts", "Validation", "Review", "Time", "Reported usage", "Commit")


def step_summary(summary: Summary, history: History, room: int) -> bytes:
    """Return as much of the summary as fits in `room` bytes, which may be nothing."""
    lists = summary.tasks, summary.stages, summary.warnings, summary.criteria, summary.manual_steps
    most = max(1, *(len(each) for each in lists))
    while len(content := _markdown(summary, history, most).encode()) > room:
        if not most:
            return b""
        most //= 2
    return content


def step_summary_of_no_run(plan: str, reason: str, remedy: str) -> bytes:
    """Return the summary of a run that was refused before it started."""
    return _joined([_heading(plan, "failed"), _pre(f"{reason}\n{remedy}")]).encode()


def _markdown(summary: Summary, history: History, most: int) -> str:
    """Render with at most `most` entries in each list. Tasks that stopped are the last to be left out."""
    facts = [*count_statuses(task.status for task in summary.tasks), duration(summary.duration_s)]
    facts += [
        f"{role}: {figures}"
        for role, total in summary.roles.items()
        if (figures := format_usage(total.usage))
    ]
    blocks = [_heading(display_name(summary.plan), summary.result), f"<p>{' · '.join(facts)}</p>"]
    if summary.pull_request:
        blocks.append(f"<p>Pull request: {_link(summary.pull_request)}</p>")
    if summary.reason:
        blocks.append(_pre(f"{summary.reason}\n{summary.remedy or ''}"))
    if summary.reply:
        blocks += ["<h3>Reply</h3>", _pre(summary.reply)]
    shown = {task.id for task in sorted(summary.tasks, key=lambda task: not task.reason)[:most]}
    tasks = [task for task in summary.tasks if task.id in shown]
    head = "".join(f"<th>{column}</th>" for column in _COLUMNS)
    blocks.append("\n".join(["<table>", f"<tr>{head}</tr>", *map(_task_row, tasks), "</table>"]))
    blocks += _left_out(len(summary.tasks) - most, "task")
    if summary.criteria:
        rows = (
            f"<tr><td>{_code(each.text, 1000)}</td><td>{each.verdict}</td>"
            f"<td>{_code(each.evidence, 1000)}</td></tr>"
            for each in summary.criteria[:most]
        )
        blocks += ["<h3>Acceptance criteria</h3>", "\n".join(["<table>", *rows, "</table>"])]
        blocks += _left_out(len(summary.criteria) - most, "verdict")
    for task in (*tasks, *summary.stages[:most]):
        if task.reason and (gate := history.last_failure(task.id)) and gate.detail.strip():
            blocks += [f"<h3>Task {_code(task.id)}: {gate_name(gate.name)} failed</h3>", _pre(gate.detail)]
    blocks += _list("Warnings", summary.warnings, most, "warning")
    blocks += _list("Test evidence that stands out", evidence_by_task(summary), most, "task")
    blocks += _list("Steps left for a person", steps_for_a_person(summary), most, "step")
    if summary.test_marks:
        blocks += [
            "<h3>Skips and expected failures that the run added</h3>",
            _pre("\n".join(summary.test_marks)),
        ]
    return _joined([*blocks, f"<p>Records: {_code(f'.ralphterm/runs/{summary.run_id}')}</p>"])


def _heading(plan: str, result: str) -> str:
    return f"<h2>{_MARKS.get(result, '⚠️')} {_code(plan)}: {result}</h2>"


def _task_row(task: TaskSummary) -> str:
    status = status_name(task.status) + status_notes(task)
    cells = [_code(f"{task.id}: {task.title}"), f"{_MARKS.get(task.status, '')} {status}".strip()]
    if task.attempts:
        cells.append(str(task.attempts))
        cells += [status_name(task.gates[gate]) for gate in ("validation", "review")]
        cells += [duration(task.duration_s), format_usage(task.usage)]
        cells.append(_code(task.commit[:12]) if task.commit else "")
    cells += [""] * (len(_COLUMNS) - len(cells))
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _list(title: str, lines: list[str], most: int, noun: str) -> list[str]:
    if not lines:
        return []
    items = "".join(f"<li>{_code(line, 1000)}</li>" for line in lines[:most])
    return [f"<h3>{title}</h3><ul>{items}</ul>", *_left_out(len(lines) - most, noun)]


def _left_out(number: int, noun: str) -> list[str]:
    return [f"<p>The records have {counted(number, f'more {noun}')}.</p>"] if number > 0 else []


def _code(text: str, limit: int = 200) -> str:
    return f"<code>{html.escape(one_line(text, limit), quote=False)}</code>"


def _link(url: str) -> str:
    return f'<a href="{html.escape(one_line(url, 1000))}">{_code(url, 1000)}</a>'


def _pre(text: str) -> str:
    # At the start of a block, `pre` lasts until its end tag, over blank lines too.
    return f"<pre>{html.escape(cut_middle(printable(text).strip(), 8000), quote=False)}</pre>"


def _joined(blocks: list[str]) -> str:
    # Blank lines at both ends part it from whatever else the step writes.
    return "\n\n".join(["", *blocks, ""])
