"""`goal status`, for programs and for people."""

from ralphterm.records.goals import Goal, effort
from ralphterm.text import one_line
from ralphterm.ui.screen import Screen

_SHOWN = {"condition", "check", "state", "reason", "turns", "started_at", "usage", "run_id"}


def goal_json(goal: Goal) -> dict[str, object]:
    return goal.model_dump(include=_SHOWN) | {
        "elapsed_s": round(goal.elapsed_s, 3),
        "max_turns": goal.last_turn,
        "missing": goal.missing[-1] if goal.missing and goal.state != "achieved" else None,
        "workspace_id": goal.flags.get("workspace_id"),
    }


def show_goal(goal: Goal | None, screen: Screen) -> None:
    if screen.as_json:
        screen.document(goal_json(goal) if goal else {"condition": None, "state": None})
        return
    if not goal:
        screen.say("There is no goal. `ralphterm goal start CONDITION` sets one.")
        return
    tone = {"active": "heading", "paused": "warning", "achieved": "good"}[goal.state]
    screen.say(f"Goal {goal.state}: {one_line(goal.condition, 4000)}", tone)
    is_open = goal.state != "achieved"
    details = (
        f"Elapsed: {effort(goal)}",
        f"It holds after turn {goal.last_turn}." * (is_open and goal.turns < goal.last_turn),
        goal.check and f"Check: {goal.check}",
        goal.missing[-1] if goal.missing and is_open else None,
        goal.reason,
        "To continue: ralphterm goal resume" * (goal.state == "paused"),
    )
    for detail in filter(None, details):
        screen.say(f"  {one_line(detail, 600)}")
