"""Turns events into the lines of `progress.log`, which the terminal shows too."""

import time
from typing import NamedTuple

from ralphterm import events
from ralphterm.events import Event, format_usage
from ralphterm.model import display_name, is_label
from ralphterm.reports.summary import EvidenceSummary, Summary
from ralphterm.reports.wording import (
    Tone,
    count_statuses,
    evidence_by_task,
    evidence_findings,
    gate_name,
    gate_verb,
    overlap_result,
    result_tone,
    speculation_result,
    steps_for_a_person,
)
from ralphterm.text import counted, duration, listing, one_line, printable

_QUOTED_LINES = 20


class Line(NamedTuple):
    """One line of a run's progress."""

    clock: str
    tone: Tone
    text: str

    def __str__(self) -> str:
        return f"{self.clock} {self.text}"


def narrate(event: Event, summary: Summary) -> list[Line]:
    """Return the lines that tell of an event, if any do.

    Each starts with the time, so that no text of an agent's can start one.
    """
    clock = time.strftime("%H:%M:%S", time.localtime(event.at))
    # With several jobs, the lines of different tasks are mixed.
    task_id = getattr(event, "task_id", None)
    prefix = f"[{one_line(task_id)}] " if task_id and summary.jobs > 1 else ""
    texts = _describe(event, summary)
    return [Line(clock, tone, prefix + line) for tone, text in texts for line in printable(text).split("\n")]


def _describe(event: Event, summary: Summary) -> list[tuple[Tone, str]]:
    match event:
        case events.RunStarted():
            return _opening(event)
        case events.Notice():
            indent = "  " if event.task_id else ""
            if event.level == "warning":
                return [("warning", f"{indent}warning: {event.text}")]
            return [("plain", indent + event.text)]
        case events.AttemptStarted() if summary.is_stage(event.task_id):
            return [("heading", one_line(event.title))]
        case events.AttemptStarted():
            again = f" (attempt {event.attempt})" if event.attempt > 1 else ""
            return [("heading", f"Task {event.task_id}: {one_line(event.title)}{again}")]
        case events.WorkKept():
            return [("warning", f"The work of task {event.task_id} is kept in {event.workspace}")]
        case events.GateStarted():
            return [("plain", f"  {gate_verb(event.gate)}: {one_line(event.subject, 100)}")]
        case events.AgentCalled():
            denied = f"  warning: the {event.role} was denied: {listing(map(one_line, event.denials))}"
            return [("warning", denied)] if event.denials else []
        case events.Waiting():
            clock = time.strftime("%H:%M:%S", time.localtime(event.until))
            wait = f"waiting {duration(max(0, event.until - event.at))}, until {clock}"
            return [("warning", f"  {one_line(event.agent, 60)} is unavailable ({event.reason}): {wait}")]
        case events.GateEnded():
            return _verdict(event)
        case events.TaskEnded() if summary.is_stage(event.task_id):
            return [("good", f"  committed as {event.commit[:12]}")] if event.commit else []
        case events.TaskEnded():
            return [_outcome(event)]
        case events.CriteriaJudged():
            return [line for numbered in enumerate(event.criteria, 1) for line in _criterion(*numbered)]
        case events.ValidationFound():
            text = f"No validation command is set, so the project's own is used: {one_line(event.command)}"
            return [("plain", f"{text} (--no-validate turns this off)")]
        case events.EvidenceFound():
            findings = evidence_findings(EvidenceSummary(**event.model_dump()), event.weak_tests)
            return [("warning", f"  test evidence: {finding}") for finding in findings]
        case events.Speculated() | events.TaskAdded() | events.TaskPutBack() | events.PassReplied():
            return []
        case events.PullRequestUpdated():
            return [("good", f"The {'draft ' if event.is_draft else ''}pull request is {event.url}")]
        case events.StepsLeft():
            # The end of the run lists them.
            return []
        case events.WaitStarted() | events.WaitEnded():
            # They are many, and the live view, `status` and the report show them.
            return []
        case events.RunEnded():
            return _closing(event, summary)


def _opening(event: events.RunStarted) -> list[tuple[Tone, str]]:
    pending = sum(task.pending for task in event.tasks)
    where = f"on {event.branch}" if event.branch else "on a detached HEAD"
    tally = "" if is_label(event.plan) else f": {pending} of {counted(len(event.tasks), 'task')} pending,"
    lines: list[tuple[Tone, str]] = [("heading", f"{display_name(event.plan)}{tally} {where}")]
    facts = [("workspace", event.workspace), ("implementer", event.implementer)]
    if event.jobs_reason:
        facts.append(("jobs", f"{event.jobs}, because {event.jobs_reason}"))
    elif event.jobs > 1:
        facts.append(("jobs", str(event.jobs)))
    facts += [("reviewer", reviewer) for reviewer in event.reviewers]
    facts += [("judge", event.judge)]
    facts += [("validation", command) for command in event.validation_commands]
    return lines + [("plain", f"  {name}: {one_line(value)}") for name, value in facts if value]


def _verdict(event: events.GateEnded) -> list[tuple[Tone, str]]:
    if event.status == "skipped":
        return []
    reason = f": {event.reason}" if event.reason else ""
    tone: Tone = "good" if event.status == "passed" else "bad"
    lines = [line for line in printable(event.detail).split("\n") if line.strip()]
    if len(lines) > _QUOTED_LINES:
        lines = [
            f"[{counted(len(lines) - _QUOTED_LINES, 'earlier line')} in the records]",
            *lines[-_QUOTED_LINES:],
        ]
    quoted: list[tuple[Tone, str]] = [("quote", f"    | {line[:500]}") for line in lines]
    if event.gate == "judge" and event.reason:
        return [("warning", f"  {event.reason} ({duration(event.duration_s)})"), *quoted]
    return [
        (tone, f"  {gate_name(event.gate)} {event.status} ({duration(event.duration_s)}){reason}"),
        *quoted,
    ]


def _criterion(number: int, criterion: events.Criterion) -> list[tuple[Tone, str]]:
    heading = f"  criterion {number} {criterion.verdict}: {one_line(criterion.text)}"
    lines: list[tuple[Tone, str]] = [("good" if criterion.met else "bad", heading)]
    if criterion.evidence:
        lines.append(("quote", f"    | {one_line(criterion.evidence, 500)}"))
    return lines


def _outcome(event: events.TaskEnded) -> tuple[Tone, str]:
    task = f"  task {event.task_id}"
    if event.status == "accepted":
        if event.empty_diff and not event.commit:
            return "good", f"{task} accepted with an empty diff, and nothing to commit"
        kept = f"committed as {event.commit[:12]}" if event.commit else "left uncommitted"
        if event.empty_diff:
            kept += " with an empty diff"
        return "good", f"{task} accepted and {kept}"
    where = f", with its work in {event.workspace}" if event.workspace else ""
    if event.status in ("pending", "already_done") and event.reason:
        return "plain", f"{task} {event.reason}"
    if event.status == "pending":
        return "warning", f"{task} is left for a later run{where}"
    return "warning" if event.status == "held" else "bad", f"{task} {event.status}{where}"


def _closing(event: events.RunEnded, summary: Summary) -> list[tuple[Tone, str]]:
    result = f"Result: {summary.result} in {duration(summary.duration_s)}"
    if counts := count_statuses("skipped" if task.skipped else task.status for task in summary.tasks):
        result += f" ({', '.join(counts)})"
    lines = [(result_tone(summary.result), result)]
    landed = [
        task for task in summary.tasks if task.commit or (task.status == "accepted" and not task.empty_diff)
    ]
    untested = [task.id for task in landed if task.gates.get("validation") != "passed"]
    if landed and len(untested) == len(landed):
        lines.append(
            ("warning", f"  The work was not validated{'' if summary.reviewers else ' or reviewed'}.")
        )
    else:
        if untested:
            lines.append(("warning", f"  Not validated: task {one_line(', '.join(untested))}."))
        if landed and not summary.reviewers:
            lines.append(("warning", "  The work was not reviewed."))
    lines += [("warning", f"  {line}") for line in evidence_by_task(summary)]
    if summary.manual_steps and not event.names_manual_steps:
        lines.append(("warning", "  Left for a person:"))
        lines += [("warning", f"    {line}") for line in steps_for_a_person(summary)]
    if summary.test_marks:
        marks = counted(len(summary.test_marks), "skip or expected-failure mark")
        lines.append(("warning", f"  The run left {marks} in tests. The summary lists them."))
    if overlap := overlap_result(summary):
        lines.append(("plain", f"  It took {overlap}."))
    if summary.speculation:
        lines.append(("plain", f"  Speculation {speculation_result(summary)}."))
    # By role, since one agent may report a cost and another none.
    for role, total in summary.roles.items():
        if figures := format_usage(total.usage):
            lines.append(("plain", f"  The {role} reported {figures}"))
    lines.append(("plain", f"  Records: {summary.runs_folder}/{summary.run_id}"))
    return lines
