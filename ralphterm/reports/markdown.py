"""Renders a run's `summary.md`."""

import re
from collections.abc import Iterable, Sequence

from ralphterm.events import format_usage
from ralphterm.model import Gate, display_name
from ralphterm.reports.summary import Summary, TaskSummary
from ralphterm.reports.wording import (
    evidence_by_task,
    gate_name,
    overlap_result,
    speculation_result,
    status_name,
    status_notes,
    steps_for_a_person,
)
from ralphterm.text import duration, fenced, listing, one_line, printable

_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])")
_GATE_COLUMNS = ("completion", "validation", "review")


def summary_markdown(summary: Summary) -> str:
    facts = {
        "Plan": display_name(summary.plan),
        "Result": summary.result,
        "Reason": summary.reason,
        "Duration": overlap_result(summary) or duration(summary.duration_s),
        "Speculation": speculation_result(summary),
        "Branch": summary.branch,
        "Pull request": summary.pull_request,
        "Workspace": summary.workspace,
        "Commits": f"{summary.base_commit[:12]}..{summary.head_commit[:12]}",
        "Implementer": summary.implementer,
        "Reviewers": ", ".join(summary.reviewers) or "none",
        "Judge": summary.judge,
        "Validation": "; ".join(summary.validation_commands) or "none",
    }
    lines = [f"# Run {summary.run_id}: {summary.result}", ""]
    lines += [f"- {name}: {_text(value)}" for name, value in facts.items() if value]
    if summary.remedy:
        lines += ["", fenced(printable(summary.remedy))]
    if summary.tasks:
        columns = dict.fromkeys((*_GATE_COLUMNS, *(gate for task in summary.tasks for gate in task.gates)))
        gates = [_text(gate_name(gate).capitalize()) for gate in columns]
        heading = ["Task", "Title", "Status", "Attempts", *gates, "Commit"]
        lines += _table(heading, (_task_row(task, columns) for task in summary.tasks))
    if summary.criteria:
        rows = ([_text(each.text), each.verdict, _text(each.evidence)] for each in summary.criteria)
        lines += _table(["Acceptance criterion", "Verdict", "Evidence"], rows)
    if summary.roles:
        lines += _table(["Task", "Role", "Agent", "Calls", "Time", "Reported usage"], _usage_rows(summary))
    if summary.reply:
        lines += ["", "## Reply", "", fenced(printable(summary.reply))]
    uncommitted = listing({path for task in summary.tasks for path in task.uncommitted_files}, 100)
    sections = {
        "Stages": [f"{stage.title}: {stage.reason or stage.status}" for stage in summary.stages],
        "Unfinished work": [f"Task {task.id}: {task.workspace}" for task in summary.tasks if task.workspace],
        "Steps left for a person": steps_for_a_person(summary),
        "Test evidence that stands out": evidence_by_task(summary),
        "Reviewers' remarks": [
            f"Task {task.id}: {remark}" for task in summary.tasks_and_stages for remark in task.remarks
        ],
        "Notes for later tasks": [f"Task {task.id}: {note}" for task in summary.tasks for note in task.notes],
        "Warnings": summary.warnings,
        "Skips and expected failures that the run added": summary.test_marks,
        "Uncommitted files that agents and validation did not see": [uncommitted] if uncommitted else [],
    }
    for title, items in sections.items():
        if items:
            lines += ["", f"## {title}", "", *(f"- {_text(item)}" for item in items)]
    return "\n".join(lines) + "\n"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    rule = ["---" for _ in heading]
    return ["", *(f"| {' | '.join(cells)} |" for cells in (heading, rule, *rows))]


def _task_row(task: TaskSummary, columns: Iterable[Gate]) -> list[str]:
    status = status_name(task.status) + status_notes(task)
    gates = [status_name(task.gates.get(gate, "")) if task.attempts else "" for gate in columns]
    return [_text(task.id), _text(task.title), status, str(task.attempts), *gates, (task.commit or "")[:12]]


def _usage_rows(summary: Summary) -> list[list[str]]:
    groups = [(_text(task.id), task.roles) for task in summary.tasks_and_stages]
    groups.append(("All", summary.roles))
    rows = []
    for name, roles in groups:
        for role, total in roles.items():
            agents, usage = _text(", ".join(total.agents)), format_usage(total.usage) or "none"
            rows.append([name, role, agents, str(total.calls), duration(total.duration_s), usage])
    return rows


def escaped(text: str) -> str:
    """Return the text with a backslash before each character that Markdown reads within a line."""
    return _MARKUP.sub(r"\\\g<0>", text)


def _text(value: str) -> str:
    return escaped(one_line(value, 4000))
