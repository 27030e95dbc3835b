"""The base class of stored values, and the types and labels that all packages share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """The base class of values that are stored or read from JSON."""

    # Building every validator at import would be paid by commands that use few of them.
    model_config = ConfigDict(defer_build=True)


Role = Literal["implementer", "reviewer", "planner", "judge"]
# The name of a check, such as `completion`, `validation` or `review`. Readers take any.
Gate = str
EditPolicy = Literal["auto", "review"]
Mode = Literal["Plan", "Review", "Auto"]
GateStatus = Literal["passed", "failed", "skipped", "not_run"]
EvidenceResult = Literal["passed", "failed"]
TaskStatus = Literal["accepted", "failed", "blocked", "held", "pending", "already_done"]
Result = Literal["passed", "failed", "held", "unmet", "interrupted"]


def label(what: str) -> str:
    """Return the name that is stored in place of a plan's path, for work that has no plan."""
    return f"<{what}>"


GOAL = label("goal")


def is_label(name: str) -> bool:
    return name.startswith("<") and name.endswith(">")


def word_for(name: str) -> str:
    """Return what a command takes for a plan or a label: the plan's path, or the label's word."""
    return name[1:-1] if is_label(name) else name


def display_name(name: str) -> str:
    """Return the name for a message: a plan's path as it is, and a label as words."""
    return word_for(name).replace("-", " ").capitalize() if is_label(name) else name
