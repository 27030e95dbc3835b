"""What the store keeps of work that is begun and not yet committed."""

import os
from typing import ClassVar, Literal

from pydantic import Field

from ralphterm.model import Model
from ralphterm.plan.model import Task, TasksBy
from ralphterm.records.state import Document, Doubted
from ralphterm.vcs.exact import Exact
from ralphterm.vcs.fingerprints import Fingerprint
from ralphterm.vcs.guard import Guarded
from ralphterm.vcs.head import Head
from ralphterm.words import Gate


class Reply(Model):
    """A finished agent call."""

    is_custom: bool = True
    failure: str | None
    marker: str | None = None
    # What followed the marker on its line.
    remark: str = ""
    # Other markers that were asked for, with their remarks, from last to first.
    asides: list[tuple[str, str]] = []
    text: str = ""
    denials: list[str] = []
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
    replies: dict[str, Reply] = {}
    # A digest of the tree and commands that passed validation, and where their output is.
    validated: str | None = None
    validation_log: str | None = None
    # HEAD before and after commits that someone else made during the attempt.
    foreign: tuple[str, str] | None = None
    # What ralphterm saw and the reviewer should know.
    observations: list[str] = []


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
    plans: list[str] = []


class Landing(Model):
    # None under --no-commit.
    commit: str | None
    tree: str
    parent: str
    staged: str
    switch: tuple[str, str] | None
    tasks_by: TasksBy | None


class UsersFiles(Model):
    """The checkout without a task's work, when a run last took the task up. Later changes may be a fix."""

    base: str
    tree: str
    # Files that the user changed after the task began, and that a run has taken for their own work.
    doubtful: list[str] = []


class Work(Document):
    """A task that is begun and not yet accepted."""

    changes_often: ClassVar[bool] = True

    key: str = Field(default_factory=lambda: os.urandom(6).hex())
    plan: str
    task_id: str
    title: str
    text: str

    head: str
    # Only the fixes for a review belong to a branch.
    branch: str | None = None
    # HEAD's tree, with the work already accepted under --no-commit.
    base: str
    # The working tree without and with the task's work, and `base` with that work.
    before: str
    after: str
    candidate: str
    # HEAD's tree with what the user staged.
    staged: str
    exact: Exact = {}
    users_files: UsersFiles

    # The blobs of its files that were found gone, which `git stash pop` may bring back.
    missed: dict[str, str] = {}

    # Taken out of the working tree, so that another task can use it.
    parked: bool = False
    # The pooled worktree that it is in, if it is not in the store's own checkout.
    lane: str | None = None
    # Files in which edits of the user's have joined it.
    joined: list[str] = []
    nested_changes: list[str] = []
    # Files that were given conflict markers when the work was moved to a new base.
    conflicted: list[str] = []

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
    # Its task is gone from the plan.
    is_orphan: bool = Field(default=False, exclude=True)
    is_accepted: bool = Field(default=False, exclude=True)

    @classmethod
    def new(cls, plan: str, task: Task, head: str, base: str, working: str, staged: str) -> "Work":
        trees = {"base": base, "before": working, "after": working, "candidate": base, "staged": staged}
        names = {"plan": plan, "task_id": task.id, "title": task.title, "text": task.text, "head": head}
        return cls.model_validate({**names, **trees, "users_files": UsersFiles(base=base, tree=working)})

    @property
    def is_in_checkout(self) -> bool:
        return not (self.parked or self.lane or self.is_empty)

    @property
    def is_empty(self) -> bool:
        return self.candidate == self.base

    @property
    def is_settled(self) -> bool:
        return not (self.watch or self.switching or self.landing)


class IgnoredAtStart(Document):
    paths: list[str]
    at_ns: int


class AcceptedUncommitted(Document):
    """HEAD's tree without and with the work that was accepted under --no-commit."""

    head: str
    tree: str


class ReworkCounts(Document):
    plans: dict[str, dict[str, int]] = {}


class HookedCommit(Document):
    """Exists while the post-commit hook runs on a task's commit."""

    task_id: str
    commit: str
    # The index before the hook, since an amend takes in what the user staged.
    staged: str
    # What the hook's git commands write in the reflog.
    mark: str
