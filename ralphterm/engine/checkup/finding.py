"""One result of `doctor`."""

from dataclasses import dataclass
from typing import Literal

from ralphterm.errors import RalphtermError


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "fault"]
    text: str
    remedy: str = ""
    # What a failed command printed.
    output: str = ""


def fault(check: str, error: RalphtermError) -> Finding:
    return Finding(check, "fault", error.cause, error.remedy)
