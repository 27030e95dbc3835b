"""How the plan reader is opened, and what it closes with."""

from typing import Literal, NamedTuple


class Opening(NamedTuple):
    line: int = 1
    # The planner's answer to a question, or why a revision failed.
    message: str = ""


class Outcome(NamedTuple):
    """For `submit`, `reject` and `ask`, the planner is called and the reader is opened again."""

    verb: Literal["approved", "execute", "submit", "reject", "ask", "cancelled"]
    # The reason or the question.
    text: str = ""
    line: int = 1
