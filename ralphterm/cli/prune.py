"""`ralphterm prune`."""

import time
from typing import Annotated

import typer

from ralphterm.cli import options
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import parse_duration
from ralphterm.config import load_settings
from ralphterm.features.prune import prune_points, prune_records
from ralphterm.state.gone_plans import drop_holds_of_gone_plans
from ralphterm.ui.maintenance import show_pruned
from ralphterm.workspace.copies.saved_files import prune_ignored_files


def prune(
    older_than: Annotated[
        str,
        typer.Option(metavar="D", help="Remove what is older than this, such as 30d.", show_default=False),
    ],
    points: Annotated[
        bool,
        typer.Option(
            "--points",
            help="Also remove restore points and saved ignored files, even if no other copy exists.",
        ),
    ] = False,
    dry_run: options.DryRun = None,
    json: options.Json = None,
) -> None:
    """Remove the records of old runs and planner calls."""
    before = time.time() - parse_duration("--older-than", older_than)
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    settings = load_settings({"dry_run": dry_run, "json": json}, invocation.env, caller.root)
    holds = drop_holds_of_gone_plans(caller, settings.dry_run)
    folders = prune_records(caller, before, settings.dry_run)
    old_points = prune_points(caller, before, settings.dry_run) if points else []
    ignored = prune_ignored_files(caller, before, settings.dry_run) if points else []
    screen = invocation.screen(settings.as_json)
    show_pruned(folders, old_points, ignored, holds, settings.dry_run, screen)
