"""Has Typer set up only what was typed. It builds a validator for each option of each command it is given."""

from copy import copy
from typing import Any

import typer
from typer.core import TyperCommand


class SparingCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, every = self.make_parser(ctx).parse_args(list(args))[0], self.params
        if "help" not in given:
            # One that is left out gets its default.
            self.params = [param for param in every if param.name in given or param.required]
        try:
            return super().parse_args(ctx, args)
        finally:
            self.params = every


def narrowed(group: typer.Typer, word: str) -> typer.Typer:
    """The group with only the command of this name, if it has one."""
    for command in map(copy, group.registered_commands):
        if word == (command.name or getattr(command.callback, "__name__", None)):
            group, command.cls = copy(group), SparingCommand
            group.registered_commands, group.registered_groups = [command], []
    return group
