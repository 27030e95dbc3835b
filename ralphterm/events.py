"""The events of a run's journal. Logs, summaries and the live view are all computed from them."""

import time
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from ralphterm.model import EvidenceResult, Gate, GateStatus, Model, Result, TaskStatus

SCHEMA_VERSION = 1

WaitKind = Literal["dependency", "agent_slot", "validation_slot", "merge_queue", "person"]


class Usage(Model):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def plus(self, other: "Usage") -> "Usage":
        """Return the sum of what was reported. A figure that neither reported stays None."""
        pairs = {name: (value, getattr(other, name)) for name, value in self}
        return Usage(**{name: a if b is None else b + (a or 0) for name, (a, b) in pairs.items()})


def format_usage(usage: Usage) -> str:
    """Format the figures that were reported, as in "1,200 tokens in, 30 out, $0.02"."""
    figures = []
    if usage.input_tokens is not None:
        figures.append(f"{usage.input_tokens:,} tokens in")
    if usage.output_tokens is not None:
        figures.append(f"{usage.output_tokens:,} out")
    if usage.cost_usd is not None:
        decimals = 2 if usage.cost_usd >= 0.01 else 4
        figures.append(f"${usage.cost_usd:.{decimals}f}")
    return ", ".join(figures)


class PlannedTask(Model):
    id: str
    title: str
    pending: bool
    # Left open on request.
    skipped: bool = False


class Criterion(Model):
    text: str
    # None if the judge gave no verdict on it that counts.
    met: bool | None
    evidence: str

    @property
    def verdict(self) -> str:
        if self.met is None:
            return "unproven"
        return "met" if self.met else "unmet"


class StepForPerson(Model):
    task_id: str
    line: int
    text: str
    # What the implementer said of it, if that is more than its text.
    remark: str = ""
    has_box: bool = True


class BaseEvent(Model):
    at: float = Field(default_factory=time.time)


class RunStarted(BaseEvent):
    type: Literal["run_started"] = "run_started"
    schema_version: int = SCHEMA_VERSION
    run_id: str
    plan: str
    base_commit: str
    branch: str | None
    directory: str
    # The folder of all runs, as it can be typed where this one was started.
    runs_folder: str = ".ralphterm/runs"
    workspace: str | None
    jobs: int
    # Why there are that many, unless the user chose the number.
    jobs_reason: str | None = None
    implementer: str | None
    reviewers: list[str]
    judge: str | None = None
    validation_commands: list[str]
    tasks: list[PlannedTask]


class Notice(BaseEvent):
    type: Literal["notice"] = "notice"
    level: Literal["info", "warning"] = "warning"
    task_id: str | None = None
    text: str


class ValidationFound(BaseEvent):
    """The run found the project's own test command, and uses it since none is set."""

    type: Literal["validation_found"] = "validation_found"
    command: str


class TaskAdded(BaseEvent):
    """A task has joined the run: one that no plan lists, or that was added to the plan."""

    type: Literal["task_added"] = "task_added"
    task_id: str
    title: str
    # Something that ralphterm does around the tasks, such as asking the judge.
    is_stage: bool


class AttemptStarted(BaseEvent):
    type: Literal["attempt_started"] = "attempt_started"
    task_id: str
    title: str
    attempt: int
    # The user's own changes, which agents and validation do not see.
    uncommitted_files: list[str]


class GateStarted(BaseEvent):
    type: Literal["gate_started"] = "gate_started"
    task_id: str
    gate: Gate
    # The agent or command that is about to run.
    subject: str
    # The file that its readable output goes to, if it runs.
    log: str | None = None


class AgentCalled(BaseEvent):
    type: Literal["agent_called"] = "agent_called"
    task_id: str
    role: str
    agent: str
    duration_s: float
    usage: Usage
    denials: list[str]


class PassReplied(BaseEvent):
    """The implementer's reply in a pass of a loop, which may be all that the pass gives."""

    type: Literal["pass_replied"] = "pass_replied"
    task_id: str
    text: str


class Waiting(BaseEvent):
    """An agent is rate limited or down. The task's next event ends the wait."""

    type: Literal["waiting"] = "waiting"
    task_id: str
    gate: Gate
    agent: str
    until: float
    reason: str


class WaitStarted(BaseEvent):
    """The scheduler makes a task wait. This replaces the task's earlier wait, if it has one."""

    type: Literal["wait_started"] = "wait_started"
    task_id: str
    waits_for: WaitKind
    # The dependencies, or the tasks ahead in the merge queue.
    task_ids: list[str]


class WaitEnded(BaseEvent):
    type: Literal["wait_ended"] = "wait_ended"
    task_id: str


class GateEnded(BaseEvent):
    type: Literal["gate_ended"] = "gate_ended"
    task_id: str
    gate: Gate
    status: GateStatus
    duration_s: float = 0
    reason: str | None = None
    # What the reviewer said, or the end of a failing command's output.
    detail: str = ""
    # What reviewers who passed the work had to say about it.
    remarks: list[str] = Field(default_factory=list)
    # Those of the remarks that are labelled as findings.
    minor_findings: list[str] = Field(default_factory=list)


class EvidenceFound(BaseEvent):
    """What validation gave on the new code with the old tests, and on the old code with the new ones."""

    type: Literal["evidence_found"] = "evidence_found"
    task_id: str
    old_tests: EvidenceResult | None
    without_change: EvidenceResult | None
    weak_tests: list[str] = Field(default_factory=list)


class TaskPutBack(BaseEvent):
    """A task that was moved forward has got nowhere, and starts again in its written place."""

    type: Literal["task_put_back"] = "task_put_back"
    task_id: str


class TaskEnded(BaseEvent):
    type: Literal["task_ended"] = "task_ended"
    task_id: str
    status: TaskStatus
    commit: str | None = None
    reason: str | None = None
    empty_diff: bool = False
    # What an accepted task has to tell later ones.
    notes: list[str] = Field(default_factory=list)
    # Only in journals that have no `work_kept`.
    workspace: str | None = None


class WorkKept(BaseEvent):
    """The run ends, and leaves a stopped task's work in this working copy."""

    type: Literal["work_kept"] = "work_kept"
    task_id: str
    workspace: str


class Speculated(BaseEvent):
    """The time that a task saved and wasted by starting before its dependencies were accepted."""

    type: Literal["speculated"] = "speculated"
    task_id: str
    saved_s: float
    wasted_s: float


class CriteriaJudged(BaseEvent):
    type: Literal["criteria_judged"] = "criteria_judged"
    criteria: list[Criterion]


class StepsLeft(BaseEvent):
    """All the plan's steps that wait for a person. This replaces any earlier list."""

    type: Literal["steps_left"] = "steps_left"
    steps: list[StepForPerson]


class PullRequestUpdated(BaseEvent):
    """The pull request was opened, or has the run's commits and text."""

    type: Literal["pull_request_updated"] = "pull_request_updated"
    url: str
    is_draft: bool


class RunEnded(BaseEvent):
    type: Literal["run_ended"] = "run_ended"
    result: Result
    reason: str | None
    remedy: str | None
    # The two parts of the remedy.
    advice: str | None = None
    continue_command: str | None = None
    head_commit: str
    # Skips and expected failures that the run added to tests and left there.
    test_marks: list[str]
    # Whether the reason lists the steps that are left for a person.
    names_manual_steps: bool = False
    # Whether a later command wrote this event, for a killed run. Release 0.1.0 has that only as the reason.
    was_killed: bool = Field(default_factory=lambda fields: fields.get("reason") == "The run was killed.")


Event = Annotated[
    RunStarted
    | Notice
    | ValidationFound
    | TaskAdded
    | AttemptStarted
    | GateStarted
    | AgentCalled
    | PassReplied
    | Waiting
    | WaitStarted
    | WaitEnded
    | GateEnded
    | EvidenceFound
    | TaskPutBack
    | TaskEnded
    | WorkKept
    | Speculated
    | CriteriaJudged
    | StepsLeft
    | PullRequestUpdated
    | RunEnded,
    Field(discriminator="type"),
]
Notify = Callable[[Notice], None]
