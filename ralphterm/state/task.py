"""The stored state of a task that is begun and not yet accepted."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ralphterm.events import Usage
from ralphterm.model import EvidenceResult, Gate, Model
from ralphterm.plan.model import Task, TasksBy
from ralphterm.secrets import unredacted
from ralphterm.state.documents import ConfigSignature, Document, FoundCommand
from ralphterm.state.migration import Version1, upgrade_work

# The key of the implementer's reply among an attempt's replies.
IMPLEMENTER = "implementer"
_MOST_EARLIER_REPLIES = 20


class Reply(Model):
    """A finished agent call."""

    is_custom: bool = True
    # False if `text` is all that the command printed.
    has_own_file: bool = False
    failure: str | None
    marker: str | None = None
    # What followed the marker on its line.
    remark: str = ""
    # Other markers that were asked for, with their remarks, from last to first.
    asides: list[tuple[str, str]] = []
    text: str = ""
    denials: list[str] = []
    transcript: str


class Session(Model):
    """The conversation that an implementer's CLI has kept of a task."""

    id: str
    # A digest of the agent, the folder and the machine. Only the same three can resume it.
    owner: str
    calls: int = 0
    # The usage of those calls, which runs have counted already.
    counted: Usage = Field(default_factory=Usage)


class Feedback(Model):
    """Why a gate failed, for the implementer's next prompt."""

    gate: Gate
    reason: str
    detail: str = ""


class OpenQuestion(Model):
    """What a blocked implementer asked."""

    id: str = Field(default_factory=lambda: os.urandom(4).hex())
    text: str
    # The guidance and the note that it had been given, and which are therefore no answer.
    guidance_given: list[str]
    note: str | None


class EvidenceRun(Model):
    result: EvidenceResult
    log: str


class Evidence(Model):
    """What validation gave on the new code with the old tests, and on the old code with the new ones."""

    # A digest of the patch that it is about.
    subject: str
    old_tests: EvidenceRun | None = None
    without_change: EvidenceRun | None = None
    weak_tests: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not (self.old_tests or self.without_change or self.weak_tests)


class Progress(Model):
    """How far an attempt has come, so that one that is interrupted repeats nothing."""

    # A digest of the task's text, and the note that came with it.
    assignment: str = ""
    note: str | None = None
    # What the implementer's prompt had: the ids of the guidance, and the notes of earlier tasks.
    guidance_given: list[str] = []
    notes_given: list[str] = []
    # What its reply has for later tasks: a line on what it did, and its own notes.
    account: str = ""
    notes: list[str] = []
    # Whether the implementer's last call wrote any file.
    changed_files: bool = False
    # The finished calls, reviewers' included, by a key that says what was asked.
    replies: dict[str, Reply] = {}
    # A digest of the tree and commands that passed validation, and where their output is.
    validated: str | None = None
    validation_log: str | None = None
    validation_s: float = 0
    # Whether those commands were a placeholder, which passes on broken source too.
    is_untested: bool = False
    evidence: Evidence | None = None
    # What ralphterm saw and the reviewer should know.
    observations: list[str] = []
    # What agents left in the copy that no commit can hold, and the build output among it.
    ignored: list[str] = []
    built: list[str] = []


class Idle(Model):
    """The phase between agents' calls and between runs, in which all the work is in the task's trees."""

    name: Literal["idle"] = "idle"


class Implementing(Model):
    """The phase in which an implementer works in a copy, whose files may be newer than the trees."""

    name: Literal["implementing"] = "implementing"
    copy_name: str
    # The key of its reply.
    key: str
    # The user's config file as the call began, to notice if the agent changes it.
    user_config: ConfigSignature


class Kept(Model):
    """The phase of a stopped task whose work is in a copy that the user may edit."""

    name: Literal["kept"] = "kept"
    copy_name: str


class Landing(Model):
    """The phase after the last gate, with all that the next run needs to finish the commit."""

    name: Literal["landing"] = "landing"
    # None under --no-commit.
    commit: str | None
    # The work with its ticks, and the commit that it lands on.
    tree: str
    parent: str
    # The tree of the user's index before the landing.
    staged: str
    # The change to merge into the checkout's files, as the trees before and after it.
    switch: tuple[str, str] | None
    tasks_by: TasksBy | None


class Accepted(Model):
    """The phase of a task that is done. Its state is then deleted from the database."""

    name: Literal["accepted"] = "accepted"
    # None if there was nothing to land.
    landing: Landing | None


Phase = Idle | Implementing | Kept | Landing | Accepted


class UsersFiles(Model):
    """The checkout without a task's work, when that task last stopped. Later changes may be a fix."""

    base: str
    tree: str
    # A tree with one file, which lists the untracked files. Their content is not stored.
    untracked: str | None = None
    # Files that the user changed after the task began, and before it last stopped.
    doubtful: list[str] = []


class TaskState(Document):
    """A task's work, what its next prompts must carry, and its phase. Only its own methods change it.

    It is written to the database before each step, so that the next run can finish one that was killed.
    """

    stored_as = "task"

    key: str = Field(default_factory=lambda: os.urandom(6).hex())
    plan: str
    task_id: str
    title: str
    text: str
    phase: Annotated[Phase, Field(discriminator="name")] = Field(default_factory=Idle)

    # The commit that the work is based on, which may be a private one.
    head: str
    # Only the fixes for a review belong to a branch.
    branch: str | None = None
    # The tree without and with the work.
    base: str
    candidate: str
    # Files that it stops tracking, and does not delete.
    untracked: list[str] = []

    # The checkout without and with the work, as a run left it there. The task owns the files that differ.
    in_checkout: tuple[str, str] | None = None
    # A change to those files that is being written, as the trees before and after it.
    switching: tuple[str, str] | None = None
    users_files: UsersFiles
    # The blobs of its files that were found gone from the checkout, which `git stash pop` may bring back.
    missed: dict[str, str] = {}
    # Files in which edits of the user's have joined it.
    joined: list[str] = []

    # Files that were given conflict markers when the work was moved to a new base.
    conflicted: list[str] = []
    feedback: Feedback | None = None
    # What earlier turns of a goal or passes of a loop have to tell this one.
    history: list[str] = []
    # The last review that failed, and the base and candidate that it read.
    findings: str | None = None
    reviewed: tuple[str, str] | None = None
    # What the implementer said in the attempts before this one, oldest first.
    earlier_replies: list[str] = []
    progress: Progress = Field(default_factory=Progress)
    # The project's own test commands that this work must pass, though the plan may not require them yet.
    found_commands: list[FoundCommand] = []
    # What the implementer has said that only a person can do.
    manual_remarks: list[str] = []
    # The text of each step that stays open for a person, with what the implementer added to it.
    left_steps: dict[str, str] = {}
    # Files that no agent may change and its implementer did, each with the restore point that has the change.
    refused_edits: dict[str, str] = {}
    # The implementer's session, between its calls.
    session: Session | None = None
    # Set from a reply that says BLOCKED until the implementer's next.
    question: OpenQuestion | None = None

    # Set until the files that version 1 left of it have been taken in.
    version_1: Version1 | None = None

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, content: Any) -> Any:
        return upgrade_work(content)

    @classmethod
    def new(
        cls, plan: str, task: Task, head: str, base: str, users_files: UsersFiles | None = None
    ) -> "TaskState":
        names = {"plan": plan, "task_id": task.id, "title": task.title, "text": task.text}
        users_files = users_files or UsersFiles(base=base, tree=base)
        return cls.model_validate(
            {**names, "head": head, "base": base, "candidate": base, "users_files": users_files}
        )

    @property
    def is_empty(self) -> bool:
        return self.candidate == self.base

    @property
    def last_reply(self) -> str:
        """The implementer's reply in the attempt before this one."""
        return self.earlier_replies[-1] if self.earlier_replies else ""

    # The phase.

    @property
    def call(self) -> Implementing | None:
        return self.phase if isinstance(self.phase, Implementing) else None

    @property
    def copy_name(self) -> str | None:
        """The working copy whose files may be newer than `candidate`."""
        return self.phase.copy_name if isinstance(self.phase, Implementing | Kept) else None

    @property
    def landing(self) -> Landing | None:
        if isinstance(self.phase, Accepted):
            return self.phase.landing
        return self.phase if isinstance(self.phase, Landing) else None

    @property
    def is_accepted(self) -> bool:
        return isinstance(self.phase, Accepted)

    @property
    def is_settled(self) -> bool:
        """Whether no step is under way that recovery would have to finish."""
        return not (self.call or self.landing or self.switching)

    def begin_call(self, copy_name: str, key: str, user_config: ConfigSignature) -> None:
        self._enter(Implementing(copy_name=copy_name, key=key, user_config=user_config), Idle)
        # If the run is killed now, nobody knows what the session has heard or used.
        self.session = None

    def keep_in(self, copy_name: str) -> None:
        self._enter(Kept(copy_name=copy_name), Idle)

    def leave_copy(self) -> None:
        """Note that what was done in the copy is now in the trees."""
        self._enter(Idle(), Implementing, Kept)

    def begin_landing(self, landing: Landing) -> None:
        self._enter(landing, Idle)

    def cancel_landing(self) -> None:
        self._enter(Idle(), Landing)

    def accept(self) -> None:
        self._enter(Accepted(landing=self.landing), Idle, Landing)

    def _enter(self, phase: Phase, *allowed_from: type[Phase]) -> None:
        assert isinstance(self.phase, allowed_from), f"{self.phase.name} cannot become {phase.name}"
        self.phase = phase

    # Which task it is.

    def assign(self, task: Task) -> None:
        """Follow the task, which may have been renumbered or reworded."""
        if task.text != unredacted(self.text, [task.text]):
            self.session = None
        self.task_id, self.title, self.text = task.id, task.title, task.text

    def move_to_plan(self, plan: str) -> None:
        self.plan = plan

    def tie_to_branch(self, branch: str | None) -> None:
        self.branch = branch

    # The work.

    def set_trees(self, *, candidate: str, base: str | None = None, head: str | None = None) -> None:
        """Replace the work, and with `base` and `head` also what it is based on."""
        self.candidate, self.base, self.head = candidate, base or self.base, head or self.head

    def set_untracked(self, paths: Iterable[str]) -> None:
        self.untracked = sorted(paths)

    def set_conflicted(self, paths: Iterable[str]) -> None:
        self.conflicted = sorted(paths)

    # Its files in the checkout.

    def show_in_checkout(self, without: str, with_work: str) -> None:
        """Note that the task owns the files in which these two trees differ."""
        self.in_checkout = (without, with_work) if without != with_work else None

    def leave_checkout(self) -> None:
        self.in_checkout = None

    def begin_switch(self, old: str, new: str) -> None:
        self.switching = old, new

    def end_switch(self) -> None:
        self.switching = None

    def set_missed(self, blobs: Mapping[str, str]) -> None:
        self.missed = dict(blobs)

    def join(self, paths: Iterable[str]) -> None:
        """Note that the user's edits to these files are now part of the work."""
        self.joined = sorted({*self.joined, *paths})

    def unjoin(self, paths: Iterable[str]) -> None:
        self.joined = sorted(set(self.joined).difference(paths))

    def set_users_files(self, files: UsersFiles) -> None:
        self.users_files = files

    def end_upgrade(self) -> None:
        """Note that the files which version 1 left are taken in."""
        self.version_1 = None

    def require_command(self, found: FoundCommand) -> None:
        self.found_commands = [*self.found_commands, found]

    # What prompts carry.

    def restart_attempt(self) -> None:
        """Forget which gates have passed, so that all run again. The implementer's reply is kept."""
        if reply := self.progress.replies.get(IMPLEMENTER):
            self.set_earlier_replies([*self.earlier_replies, reply.text])
        self.progress = Progress()

    def send_back(self, feedback: Feedback) -> None:
        """Have the implementer make a new attempt, with this feedback."""
        self.feedback = feedback
        self.restart_attempt()

    def send_back_again(self, reason: str) -> None:
        """Have the implementer make a new attempt, with any feedback that it has not answered yet."""
        earlier = ""
        if self.feedback and not any(reply.failure is None for reply in self.progress.replies.values()):
            earlier = f"Before that: {self.feedback.reason}\n{self.feedback.detail}"
        self.send_back(Feedback(gate="completion", reason=reason, detail=earlier))

    def set_feedback(self, feedback: Feedback | None) -> None:
        self.feedback = feedback

    def set_findings(self, findings: str | None, reviewed: tuple[str, str] | None) -> None:
        self.findings, self.reviewed = findings, reviewed

    def set_earlier_replies(self, replies: Iterable[str]) -> None:
        self.earlier_replies = list(replies)[-_MOST_EARLIER_REPLIES:]

    def set_session(self, session: Session | None) -> None:
        self.session = session

    def set_question(self, question: OpenQuestion | None) -> None:
        self.question = question

    def set_history(self, history: Iterable[str]) -> None:
        self.history = list(history)

    def leave_for_person(self, remarks: Iterable[str], steps: Mapping[str, str]) -> None:
        self.manual_remarks, self.left_steps = list(remarks), dict(steps)

    def note_refused_edits(self, paths: Iterable[str], point: str) -> None:
        self.refused_edits = self.refused_edits | dict.fromkeys(paths, point)

    # Copies of it.

    def redacted(self, redact: Callable[[str], str]) -> Self:
        # Replies are redacted as they are printed. Paths and ids must stay as they are.
        feedback, observations = self.feedback, list(map(redact, self.progress.observations))
        quoted = {
            "title": redact(self.title),
            "text": redact(self.text),
            "feedback": feedback and feedback.model_copy(update={"detail": redact(feedback.detail)}),
            "progress": self.progress.model_copy(update={"observations": observations}),
            "manual_remarks": list(map(redact, self.manual_remarks)),
            "left_steps": {redact(step): redact(remark) for step, remark in self.left_steps.items()},
        }
        return self.model_copy(update=quoted)

    def detached(self, head: str) -> "TaskState":
        """Return the work with nothing left of the checkout or the copy that it was in."""
        places: dict[str, Any] = {"phase": Idle(), "in_checkout": None, "switching": None, "missed": {}}
        return self.model_copy(deep=True, update={**places, "head": head, "session": None})

    def with_context_of(self, other: "TaskState | None") -> "TaskState":
        """Return it with what the other's prompts carry, and with every gate still to run."""
        return self.model_copy(update={**context_of(other), "progress": Progress()})

    def with_session(self, session: Session | None) -> "TaskState":
        return self.model_copy(update={"session": session})

    def without_code(self) -> "TaskState":
        return self.model_copy(update={"candidate": self.base, "conflicted": [], "progress": Progress()})


def context_of(work: TaskState | None) -> dict[str, object]:
    """Return the fields that later prompts carry. With no work, they are empty."""
    names = "feedback", "history", "findings", "reviewed", "earlier_replies"
    return {name: getattr(work, name) if work else TaskState.model_fields[name].default for name in names}
