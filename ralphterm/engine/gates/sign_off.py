"""Under the `review` edit policy, a diff that passed the gates waits for a person before its commit."""

from ralphterm.engine.context import Attempt, Run
from ralphterm.errors import Held
from ralphterm.events import GateEnded
from ralphterm.records.plan_state import SignOff
from ralphterm.records.state import Feedback, Progress, Work


def require_sign_off(attempt: Attempt) -> None:
    holds, task = attempt.run.holds, attempt.task
    known = holds.ledger.read().sign_offs.get(task.id)
    # One that waits goes on waiting in a later run, unless that run is told otherwise.
    if holds.mode.edits == "auto" and (not known or holds.mode.is_chosen):
        return
    patch = attempt.patch_digest()
    if known and known.state == "approved" and known.patch == patch:
        attempt.run.records.emit(GateEnded(task_id=task.id, gate="sign-off", status="passed"))
        return
    path = attempt.folder / "diff.patch"
    with holds.ledger.editing() as state:
        state.sign_offs[task.id] = SignOff(patch=patch, path=str(path))
    again = " Its diff has changed since it was approved." if known and known.state == "approved" else ""
    raise Held(
        f"Task {task.id} has passed its gates, and waits for sign-off.{again}",
        f"Read {path}, then run `{holds.command('approve', task)}` or "
        f"`{holds.command('reject', task)} --reason TEXT`.",
        asks=[("sign-off", task.id)],
    )


def take_rejection(run: Run, work: Work) -> None:
    """A diff that a person sent back gets a new attempt, with their reason."""
    known = run.holds.ledger.read().sign_offs.get(work.task_id)
    if known and known.state == "rejected":
        reason = "It passed the checks, but the person who must sign it off sent it back."
        work.feedback, work.progress = (
            Feedback(gate="sign-off", reason=reason, detail=known.reason),
            Progress(),
        )
        run.reworks.count(work.task_id)
        run.target.store.write(work)
        with run.holds.ledger.editing() as state:
            state.sign_offs[work.task_id] = SignOff(patch="", path="", state="reworked")


def close_sign_off(run: Run, task_id: str) -> None:
    if task_id in run.holds.ledger.read().sign_offs:
        with run.holds.ledger.editing() as state:
            state.sign_offs.pop(task_id, None)
