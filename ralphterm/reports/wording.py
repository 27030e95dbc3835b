"""The words that people see for gates, statuses and waits. JSON keeps the names of the events."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ralphterm.events import WaitKind, format_usage
from ralphterm.model import Gate, Mode
from ralphterm.reports.summary import EvidenceSummary, Summary, TaskSummary
from ralphterm.text import counted, duration, one_line

Tone = Literal["plain", "heading", "good", "bad", "warning", "quote"]


class _GateWords(NamedTuple):
    # As in "review passed".
    name: str
    # As in "reviewing: claude".
    verb: str


# A gate that is not listed shows under its own name.
_GATES = {
    "completion": _GateWords("implementing", "implementing"),
    "validation": _GateWords("validation", "validating"),
    "review": _GateWords("review", "reviewing"),
    "pre-commit": _GateWords("pre-commit", "running the hook"),
    "commit": _GateWords("commit", "running the hook"),
    "check": _GateWords("check", "checking"),
    "judge": _GateWords("judge", "judging"),
    "evidence": _GateWords("test evidence", "testing"),
    "order": _GateWords("planning", "planning"),
    "side-by-side": _GateWords("the trial", "trying"),
}
_MODES: dict[Mode, str] = {
    "Plan": "needs approval",
    "Review": "you sign off each diff",
    "Auto": "commits what passes",
}
_MOST_TASKS_NAMED = 5


def gate_name(gate: Gate) -> str:
    return _GATES[gate].name if gate in _GATES else gate


def gate_verb(gate: Gate) -> str:
    return _GATES[gate].verb if gate in _GATES else gate


def mode_name(mode: Mode) -> str:
    """Return a mode with what it means, as in "Plan (needs approval)"."""
    return f"{mode} ({_MODES[mode]})"


def status_name(status: str) -> str:
    return status.replace("_", " ")


def status_notes(task: TaskSummary) -> str:
    """Return what follows a task's status in a table, such as " (empty diff)"."""
    notes = ""
    if task.skipped:
        notes += " (skipped)"
    if task.empty_diff:
        notes += " (empty diff)"
    return notes


def count_statuses(statuses: Iterable[str]) -> list[str]:
    """Return a phrase such as "2 accepted" for each status that occurs."""
    return [f"{count} {status_name(status)}" for status, count in Counter(statuses).items()]


def result_tone(result: str) -> Tone:
    tones: dict[str, Tone] = {"passed": "good", "failed": "bad"}
    return tones.get(result, "warning")


def wait_cause(kind: WaitKind, task_ids: Sequence[str]) -> str:
    """Return what a task waits for, as the words that follow "waiting for"."""
    match kind:
        case "dependency":
            return _name_tasks(task_ids) if task_ids else "its dependencies"
        case "merge_queue":
            return f"{_name_tasks(task_ids)} ahead in the merge queue" if task_ids else "the merge queue"
        case "agent_slot":
            return "an agent slot"
        case "validation_slot":
            return "a validation slot"
        case "person":
            return "a person"


def outage_cause(agent: str, reason: str) -> str:
    """Return what a task waits for in a rate limit or an outage, as the words that follow "waiting for"."""
    return f"{one_line(agent, 40)} to be available ({one_line(reason)})"


def speculation_result(summary: Summary) -> str | None:
    """Return what speculation saved and wasted, or None if no task speculated."""
    if not (total := summary.speculation):
        return None
    return f"saved {duration(total.saved_s)} and wasted {duration(total.wasted_s)} of work"


def evidence_findings(evidence: EvidenceSummary, weak_tests: list[str]) -> list[str]:
    """Return what stands out in a task's test evidence."""
    findings = []
    if evidence.old_tests == "failed":
        findings.append("the old tests fail on the new code, so the tests were changed to fit")
    if evidence.without_change == "passed":
        findings.append("the tests pass without the change to the code, so nothing tests it")
    return [*findings, *(one_line(finding, 1000) for finding in weak_tests)]


def evidence_by_task(summary: Summary) -> list[str]:
    """Return a line for each task whose test evidence stands out."""
    found = ((task, evidence_findings(task.evidence, task.weak_tests)) for task in summary.tasks)
    return [f"Task {one_line(task.id)}: {'; '.join(findings)}." for task, findings in found if findings]


def steps_for_a_person(summary: Summary) -> list[str]:
    """Return a line for each step that is left for a person."""
    return [
        f"Task {one_line(step.task_id)}, line {step.line}: {one_line(step.text, 700)}"
        for step in summary.manual_steps
    ]


def overlap_result(summary: Summary) -> str | None:
    """Return how long the run took against its calls in a row, and what it threw away."""
    if summary.jobs == 1 or not summary.calls_in_a_row_s:
        return None
    in_a_row = duration(summary.calls_in_a_row_s)
    text = f"{duration(summary.duration_s)}, against {in_a_row} for its agent calls in a row"
    if not (lost := summary.thrown_away).calls:
        return f"{text}. No call was thrown away"
    figures = filter(None, (counted(lost.calls, "call"), duration(lost.duration_s), format_usage(lost.usage)))
    return f"{text}. Thrown away: {', '.join(figures)}"


def _name_tasks(task_ids: Sequence[str]) -> str:
    named = ", ".join(one_line(task_id, 40) for task_id in task_ids[:_MOST_TASKS_NAMED])
    if len(task_ids) > _MOST_TASKS_NAMED:
        named += f" and {len(task_ids) - _MOST_TASKS_NAMED} more"
    return f"task {named}" if len(task_ids) == 1 else f"tasks {named}"
