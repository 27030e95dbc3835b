"""What outlives a run. Each class with a `version` is one JSON document in the store."""

import os
from typing import Literal

from pydantic import Field

from ralphterm.errors import Ask, subject_of
from ralphterm.events import EditPolicy, Gate, Model
from ralphterm.plan.model import Task, TasksBy
from ralphterm.vcs.exact import Exact
from ralphterm.vcs.fingerprints import Fingerprint
from ralphterm.vcs.guard import Guarded
from ralphterm.vcs.head import Head

FORMAT_VERSION = 1


class Document(Model):
    version: int = FORMAT_VERSION


class RunPolicy(Model):
    """The edit policy that a run was started with."""

    edits: EditPolicy
    was_given: bool
    changes_at_start: int


class RunMark(Document):
    """Exists from a run's start until it has put everything in order."""

    run_id: str
    token: str
    pid: int
    process_started: float
    plan: str
    workspace_id: str | None
    command: str
    policy: RunPolicy
    temporary_folder: str


class PauseAsked(Document):
    # Of the run that was asked.
    token: str


class LastRewind(Document):
    at: float
    directory: str
    # The ids of the tasks whose boxes it changed.
    opened: list[str]
    ticked: list[str]


class Hold(Model):
    run_id: str
    workspace_id: str | None
    workspace: str | None = None
    since: float
    reason: str
    remedy: str
    # What a person can answer, and has not yet.
    asks: list[Ask]
    policy: RunPolicy


class Holds(Document):
    """The plans that wait for a person. Running a plan again is the answer."""

    plans: dict[str, Hold] = Field(default_factory=dict)

    def withdraw(self, plan: str, ask: Ask) -> bool:
        """A hold stays until all that it asks is answered. False if it did not ask this."""
        if not ((hold := self.plans.get(plan)) and ask in hold.asks):
            return False
        hold.asks.remove(ask)
        about = f"{subject_of(ask)} ", f"{subject_of(ask)}: "
        hold.reason, hold.remedy = (
            "\n".join(line for line in text.split("\n") if not line.startswith(about))
            for text in (hold.reason, hold.remedy)
        )
        if not hold.asks:
            del self.plans[plan]
        return True


class IgnoredAtStart(Document):
    paths: list[str]
    at_ns: int


class AcceptedUncommitted(Document):
    """HEAD's tree without and with the work that was accepted under --no-commit."""

    head: str
    tree: str


class Doubted(Document):
    """A state of the user's config. Stored, it is one that came about during an agent's call."""

    path: str
    signature: str


class WorkspaceState(Document):
    stage: Literal["creating", "created", "prepared"] = "creating"
    last_used: float = 0
    # For a pooled worktree, the checkout whose run made it, from the caller's root.
    lane_of: str | None = None
    # For each plan, a digest of the caller's text when it was last carried in.
    carried: dict[str, str] = Field(default_factory=dict)
    # Files that ralphterm or the setup put there, with their blobs. They are nobody's work.
    disposable: dict[str, str] = Field(default_factory=dict)
    # The ticks of plans that git ignores, kept for as long as the branch is.
    ignored_plans: dict[str, str] = Field(default_factory=dict)


class ReworkCounts(Document):
    plans: dict[str, dict[str, int]] = Field(default_factory=dict)


class Reply(Model):
    """A finished agent call."""

    is_custom: bool = True
    failure: str | None
    marker: str | None = None
    # What followed the marker on its line.
    remark: str = ""
    # Other markers that were asked for, with their remarks, from last to first.
    asides: list[tuple[str, str]] = Field(default_factory=list)
    text: str = ""
    denials: list[str] = Field(default_factory=list)
    transcript: str


class Feedback(Model):
    gate: Gate
    reason: str
    detail: str = ""


class Progress(Model):
    """How far an attempt has come, so that one that is interrupted repeats nothing."""

    # A digest of the task's text, and the note that came with it.
    assignment: str = ""
    note: str | None = None
    changed_files: bool = False
    replies: dict[str, Reply] = Field(default_factory=dict)
    # A digest of the tree and commands that passed validation, and where their output is.
    validated: str | None = None
    validation_log: str | None = None
    # HEAD before and after commits that someone else made during the attempt.
    foreign: tuple[str, str] | None = None
    # What ralphterm saw and the reviewer should know.
    observations: list[str] = Field(default_factory=list)


class Watch(Model):
    """The state at the start of a call that has not been settled."""

    kind: Literal["implementer", "check", "read-only"]
    # Who is being called, in words, and the keys of the replies.
    caller: str
    keys: list[str]
    # What its git commands write in the reflog.
    mark: str
    head: Head
    staged: str
    stash: list[str]
    guarded: Guarded
    protect: list[str]
    nested: Fingerprint
    user_config: Doubted


class Landing(Model):
    # None under --no-commit.
    commit: str | None
    tree: str
    parent: str
    staged: str
    switch: tuple[str, str] | None
    tasks_by: TasksBy | None


class Work(Document):
    """A task that is begun and not yet accepted."""

    key: str = Field(default_factory=lambda: os.urandom(6).hex())
    plan: str
    task_id: str
    title: str
    text: str

    head: str
    # HEAD's tree, with the work already accepted under --no-commit.
    base: str
    # The working tree without and with the task's work, and `base` with that work.
    before: str
    after: str
    candidate: str
    # HEAD's tree with what the user staged.
    staged: str
    exact: Exact = Field(default_factory=dict)

    # Taken out of the working tree, so that another task can use it.
    parked: bool = False
    # The pooled worktree that it is in, if it is not in the store's own checkout.
    lane: str | None = None
    # Whether `before` is a state of the store's own checkout, so that the user's later changes can be told.
    knows_checkout: bool = True
    nested_changes: list[str] = Field(default_factory=list)
    # Files that were given conflict markers when the work was moved to a new base.
    conflicted: list[str] = Field(default_factory=list)

    feedback: Feedback | None = None
    # What earlier turns of a goal or passes of a loop have to tell this one.
    history: str = ""
    # The last review that failed, and the patch that it read.
    findings: str | None = None
    reviewed: tuple[str, str] | None = None
    progress: Progress = Field(default_factory=Progress)

    # Steps under way, which the next run finishes if this one dies.
    watch: Watch | None = None
    switching: tuple[str, str] | None = None
    landing: Landing | None = None
    # The pooled worktree that this run took it from.
    former_lane: str | None = Field(default=None, exclude=True)
    is_accepted: bool = Field(default=False, exclude=True)

    @classmethod
    def new(cls, plan: str, task: Task, head: str, base: str, working: str, staged: str) -> "Work":
        trees = {"base": base, "before": working, "after": working, "candidate": base, "staged": staged}
        return cls.model_validate(
            {"plan": plan, "task_id": task.id, "title": task.title, "text": task.text, "head": head, **trees}
        )

    @property
    def is_in_checkout(self) -> bool:
        return not (self.parked or self.lane or self.is_empty)

    @property
    def is_empty(self) -> bool:
        return self.candidate == self.base

    @property
    def is_settled(self) -> bool:
        return not (self.watch or self.switching or self.landing)
