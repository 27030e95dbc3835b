"""`ralphterm state ...`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ralphterm.cli.invocation import Invocation
from ralphterm.features.transfer.export import export_state
from ralphterm.features.transfer.importing import import_state
from ralphterm.text import counted

File = Annotated[str, typer.Argument(metavar="FILE", help="The state file.", show_default=False)]


def export(file: File) -> None:
    """Write unpushed commits, unfinished work, holds and records to one file."""
    invocation = Invocation.current()
    screen = invocation.screen()
    path = Path(os.path.realpath(invocation.cwd / file))
    manifest = export_state(invocation.open_checkout(), path, invocation.env, screen.notice)
    tasks = counted(sum(len(checkout.works) for checkout in manifest.checkouts), "unfinished task")
    screen.say(f"Exported {counted(len(manifest.runs), 'run')} and {tasks} to {file}.")


def import_(file: File) -> None:
    """Import an exported file, so that the same `run` command continues here."""
    invocation = Invocation.current()
    screen = invocation.screen()
    runs = import_state(invocation.open_checkout(), invocation.cwd / file, screen.notice)
    screen.say(
        f"Imported {counted(runs, 'run')} from {file}." if runs else f"{file} has no run that is new here."
    )
