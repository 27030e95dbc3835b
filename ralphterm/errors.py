"""Expected failures: one line of cause, one of remedy, and an exit code."""

import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

# A question that a person can answer: its kind, and the task's id, which is empty for a plan.
Ask = tuple[Literal["plan", "checkpoint", "sign-off"], str]
Why = Literal[
    "draft",
    "rejected",
    "edited",
    "always",
    "has-checkpoint",
    "has-approved-checkpoint",
    "uncommitted",
    "maybe-moved",
    "blind-tests",
    "ignored-failure",
    "checkpoint",
    "sign-off",
    "sign-off-again",
    "ci-config",
    "empty-diff",
    "manual",
    "manual-without-box",
    "other",
]


@dataclass(frozen=True)
class HoldReason:
    """One thing that a run waits for, as values. `reports/hold_text.py` puts it into words."""

    why: Why
    # None if no answer helps, as when a budget is spent.
    ask: Ask | None = None
    # The plan as a command must name it, or the label of work that has none.
    plan: str = ""
    # The tasks, files, plans or commands that it is about.
    names: list[str] = field(default_factory=list)
    # What the command that answers it needs besides.
    options: list[str] = field(default_factory=list)
    # The cause and the remedy, if `why` is "other".
    text: str = ""
    advice: str = ""
    # The plan's line for each of the names, if they are steps.
    lines: list[int] = field(default_factory=list)

    @property
    def is_manual(self) -> bool:
        return self.why in ("manual", "manual-without-box")

    @property
    def task_id(self) -> str:
        return self.ask[1] if self.ask else ""


def with_command(remedy: str, command: str | None) -> str:
    """Return the remedy, followed by the command that continues the run."""
    if not command:
        return remedy
    gap = "\n" if "\n" in remedy else " "
    return f"{remedy}{gap}To continue: {command}".strip()


class RalphtermError(Exception):
    """An expected failure, with its cause and remedy. Raised as it is, it means that work had begun."""

    exit_code = 1
    # Whether the command that started the run can continue it.
    can_continue = True
    # That command, once the run has ended.
    command: str | None = None
    # The hold of the run's other tasks, if some wait for a person.
    waiting: "Held | None" = None

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy

    def redact(self, redact: Callable[[str], str]) -> None:
        """Pass all of its text through a function that takes secrets out."""
        self.cause, self.remedy = redact(self.cause), redact(self.remedy)
        self.command = self.command and redact(self.command)
        if self.waiting:
            self.waiting.redact(redact)


class Refusal(RalphtermError):
    """An error in the usage, config, plan or repository, found before anything was started."""

    exit_code = 2


class Held(RalphtermError):
    """A stop at which the run waits for a person."""

    exit_code = 3

    def __init__(self, cause: str, remedy: str = "", reasons: Iterable[HoldReason] = ()) -> None:
        super().__init__(cause, remedy)
        self.reasons = list(reasons) or [HoldReason("other", text=cause, advice=remedy)]
        # Returns those of its asks that have an answer by now.
        self.answered: Callable[[], list[Ask]] = list

    @property
    def asks(self) -> list[Ask]:
        return [reason.ask for reason in self.reasons if reason.ask]

    @property
    def is_for_manual_steps(self) -> bool:
        return all(reason.is_manual for reason in self.reasons)


class Unmet(RalphtermError):
    """The failure of a plan whose tasks are all accepted, with an acceptance criterion unmet."""

    exit_code = 4


class Interrupted(RalphtermError):
    """A signal asked the run to stop."""

    def __init__(self, exit_code: int = 130) -> None:
        super().__init__("The run was interrupted.")
        self.exit_code = exit_code


class NoLongerNeeded(Interrupted):
    """A job that ran beside the tasks is ended, since they are over."""

    def __init__(self) -> None:
        super().__init__()
        self.cause = "The tasks ended first."


def from_os_error(error: OSError) -> RalphtermError:
    """Return the error to show for a failed system call."""
    where = f" ({error.filename})" if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return RalphtermError(
        f"{error.strerror or error}{where}.",
        "Free some disk space. Accepted tasks are safe." if full else "Check that path and its permissions.",
    )
