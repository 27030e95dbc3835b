"""What runs a workload: ralphterm, and the shell loop that it is held against."""

import json
import shlex
from abc import ABC, abstractmethod
from pathlib import Path

from scripts.benchmarks.sandbox import PROGRAMS, RALPHTERM, Command, RunFailed, Sandbox
from scripts.benchmarks.workload import Workload

IMPLEMENTER = PROGRAMS / "implementer.sh"
REVIEWER = PROGRAMS / "reviewer.sh"


class Contender(ABC):
    name: str
    reviews = True
    inside: Command = ()

    @abstractmethod
    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        """Write the plan in this contender's format, and return the command that runs it."""

    def verify(self, workload: Workload, repository: Path) -> None:  # noqa: B027
        """Check what only this contender leaves behind."""


class Ralphterm(Contender):
    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self.name = f"ralphterm --jobs {jobs}"

    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        (repository / "plan.md").write_text(workload.plan())
        agents = ["--agent-command", shlex.quote(str(IMPLEMENTER))]
        if workload.reviewed:
            agents += ["--review-command", shlex.quote(str(REVIEWER))]
        return [RALPHTERM, "run", "plan.md", "--jobs", str(self.jobs), *agents]

    def verify(self, workload: Workload, repository: Path) -> None:
        summary = json.loads((repository / ".ralphterm/runs/latest/summary.json").read_text())
        if [task["gates"]["validation"] for task in summary["tasks"]] != ["passed"] * len(workload.tasks):
            raise RunFailed("not every task was validated")


class ShellLoop(Contender):
    name = "shell loop"

    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        reviewer = REVIEWER if workload.reviewed else ""
        ids = [str(task.id) for task in workload.tasks]
        return [PROGRAMS / "shell_loop.sh", IMPLEMENTER, workload.validation_command, reviewer, *ids]
