"""The context of a run: the one object that the scheduler, the gates and every feature are given."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ralphterm.agents.limits import Budget
from ralphterm.agents.runner import AgentRunner
from ralphterm.config import Settings
from ralphterm.errors import Held, RalphtermError
from ralphterm.git.commits import Committer, hook_command
from ralphterm.git.convention import Convention
from ralphterm.git.status import Status
from ralphterm.plan.model import Task
from ralphterm.process.environment import noninteractive_env
from ralphterm.process.supervisor import ProcessResult, Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import CommandTranscript
from ralphterm.reports.run_records import RunRecords
from ralphterm.run.config import RunConfig
from ralphterm.run.copy_recipe import Documents, recipe_for
from ralphterm.run.guidance import RunGuidance
from ralphterm.run.private_files import PrivateFiles
from ralphterm.run.scheduling.job_limits import JobLimits
from ralphterm.run.scheduling.slots import Slots
from ralphterm.run.scheduling.waits import WaitRecorder
from ralphterm.run.signals import PAUSE_SIGNAL
from ralphterm.run.suite import Suite
from ralphterm.run.task_source import Ancestors, TaskSource
from ralphterm.state.documents import ReworkCounts, ValidationNotes
from ralphterm.state.store import Store
from ralphterm.state.task import UsersFiles
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.copies.pool import CopyPool
from ralphterm.workspace.copies.recipe import Recipe
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.setup import Setup
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.named.setup import prepare_workspace
from ralphterm.workspace.target import Target
from ralphterm.workspace.user_edits import note_users_files

# Tells a person what waits for them, while the run goes on.
OnHold = Callable[[RalphtermError], Coroutine[Any, Any, None]]


class Reworks:
    """Counts each task's reworks, since one voids the reviews of the tasks that build on it."""

    def __init__(self, store: Store, plan: str, ancestors: Ancestors | None) -> None:
        """Without `ancestors`, no task builds on another."""
        self._store = store
        self._ancestors = ancestors
        # Stored, so that it also holds for a review from before a kill.
        self._document = store.read_or_empty(ReworkCounts)
        self._counts = self._document.plans.setdefault(plan, {})

    def count(self, task_id: str) -> None:
        """Note that the task has gone back to the implementer once more."""
        if self._ancestors:
            self._counts[task_id] = self._counts.get(task_id, 0) + 1
            self._store.write(self._document)

    def below(self, task_id: str) -> list[tuple[str, int]]:
        """Return the counts of the tasks that this one builds on."""
        ancestors = self._ancestors(task_id) if self._ancestors and self._counts else ()
        return sorted(item for item in self._counts.items() if item[0] in ancestors)


@dataclass
class ValidationFindings:
    """What a run has found out about its validation commands."""

    # The build output that the untouched code was tried without.
    builds_tried: set[str] = field(default_factory=set)
    # Held while something is being found out, so that other tasks wait for the answer.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Digests of the commands that passed on broken source, and got only a warning.
    warned_of: set[str] = field(default_factory=set)
    # How often validation or the pre-commit hook has failed beside other work, and then passed.
    collisions: int = 0
    # Whether validation was seen to fail without a task's work, with nothing beside it.
    has_failed_alone: bool = False
    # Set if the tests passed on broken source.
    blind_tests: Held | None = None


class Pause:
    """Listens for `ralphterm pause`."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(PAUSE_SIGNAL, self.asked.set)

    def check(self) -> None:
        """Raise Held if a pause was asked for."""
        if self.asked.is_set():
            raise Held("The run was paused.")


class RunContext:
    """A run's settings, tools and records. The attributes below are set by `start`."""

    source: TaskSource
    reworks: Reworks
    copies: CopyPool
    # The ignored files that its agents have made.
    saved_files: SavedFiles
    documents: Documents
    private_files: PrivateFiles
    users_files: UsersFiles

    def __init__(
        self,
        config: RunConfig,
        target: Target,
        records: RunRecords,
        supervisor: Supervisor,
        budget: Budget,
        pause: Pause,
        temporary: Path,
        on_hold: OnHold,
    ) -> None:
        self.config = config
        self.target = target
        self.records = records
        self.supervisor = supervisor
        self.pause = pause
        self.on_hold = on_hold
        self.id = records.folder.name
        self.secrets = config.secrets
        self.env = noninteractive_env(config.request.env)
        self.committer = Committer(target.checkout, target.objects, config.identity)
        self.suite = Suite(config, target, records.emit, lambda: frozenset(self.copies.rebuilt))
        self.limits = JobLimits(config, budget, records.emit)
        self.slots = Slots(self.limits)
        self.waits = WaitRecorder(records.emit)
        self.agents = AgentRunner(
            config.settings,
            supervisor,
            self.secrets,
            self.limits.note,
            temporary,
            lambda: self._first_source.require_approved(),
            pause.asked,
            budget,
        )
        self.guidance = RunGuidance(config, records.emit)
        self.findings = ValidationFindings()
        # The tasks that this run has begun, by the key of their work.
        self.begun_tasks: dict[str, Task] = {}
        self.has_started = False
        # How its commit messages are written, once that is known, and whether the hooks have accepted one.
        self.convention: Convention | None = None
        self.has_tried_message = False
        # The hooks that cannot run without a person.
        self.skipped_hooks: set[str] = set()

    @property
    def settings(self) -> Settings:
        return self.config.settings

    async def prepare_workspace(self) -> None:
        """Run `workspace.copy` and `workspace.setup` in a named workspace that is new."""
        if workspace := self.config.workspace:
            await prepare_workspace(
                workspace, self.target, self.settings.workspace, self.supervisor, self.env, self.secrets
            )

    def start(self, source: TaskSource, status: Status | None = None) -> None:
        """Note the user's files as they are now, from which copies are made. Call it before any agent.

        `status` is the target's, if that was just read.
        """
        target, status = self.target, status or self.target.status()
        self._first_source = self.source = source
        self.reworks = Reworks(target.store, source.name, source.ancestors)
        self.saved_files = SavedFiles.of_plan(target.caller.data_dir, target.store.key, source.name)
        self.users_files = note_users_files(target, status)
        recipe, self.documents, self.private_files = recipe_for(self.config, target, status, self.users_files)
        self.copies = self._make_pool(recipe)
        self.has_started = True
        if "implementer" in self.config.roles:
            self.suite.announce(self.suite.for_trees(self.users_files.base))

    @contextmanager
    def taking_tasks_from(self, source: TaskSource) -> Iterator[None]:
        """Use another source in this block, such as the fixes after a plan's final review."""
        earlier = self.source, self.reworks
        self.source, self.reworks = source, Reworks(self.target.store, source.name, source.ancestors)
        try:
            yield
        finally:
            self.source, self.reworks = earlier

    async def execute(
        self, command: Command, log: Path, heading: str, timeout: float | None = None
    ) -> ProcessResult:
        """Run a command, and add its output to the log, between a line for each of its start and its end."""
        with CommandTranscript(log, self.secrets) as transcript:
            transcript.note(f"$ {heading}\n")
            ending = await self.supervisor.run(command, transcript, timeout)
            transcript.note(f"\n[{ending.failure or 'exited with 0'}]\n")
        return ending

    async def run_hook(
        self,
        copy: WorkingCopy,
        name: str,
        arguments: Sequence[str],
        log: Path,
        heading: str,
        more_variables: Mapping[str, str] | None = None,
    ) -> ProcessResult:
        """Run a git hook as `git commit` would, on what the copy shows."""
        variables = await blocking(self.committer.hook_variables, copy.root / ".git/index")
        with copy.running() as copy_env:
            env = {**copy_env, **variables, **(more_variables or {}), "PWD": str(copy.root)}
            command = Command(hook_command(name, *arguments), copy.root, env, has_terminal=False)
            return await self.execute(command, log, heading)

    def report_unseen_files(self, except_path: str | None = None) -> None:
        """Tell the user which of their uncommitted files the working copies lack, apart from one path."""
        files = [path for path in self.documents.uncommitted if path != except_path]
        if files and not self.settings.verify_only:
            self.target.say(f"Agents and validation do not see your uncommitted changes to {listing(files)}.")

    def _make_pool(self, recipe: Recipe) -> CopyPool:
        config, target, emit = self.config, self.target, self.records.emit
        # A task that waits for its review or in the merge queue keeps its copy.
        for_agents = 1 if config.jobs == 1 else 2 * config.jobs
        has_checks = "implementer" in config.roles and (recipe.checks or target.hooks.has("pre-commit"))
        for_checks = min(self.limits.test_runs(), for_agents) if has_checks else 0
        setup = Setup(recipe, target.objects, self.secrets, self.supervisor, target.store.folder, emit)
        pool = CopyPool(recipe, target.objects, setup, emit, for_agents, for_checks)
        rebuilt = target.store.read_or_empty(ValidationNotes).rebuilt.get(self.source.name, ())
        pool.rebuilt = {given.path for given in recipe.given if given.path in rebuilt and not given.is_listed}
        return pool
