"""What a run is for, and what it is given to do that with."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.budget import Budget
from ralphterm.agents.door import Door
from ralphterm.engine.context import Run
from ralphterm.engine.custody.site import Site
from ralphterm.engine.origin import Origin
from ralphterm.engine.pause import Pause
from ralphterm.engine.reworks import Ancestors, Reworks
from ralphterm.engine.runs.blueprint import Blueprint
from ralphterm.engine.runs.terms import TermsFor
from ralphterm.engine.scheduling.waiting import Summon
from ralphterm.engine.workspaces.preparation import prepare_workspace
from ralphterm.events import PlannedTask
from ralphterm.process.environment import unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.run_records import RunRecords
from ralphterm.records.work import IgnoredAtStart
from ralphterm.secrets import Secrets
from ralphterm.vcs.commits import Committer


class Undertaking(ABC):
    blueprint: Blueprint

    def begin(self, site: Site) -> list[PlannedTask]:
        """The checkout is held, and there are no records yet. Returns the tasks that are known beforehand."""
        return []

    @abstractmethod
    async def carry_out(self, means: "Means") -> None:
        """Raises what kept the run from passing."""


class Means(NamedTuple):
    blueprint: Blueprint
    target: Site
    records: RunRecords
    supervisor: Supervisor
    secrets: Secrets
    temporary: Path
    pause: Pause
    budget: Budget
    summon: Summon

    async def prepare_workspace(self) -> None:
        blueprint, env = self.blueprint, unattended(self.blueprint.order.env)
        if blueprint.workspace:
            await prepare_workspace(
                blueprint.workspace, self.target, blueprint.settings.workspace, self.supervisor, env
            )

    def start(
        self,
        origin: Origin,
        ancestors: Ancestors | None = None,
        require_right_to_write: Callable[[], None] = lambda: None,
    ) -> Run:
        blueprint, settings, target = self.blueprint, self.blueprint.settings, self.target
        tools = self.supervisor, self.secrets, self.records.emit, self.temporary
        return Run(
            id=self.records.folder.name,
            settings=settings,
            jobs=blueprint.jobs,
            target=target,
            env=unattended(blueprint.order.env),
            implementer=blueprint.implementer,
            reviewers=blueprint.reviewers,
            judge=blueprint.judge,
            validation_commands=blueprint.validation_commands,
            checks=blueprint.checks,
            origin=origin,
            mode=blueprint.mode,
            identity=blueprint.identity,
            committer=Committer(target.checkout, target.objects, blueprint.identity),
            prompts=blueprint.prompts,
            secrets=self.secrets,
            supervisor=self.supervisor,
            door=Door(settings, *tools, require_right_to_write, self.pause.asked, self.budget),
            records=self.records,
            pause=self.pause,
            reworks=Reworks(target.store, origin.name, ancestors),
        )

    def take_custody(self) -> TermsFor:
        """Note what no call may change, before the first agent runs."""
        target, ignored = self.target, self.target.snapshots.ignored_at_start
        target.store.write(IgnoredAtStart(paths=list(ignored.paths), at_ns=ignored.at_ns))
        target.note_refs()
        return TermsFor(self.blueprint, target)

    def say_whose_changes(self, in_worktrees: bool = False) -> None:
        target = self.target
        where = "a task's workspace" if in_worktrees else target.root
        advice = " To keep working meanwhile, use --workspace-id." * (target.in_place and not in_worktrees)
        target.say(f"What changes in {where} during an agent's call is taken for the agent's.{advice}")
