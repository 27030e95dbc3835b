"""Reads and changes the stored state of a plan."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ralphterm.files import PLANS_FOLDER
from ralphterm.git.checkout import Checkout
from ralphterm.model import EditPolicy, Mode
from ralphterm.state.documents import RunPolicy
from ralphterm.state.memory import TaskRecords
from ralphterm.state.plan import Guidance, PlanState, changed_parts, merge_parts, parts_of
from ralphterm.state.restore_points import now
from ralphterm.state.store import Store
from ralphterm.text import digest


class PlanStore:
    """One plan's state, found by its path. All checkouts share it, so that no hold is lost in another."""

    def __init__(self, repository: Checkout, plan: str) -> None:
        self._repository = repository
        self._store = Store.shared(repository)
        self._plan = plan
        self._key = hashlib.sha256(os.fsencode(plan)).hexdigest()[:16]

    def read(self) -> PlanState:
        return self._store.read(PlanState, self._key) or PlanState(key=self._key, plan=self._plan)

    @contextmanager
    def editing(self, is_decision: bool = True) -> Iterator[PlanState]:
        """Change the state atomically. Only a decision makes it newer than another clone's."""
        branch = self._repository.current_branch()
        with self._store.transaction():
            state = self.read()
            earlier = parts_of(state)
            yield state
            state.branch = branch
            if is_decision:
                state.changed_at = time.time()
                state.stamps |= dict.fromkeys(changed_parts(earlier, parts_of(state)), state.changed_at)
            self._store.write(state)

    def take_over(self, other: "PlanStore") -> None:
        """Take the state of a plan that was moved here. No gate that this path already has is lost."""
        with self._store.transaction():
            state = other.read()
            state.keep_gates_of(self.read())
            state.former_paths = [path for path in (*state.former_paths, state.plan) if path != self._plan]
            state.key, state.plan = self._key, self._plan
            state.is_known = True
            self._store.write(state)
            TaskRecords(self._repository).move(other._plan, self._plan)
            other.forget()

    def moved_to(self) -> str | None:
        """Return the path that `plan move` has taken the plan to, if it has."""
        states = self._store.read_all(PlanState)
        return next((state.plan for state in states if self._plan in state.former_paths), None)

    def was_moved_from(self, path: str) -> bool:
        """Return whether `plan move` brought the plan from there, and no other has taken that path."""
        return path in self.read().former_paths and not (self._repository.root / path).exists()

    def owe_report(self) -> None:
        """Note that the plan is not finished until the judge has reported on its criteria."""
        if not self.read().owes_report:
            with self.editing() as state:
                state.owes_report = True

    def note_met(self, criteria: Sequence[str], commit: str) -> None:
        """Note that the judge found these criteria met at the commit."""
        with self.editing() as state:
            state.reports.note_passed(commit, self._repository.is_ancestor)
            state.owes_report = False
            state.met_criteria = [digest(criterion) for criterion in criteria]
            state.passed_at = now()

    def take_in(self, other: PlanState) -> None:
        """Merge in the state that another clone exported."""
        with self._store.transaction():
            own = self.read()
            launches = own.launches | {
                place: launch.as_imported()
                for place, launch in other.launches.items()
                if place not in own.launches or launch.at > own.launches[place].at
            }
            fields = merge_parts([(parts_of(side), side.stamps) for side in (own, other)])
            names = {
                "key": self._key,
                "plan": self._plan,
                "changed_at": max(own.changed_at, other.changed_at),
            }
            self._store.write(PlanState.model_validate(fields | names | {"launches": launches}))

    def forget(self) -> None:
        TaskRecords(self._repository).forget(self._plan)
        self._store.delete(PlanState, self._key)

    def add_guidance(self, guidance: Guidance) -> None:
        with self.editing() as state:
            state.guidance[guidance.id] = guidance

    def drop_guidance(self, is_meant: Callable[[Guidance], bool] = lambda _: True) -> int:
        """Remove all guidance, or that which `is_meant`. Return how many pieces that was."""
        ids = [each.id for each in self.read().guidance.values() if is_meant(each)]
        if ids:
            with self.editing() as state:
                state.guidance = {key: each for key, each in state.guidance.items() if key not in ids}
        return len(ids)


def plan_paths(caller: Checkout) -> list[Path]:
    """Return the plans in docs/plans/, and any other that has been reviewed, newest first."""
    known = [
        caller.root / state.plan for state in Store.shared(caller).read_all(PlanState) if state.changed_at
    ]
    paths = {
        path.resolve() for path in (*(caller.root / PLANS_FOLDER).glob("*.md"), *known) if path.is_file()
    }
    return sorted(paths, key=lambda path: (-path.stat().st_mtime, path))


def forget_sign_offs(repository: Checkout, place: str | None, plan: str | None = None) -> None:
    """Delete the sign-offs of the checkout whose key is `place`, for one plan or for all."""
    for known in Store.shared(repository).read_all(PlanState):
        gone = [key for key in known.sign_offs if key.startswith(f"{place}/")]
        if gone and plan in (None, known.plan):
            with PlanStore(repository, known.plan).editing() as state:
                state.sign_offs = {key: each for key, each in state.sign_offs.items() if key not in gone}


def mode_of(is_held: bool, edits: EditPolicy) -> Mode:
    """Return the mode that `status` and the live view show."""
    if is_held:
        return "Plan"
    return "Review" if edits == "review" else "Auto"


def set_edit_policy(plan_store: PlanStore, edits: EditPolicy) -> None:
    """Store the plan's edit policy, which also applies to its runs that are under way."""
    with plan_store.editing() as state:
        state.edits = edits
        state.policy_changes += 1


class RunMode:
    """The edit policy of one run, which a person can change while it goes on."""

    def __init__(self, plan_store: PlanStore, policy: RunPolicy) -> None:
        self.plan_store, self.policy = plan_store, policy

    @property
    def edits(self) -> EditPolicy:
        """The policy now: the run's flag unless it was changed since, else the plan's, else the config's."""
        state = self.plan_store.read()
        flag_applies = self.policy.was_given and state.policy_changes == self.policy.changes_at_start
        return self.policy.edits if flag_applies or not state.edits else state.edits

    @property
    def is_chosen(self) -> bool:
        """Whether a person chose the policy, so that it is not the config's default."""
        return self.policy.was_given or self.plan_store.read().edits is not None

    def switch(self) -> None:
        set_edit_policy(self.plan_store, "auto" if self.edits == "review" else "review")
