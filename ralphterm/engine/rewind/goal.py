"""The goal after a rewind. That it was met goes with the code, and what was found missing is context."""

from ralphterm.engine.rewind.catalogue import Point
from ralphterm.records.goals import Goal, Goals, findings_in
from ralphterm.records.trail import Trail
from ralphterm.records.work import Work
from ralphterm.words import GOAL


def with_verdict_of(point: Point, points: list[Point], trail: Trail, store: str, goals: Goals) -> Goals:
    """`store` is the key of the rewound checkout. A goal that was worked on in another is left alone."""

    def was_met_then(goal: Goal) -> bool:
        return goal.store != store or trail.was_in_effect(int(goal.counted_at * 1e6), point.at)

    known = [goals.achieved, *(_before_rewind(each).achieved for each in points if not each.is_routine)]
    met = max(filter(was_met_then, filter(None, known)), key=lambda goal: goal.counted_at, default=None)
    current = goals.current
    if not current and goals.achieved and not was_met_then(goals.achieved):
        current = goals.achieved.model_copy(update={"state": "paused", "reason": "Its work was rewound."})
    if current and met and _is_same(current, met) and current.store == store:
        current = None
    return Goals(current=current, achieved=met)


def with_findings_of(point: Point, works: list[Work], store: str, goals: Goals) -> Goals:
    """`works` have the context of the point."""
    if not (goal := goals.current) or goal.store != store:
        return goals
    if (then := _before_rewind(point).current) and _is_same(goal, then):
        missing = then.missing
    elif work := next((work for work in works if work.plan == GOAL), None):
        missing = findings_in(work.history) if work.text == goal.condition else []
    else:
        return goals
    if goal.model_copy(update={"missing": missing}).history == goal.history:
        return goals
    return Goals(current=goal.model_copy(update={"missing": missing}), achieved=goals.achieved)


def _before_rewind(point: Point) -> Goals:
    return Goals.model_validate(point.facts.rewound.goals if point.facts.rewound else {})


def _is_same(one: Goal, other: Goal) -> bool:
    return one.started_at == other.started_at
