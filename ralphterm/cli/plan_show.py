"""`ralphterm plan list` and `ralphterm plan show`."""

from contextlib import suppress
from typing import Any

from ralphterm.cli import options
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import with_agent_options
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.features.plan_review.listing import list_plans
from ralphterm.files import root_above, shown
from ralphterm.git.checkout import Checkout
from ralphterm.plan.load import find_plan
from ralphterm.plan.parse import read_plan
from ralphterm.state.left_steps import with_left_steps
from ralphterm.ui.plans import plan_json, plan_lines, show_plans
from ralphterm.ui.questions import has_person


@with_agent_options
def list_(flags: dict[str, Any], json: options.Json = None) -> int:
    """List the plans with their status. In a terminal, browse them and open one."""
    flags |= {"json": json}
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    settings = load_settings(flags, invocation.env, caller.root)
    plans = list_plans(caller, settings)
    if not plans or not has_person(settings):
        show_plans(plans, invocation.screen(settings.as_json))
        return 0
    # The browser is a full-screen program, from which a plan can be revised and run.
    from ralphterm.cli.plan import browse_and_review  # noqa: PLC0415

    return browse_and_review(invocation, flags, plans)


def show(plan: options.Plan, tasks_by: options.TasksBy = None, json: options.Json = None) -> None:
    """Show how a plan is read: tasks, state, dependencies, validation and criteria."""
    invocation = Invocation.current()
    cwd = invocation.cwd
    root = root_above(cwd)
    settings = load_settings({"tasks_by": tasks_by, "json": json}, invocation.env, root)
    path = find_plan(plan, cwd, root)
    parsed = read_plan(path, settings.tasks_by, shown(path, cwd))
    # A plan can be shown outside a repository too.
    with suppress(Refusal):
        checkout = Checkout.around(path.parent, invocation.env)
        parsed = with_left_steps(parsed, shown(path.resolve(), checkout.root), checkout)
    screen = invocation.screen(settings.as_json)
    if screen.as_json:
        screen.document(plan_json(parsed))
    else:
        screen.styled(plan_lines(parsed, shown(path, cwd)))
