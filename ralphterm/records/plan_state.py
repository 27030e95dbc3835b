"""What people have said and decided about a plan. It is kept outside the plan's text."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import Field

from ralphterm.clock import now
from ralphterm.files import Signature, signature
from ralphterm.locks import taking_turns
from ralphterm.model import Model
from ralphterm.plan.load import PLANS_FOLDER, archived
from ralphterm.plan.wording import fingerprint
from ralphterm.records.launch import Launch
from ralphterm.records.reconciling import changed_parts, parts_of, reconciled
from ralphterm.records.state import Document
from ralphterm.records.store import Store
from ralphterm.records.verdicts import Verdicts
from ralphterm.text import digest
from ralphterm.vcs.checkout import Checkout
from ralphterm.words import EditPolicy, is_label

StartingContext = Literal["clean", "planning"]


class Comment(Model):
    id: str = Field(default_factory=lambda: os.urandom(4).hex())
    line: int
    text: str
    # The line's words when the comment was made.
    about: str = ""


class Remark(Model):
    by: Literal["person", "planner"]
    text: str


class Approval(Model):
    # A digest of the plan's wording.
    wording: str
    notes: list[str]
    context: StartingContext
    edited_by_person: bool


class SignOff(Model):
    task_id: str
    # The key of the task's work, which stays the same when the task or its plan is renamed.
    work: str
    workspace_id: str | None
    # A digest of the patch that was shown, and the file that it is in.
    patch: str
    path: str
    state: Literal["waiting", "approved", "rejected", "reworked"] = "waiting"
    reason: str = ""


class PlanState(Document):
    key: str
    plan: str
    changed_at: float = 0
    # When each part was last changed.
    stamps: dict[str, float] = {}
    # A digest of the wording that a command last saw, by which the plan is known under a new name.
    seen_wording: str | None = None
    is_archived: bool = False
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
    task_notes: list[str] = []
    sign_offs: dict[str, SignOff] = {}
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

    def is_report_due(self, criteria: Sequence[str]) -> bool:
        has_new = bool(self.met_criteria) and not {*map(digest, criteria)} <= {*self.met_criteria}
        return self.owes_report or has_new


class PlanLedger:
    """One plan's state. All checkouts share it, so that no hold is lost by changing folder.

    Commands change it while a run reads it, so it has a lock of its own.
    """

    def __init__(self, repository: Checkout, plan: str, text: str | None = None) -> None:
        self._store, self._plan, self._text = Store.shared(repository), plan, text
        self._root = repository.root
        self._key = hashlib.sha256(os.fsencode(plan)).hexdigest()[:16]
        self._known: tuple[Signature, PlanState] | None = None

    def read(self) -> PlanState:
        found = signature(self._store.path_of(PlanState, self._key))
        if not self._known or self._known[0] != found:
            self._known = found, self._load()
        return self._known[1]

    @contextmanager
    def editing(self, is_decision: bool = True) -> Iterator[PlanState]:
        """Only a decision makes the state newer than another clone's."""
        with taking_turns(self._store.opened().folder / "plans.lock"):
            state = self._load()
            earlier = parts_of(state)
            state.is_archived &= not is_decision
            yield state
            if self._text:
                state.seen_wording = fingerprint(self._text)
            if is_decision:
                state.changed_at = time.time()
                state.stamps |= dict.fromkeys(changed_parts(earlier, parts_of(state)), state.changed_at)
            self._store.write(state)
            self._known = None

    def note_text(self, text: str) -> None:
        """The plan now reads like this."""
        with self.editing(is_decision=False):
            self._text = text

    def owe_report(self) -> None:
        if not self.read().owes_report:
            with self.editing() as state:
                state.owes_report = True

    def note_met(self, criteria: Sequence[str], commit: str) -> None:
        with self.editing() as state:
            state.reports.note_passed(commit)
            state.owes_report, state.met_criteria, state.passed_at = False, list(map(digest, criteria)), now()

    def take_in(self, other: PlanState) -> None:
        """From another clone."""
        own = self.read()
        launches = own.launches | {
            place: launch.as_imported()
            for place, launch in other.launches.items()
            if place not in own.launches or launch.at > own.launches[place].at
        }
        fields = reconciled([(parts_of(side), side.stamps) for side in (own, other)])
        names = {"key": self._key, "plan": self._plan, "changed_at": max(own.changed_at, other.changed_at)}
        self._store.opened().write(PlanState.model_validate(fields | names | {"launches": launches}))

    def forget(self) -> None:
        self._store.delete(PlanState, self._key)

    def _load(self) -> PlanState:
        stored = self._store.read(PlanState, self._key)
        if stored and stored.is_archived and self._text and stored.seen_wording != fingerprint(self._text):
            # Unless the archiving was undone, or is on another branch, a new plan has taken the name.
            stored = None if archived(self._root / self._plan).exists() else stored
        fresh = stored or PlanState.model_construct(key=self._key, plan=self._plan)
        if fresh.changed_at or not self._text:
            return fresh
        # A plan that was renamed or copied is known by its wording.
        wording = fingerprint(self._text)
        others = self._store.read_all(PlanState, mentioning=wording)
        for other in sorted(others, key=lambda other: -other.changed_at):
            known = other.planners_wording, other.seen_wording, other.approval and other.approval.wording
            if other.changed_at and wording in known and not other.is_archived:
                own = fresh.model_dump(include={"key", "plan", "released", "sign_offs"})
                return other.model_copy(update={**own, "launches": fresh.launches or other.launches})
        return fresh


def was_renamed(caller: Checkout, name: str, text: str) -> bool:
    """Whether the plan of this name is gone, and last read as `text` does. Alike tasks are not enough."""
    is_gone = not (is_label(name) or (caller.root / name).exists())
    return is_gone and PlanLedger(caller, name).read().seen_wording == fingerprint(text)


def plan_paths(caller: Checkout) -> list[Path]:
    """Those in docs/plans/ and any other that has been reviewed, newest first."""
    known = [
        caller.root / state.plan for state in Store.shared(caller).read_all(PlanState) if state.changed_at
    ]
    paths = {
        path.resolve() for path in (*(caller.root / PLANS_FOLDER).glob("*.md"), *known) if path.is_file()
    }
    return sorted(paths, key=lambda path: (-path.stat().st_mtime, path))


def forget_sign_offs(repository: Checkout, place: str | None, plan: str | None = None) -> None:
    """Those in the checkout with this key, of one plan or of all."""
    for known in Store.shared(repository).read_all(PlanState):
        gone = [key for key in known.sign_offs if key.startswith(f"{place}/")]
        if gone and plan in (None, known.plan):
            with PlanLedger(repository, known.plan).editing() as state:
                state.sign_offs = {key: each for key, each in state.sign_offs.items() if key not in gone}
