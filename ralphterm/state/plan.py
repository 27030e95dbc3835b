"""The stored state of a plan: its comments, approvals and verdicts, which are not in its text."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from pydantic import Field, model_validator

from ralphterm.model import EditPolicy, Model
from ralphterm.plan.compare import follow_lines
from ralphterm.state.documents import Document, FoundCommand
from ralphterm.state.launch import Launch
from ralphterm.state.migration import upgrade_plan_state
from ralphterm.text import digest

IsAncestor = Callable[[str, str], bool]
StartingContext = Literal["clean", "planning"]

# These fields count as one decision, so that a rejected draft outranks another clone's older approval.
_APPROVAL_FIELDS = {"approval", "is_draft", "was_cancelled", "planners_wording", "versions", "exchange"}
_RESET_BY_ARCHIVING = _APPROVAL_FIELDS | {
    "request",
    "comments",
    "commented_text",
    "released",
    "approved_commands",
    "task_notes",
    "guidance",
    "found_commands",
}
_BOOKKEEPING = {"version", "key", "plan", "changed_at", "stamps", "launches"}


class Verdicts(Model):
    """The commits on which a plan's final review, or its report on the criteria, has passed or failed."""

    # The commits that were asked about and have not passed.
    failed_on: list[str] = []
    passed_on: str | None = None
    # Whether the commit that passed came after all of those, and so answers them.
    follows_failures: bool = True

    def note_asked(self, commit: str) -> None:
        self.failed_on = list(dict.fromkeys((*self.failed_on, commit)))

    def note_passed(self, commit: str, is_ancestor: IsAncestor) -> None:
        self.failed_on = [each for each in self.failed_on if each != commit]
        self.passed_on = commit
        self.follows_failures = all(is_ancestor(each, commit) for each in self.failed_on)

    def has_lapsed(self, tip: str, is_ancestor: IsAncestor) -> bool:
        """Return whether a pass no longer counts at `tip`, because a failure may be in its history.

        The commit that failed may be there under another id, as after a rebase.
        """
        if not (self.failed_on and self.passed_on):
            return False
        has_pass = is_ancestor(self.passed_on, tip)
        return not (has_pass and (self.follows_failures or is_ancestor(tip, self.passed_on)))


class Comment(Model):
    """A person's comment on a line of the plan."""

    id: str = Field(default_factory=lambda: os.urandom(4).hex())
    line: int
    text: str
    # The line's words when the comment was made.
    about: str = ""


class Remark(Model):
    """One message of the conversation between a person and the planner."""

    by: Literal["person", "planner"]
    text: str


class Approval(Model):
    """A person's approval of one wording of the plan."""

    # A digest of the plan's wording.
    wording: str
    notes: list[str]
    context: StartingContext
    edited_by_person: bool


class SignOff(Model):
    """A task's diff that was shown to a person, with their answer."""

    task_id: str
    # The key of the task's work, which stays the same when the task is renumbered.
    work: str
    workspace_id: str | None
    # A digest of the patch that was shown, and the file that it is in.
    patch: str
    path: str
    state: Literal["waiting", "approved", "rejected", "reworked"] = "waiting"
    reason: str = ""


class Guidance(Model):
    """What a person has said to the agents, with `say` or in answer to a question."""

    id: str = Field(default_factory=lambda: os.urandom(4).hex())
    at: float = Field(default_factory=time.time)
    text: str
    # Set if it is only for the run in this workspace.
    workspace_id: str | None = None
    # Set if it is for one task. `work` is the key of that task's work, if it was begun.
    task_id: str | None = None
    title: str = ""
    work: str | None = None
    # The question that it answers, and its id.
    question: str | None = None
    question_id: str | None = None


class InferredOrder(Model):
    """The planner's answer on what each task needs, for one wording of the plan."""

    wording: str
    after: dict[str, list[str]]


class PlanState(Document):
    """All that is stored about the plan at one path."""

    stored_as = "plan"

    key: str
    plan: str
    changed_at: float = 0
    # When each part was last changed.
    stamps: dict[str, float] = {}
    # Whether a run of it has got past the check for plans that are gone.
    is_known: bool = False
    is_finished: bool = False
    # The branch that it was last run or decided on. It is not gone from a branch that never had it.
    branch: str | None = None
    # The paths that `plan move` has moved it from.
    former_paths: list[str] = []
    request: str | None = None
    # Written or revised by a planner, or rejected, and not approved since.
    is_draft: bool = False
    was_cancelled: bool = False
    # A digest of the wording that the planner last gave.
    planners_wording: str | None = None
    # The text of each round that went back to the planner, oldest first.
    versions: list[str] = []
    exchange: list[Remark] = []

    comments: list[Comment] = []
    # The text that the comments' lines refer to.
    commented_text: str = ""

    edits: EditPolicy | None = None
    policy_changes: int = 0
    approval: Approval | None = None
    # Digests of the wording of the checkpoints that may go ahead.
    released: list[str] = []
    # Digests of test commands that passed on broken source: the one that waits, and those a person let pass.
    doubted_commands: str | None = None
    approved_commands: list[str] = []
    task_notes: list[str] = []
    guidance: dict[str, Guidance] = {}
    sign_offs: dict[str, SignOff] = {}
    # A digest of each version of a CI file that a person has signed off.
    signed_ci_files: list[str] = []
    order: InferredOrder | None = None
    # The project's own test commands that have passed.
    found_commands: list[FoundCommand] = []
    # A digest of the tree and the commands with which `final_validate` last passed.
    finally_validated: str | None = None
    # Set from before a task is begun until a report on the acceptance criteria has passed.
    owes_report: bool = False
    # A digest of each criterion in the last report that passed.
    met_criteria: list[str] = []
    # Whether a final review was begun and has not passed, and the tree that last did.
    owes_review: bool = False
    reviewed_tree: str | None = None
    # When a report or a final review last passed, by the clock of restore points.
    passed_at: int | None = None
    reports: Verdicts = Verdicts.model_construct()
    reviews: Verdicts = Verdicts.model_construct()
    # By the key of the checkout that is run.
    launches: dict[str, Launch] = {}

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, content: Any) -> Any:
        return upgrade_plan_state(content)

    def is_report_due(self, criteria: Sequence[str]) -> bool:
        """Return whether the judge must report: none has passed since a task, or a criterion is new."""
        has_new = bool(self.met_criteria) and not {*map(digest, criteria)} <= {*self.met_criteria}
        return self.owes_report or has_new

    def sign_off_ci_files(self, digests: Iterable[str]) -> None:
        self.signed_ci_files = sorted({*self.signed_ci_files, *digests})

    def keep_gates_of(self, other: "PlanState") -> None:
        """Take on all that the other state makes a run wait for, and its pending comments."""
        if other.edits == "review" and self.edits != "review":
            self.edits = "review"
            self.policy_changes += 1
        self.guidance = self.guidance | other.guidance
        self.is_draft |= other.is_draft
        self.owes_report |= other.owes_report
        self.owes_review |= other.owes_review
        if other.comments:
            lines = follow_lines(self.commented_text, other.commented_text)
            for comment in self.comments:
                comment.line = lines.get(comment.line, 1)
            self.comments = [*self.comments, *other.comments]
            self.commented_text = other.commented_text

    def note_archived(self) -> None:
        """Forget its approval, comments and drafts, since the next plan at this path is another one."""
        for name in _RESET_BY_ARCHIVING:
            setattr(self, name, PlanState.model_fields[name].get_default())
        self.is_known = False
        # Another checkout may still be running it.
        if len(self.launches) <= 1:
            self.edits = None


def parts_of(state: Model) -> dict[str, Any]:
    """Return the state's fields by name, with each sign-off, comment and guidance as a part of its own."""
    parts = state.model_dump(exclude=_BOOKKEEPING)
    for field in ("sign_offs", "guidance"):
        parts |= {f"{field}/{key}": each for key, each in parts.pop(field).items()}
    return parts | {f"comments/{each['id']}": each for each in parts.pop("comments")}


def changed_parts(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    """Return the names of the parts that differ."""
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    return changed | _APPROVAL_FIELDS if changed & _APPROVAL_FIELDS else changed


def merge_parts(sides: list[tuple[dict[str, Any], dict[str, float]]]) -> dict[str, Any]:
    """Return the fields of a state that has the newest version of each part.

    Each side is its parts, and the times at which they changed. In a tie, the first side wins.
    """

    def latest(name: str) -> tuple[dict[str, Any], dict[str, float]]:
        return max(sides, key=lambda side: side[1].get(name, 0))

    text = latest("commented_text")[0]["commented_text"]
    fields: dict[str, Any] = {"sign_offs": {}, "guidance": {}, "comments": []}
    for name in dict.fromkeys(name for parts, _ in sides for name in parts):
        parts = latest(name)[0]
        field, _, key = name.partition("/")
        if name not in parts:
            continue
        if field == "comments":
            text = text or parts["commented_text"]
            line = follow_lines(parts["commented_text"], text).get(parts[name]["line"], 1)
            fields[field].append(parts[name] | {"line": line})
        elif key:
            fields[field][key] = parts[name]
        else:
            fields[field] = parts[name]
    stamps = {name: latest(name)[1][name] for _, own in sides for name in own}
    return fields | {"commented_text": text, "stamps": stamps}
