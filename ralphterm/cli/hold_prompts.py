"""Asks the user at the terminal for the approvals that a held run waits for."""

import signal
from pathlib import Path

from ralphterm.cli.invocation import Invocation
from ralphterm.cli.plan_session import PlanSession
from ralphterm.errors import Held, HoldReason, Interrupted
from ralphterm.features.plan_review.answers import answer_diff, approve_tasks, waiting_diff
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.model import GOAL, is_label
from ralphterm.plan.compare import fingerprint
from ralphterm.reports.hold_text import describe
from ralphterm.run.approvals import PendingApprovals
from ralphterm.run.request import RunRequest
from ralphterm.state.goals import GoalStore
from ralphterm.ui.plans import show_patch
from ralphterm.ui.questions import choose, read_line

_QUESTIONS = {
    "blind-tests": "Go on with these commands, although they pass on broken code?",
    "ignored-failure": "Go on with these commands, although they pass on broken code?",
    "maybe-moved": "Run this as a new plan, which was not moved from there?",
}


def ask_about_hold(invocation: Invocation, request: RunRequest, held: Held) -> bool:
    """Ask about each reason for a hold. Return whether any was answered, so that the run can continue."""
    session = PlanSession(invocation, request.flags)
    if request.plan != GOAL:
        return _ask(session, request, held)
    goal_store = GoalStore(session.approvals(GOAL).caller)
    previous_handler = signal.signal(signal.SIGTERM, _terminated)
    try:
        return _ask(session, request, held)
    except Interrupted:
        # `goal pause` in another terminal counts as the answer "later".
        if (goal := goal_store.read().current) and goal.is_told_to_pause:
            print()
            return False
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _terminated(*_: object) -> None:
    raise Interrupted(143)


def _ask(session: PlanSession, request: RunRequest, held: Held) -> bool:
    answered = False
    for reason in held.reasons:
        if not reason.ask:
            continue
        kind, task_id = reason.ask
        if reason.why in _QUESTIONS:
            answered |= _confirm_plan(session, request.plan, reason)
        elif kind == "plan":
            answered |= session.open_reader(session.plan_review(request.plan), held.cause) != "cancelled"
        elif kind == "checkpoint":
            answered |= _confirm_checkpoint(session, session.plan_review(request.plan), task_id)
        elif is_label(request.plan):
            answered |= _sign_off(session, session.approvals(request.plan), task_id)
        else:
            answered |= _sign_off(session, session.plan_review(request.plan), task_id)
    return answered


def _confirm_plan(session: PlanSession, plan: str, reason: HoldReason) -> bool:
    """Ask about a hold that reading the plan would not explain."""
    session.screen.say("\n".join(describe(reason)), "warning")
    if choose(_QUESTIONS[reason.why], "yes", "no") != "yes":
        return False
    session.plan_review(plan).approve(comments="notes")
    return True


def _confirm_checkpoint(session: PlanSession, plan_review: PlanReview, task_id: str) -> bool:
    for task in plan_review.parsed().tasks:
        if task.id == task_id:
            if fingerprint(task.text) in plan_review.plan_store.read().released:
                return True
            session.screen.say(f"\n{task.text}\n")
    if choose(f"Task {task_id} is a checkpoint. Go ahead?", "yes", "no") != "yes":
        return False
    approve_tasks(plan_review, [task_id])
    return True


def _sign_off(session: PlanSession, approvals: PendingApprovals, task_id: str) -> bool:
    # Another terminal can answer, and run the task again, at any time.
    while (
        waiting := waiting_diff(approvals, approvals.plan_store.read(), task_id)
    ) and waiting.state == "waiting":
        show_patch(session.screen, Path(waiting.path))
        question = f"Task {task_id} has passed its gates. Commit this diff?"
        choice = choose(question, "approve", "reject", "later", yes="approve")
        reason = read_line("What should the implementer change? ") if choice == "reject" else None
        if choice != "approve" and not reason:
            return False
        if answer_diff(approvals, task_id, reason, shown=waiting):
            break
        session.screen.say(
            "That diff was answered or replaced meanwhile, so your answer does not count.", "warning"
        )
    return True
