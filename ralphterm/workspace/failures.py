"""The ways in which an attempt or a task ends without being accepted."""

from collections.abc import Iterable
from typing import Literal

from ralphterm.errors import RalphtermError
from ralphterm.text import listing

# Which retries a failure spends.
Budget = Literal["fix", "review"]


class TaskFailed(RalphtermError):
    """A failure of one task, after which others can go on. Its cause reads on from "Task 1 failed:"."""

    # Whether every other task would fail in the same way.
    stops_the_run = False

    def __init__(self, reason: str, detail: str = "", remedy: str = "") -> None:
        super().__init__(reason, remedy)
        self.detail = detail


class GateFailed(TaskFailed):
    """A failure that ends the attempt. Another follows if `budget` names retries and one is left."""

    def __init__(
        self,
        reason: str,
        detail: str = "",
        *,
        budget: Budget | None = "fix",
        remedy: str = "",
        blocked: bool = False,
        may_be_collision: bool = False,
    ) -> None:
        super().__init__(reason, detail, remedy)
        self.budget = budget
        self.blocked = blocked
        # Whether it was only seen beside other work, and so spends no retry.
        self.may_be_collision = may_be_collision


class MissingProgram(TaskFailed):
    """A check needs a program or a package that is missing with and without the task's work."""

    stops_the_run = True


class NoTerminal(TaskFailed):
    """The pre-commit hook needs a terminal with and without the task's work."""

    stops_the_run = True


class Conflict(TaskFailed):
    """A conflict with other work. The task goes back to the implementer, and spends no retry."""

    def __init__(self, paths: Iterable[str]) -> None:
        super().__init__(f"the work conflicts with what was done meanwhile, in {listing(paths)}")


class WorktreeVanished(TaskFailed):
    def __init__(self, path: object) -> None:
        super().__init__(
            f"the workspace {path} has vanished", remedy="The next run rebuilds it from its branch."
        )


class DependencyLost(Exception):
    """The task cannot go on in this run, through no fault of its own. Its work is kept for a later one."""


class StartedTooEarly(DependencyLost):
    """A task that was moved forward has got nowhere, and gets a free go in its written place."""
