"""Renders a card for each task, with its attempts, their gates and excerpts of their files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ralphterm.git.patches import without_binary_data
from ralphterm.reports.history import AttemptHistory, Span
from ralphterm.reports.html.markup import Content, badge, dollars, notes, tag
from ralphterm.reports.html.report_data import ReportData
from ralphterm.reports.run_records import attempt_path
from ralphterm.reports.summary import TaskSummary
from ralphterm.reports.wording import evidence_findings, gate_name
from ralphterm.text import byte_size, counted, cut_middle, diff_lines, duration, listing, one_line, printable

# In bytes: the most of one file, of all files together, and the least of one however many there are.
_LONGEST = 200_000
ALL_TOGETHER = 12_000_000
_SHORTEST = 1_000

# In the order of the page. Raw logs, prompts and the reviewer's copies of the diff are left to the folder.
_TITLES = {
    r"diff\.patch": "Diff",
    r"validation.*\.log": "Validation output",
    r"old-tests\.log": "The new code with the old tests",
    r"without-change\.log": "The old code with the new tests",
    r"(untouched|first|second)\.log": "The untouched code",
    r"proof\.log": "The tests on broken source",
    r"planner.*\.reply\.md": "Planner's reply",
    r"planner.*(?<!\.raw)\.log": "Planner's transcript",
    r"install\.log": "Install output",
    r"check\.log": "Check output",
    r"judge.*\.reply\.md": "Judge's reply",
    r"judge.*(?<!\.raw)\.log": "Judge's transcript",
    r"reviewer.*\.reply\.md": "Reviewer's reply",
    r"implementer.*\.reply\.md": "Implementer's reply",
    r"implementer.*(?<!\.raw)\.log": "Implementer's transcript",
    r"reviewer.*(?<!\.raw)\.log": "Reviewer's transcript",
    r".*(?<!\.raw)\.log": "Hook output",
}
_DIFF_LINES = (
    ("file", ("diff --git ",)),
    ("meta", ("+++ b/", "--- a/", '+++ "b/', '--- "a/', "+++ /dev/null", "--- /dev/null", "index ", "@@")),
    ("added", ("+",)),
    ("removed", ("-",)),
)


class Excerpt(NamedTuple):
    """A file of an attempt, of which the page shows all or both ends."""

    title: str
    path: Path
    # From the run's folder.
    name: str
    size: int

    def passages(self, limit: int) -> Iterator[tuple[str, str]]:
        """Read up to `limit` bytes of the file, and yield pieces of text, each after its CSS class."""
        is_diff = self.path.suffix == ".patch"
        # A diff is read from its start, and a log for how it ended.
        head_size = self.size
        if self.size > limit:
            head_size = limit * 3 // 4 if is_diff else limit // 4
        try:
            with self.path.open("rb") as file:
                head = file.read(head_size)
                file.seek(max(head_size, self.size - (limit - head_size)))
                tail = file.read(min(self.size, limit) - head_size)
        except OSError as error:
            yield "cut", f"It cannot be read: {error.strerror}."
            return
        if tail:
            # Cut at line breaks, where there are any.
            head = head[: head.rfind(b"\n") + 1] or head
            tail = tail[tail.find(b"\n") + 1 :] or tail
        yield from _passages(head, is_diff)
        if tail:
            cut = self.size - len(head) - len(tail)
            yield "cut", f"{cut:,} bytes are cut here. The whole text is {self.name} in the run's folder."
            yield from _passages(tail, is_diff)


def excerpts_of(run: Path, task_id: str, attempt: int) -> list[Excerpt]:
    """Return the files of an attempt that the page shows.

    They are found by the folder's layout. A path in the journal may be another machine's, or made up.
    """
    place = attempt_path(task_id, attempt)
    folder = run / place
    # A link could lead to any file of the reader's, and put it on a page that is then shared.
    if os.path.realpath(folder) != str(folder) or not os.path.isdir(folder):
        return []
    sizes = {}
    for entry in os.scandir(folder):
        # A run that is going on renames files.
        with suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                sizes[entry.name] = entry.stat().st_size
    return [
        Excerpt(title, folder / name, f"{place}/{name}", sizes.pop(name))
        for pattern, title in _TITLES.items()
        for name in sorted(filter(re.compile(pattern).fullmatch, sizes), key=lambda name: (len(name), name))
    ]


def _limit_per_text(sizes: list[int]) -> int:
    """Return the most bytes to show of any one text. Long texts get the room that short ones leave."""
    room = ALL_TOGETHER
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(_SHORTEST, min(_LONGEST, share))
        room -= size
    return _LONGEST


def _passages(data: bytes, is_diff: bool) -> Iterator[tuple[str, str]]:
    if not is_diff:
        yield "text", printable(data.decode(errors="replace"))
        return
    lines = diff_lines(without_binary_data(data).decode(errors="replace"))
    for kind, group in groupby(lines, _kind_of_line):
        yield kind, "".join(f"{line}\n" for line in group)


def _kind_of_line(line: str) -> str:
    return next((kind for kind, starts in _DIFF_LINES if line.startswith(starts)), "text")


class TaskCards:
    """The cards of a run. A `data-key` names the same part in each version of the page."""

    def __init__(self, report: ReportData) -> None:
        self._report = report
        self._attempts = report.history.attempts
        self._entries = report.entries
        every = [(task_id, attempt) for task_id, tried in self._attempts.items() for attempt in tried]
        self._excerpts = {
            (task_id, attempt.number): excerpts_of(report.folder, task_id, attempt.number)
            for task_id, attempt in every
        }
        sizes = [excerpt.size for found in self._excerpts.values() for excerpt in found]
        sizes += [len(span.detail) for _, attempt in every for span in attempt.spans]
        # The most that the page shows of any one text.
        self.limit = _limit_per_text(sizes)

    def __iter__(self) -> Iterator[Element]:
        return (self._card(task, place) for place, task in enumerate(self._entries, 1))

    def _card(self, task: TaskSummary, place: int) -> Element:
        status = self._report.status_of(task)
        key = f"task:{task.id}"
        heading = badge(status), " ", tag("b", f"{task.id}: {one_line(task.title, 500)}")
        if not (task.id in self._attempts or task.reason):
            return tag("div.task", tag("p", heading), id=f"task-{place}", data_key=key)
        body = tag(
            "div",
            _remarks(task, status),
            notes(self._report.notices.get(task.id)),
            (self._attempt(task, attempt) for attempt in self._attempts.get(task.id, ())),
            id=f"task-{place}",
        )
        card = tag("details.task", tag("summary", heading, " ", _figures(task)), body, data_key=key)
        if status != "accepted" or len(self._entries) == 1:
            card.set("open", "")
        return card

    def _attempt(self, task: TaskSummary, attempt: AttemptHistory) -> Content:
        excerpts = [self._excerpt(excerpt) for excerpt in self._excerpts[task.id, attempt.number]]
        key = attempt_path(task.id, attempt.number)
        gates = (self._gate(task, span, f"{key}:{place}") for place, span in enumerate(attempt.spans))
        return (
            tag("h3", f"Attempt {attempt.number}", data_key=key),
            tag("ol.gates", gates),
            excerpts or tag("p.quiet", "The run's folder has no files of this attempt."),
        )

    def _gate(self, task: TaskSummary, span: Span, key: str) -> Element:
        is_wait = span.name == "waiting"
        status: str = "waiting" if is_wait else span.status
        if status == "unfinished" and self._report.status_of(task) == "running":
            status = "running"
        subjects = tag("code", one_line("; ".join(dict.fromkeys(span.subjects))))
        detail = printable(span.detail).strip()
        return tag(
            "li",
            (badge(status), " "),
            (tag("b", not is_wait and gate_name(span.name)), " "),
            tag("span.quiet", f"{duration(span.end - span.start)} · ", subjects),
            span.reason != task.reason and span.reason and tag("p", one_line(span.reason, 2000)),
            detail and tag("pre.detail", cut_middle(detail, self.limit), data_key=f"{key}:detail"),
            data_key=key,
        )

    def _excerpt(self, excerpt: Excerpt) -> Element:
        about = f"{excerpt.path.name} · {byte_size(excerpt.size)}"
        if excerpt.size > self.limit:
            about += " · cut"
        passages = (tag(f"span.{kind}", text) for kind, text in excerpt.passages(self.limit))
        return tag(
            "details.excerpt",
            tag("summary", f"{excerpt.title} ", tag("span.quiet", about)),
            tag("pre", passages, data_key=f"{excerpt.name}:text"),
            data_key=excerpt.name,
        )


def _figures(task: TaskSummary) -> Element:
    return tag(
        "span.quiet",
        f"{counted(task.attempts, 'attempt')} · {duration(task.duration_s)}",
        task.usage.cost_usd is not None and f" · {dollars(task.usage.cost_usd)}",
        task.commit and (" · ", tag("code", task.commit[:12])),
        task.empty_diff and " · empty diff",
        bool(evidence_findings(task.evidence, task.weak_tests)) and " · test evidence stands out",
    )


def _remarks(task: TaskSummary, status: str) -> Content:
    files, denied = listing(task.uncommitted_files, 50), listing(map(one_line, task.denied_tool_calls), 20)
    return (
        task.reason and tag(f"p.callout {status}", one_line(task.reason, 2000)),
        [
            tag("p.callout held", f"Test evidence: {finding}.")
            for finding in evidence_findings(task.evidence, task.weak_tests)
        ],
        task.workspace and tag("p", "Its work was kept in ", tag("code", task.workspace), "."),
        files and tag("p", "Uncommitted files that it did not see: ", tag("code", files)),
        denied and tag("p", "Denied tool calls: ", tag("code", denied)),
        (tag("p", tag("b", "Reviewer's remark: "), one_line(remark, 4000)) for remark in task.remarks),
        (tag("p", tag("b", "Note for later tasks: "), one_line(note, 4000)) for note in task.notes),
    )
