"""Chooses the number of jobs for `--jobs auto`."""

from pathlib import Path
from typing import NamedTuple

import psutil

from ralphterm.agents.agent import Agent
from ralphterm.config import Settings
from ralphterm.text import byte_size

_USUAL = 4
# For an agent's CLI and the tests that it starts.
_MEMORY_PER_JOB = 1_000_000_000
# A container's limit, under version 2 and version 1 of cgroups.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class JobCount(NamedTuple):
    """How many jobs a run gets, and why."""

    jobs: int
    # None if the user gave the number.
    reason: str | None = None
    # Whether the run was to have several, and the machine has no room for them.
    is_lowered: bool = False

    @property
    def ends_at_first_stop(self) -> bool:
        """Whether a task that fails, is blocked or is held ends the run. Free memory does not decide that."""
        return self.jobs == 1 and not self.is_lowered


def choose_jobs(settings: Settings, implementer: Agent) -> JobCount:
    if settings.verify_only:
        return JobCount(1)
    if settings.jobs != "auto":
        return JobCount(settings.jobs)
    if settings.no_commit:
        return JobCount(1, "several jobs land their work by committing it, and --no-commit is set")
    if not all(agent.adapter for agent in implementer.with_substitutes()):
        return JobCount(1, "the implementer is a custom command. If two may run at once, add --jobs 4")
    free = free_memory()
    if (fitting := free // _MEMORY_PER_JOB) < _USUAL:
        return JobCount(max(1, fitting), f"only {byte_size(free)} of memory is free", is_lowered=True)
    return JobCount(_USUAL, "the implementer is a built-in agent")


def free_memory() -> int:
    limits = (path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.is_file())
    return min([int(psutil.virtual_memory().available), *(int(each) for each in limits if each.isdigit())])
