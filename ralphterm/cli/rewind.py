"""`ralphterm rewind`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import typer

from ralphterm.cli import completion, options
from ralphterm.cli.invocation import Invocation
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.features.rewind.outcome import preview, result_of
from ralphterm.features.rewind.points import PointIndex
from ralphterm.features.rewind.rewind import (
    Rewind,
    RewindPart,
    open_read_only,
    open_to_rewind,
    recover_unless_running,
    workspace_named,
)
from ralphterm.process.leftovers import new_token
from ralphterm.ui.questions import has_person
from ralphterm.ui.rewind import show_outcome, show_points
from ralphterm.workspace.known_secrets import find_secrets


def rewind(
    point: Annotated[
        str | None,
        typer.Argument(metavar="[POINT]", help="A restore point's id, a prefix of it, or its ref."),
    ] = None,
    only: Annotated[
        Literal["code", "context"] | None,
        typer.Option(
            metavar="code|context",
            help="Restore only the files, ticks and commits (code), or only what later prompts are told.",
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace your overlapping edits, after saving them as a restore point."),
    ] = False,
    workspace_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Rewind this workspace.", autocompletion=completion.workspace_ids_to_run_in
        ),
    ] = None,
    json: options.Json = None,
) -> None:
    """List the restore points, or go back to one."""
    command = RewindCommand(Invocation.current(), {"json": json, "workspace_id": workspace_id})
    if point is not None:
        command.go_to(point, only, force)
    elif choice := command.list_or_choose(only, force):
        command.go_to(*choice, force)


class RewindCommand:
    """Lists and restores the points of one checkout or workspace."""

    def __init__(self, invocation: Invocation, flags: dict[str, Any]) -> None:
        self._invocation = invocation
        self._token = new_token()
        self._caller = invocation.open_checkout(self._token)
        self._settings = load_settings(flags, invocation.env, self._caller.root)
        self._workspace = workspace_named(self._caller, self._settings.workspace_id)
        self._screen = invocation.screen(self._settings.as_json)
        self._workspace_flag = f" --workspace-id {self._workspace.id}" if self._workspace else ""

    def list_or_choose(self, only: RewindPart | None, force: bool) -> tuple[str, RewindPart | None] | None:
        """List the points. In a terminal, let the user choose one, and return the choice."""
        where = self._caller, self._workspace, self._screen.notice
        can_choose = has_person(self._settings) and recover_unless_running(*where)
        if (only or force) and not can_choose:
            raise Refusal(
                f"{'--only' if only else '--force'} needs a POINT.", "`ralphterm rewind` lists them."
            )
        with ExitStack() as stack:
            target = open_read_only(stack, *where)
            point_index = PointIndex(target)
            secrets = find_secrets(self._caller, self._invocation.env)
            points = [replace(point, title=secrets.redact(point.title)) for point in point_index.listed()]
            if not (points and can_choose):
                others = set() if self._workspace else point_index.workspaces_with_points
                show_points(points, others, self._workspace_flag, self._screen)
                return None
            from ralphterm.ui.rewind_picker import Picker  # noqa: PLC0415

            return Picker(points, partial(preview, target, point_index, secrets), only).run()

    def go_to(self, point: str, only: RewindPart | None, force: bool) -> None:
        if self._settings.dry_run:
            raise Refusal(
                "`dry_run` is set, and a rewind has no dry run.", "Unset it, or look with `ralphterm rewind`."
            )
        with ExitStack() as stack:
            target = open_to_rewind(stack, self._caller, self._workspace, self._screen.notice)
            point_index = PointIndex(target)
            rewind = Rewind(target, point_index, point_index.choose(point), only)
            if not force:
                rewind.require_no_overlap()
            undo_point = rewind.execute(self._token)
            show_outcome(
                result_of(target, rewind, undo_point, self._invocation.cwd),
                self._workspace_flag,
                self._screen,
            )
