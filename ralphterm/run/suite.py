"""Which commands validate a run's tasks, and what they have given on each tree."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from ralphterm.events import ValidationFound
from ralphterm.model import is_label
from ralphterm.reports.journal import Listener
from ralphterm.run.config import RunConfig
from ralphterm.run.failed_tests import FailedTests, read_failed_tests
from ralphterm.run.validation_guess import (
    command_line,
    guess_in_tree,
    moved_folder,
    running_order,
    without_tool,
)
from ralphterm.state.documents import FoundCommand
from ralphterm.state.task import TaskState
from ralphterm.text import one_line
from ralphterm.workspace.target import Target

# The most of a command's output that a prompt gets.
LONGEST_OUTPUT = 16_000


class Failure(NamedTuple):
    """A command that failed, and how."""

    command: str
    # In words that follow the command.
    how: str
    log: Path
    timed_out: bool = False
    # The program that it could not find, if that is why.
    missing: str | None = None
    # The Python packages that the project declares, and that it could not import.
    missing_packages: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"`{one_line(self.command, 100)}` {self.how}"


class Outcome(NamedTuple):
    """How one run of the commands ended."""

    failure: Failure | None
    log: Path
    duration_s: float
    # Whether an agent or other tests ran meanwhile.
    was_shared: bool
    # The user's ignored files that the copy lacked, because an implementer had rebuilt them.
    rebuilt: frozenset[str]
    # The build commands, if any, and then the validation commands. Empty for a hook.
    commands: tuple[str, ...] = ()


class Validation(NamedTuple):
    """The commands for one task."""

    commands: tuple[str, ...]
    # Those that were found in the project and have not passed yet, so that a failure may not count.
    unproven: Mapping[str, FoundCommand] = {}
    # Found ones that are not among the commands, since they time out.
    given_up: tuple[str, ...] = ()
    # All that were found in the project.
    found: Mapping[str, FoundCommand] = {}
    # Those of them that the code without the task lacks.
    new: frozenset[str] = frozenset()
    # For each whose folder the task moves, the command that it replaces.
    moved: Mapping[str, str] = {}
    # Those that no longer run, since the task deletes their folders.
    deleted: tuple[str, ...] = ()

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(command for command in self.commands if command not in self.unproven)

    @property
    def is_all_required(self) -> bool:
        return not (self.unproven or self.given_up)


@dataclass
class _Results:
    """The results of validation on one set of files."""

    # Each command that has passed, with its log.
    passed: dict[str, Path] = field(default_factory=dict)
    # By the whole list of commands, since one that fails may pass after a build.
    failed: dict[tuple[str, ...], Failure] = field(default_factory=dict)


class Suite:
    """A run's validation commands, and their results so far.

    With none configured, it uses the project's own test commands. Each is required once it has passed,
    on every tree that has its folder.
    """

    def __init__(
        self, config: RunConfig, target: Target, emit: Listener, rebuilt: Callable[[], frozenset[str]]
    ) -> None:
        """`rebuilt` returns the user's ignored files that implementers have rebuilt so far."""
        self._config = config
        self._target = target
        self._emit = emit
        self._rebuilt = rebuilt
        self._cwd = config.caller.inside(config.request.cwd) or "."
        # A goal or a loop has no end at which it could be forgotten, so only a plan stores it.
        self._plan_store = None if is_label(config.name) else config.mode.plan_store
        self._proven = list(self._plan_store.read().found_commands) if self._plan_store else []
        self.without_plan = lru_cache(32)(self._without_plan)
        self._guess = lru_cache(32)(lambda tree: guess_in_tree(target.objects, tree, self._cwd))
        self._moved_folder = lru_cache(32)(partial(moved_folder, target.objects))
        # By task and command, the warning that the command validates nothing.
        self.warnings: dict[tuple[str, str], str] = {}
        self._failed_tests: dict[tuple[str, str], FailedTests] = {}
        self._announced: set[str] = set()
        self._given_up: set[FoundCommand] = set()
        self._results: defaultdict[tuple[str, frozenset[str]], _Results] = defaultdict(_Results)

    def for_work(self, work: TaskState) -> Validation:
        """Return what validates this work, as it is now."""
        return self.for_trees(work.base, work.candidate, proven=work.found_commands)

    def for_trees(self, *trees: str, proven: Sequence[FoundCommand] = ()) -> Validation:
        """Return the configured commands, or else the project's own: those that passed, and the trees'.

        The first tree is the one without the work, and the last is the one to validate.
        """
        if not self._config.finds_validation:
            return Validation(self._config.validation_commands)
        passed = (*self._proven, *proven)
        guesses = [self._guess(tree) for tree in trees]
        if passed or not all(guess.is_weak for guess in guesses):
            guesses = [guess for guess in guesses if not guess.is_weak]
        base, tree = trees[0], trees[-1]
        chosen: dict[FoundCommand, tuple[str, FoundCommand]] = {}
        gone: dict[FoundCommand, tuple[str, FoundCommand]] = {}
        for found in (*passed, *(each for guess in guesses for each in guess.commands)):
            if not (line := self._command_line(found)):
                continue
            if self._has_folder(tree, found):
                chosen.setdefault(without_tool(found), (line, found))
            elif self._has_folder(base, found):
                gone.setdefault(without_tool(found), (line, found))
        moved: dict[str, str] = {}
        deleted: list[str] = []
        for old_line, old in gone.values():
            if (moved_to := self._replacement(old, base, tree)) and (line := self._command_line(moved_to)):
                chosen[without_tool(moved_to)], moved[line] = (line, moved_to), old_line
                if old in passed:
                    passed += (moved_to,)
            else:
                deleted.append(old_line)
        # The order must not change when a command passes, since results are remembered by it.
        lines = dict(sorted(chosen.values(), key=lambda each: running_order(each[1])))
        unproven = {line: found for line, found in lines.items() if found not in passed}
        given_up = tuple(line for line, found in unproven.items() if found in self._given_up)
        for line in given_up:
            del lines[line], unproven[line]
        known = self._commands_of(base) | {without_tool(found) for found in self._proven}
        new = frozenset(line for line, found in lines.items() if without_tool(found) not in known)
        return Validation(tuple(lines), unproven, given_up, lines, new.union(moved), moved, tuple(deleted))

    def announce(self, validation: Validation) -> None:
        """Tell the user of each command that was found, the first time that it comes up."""
        for command in validation.commands if self._config.finds_validation else ():
            if command not in self._announced:
                self._announced.add(command)
                self._emit(ValidationFound(command=command))

    def require(self, commands: Sequence[FoundCommand]) -> None:
        """Require the commands for the rest of the plan."""
        if not (new := [found for found in commands if found not in self._proven]):
            return
        self._proven += new
        if self._plan_store:
            with self._plan_store.editing() as state:
                state.found_commands = list(self._proven)

    def give_up(self, found: FoundCommand) -> None:
        """Do not try the command again in this run."""
        self._given_up.add(found)

    def note_result(self, tree: str, outcome: Outcome) -> None:
        results = self._results[self.without_plan(tree), outcome.rebuilt]
        if failure := outcome.failure:
            results.failed[outcome.commands] = failure
            results.passed.pop(failure.command, None)
            if self._config.finds_validation:
                # Read now, since a later run may replace the log.
                self._failed_tests[self.without_plan(tree), failure.command] = read_failed_tests(failure.log)
        else:
            results.passed.update(dict.fromkeys(outcome.commands, outcome.log))

    def passed_log(self, tree: str, commands: Sequence[str]) -> Path | None:
        """Return a log of the commands, if they have all passed on this tree."""
        logs = self._results_on(tree).passed
        return logs[commands[0]] if commands and logs.keys() >= set(commands) else None

    def known_failure(self, tree: str, commands: Sequence[str]) -> Failure | None:
        """Return how these commands, with their builds, have failed on this tree and not passed since."""
        results = self._results_on(tree)
        failure = results.failed.get(tuple(commands))
        return failure if failure and failure.command not in results.passed else None

    def failed_tests(self, tree: str, command: str) -> FailedTests:
        """Return the tests that a found command named when it last failed on this tree."""
        return self._failed_tests.get((self.without_plan(tree), command), FailedTests())

    def _has_folder(self, tree: str, found: FoundCommand) -> bool:
        objects, folder = self._target.objects, found.folder
        if folder == "." or objects.lookup(tree, folder):
            return True
        # `git mv web/* app` leaves the hidden files behind.
        return any(not name.startswith(".") for name in objects.names_in(tree, folder))

    def _commands_of(self, tree: str) -> set[FoundCommand]:
        """Return the commands of the tree's own tests, without their tools."""
        guess = self._guess(tree)
        return set() if guess.is_weak else set(map(without_tool, guess.commands))

    def _replacement(self, gone: FoundCommand, base: str, tree: str) -> FoundCommand | None:
        """Return the command that takes the place of one whose folder the tree has lost since `base`."""
        # The files decide first, so that a move cannot drop the test script.
        if folder := self._moved_folder(base, tree, gone.folder):
            return FoundCommand(folder=folder, command=gone.command)
        new = self._commands_of(tree) - self._commands_of(base)
        same = {each for each in new if each.command == without_tool(gone).command}
        return next((each for each in self._guess(tree).commands if without_tool(each) in same), None)

    def _results_on(self, tree: str) -> _Results:
        return self._results[self.without_plan(tree), self._rebuilt()]

    def _without_plan(self, tree: str) -> str:
        """Return the tree without the plan, whose ticks make no difference to a test."""
        objects, plan = self._target.objects, self._config.name
        return objects.edit(tree, {plan: None} if objects.lookup(tree, plan) else {})

    def _command_line(self, found: FoundCommand) -> str | None:
        return command_line(found, self._config.caller.root, self._cwd)
