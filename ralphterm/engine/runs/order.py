"""What was typed, and where."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple


class Order(NamedTuple):
    # The plan as it was named, or the label of work that has none.
    plan: str
    flags: Mapping[str, Any]
    cwd: Path
    env: Mapping[str, str]
    command_to_continue: str


def order_here(plan: str, flags: Mapping[str, Any], command: Iterable[str]) -> Order:
    return Order(plan, flags, Path.cwd(), dict(os.environ), command_line(command, flags))


def command_line(command: Iterable[str], flags: Mapping[str, Any]) -> str:
    """The command as it would be typed again, without what was meant for one run."""
    words = ["ralphterm", *command]
    for key, value in flags.items():
        flag = key.replace("_", "-")
        if key in ("note", "verify_only") or value is None:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}".replace("no-no-", ""))
        else:
            items = value if isinstance(value, list) else [value]
            words += [word for item in items for word in (f"--{flag}", str(item))]
    return shlex.join(words)
