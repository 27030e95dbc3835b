"""Finds out before a run whether an installed CLI can do its work."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from ralphterm.agents.adapter import Adapter
from ralphterm.agents.agent import Agent
from ralphterm.errors import Refusal
from ralphterm.process.environment import noninteractive_env
from ralphterm.text import one_line

# Seconds. A trial that takes longer shows nothing, and the calls themselves are watched too.
_TRIAL_TIMEOUT = 15
_VERSION = re.compile(r"\d+(?:\.\d+){2}")
_FLAG = re.compile(r"--[a-zA-Z][\w-]*")


def broken_sandbox(agent: Agent, env: Mapping[str, str]) -> Refusal | None:
    """Return the error to raise if the CLI's own sandbox cannot start here, so that no command would run."""
    if not (agent.adapter and (trial := agent.adapter.sandbox_trial(agent.arguments))):
        return None
    with TemporaryDirectory(prefix="ralphterm-") as folder, TemporaryFile() as output:
        place = Path(folder)
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                [*agent.wrapped(place, place, place), str(agent.program), *trial],
                cwd=place,
                env=noninteractive_env(env) | dict(agent.variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=_TRIAL_TIMEOUT,
            )
        output.seek(0)
        failure = agent.adapter.sandbox_failure(output.read(10_000).decode(errors="replace"))
    if not failure:
        return None
    return Refusal(
        f"The sandbox of {one_line(agent.label, 60)} cannot start, so it could run no command and read no "
        f"file: {one_line(failure, 300)}",
        agent.adapter.sandbox_hint,
    )


def is_older_than_tested(adapter: type[Adapter], version_output: str) -> bool:
    """Whether `--version` names a version before the one that the adapter was tested with."""
    found = _VERSION.search(version_output)
    return bool(found and adapter.tested_version and _numbers(found[0]) < _numbers(adapter.tested_version))


def missing_flags(adapter: type[Adapter], help_text: str) -> list[str]:
    """Return the flags that the adapter may pass, and that the CLI's help does not list."""
    listed = set(_FLAG.findall(help_text))
    return [flag for flag in adapter.flags if flag not in listed]


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
