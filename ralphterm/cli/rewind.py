"""`ralphterm rewind`."""

from typing import Annotated, Literal

import typer

from ralphterm.cli import completion, options


def rewind(
    point: Annotated[
        str | None,
        typer.Argument(metavar="[POINT]", help="A restore point's id, the start of one, or its ref."),
    ] = None,
    only: Annotated[
        Literal["code", "context"] | None,
        typer.Option(
            metavar="code|context", help="Restore just files, ticks and commits, or just what prompts carry."
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace your overlapping edits, after saving them as a restore point."),
    ] = False,
    workspace_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="In this workspace.", autocompletion=completion.workspace_ids_to_run_in
        ),
    ] = None,
    json: options.Json = None,
) -> None:
    """List the restore points, or go back to one."""
    from ralphterm.cli.rewinding import Rewinding

    rewinding = Rewinding({"json": json, "workspace_id": workspace_id})
    if point is not None:
        rewinding.go_to(point, only, force)
    elif choice := rewinding.offer(only, force):
        rewinding.go_to(*choice, force)
