"""Gathers what a pull request says, from the branch's commits and the records of all the runs behind them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from ralphterm.events import Criterion, RunStarted, StepForPerson, Usage
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import Objects
from ralphterm.git.patches import patch_between
from ralphterm.git.refs import Commit, commits_between
from ralphterm.model import GateStatus, Model, TaskStatus, is_label
from ralphterm.reports.html.report_data import read_report_data
from ralphterm.reports.journal import parse_event
from ralphterm.reports.summary import EvidenceSummary, Summary, TaskSummary
from ralphterm.run.gates.test_lines import added_marks
from ralphterm.secrets import Secrets

# In the folder of a run that has updated a pull request.
SAVED_NAME = "pull-request.json"
# For each check of the whole branch, the task that fixes its failure, and must itself pass that check.
_FIXES = {"review": "fixes", "final-validation": "final-fixes"}


class Entry(Model):
    """One commit of the branch, or a step such as the final review, with what its gates gave."""

    title: str
    # Both are empty for a commit that ralphterm did not make.
    run_id: str = ""
    task_id: str = ""
    commit: str = ""
    # The commit that passed the gates. After a rebase or an amend it is another. Empty with no record.
    checked_commit: str = ""
    gates: dict[str, GateStatus] = {}
    tests: EvidenceSummary = Field(default_factory=EvidenceSummary)
    weak_tests: list[str] = []
    # The reviewers' minor findings, and what those who had none said, which is usually what they checked.
    remarks: list[str] = []
    checked: list[str] = []
    # For a check of the whole branch that failed, the id of the task with which it passed.
    fixed_by: str = ""

    @property
    def is_failing(self) -> bool:
        return "failed" in self.gates.values() and not self.fixed_by


class OpenTask(Model):
    """A task that the pull request does not have yet."""

    id: str
    title: str
    status: TaskStatus


class Subject(Model):
    """What the work is for."""

    title: str = ""
    request: str = ""
    # The plan's own opening, for one that has no request.
    introduction: str = ""
    # As the text names them: `#12`, or a URL.
    closes: list[str] = []


class Evidence(Model):
    """All that a pull request's text is made from."""

    # Evidence of another version is not read, and is gathered again from the records.
    version: Literal[1] = 1
    plan: str
    subject: Subject
    base_commit: str
    is_finished: bool
    # Whether GitHub refused to mark the pull request as ready, or as a draft, which is then tried again.
    owes_draft_change: bool = False
    # Why the last run stopped, if it did.
    reason: str = ""
    open_tasks: list[OpenTask] = []
    commits: list[Entry] = []
    # How many earlier commits were left out for want of room.
    omitted: int = 0
    is_shortened: bool = False
    # The checks of the whole branch, by id.
    stages: dict[str, Entry] = {}
    # Those that some task has passed.
    validation_commands: list[str] = []
    # The skips and expected failures that the branch adds, and how many more there was no room for.
    test_marks: list[str] = []
    omitted_marks: int = 0
    criteria: list[Criterion] = []
    manual_steps: list[StepForPerson] = []
    # By run, so that none is counted twice.
    usage: dict[str, Usage] = {}

    @property
    def entries(self) -> list[Entry]:
        return [*self.commits, *self.stages.values()]

    @property
    def has_failed_review(self) -> bool:
        """Whether the final review has failed, and has not passed since."""
        return "review" in self.stages and self.stages["review"].is_failing


def gather(
    summaries: list[Summary], commits: list[Commit], subject: Subject, base: str, earlier: Evidence | None
) -> Evidence:
    """Return the evidence as of the last of the runs. `earlier` has that of runs in other clones."""
    last = summaries[-1]
    left = [] if is_label(last.plan) else [task for task in last.tasks if task.id in last.open_tasks]
    evidence = Evidence(
        plan=last.plan,
        subject=subject,
        base_commit=base,
        is_finished=last.result == "passed" and not left,
        reason=last.reason or "",
        open_tasks=[OpenTask(id=task.id, title=task.title, status=task.status) for task in left],
        test_marks=last.test_marks,
        manual_steps=last.manual_steps,
    )
    known: dict[str, Entry] = {}
    if earlier:
        known = {entry.checked_commit: entry for entry in earlier.commits if entry.checked_commit}
        evidence.stages, evidence.usage = dict(earlier.stages), dict(earlier.usage)
        evidence.criteria, evidence.validation_commands = earlier.criteria, earlier.validation_commands
        subject.request = subject.request or earlier.subject.request
    for summary in summaries:
        known |= {task.commit: _entry(summary, task) for task in summary.tasks_and_stages if task.commit}
        # What `earlier` has of a run is no older than that run's own records.
        if summary is last or summary.run_id not in evidence.usage:
            _add_run(evidence, summary)
    evidence.is_finished &= not evidence.has_failed_review
    by_trailers = {(entry.run_id, entry.task_id): entry for entry in known.values()}
    for commit in commits:
        names = commit.trailer("Run") or "", commit.trailer("Task") or ""
        bare = Entry(title=commit.message.partition("\n")[0], run_id=names[0], task_id=names[1])
        entry = known.get(commit.id) or by_trailers.get(names) or bare
        evidence.commits.append(entry.model_copy(update={"commit": commit.id}))
    return evidence


def own_commits(checkout: Checkout, base: str, head: str) -> list[Commit]:
    """Return the commits that `head` has and `base` lacks, oldest first."""
    return commits_between(checkout.git, base, head)[::-1]


def own_marks(objects: Objects, base: str, head: str, secrets: Secrets) -> list[str]:
    """Return the skips and expected failures that `head` adds, without those that a later commit removed."""
    fork = objects.git.ask("merge-base", base, head) or base
    return added_marks(patch_between(objects, fork, head, secrets))


def runs_behind(checkout: Checkout, last: Summary, commits: list[Commit], since: float) -> list[Summary]:
    """Return the runs that made the commits, and the plan's others on that branch, up to the `last`."""
    makers = {commit.trailer("Run") for commit in commits}
    found = []
    for folder, start in _run_starts(checkout.data_dir / "runs"):
        is_same_work = (start.plan, start.branch) == (last.plan, last.branch) and start.at >= since
        if start.at < last.started_at and (is_same_work or start.run_id in makers):
            found.append(read_summary(folder))
    return [*sorted(found, key=lambda summary: summary.started_at), last]


def read_summary(folder: Path) -> Summary:
    """Return a run's summary from its journal, which `summary.json` can lag behind."""
    return read_report_data(folder, ()).summary


def read_saved(folder: Path) -> Evidence | None:
    with suppress(OSError, ValueError):
        return Evidence.model_validate_json((folder / SAVED_NAME).read_bytes())
    return None


def _run_starts(runs: Path) -> Iterator[tuple[Path, RunStarted]]:
    for journal in runs.glob("*/events.jsonl"):
        # `prune` may be removing it.
        with suppress(OSError), journal.open("rb") as file:
            if not journal.parent.is_symlink() and isinstance(
                start := parse_event(file.readline()), RunStarted
            ):
                yield journal.parent, start


def _add_run(evidence: Evidence, summary: Summary) -> None:
    if summary.roles:
        evidence.usage[summary.run_id] = summary.usage
    evidence.criteria = summary.criteria or evidence.criteria
    if any(task.gates.get("validation") == "passed" for task in summary.tasks):
        commands = *evidence.validation_commands, *summary.validation_commands
        evidence.validation_commands = list(dict.fromkeys(commands))
    for stage in summary.stages:
        if stage.gates.keys() & {"review", "validation"}:
            evidence.stages[stage.id] = _entry(summary, stage)
    statuses = {task.id: task.status for task in summary.tasks}
    for stage_id, fixes in _FIXES.items():
        if (
            (entry := evidence.stages.get(stage_id))
            and entry.is_failing
            and statuses.get(fixes) == "accepted"
        ):
            evidence.stages[stage_id] = entry.model_copy(update={"fixed_by": fixes})


def _entry(summary: Summary, task: TaskSummary) -> Entry:
    return Entry(
        title=task.title,
        run_id=summary.run_id,
        task_id=task.id,
        checked_commit=task.commit or "",
        gates=task.gates,
        tests=task.evidence,
        weak_tests=task.weak_tests,
        remarks=task.minor_findings,
        checked=[remark for remark in task.remarks if remark not in task.minor_findings],
    )
