"""The result of one of doctor's checks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ralphterm.errors import RalphtermError

LONGEST_OUTPUT = 3000


@dataclass(frozen=True)
class Finding:
    """The result of one check. Its fields are the keys of `doctor --json`."""

    check: str
    status: Literal["ok", "warning", "fault"]
    text: str
    remedy: str = ""
    # What a failed command printed.
    output: str = ""


def fault(check: str, error: RalphtermError) -> Finding:
    """Return the finding for a check that raised this error."""
    return Finding(check, "fault", error.cause, error.remedy)


def end_of_log(log: Path, longest: int = LONGEST_OUTPUT) -> str:
    """Return the last bytes of a command's output, for a finding."""
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - longest))
        text = file.read(longest).decode(errors="replace")
    return f"[...]{text}" if start else text
