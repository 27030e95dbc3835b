"""`ralphterm plan ...`."""

import os
from pathlib import Path

import typer

from ralphterm.cli import options

app = typer.Typer(no_args_is_help=True, help="Look at plans.", rich_markup_mode=None)


@app.command()
def show(plan: options.Plan, tasks_by: options.TasksBy = None, json: options.Json = None) -> None:
    """Show how a plan is read: tasks, state, dependencies, validation and criteria."""
    from ralphterm.config.load import load_settings
    from ralphterm.files import shown
    from ralphterm.plan.load import find_plan, read_plan
    from ralphterm.ui.plan_view import plan_json, plan_lines
    from ralphterm.ui.screen import Screen

    cwd = Path.cwd()
    root = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)
    settings = load_settings({"tasks_by": tasks_by, "json": json}, os.environ, root)
    path = find_plan(plan, cwd, root)
    read = read_plan(path, settings.tasks_by, shown(path, cwd))
    screen = Screen(os.environ, settings.as_json)
    if screen.as_json:
        screen.document(plan_json(read))
    else:
        screen.styled(plan_lines(read, shown(path, cwd)))
