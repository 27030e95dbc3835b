"""`ralphterm goal ...`: working until a condition holds."""

from typing import Annotated, Any

import typer

from ralphterm.cli import options
from ralphterm.cli.execute import run_workflow
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import with_agent_options
from ralphterm.config import variables_as_flags
from ralphterm.features.goal import control
from ralphterm.features.pull_request.start import goal_workflow
from ralphterm.git.checkout import Checkout
from ralphterm.model import GOAL
from ralphterm.run.request import RunRequest
from ralphterm.secrets import Secrets
from ralphterm.state.goals import Goal, GoalStore
from ralphterm.state.launch import override_options
from ralphterm.text import one_line
from ralphterm.ui.goals_and_loops import goal_json
from ralphterm.workspace.known_secrets import find_secrets


@with_agent_options
def start(
    flags: dict[str, Any],
    condition: Annotated[str, typer.Argument(metavar="CONDITION", help="What must be true in the end.")],
    check: Annotated[
        str | None, typer.Option(metavar="CMD", help="The goal is not met until this exits 0.")
    ] = None,
    max_turns: Annotated[int, typer.Option(metavar="N", min=1, help="Hold after this many turns.")] = 20,
    edits: options.Edits = None,
    no_commit: options.NoCommit = None,
    pr: options.Pr = None,
    note: options.Note = None,
    json: options.Json = None,
) -> int:
    """Set this checkout's goal, in place of any other, and work until the judge finds it met."""
    flags |= {"edits": edits, "no_commit": no_commit, "pr": pr, "note": note, "json": json}
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    goal_store = GoalStore(caller)
    folder = caller.inside(invocation.cwd) or ""
    secrets = find_secrets(caller, invocation.env)
    goal = control.new_goal(condition, check, max_turns, folder, secrets)
    # Another terminal may not have these variables, and must not resume with fewer gates.
    flags = override_options(variables_as_flags(invocation.env), flags)
    request = _request(invocation, caller, goal, flags, secrets)
    if earlier := goal_store.read().current:
        if goal_store.process_lock.is_alive:
            # Checks the settings, since a command that is refused must not stop the earlier goal.
            goal_workflow(request, caller, goal)
            control.pause(goal_store, "A new goal has replaced it.")
        invocation.stderr().say(f"This replaces the goal: {one_line(earlier.condition, 100)}")
    with control.lock_goal(goal_store):
        return _run_goal(invocation, request, goal)


def pause() -> None:
    """Stop the work at once, and keep the goal. `goal stop` does the same."""
    invocation = Invocation.current()
    control.pause(GoalStore(invocation.open_checkout()))
    invocation.screen().say("The goal is paused. Continue it with `ralphterm goal resume`.")


@with_agent_options
def resume(
    flags: dict[str, Any],
    max_turns: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Allow this many more turns.")
    ] = None,
    edits: options.Edits = None,
    note: options.Note = None,
    json: options.Json = None,
) -> int:
    """Continue the goal in this terminal, with its earlier options. `goal continue` does the same."""
    flags |= {"edits": edits, "note": note, "json": json}
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    goal_store = GoalStore(caller)
    with control.lock_goal(goal_store):
        goal = control.goal_to_resume(goal_store, max_turns)
        request = _request(invocation, caller, goal, flags, find_secrets(caller, invocation.env))
        return _run_goal(invocation, request, goal)


def clear() -> None:
    """Stop the work at once, and drop the goal. Its commits and its uncommitted work stay."""
    invocation = Invocation.current()
    screen = invocation.screen()
    if control.clear(invocation.open_checkout()):
        screen.say("The goal is cleared. Any work that it left uncommitted has not passed its gates.")
    else:
        screen.say("There is no goal to clear.")


def _request(
    invocation: Invocation, caller: Checkout, goal: Goal, flags: dict[str, Any], secrets: Secrets
) -> RunRequest:
    flags = control.flags_for(goal, flags, secrets)
    return RunRequest(GOAL, flags, caller.root / goal.folder, invocation.env, "ralphterm goal resume")


def _run_goal(invocation: Invocation, request: RunRequest, goal: Goal) -> int:
    return run_workflow(
        invocation,
        request,
        lambda request, caller: goal_workflow(request, caller, goal),
        more_json=lambda: {"goal": goal_json(goal)},
    )
