"""Expected failures: one line of cause, one of remedy, and an exit code."""

import errno
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

# What a person could answer at once, and for which task.
Ask = tuple[Literal["plan", "checkpoint", "sign-off"], str]

TO_CONTINUE = "To continue: "


def only_way_to_continue(remedy: str) -> str:
    return "".join(remedy.partition(TO_CONTINUE)[1:])


def subject_of(ask: Ask) -> str:
    return f"Task {ask[1]}" if ask[1] else "The plan"


class RalphtermError(Exception):
    """Something went wrong after work began."""

    exit_code = 1
    # Whether the command that started the run can take it up again.
    can_continue = True
    # What other tasks of the run wait for, beside this.
    waiting: "Held | None" = None

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy


class Refusal(RalphtermError):
    """Nothing was started: the usage, config, plan or repository is wrong."""

    exit_code = 2


class Held(RalphtermError):
    """The run waits for a person."""

    exit_code = 3

    def __init__(self, cause: str, remedy: str = "", asks: Iterable[Ask] = ()) -> None:
        super().__init__(cause, remedy)
        self.asks = list(asks)
        # Those that have an answer by now.
        self.answered: Callable[[], list[Ask]] = list

    @staticmethod
    def together(holds: Sequence["Held"]) -> "Held":
        """With a line for each in the cause and in the remedy, which begins with its subject."""
        first, *others = distinct = list({held.cause: held for held in holds}.values())
        if others:
            first.remedy = "\n".join(
                f"{subject_of(held.asks[0])}: {held.remedy}" if held.asks else held.remedy
                for held in distinct
                if held.remedy
            )
            first.cause = "\n".join(held.cause for held in distinct)
            first.asks = [ask for held in distinct for ask in held.asks]
        return first


class Unmet(RalphtermError):
    """Every task is accepted, but the judge reports an acceptance criterion unmet."""

    exit_code = 4


class Interrupted(RalphtermError):
    """A signal asked the run to stop."""

    def __init__(self, exit_code: int = 130) -> None:
        super().__init__("The run was interrupted.")
        self.exit_code = exit_code


def explain(error: OSError) -> RalphtermError:
    where = f" ({error.filename})" if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return RalphtermError(
        f"{error.strerror or error}{where}.",
        "Free some disk space. Accepted tasks are safe." if full else "Check that path and its permissions.",
    )
