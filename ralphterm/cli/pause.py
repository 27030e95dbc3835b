"""`ralphterm pause`."""

import os
from typing import Annotated

import typer

from ralphterm.cli import completion
from ralphterm.errors import Refusal
from ralphterm.words import spoken


def pause(
    workspace_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Only the run in this workspace.",
            autocompletion=completion.workspace_ids_to_run_in,
        ),
    ] = None,
) -> None:
    """Hold the repository's runs once their current attempts have ended."""
    from ralphterm.cli.place import callers_checkout
    from ralphterm.engine.signals import ask_to_pause
    from ralphterm.records.checkouts import checkout_states
    from ralphterm.ui.screen import Screen

    paused = [
        state.mark
        for state in checkout_states(callers_checkout())
        if state.mark
        and state.is_running
        and workspace_id in (None, state.mark.workspace_id)
        and ask_to_pause(state.store, state.mark)
    ]
    if not paused:
        raise Refusal("No run is going on there, so there is nothing to pause.", "See `ralphterm status`.")
    for mark in paused:
        Screen(os.environ, as_json=False).say(
            f"Run {mark.run_id} of {spoken(mark.plan)} will hold after its current attempt."
        )
