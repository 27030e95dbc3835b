"""A person's answer for one task: a checkpoint may go ahead, or a waiting diff is signed off or sent back."""

from ralphterm.engine.planning.desk import Desk
from ralphterm.engine.planning.holds import fingerprint
from ralphterm.errors import Refusal


def approve_tasks(desk: Desk, task_ids: list[str], note: str | None = None) -> list[str]:
    """All or none. Says what each answer was taken for."""
    tasks, said = {task.id: task for task in desk.parsed().tasks}, []
    with desk.ledger.editing() as state:
        for task_id in task_ids:
            task, sign_off = tasks.get(task_id), state.sign_offs.get(task_id)
            if not task:
                raise Refusal(f"The plan has no task `{task_id}`.", "`ralphterm plan show` lists its tasks.")
            if note:
                state.task_notes.append(f"For task {task_id}: {note}")
            if sign_off and sign_off.state in ("waiting", "approved"):
                sign_off.state = "approved"
                said.append(f"The diff of task {task_id} is signed off.")
            elif task.checkpoint:
                state.released.append(fingerprint(task.text))
                said.append(f"Task {task_id} may go ahead.")
            else:
                raise Refusal(
                    f"Task {task_id} is no checkpoint, and no diff of it waits for sign-off.",
                    "To approve the plan, leave out --task.",
                )
    desk.clear_waiting()
    return said


def reject_task(desk: Desk, task_id: str, reason: str) -> None:
    with desk.ledger.editing() as state:
        sign_off = state.sign_offs.get(task_id)
        if not sign_off or sign_off.state == "reworked":
            raise Refusal(
                f"No diff of task {task_id} waits for sign-off.",
                "To have the plan itself done again, leave out --task.",
            )
        sign_off.state, sign_off.reason = "rejected", reason
    desk.clear_waiting()
