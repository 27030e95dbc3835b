"""`ralphterm workspace ...`."""

import asyncio
from typing import Annotated

import typer

from ralphterm.cli import completion, options
from ralphterm.cli.boundary import report
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import parse_duration
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.features.workspaces import clean_up, create_workspace
from ralphterm.process.leftovers import new_token
from ralphterm.workspace.named.listing import select
from ralphterm.workspace.named.workspace import Workspace


def create(
    workspace_id: Annotated[
        str, typer.Argument(metavar="ID", help="Its name, and that of its branch ralphterm/ID.")
    ],
    sandbox: options.Sandbox = None,
) -> None:
    """Create a workspace from HEAD and prepare it, or keep the one that is there."""
    invocation = Invocation.current()
    screen = invocation.screen()
    token = new_token()
    caller = invocation.open_checkout(token)
    workspace = Workspace.for_user(caller, workspace_id)
    existed = workspace.exists
    settings = load_settings({"sandbox": sandbox}, invocation.env, caller.root)
    asyncio.run(create_workspace(workspace, settings, token, invocation.env, screen.notice))
    state = "already exists" if existed else "is ready"
    screen.say(f"Workspace {workspace.id} {state}, on {workspace.branch} at {workspace.link}")


def cleanup(
    workspace_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="The workspace to remove.", autocompletion=completion.workspace_ids
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Remove uncommitted work too, after saving it as a restore point.")
    ] = False,
    merged: Annotated[
        bool, typer.Option("--merged", help="Only workspaces whose commits are all in HEAD.")
    ] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="D", help="Only workspaces that no run has used for this long.")
    ] = None,
    dry_run: options.DryRun = None,
) -> int:
    """Remove workspaces. A branch is deleted only if it is merged."""
    age = None if older_than is None else parse_duration("--older-than", older_than)
    invocation = Invocation.current()
    caller = invocation.open_checkout()
    screen = invocation.screen()
    settings = load_settings({"dry_run": dry_run}, invocation.env, caller.root)
    chosen = select(caller, workspace_id, merged, age)
    if not chosen:
        screen.say("No workspace matches, so nothing was removed.")
    code = 0
    for name in chosen:
        try:
            screen.say("\n".join(clean_up(caller, name, force, settings.dry_run, screen.notice)))
        except Refusal as refusal:
            code = report(refusal)
    return code
