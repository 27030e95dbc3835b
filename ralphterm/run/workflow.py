"""The base class of all that a run can be for."""

from abc import ABC, abstractmethod

from ralphterm.events import PlannedTask
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.workspace.target import Target


class Workflow(ABC):
    """What a run is for: a plan, a goal, one pass of a loop, or the review of a branch."""

    config: RunConfig

    def begin(self, target: Target) -> list[PlannedTask]:
        """Return the tasks that are known beforehand. The target is locked, and no record is written."""
        return []

    @abstractmethod
    async def execute(self, run: RunContext) -> None:
        """Do the work, and raise what kept the run from passing."""
