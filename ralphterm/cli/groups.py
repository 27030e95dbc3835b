"""Commands that are imported when they are called, and groups that take short forms such as `goal "TEXT"`."""

import re
import shlex
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from importlib import import_module
from typing import Any, ClassVar

import typer
from typer.core import TyperCommand, TyperGroup

from ralphterm.errors import Refusal
from ralphterm.text import one_line

# Loosely, so that `10` and `10min` are refused as durations and not taken for a prompt.
_INTERVAL = re.compile(r"\.?\d[\w.]*", re.ASCII)


class Command(TyperCommand):
    """A command's name and its line in `--help`. Its module is imported when it is called."""

    def __init__(self, name: str, function: str, summary: str) -> None:
        """`function` is a module of this package and a function in it, as in "plan.new"."""
        super().__init__(name, short_help=summary)
        self._function = function

    def load(self) -> Any:
        """Return the command with its arguments and options, which Typer reads from the function."""
        module, function = self._function.split(".")
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(self.name)(getattr(import_module(f"ralphterm.cli.{module}"), function))
        return typer.main.get_command(app)

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        return self.load().make_context(*arguments, **options)


class Group(TyperGroup):
    """Commands under one name. Some may have a second name."""

    aliases: ClassVar[dict[str, str]] = {}
    # A sentence for the group's `--help`, below its summary.
    hint: ClassVar[str] = ""

    def __init__(self, name: str, summary: str, *commands: "Command | Group") -> None:
        super().__init__(
            name=name,
            commands=commands,
            help=f"{summary}\n\n{self.hint}".strip(),
            short_help=summary,
            no_args_is_help=True,
            rich_markup_mode=None,
        )

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return super().get_command(ctx, self.aliases.get(cmd_name, cmd_name))


class PlanGroup(Group):
    """The `plan` commands."""

    aliases: ClassVar = {"open": "review"}


class _StartGroup(Group):
    """A group whose command `start` may be left out before a text of several words.

    A single word may be a mistyped command, which must not start agents.
    """

    # What `start` takes, for a message.
    noun: ClassVar[str]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_plain = not args or args[0] in ctx.help_option_names or self.get_command(ctx, args[0])
        if not (is_plain or ctx.resilient_parsing) and (places := list(self._argument_places(args))):
            args = ["start", *self._start_arguments(args, places)]
        return super().parse_args(ctx, args)

    def _start_arguments(self, args: list[str], places: list[int]) -> list[str]:
        """Return the words for `start`. `places` has the indexes of those that are no options."""
        if not _has_several_words(args[places[0]]):
            raise self._not_a_command([args[place] for place in places])
        return args

    def _argument_places(self, args: list[str]) -> Iterator[int]:
        """Yield the index of each word that is neither an option of `start` nor an option's value."""
        start = self.commands["start"]
        assert isinstance(start, Command)
        options = (each for each in start.load().params if not getattr(each, "is_flag", True))
        take_a_value = {name for option in options for name in option.opts}
        words = enumerate(args)
        for place, word in words:
            if word == "--":
                yield from (later for later, _ in words)
            elif word in take_a_value:
                next(words, None)
            elif not word.startswith("-"):
                yield place

    def _not_a_command(self, words: list[str]) -> Refusal:
        word, group = one_line(words[0], 60), f"ralphterm {self.name}"
        text = shlex.quote(one_line(" ".join(words)))
        advice = f"If it is the {self.noun}, run `{group} start {text}`."
        if not word:
            return Refusal(f"The {self.noun} is empty.", f"See `{group} --help`.")
        if word in self._names:
            return Refusal(f"The command `{word}` must come first.", f"Type `{group} {word}`. {advice}")
        close = get_close_matches(word.lower(), self._names, n=1)
        hint = f"Did you mean `{group} {close[0]}`?" if close else f"See `{group} --help`."
        return Refusal(f"`{group}` has no command `{word}`.", f"{hint} {advice}")

    @property
    def _names(self) -> list[str]:
        return [*self.commands, *self.aliases]


class GoalGroup(_StartGroup):
    """The `goal` commands, which also take a condition alone."""

    aliases: ClassVar = {"stop": "pause", "continue": "resume"}
    noun = "condition"
    hint = '`goal "CONDITION"` is short for `goal start "CONDITION"`.'


class LoopGroup(_StartGroup):
    """A group that also reads a leading duration as `--every`."""

    aliases: ClassVar = {"stop": "cancel"}
    noun = "prompt"
    hint = '`loop 10m "PROMPT"` is short for `loop start "PROMPT" --every 10m`.'

    def _start_arguments(self, args: list[str], places: list[int]) -> list[str]:
        first, *later = places
        if not _INTERVAL.fullmatch(args[first]):
            return super()._start_arguments(args, places)
        if later and args[later[0]] in self._names:
            raise self._not_a_command([args[place] for place in later])
        if any(word.partition("=")[0] == "--every" for word in args):
            raise Refusal(f"The interval is given twice: as {args[first]} and with --every.", "Give one.")
        return ["--every", args[first], *args[:first], *args[first + 1 :]]


def _has_several_words(text: str) -> bool:
    # Chinese and Japanese are written without spaces.
    return len(text.split()) > 1 or any(unicodedata.east_asian_width(each) == "W" for each in text)
