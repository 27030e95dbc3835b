"""Asks the person at the terminal what a held run waits for."""

from pathlib import Path

from ralphterm.cli.planning import Planning
from ralphterm.engine.planning.desk import Desk
from ralphterm.engine.planning.task_answers import approve_tasks, reject_task, waiting_diff
from ralphterm.errors import Held
from ralphterm.ui.asking import choose, read_line, show_patch


def answer(planning: Planning, plan: str, held: Held) -> bool:
    """Whether anything was answered, so that the run can go on."""
    desk, answered = planning.desk(plan), False
    for kind, task_id in held.asks:
        if kind == "plan":
            answered |= planning.review(desk, held.cause) != "cancelled"
        elif kind == "checkpoint":
            answered |= _checkpoint(planning, desk, task_id)
        else:
            answered |= _sign_off(planning, desk, task_id)
    return answered


def _checkpoint(planning: Planning, desk: Desk, task_id: str) -> bool:
    for task in desk.parsed().tasks:
        if task.id == task_id:
            planning.screen.say(f"\n{task.text}\n")
    if choose(f"Task {task_id} is a checkpoint. Go ahead?", "yes", "no") != "yes":
        return False
    approve_tasks(desk, [task_id])
    return True


def _sign_off(planning: Planning, desk: Desk, task_id: str) -> bool:
    if not (waiting := waiting_diff(desk, desk.ledger.read(), task_id)) or waiting.state != "waiting":
        # It was answered from another terminal meanwhile.
        return True
    show_patch(planning.screen, Path(waiting.path))
    choice = choose(f"Task {task_id} has passed its gates. Commit this diff?", "approve", "reject", "later")
    if choice == "approve":
        approve_tasks(desk, [task_id])
    elif choice == "reject" and (reason := read_line("What should the implementer change? ")):
        reject_task(desk, task_id, reason)
    else:
        return False
    return True
