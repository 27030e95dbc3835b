"""Starts or resumes the work on a goal in this terminal."""

import os
from pathlib import Path
from typing import Any

from ralphterm.cli.running import conduct
from ralphterm.config.kept import on_top
from ralphterm.config.load import variables_as_flags
from ralphterm.engine.goals import control
from ralphterm.engine.goals.pursuit import Pursuit
from ralphterm.engine.runs.order import Order
from ralphterm.records.goals import Goal, GoalLedger
from ralphterm.secrets import Secrets
from ralphterm.text import one_line
from ralphterm.ui.goal_view import goal_json
from ralphterm.ui.screen import Screen
from ralphterm.vcs.checkout import Checkout
from ralphterm.words import GOAL


def start_goal(
    caller: Checkout, condition: str, check: str | None, max_turns: int, flags: dict[str, Any]
) -> int:
    ledger = GoalLedger(caller)
    goal = control.new_goal(condition, check, max_turns, caller.inside(Path.cwd()) or "", Secrets(os.environ))
    # Another terminal may not have these variables, and must not resume with fewer gates.
    order = _order(caller, goal, on_top(variables_as_flags(os.environ), flags))
    if earlier := ledger.read().current:
        if ledger.presence.is_kept:
            # A command that is going to be refused must not stop the work first.
            Pursuit(order, caller, goal)
            control.pause(ledger, "A new goal has replaced it.")
        Screen(os.environ, as_json=True).say(f"This replaces the goal: {one_line(earlier.condition, 100)}")
    with control.take_charge(ledger):
        return _pursue(order, goal)


def resume_goal(caller: Checkout, max_turns: int | None, flags: dict[str, Any]) -> int:
    ledger = GoalLedger(caller)
    with control.take_charge(ledger):
        goal = control.goal_to_resume(ledger, max_turns)
        return _pursue(_order(caller, goal, flags), goal)


def _order(caller: Checkout, goal: Goal, flags: dict[str, Any]) -> Order:
    flags = control.flags_for(goal, flags, Secrets(os.environ))
    return Order(GOAL, flags, caller.root / goal.folder, dict(os.environ), "ralphterm goal resume")


def _pursue(order: Order, goal: Goal) -> int:
    return conduct(
        order, lambda order, caller: Pursuit(order, caller, goal), lambda: {"goal": goal_json(goal)}
    )
