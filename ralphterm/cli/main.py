"""The entry point. Commands import what they need when they run, so that each starts quickly."""

import gc
import sys
from typing import Annotated

import typer

from ralphterm import __version__
from ralphterm.cli import pause, plan, run, watch, workspace
from ralphterm.cli.boundary import exit_code_of

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(run.run)
app.command()(watch.status)
app.command()(watch.logs)
app.command()(pause.pause)
app.add_typer(workspace.app, name="workspace")
app.add_typer(plan.app, name="plan")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ralphterm {__version__}")
        raise typer.Exit


@app.callback()
def ralphterm(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run a Markdown plan through coding agents, and commit only what was validated and reviewed."""


def main() -> None:
    # Start-up makes many objects and little garbage, and the collector would go over them again and again.
    gc.set_threshold(100_000)
    code = exit_code_of(lambda: app(prog_name="ralphterm", standalone_mode=False))
    gc.freeze()
    sys.exit(code)
