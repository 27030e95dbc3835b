"""Renders a run as JUnit XML, within both Jenkins's junit-10 schema and what GitLab reads."""

import re
import time
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ralphterm.events import format_usage
from ralphterm.reports.history import History
from ralphterm.reports.summary import Summary, TaskSummary
from ralphterm.reports.wording import gate_name, status_name
from ralphterm.text import counted, cut_middle, one_line, printable

# GitLab takes files of up to 30 MB, and escaping can make a text five times as long.
ALL_DETAILS = 4_000_000
# Near the start of every file that is written here, and of no other tool's.
OWN_SIGN = b' name="ralphterm">\n  <testsuite '
# The only characters that XML forbids and `printable` leaves.
_NONCHARACTER = re.compile("[\ufffe\uffff]")
_FAILED = ("failed", "blocked")


def junit_xml(summary: Summary, history: History) -> bytes:
    failures = sum(task.status in _FAILED for task in summary.tasks)
    cases = [
        _task_case(summary.plan, task, history, ALL_DETAILS // (failures or 1)) for task in summary.tasks
    ]
    # Without this, a run that stopped between tasks would show only passes and skips.
    if summary.result != "passed" and not (summary.result == "failed" and failures):
        cases.append(_run_case(summary.plan, summary.result, summary.reason or "", summary.remedy or ""))
    # Jenkins takes a file with no case for a failure.
    cases = cases or [_case(summary.plan, "The run", summary.duration_s)]
    return _document(summary.plan, cases, summary.started_at, summary.duration_s)


def junit_xml_of_no_run(plan: str, kind: str, reason: str, remedy: str) -> bytes:
    """Return a file with one error, for a run that was refused before it started."""
    return _document(plan, [_run_case(plan, kind, reason, remedy)], time.time(), 0)


def _task_case(plan: str, task: TaskSummary, history: History, longest_detail: int) -> Element:
    # GitLab keeps one case for each name, so the id is part of it.
    case = _case(plan, f"Task {task.id}: {task.title}", task.duration_s)
    if task.status in _FAILED:
        gate, reason = history.last_failure(task.id), task.reason or task.status
        kind = gate.name if gate and task.status == "failed" else task.status
        _outcome(case, "failure", kind, reason, cut_middle(gate.detail, longest_detail) if gate else "")
    elif task.status in ("held", "pending"):
        SubElement(case, "skipped", message=_line(task.reason or _why_not_done(task)))
    SubElement(case, "system-out").text = _text("\n".join(_facts(task)))
    return case


def _why_not_done(task: TaskSummary) -> str:
    if task.skipped:
        return "Left open by --skip."
    return "Unfinished." if task.attempts else "Not started."


def _facts(task: TaskSummary) -> list[str]:
    facts = [status_name(task.status)]
    if task.attempts:
        facts.append(counted(task.attempts, "attempt"))
        facts += [f"{gate_name(gate)} {status}" for gate, status in task.gates.items()]
        if task.commit:
            facts.append(f"commit {task.commit}")
        if task.empty_diff:
            facts.append("empty diff")
    if usage := format_usage(task.usage):
        facts.append(usage)
    return facts


def _run_case(plan: str, kind: str, reason: str, remedy: str) -> Element:
    case = _case(plan, "The run", 0)
    _outcome(case, "error", kind, reason or kind, remedy)
    return case


def _case(plan: str, name: str, seconds: float) -> Element:
    return Element("testcase", classname=_line(plan), name=_line(name), time=_seconds(seconds))


def _outcome(case: Element, tag: str, kind: str, reason: str, detail: str) -> None:
    # The reason is in the text too, for readers that show no `message`.
    SubElement(case, tag, type=kind, message=_line(reason)).text = _text(f"{reason}\n\n{detail}".strip())


def _document(plan: str, cases: list[Element], started_at: float, seconds: float) -> bytes:
    def count(tag: str) -> str:
        return str(sum(case.find(tag) is not None for case in cases))

    totals = {"tests": str(len(cases)), "failures": count("failure"), "errors": count("error")}
    totals["time"] = _seconds(seconds)
    root = Element("testsuites", totals, name="ralphterm")
    started = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(started_at))
    suite = SubElement(
        root, "testsuite", totals, name=_line(plan), skipped=count("skipped"), timestamp=started
    )
    suite.extend(cases)
    indent(root)
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode").encode() + b"\n"


def _seconds(seconds: float) -> str:
    return f"{max(0.0, seconds):.3f}"


def _line(text: str) -> str:
    return _text(one_line(text, 1000))


def _text(text: str) -> str:
    # Jenkins and GitLab take `[[ATTACHMENT|path]]` for a file to publish.
    return _NONCHARACTER.sub("\ufffd", printable(text)).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
