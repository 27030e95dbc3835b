"""The list of plans."""

from ralphterm.engine.planning.catalogue import PlanInfo
from ralphterm.text import one_line
from ralphterm.ui.screen import Screen
from ralphterm.ui.table import show_table


def show_plans(plans: list[PlanInfo], screen: Screen) -> None:
    if screen.as_json:
        screen.document([plan._asdict() for plan in plans])
    elif not plans:
        screen.say("There is no plan in docs/plans/. `ralphterm plan new REQUEST` drafts one.")
    else:
        rows = [
            (
                plan.status,
                f"{plan.done}/{plan.tasks}"
                + "".join(f", +{done} in {name}" for name, done in plan.done_in_workspaces.items()),
                str(plan.comments),
                one_line(plan.path),
                one_line(plan.problem or plan.title),
            )
            for plan in plans
        ]
        show_table(screen, ("STATUS", "DONE", "COMMENTS", "PLAN", "TITLE"), rows)
