"""What keeps a plan, a checkpoint or a finished diff waiting for a person."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ralphterm.config import Settings
from ralphterm.errors import Ask, HoldReason, Why
from ralphterm.git.checkout import Checkout
from ralphterm.plan.compare import fingerprint
from ralphterm.plan.model import Plan, Task
from ralphterm.reports.hold_text import held_for
from ralphterm.run.signals import ANSWER_SIGNAL, send_signal
from ralphterm.state.gone_plans import gone_plans
from ralphterm.state.holds import HeldRuns, checkout_states
from ralphterm.state.plan import PlanState, SignOff
from ralphterm.state.plan_store import PlanStore, RunMode


class PendingApprovals:
    """What waits for a person under one name: a plan's path, or the label of work that has no plan."""

    def __init__(self, caller: Checkout, name: str, settings: Settings) -> None:
        self.caller = caller
        self.name = name
        self.settings = settings
        self.plan_store = PlanStore(caller, name)

    def note_answer(self, ask: Ask, sign_off: SignOff | None = None) -> None:
        """Remove the answered hold, and signal the runs of this plan that are still going."""
        sign_offs = self.plan_store.read().sign_offs.items()
        places = {key.partition("/")[0] for key, each in sign_offs if sign_off and each.work == sign_off.work}
        for state in checkout_states(self.caller):
            if not sign_off or state.store.key in places:
                with HeldRuns.editing(state.store) as holds:
                    holds.withdraw(self.name, ask)
        self.signal_runs()

    def signal_runs(self) -> None:
        """Tell the runs of this plan that are still going that an answer or an edit is stored."""
        for state in checkout_states(self.caller):
            if state.mark and state.is_running and state.mark.plan == self.name:
                send_signal(state.mark, ANSWER_SIGNAL)


def is_approved(state: PlanState, text: str) -> bool:
    """Return whether a person has approved this wording of the plan."""
    return bool(state.approval and not state.is_draft and state.approval.wording == fingerprint(text))


def is_checkpoint(task: Task, settings: Settings) -> bool:
    """Return whether the task needs an approval of its own before it starts."""
    return task.is_marked or (task.checkpoint and settings.hold != "off")


def why_held(
    settings: Settings, state: PlanState, text: str, plan: Plan, changed: set[str]
) -> HoldReason | None:
    """Return why the plan needs an approval, if it does.

    `text` is the wording that a person can approve, and `changed` the tracked files that they changed.
    """

    def reason(why: Why, names: Iterable[str] = ()) -> HoldReason:
        return HoldReason(why, ("plan", ""), state.plan, list(names))

    pending = [task for task in plan.tasks if task.pending]
    if settings.hold == "off" or not pending or is_approved(state, text):
        return None
    if state.is_draft:
        return reason("draft" if state.planners_wording else "rejected")
    if state.approval:
        return reason("edited")
    if settings.hold == "always":
        return reason("always")
    if checkpoints := [task for task in pending if task.checkpoint]:
        is_released = any(fingerprint(task.text) in state.released for task in checkpoints)
        why: Why = "has-approved-checkpoint" if is_released else "has-checkpoint"
        return reason(why, (task.id for task in checkpoints))
    return reason("uncommitted", sorted(changed)) if changed else None


def why_maybe_moved(caller: Checkout, settings: Settings, state: PlanState) -> HoldReason | None:
    """Return the hold of a plan at a new path, which would get past what waits under its old one."""
    if state.is_known:
        return None
    names = [
        gone.plan
        for gone in gone_plans(caller)
        if gone.is_held or gone.needs_sign_off or gone.is_unfinished or settings.hold != "off"
    ]
    return HoldReason("maybe-moved", ("plan", ""), state.plan, names) if names else None


class PlanHolds:
    """The approvals that one run of a plan needs.

    It reads the database each time, since another terminal can approve or reject meanwhile.
    """

    def __init__(
        self,
        settings: Settings,
        mode: RunMode,
        typed_name: str,
        callers_text: str,
        plan: Plan,
        changed: set[str],
        extended_text: Callable[[], str | None],
    ) -> None:
        """`extended_text` gives the plan as the user has it now, if it still has all of the run's tasks."""
        self._extended_text = extended_text
        self.mode = mode
        self.plan_store = mode.plan_store
        self.typed_name = typed_name
        self._settings = settings
        self._text = callers_text
        self._plan = plan
        self._changed = changed
        self._last_checked: PlanState | None = None

    def require_released(self) -> None:
        """Raise Held if the plan needs an approval."""
        state = self.plan_store.read()
        if state == self._last_checked:
            return
        reason = why_held(self._settings, state, self._text, self._plan, self._changed)
        if reason and not ((text := self._extended_text()) and is_approved(state, text)):
            raise held_for([replace(reason, plan=self.typed_name)])
        self._last_checked = state

    def waits_at(self, task: Task) -> bool:
        """Return whether the task is a checkpoint that is not approved yet."""
        return (
            is_checkpoint(task, self._settings)
            and fingerprint(task.text) not in self.plan_store.read().released
        )

    def require_task_released(self, task: Task) -> None:
        if self.waits_at(task):
            raise held_for([HoldReason("checkpoint", ("checkpoint", task.id), self.typed_name)])

    def prompt_values(self) -> dict[str, object]:
        """Return what prompts say of the plan's request and approval."""
        state = self.plan_store.read()
        approval = state.approval
        return {
            "request": state.request,
            "approval_notes": [*(approval.notes if approval else ()), *state.task_notes],
            "edited_by_person": bool(approval and approval.edited_by_person),
            "planning_exchange": state.exchange if approval and approval.context == "planning" else [],
        }
