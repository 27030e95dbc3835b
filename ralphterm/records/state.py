"""What outlives a run. Each class with a `version` is one JSON document in the store."""

import os
from typing import Literal

from pydantic import Field

from ralphterm.events import Gate, Model
from ralphterm.plan.model import TasksBy
from ralphterm.vcs.exact import Exact
from ralphterm.vcs.fingerprints import Fingerprint
from ralphterm.vcs.guard import Guarded
from ralphterm.vcs.head import Head

FORMAT_VERSION = 1


class Document(Model):
    version: int = FORMAT_VERSION


class RunMark(Document):
    """Exists from a run's start until it has put everything in order."""

    run_id: str
    token: str
    pid: int
    plan: str
    temporary_folder: str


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
    # For each plan, a digest of the caller's text when it was last carried in.
    carried: dict[str, str] = Field(default_factory=dict)
    # Files that ralphterm or the setup put there, with their blobs. They are nobody's work.
    disposable: dict[str, str] = Field(default_factory=dict)
    # The ticks of plans that git ignores, kept for as long as the branch is.
    ignored_plans: dict[str, str] = Field(default_factory=dict)


class Reply(Model):
    """A finished agent call."""

    failure: str | None
    marker: str | None
    # What followed the marker on its line.
    remark: str
    text: str
    denials: list[str]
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
    # What ralphterm saw and the reviewer should know.
    observations: list[str] = Field(default_factory=list)


class Watch(Model):
    """The state at the start of a call that has not been settled."""

    kind: Literal["implementer", "check", "read-only"]
    # Who is being called, in words, and the key of its reply.
    caller: str
    key: str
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
    tasks_by: TasksBy | None


class Work(Document):
    """A task that is begun and not yet accepted."""

    key: str = Field(default_factory=lambda: os.urandom(6).hex())
    plan: str
    task_id: str
    title: str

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
    nested_changes: list[str] = Field(default_factory=list)
    # Files that were given conflict markers when the work was moved to a new base.
    conflicted: list[str] = Field(default_factory=list)

    feedback: Feedback | None = None
    # The last review that failed, and the patch that it read.
    findings: str | None = None
    reviewed: tuple[str, str] | None = None
    progress: Progress = Field(default_factory=Progress)

    # Steps under way, which the next run finishes if this one dies.
    watch: Watch | None = None
    switching: tuple[str, str] | None = None
    landing: Landing | None = None

    @property
    def is_empty(self) -> bool:
        return self.candidate == self.base

    @property
    def is_settled(self) -> bool:
        return not (self.watch or self.switching or self.landing)
