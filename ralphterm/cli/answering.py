"""Asks the person at the terminal what a held run waits for."""

import signal
from pathlib import Path

from ralphterm.cli.planning import Planning
from ralphterm.engine.planning.desk import Desk
from ralphterm.engine.planning.docket import Docket
from ralphterm.engine.planning.task_answers import answer_diff, approve_tasks, waiting_diff
from ralphterm.engine.runs.order import Order
from ralphterm.errors import Held, Interrupted
from ralphterm.plan.wording import fingerprint
from ralphterm.records.goals import GoalLedger
from ralphterm.ui.asking import choose, read_line
from ralphterm.ui.patch_view import show_patch
from ralphterm.words import GOAL, is_label


def answer(order: Order, held: Held) -> bool:
    """Whether anything was answered, so that the run can go on."""
    planning = Planning(order.flags)
    if order.plan != GOAL:
        return _ask(planning, order, held)
    ledger = GoalLedger(planning.docket(GOAL).caller)
    earlier = signal.signal(signal.SIGTERM, _terminated)
    try:
        return _ask(planning, order, held)
    except Interrupted:
        # `goal pause` says the same as "later".
        if (goal := ledger.read().current) and goal.is_told_to_pause:
            print()
            return False
        raise
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _terminated(*_: object) -> None:
    raise Interrupted(143)


def _ask(planning: Planning, order: Order, held: Held) -> bool:
    answered = False
    for kind, task_id in held.asks:
        if kind == "plan":
            answered |= planning.review(planning.desk(order.plan), held.cause) != "cancelled"
        elif kind == "checkpoint":
            answered |= _checkpoint(planning, planning.desk(order.plan), task_id)
        else:
            docket = planning.docket(order.plan) if is_label(order.plan) else planning.desk(order.plan)
            answered |= _sign_off(planning, docket, task_id)
    return answered


def _checkpoint(planning: Planning, desk: Desk, task_id: str) -> bool:
    for task in desk.parsed().tasks:
        if task.id == task_id:
            if fingerprint(task.text) in desk.ledger.read().released:
                return True
            planning.screen.say(f"\n{task.text}\n")
    if choose(f"Task {task_id} is a checkpoint. Go ahead?", "yes", "no") != "yes":
        return False
    approve_tasks(desk, [task_id])
    return True


def _sign_off(planning: Planning, docket: Docket, task_id: str) -> bool:
    # Another terminal can answer, and run the task again, at any time.
    while (waiting := waiting_diff(docket, docket.ledger.read(), task_id)) and waiting.state == "waiting":
        show_patch(planning.screen, Path(waiting.path))
        question = f"Task {task_id} has passed its gates. Commit this diff?"
        choice = choose(question, "approve", "reject", "later", yes="approve")
        reason = read_line("What should the implementer change? ") if choice == "reject" else None
        if choice != "approve" and not reason:
            return False
        if answer_diff(docket, task_id, reason, shown=waiting):
            break
        planning.screen.say(
            "That diff was answered or replaced meanwhile, so your answer does not count.", "warning"
        )
    return True
