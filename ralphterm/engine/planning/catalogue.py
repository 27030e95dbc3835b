"""All plans of a repository, with where each stands."""

from contextlib import suppress
from typing import NamedTuple

from ralphterm.config.settings import Settings
from ralphterm.engine.planning.desk import Desk, Status
from ralphterm.engine.workspaces.listing import named_workspaces
from ralphterm.errors import Refusal
from ralphterm.plan.wording import lines_of
from ralphterm.records.plan_ledger import plan_paths
from ralphterm.vcs.checkout import Checkout


class PlanInfo(NamedTuple):
    path: str
    title: str
    status: Status
    comments: int
    done: int
    tasks: int
    modified: float
    # Why it cannot be run, if it cannot.
    problem: str | None
    # For each workspace that has any, the tasks that are done there and open here.
    done_in_workspaces: dict[str, int]


def list_plans(caller: Checkout, settings: Settings) -> list[PlanInfo]:
    found = []
    workspaces = named_workspaces(caller)
    for path in plan_paths(caller):
        info = PlanInfo(
            caller.inside(path) or str(path), path.stem, "pending", 0, 0, 0, path.stat().st_mtime, None, {}
        )
        try:
            desk = Desk(caller, path, settings)
            with suppress(StopIteration):
                info = info._replace(
                    title=next(line[2:].strip() for line in lines_of(desk.text) if line.startswith("# "))
                )
            info = info._replace(status=desk.status, comments=len(desk.ledger.read().comments))
            plan = desk.parsed()
            info = info._replace(done=sum(not task.pending for task in plan.tasks), tasks=len(plan.tasks))
            for workspace in (each for each in workspaces if info.path in each.state.carried):
                from ralphterm.engine.workspaces.carried_plan import CarriedPlan

                if ahead := CarriedPlan(workspace, info.path, plan, settings.tasks_by).tasks_ahead():
                    info.done_in_workspaces[workspace.id] = ahead
        except Refusal as refusal:
            info = info._replace(problem=refusal.cause)
        found.append(info)
    return found
