"""The commands that show what is going on: `status`, `goal status`, `loop list` and `workspace list`."""

from ralphterm.cli import options
from ralphterm.cli.invocation import Invocation
from ralphterm.config import load_settings
from ralphterm.features.status import read_overview
from ralphterm.state.goals import GoalStore
from ralphterm.state.loops import LoopStore
from ralphterm.ui.goals_and_loops import show_goal, show_loops
from ralphterm.ui.status import show_status, show_workspaces
from ralphterm.workspace.named.listing import list_workspaces


def status(json: options.Json = None) -> None:
    """Show the repository's runs and what waits for you, or else how the last run ended."""
    invocation = Invocation.current()
    overview = read_overview(invocation.open_checkout(), invocation.cwd)
    show_status(overview, invocation.screen_for_showing(json))


def goal_status(json: options.Json = None) -> None:
    """Show the current goal, or else the last one that was achieved."""
    invocation = Invocation.current()
    show_goal(GoalStore(invocation.open_checkout()).latest(), invocation.screen_for_showing(json))


def loop_list(json: options.Json = None) -> None:
    """Show the repository's loops, and whether each is alive."""
    invocation = Invocation.current()
    show_loops(LoopStore(invocation.open_checkout()), invocation.screen_for_showing(json))


def workspace_list(json: options.Json = None) -> None:
    """List the workspaces of this checkout."""
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    settings = load_settings({"json": json}, invocation.env, caller.root)
    show_workspaces(list_workspaces(caller), invocation.screen(settings.as_json))
