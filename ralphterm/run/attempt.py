"""One attempt at a task, with what its gates need to call agents, run commands and record results."""

import asyncio
import hashlib
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.agent import Agent, AgentRequest
from ralphterm.agents.instructions import BaseFiles
from ralphterm.errors import RalphtermError
from ralphterm.events import GateEnded, GateStarted
from ralphterm.files import shown, write_atomically
from ralphterm.git.objects import Change
from ralphterm.git.patches import patch_between
from ralphterm.model import Gate, GateStatus, Role
from ralphterm.plan.model import Task
from ralphterm.process.terminal import Command
from ralphterm.run.context import RunContext
from ralphterm.run.scheduling.slots import TaskSlots
from ralphterm.run.suite import Validation
from ralphterm.run.task_source import EarlierTasks
from ralphterm.state.task import Evidence, Reply, TaskState
from ralphterm.text import digest, excerpt, listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.capture import CallCapture
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.setup import hold_if_network_failed
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import GateFailed, TaskFailed
from ralphterm.workspace.target import Target

# The lines of a patch that give blob ids and line numbers. Neither is its first line.
_POSITIONS = re.compile(rb"\n(?:index \w+\.\.\w+|@@ .*)")


@dataclass
class TaskContext:
    """A task while a run works on it."""

    target: Target
    work: TaskState
    # Its agents' copy, from their first call until the task ends.
    copy: WorkingCopy | None = None


@dataclass
class GateNote:
    """The result to record for a gate that did not fail."""

    status: GateStatus = "passed"
    reason: str | None = None
    detail: str = ""
    remarks: list[str] = field(default_factory=list)
    minor_findings: list[str] = field(default_factory=list)


class Diff(NamedTuple):
    """A change from the tree `base`, as a list of files and as a patch."""

    base: str
    changes: dict[str, Change]
    patch: bytes


class Attempt:
    """One try at a task, from the implementer to the commit. Every gate is given one."""

    def __init__(
        self,
        run: RunContext,
        context: TaskContext,
        task: Task,
        number: int,
        slots: TaskSlots,
    ) -> None:
        self.run = run
        self.task = task
        self.number = number
        self.context = context
        self.target = context.target
        self.work = context.work
        self.implementer = run.config.implementer
        self.slots = slots
        # Whether a failure that may be a collision can go back to the implementer without spending a retry.
        self.has_free_retry = False
        self._capture: CallCapture | None = None
        self._getting_copy = asyncio.Lock()
        # The tree that the agents' copy was last given the packages of.
        self._laid_out: str | None = None
        self.folder = run.records.attempt_folder(task.id, number)
        # The gate that is running, or that failed.
        self.current_gate: Gate = "completion"
        # A digest of what the reviewers have passed.
        self.reviewed: str | None = None
        # How often the tasks that it builds on had been reworked, when it was last moved onto them.
        self.reworks_below = run.reworks.below(task.id)
        self.earlier_tasks = EarlierTasks([], {})
        self.reported_evidence: Evidence | None = None
        # The commit from which reviewers read, if they are to see more than the task's own diff.
        self.since = run.source.since
        # The build commands that its last validation began with.
        self.builds: list[str] = []
        # Caches of the latest patch and the latest diff under review, each keyed by its two trees.
        self._patches: dict[tuple[str, str], bytes] = {}
        self._diffs: dict[tuple[str, str], Diff] = {}

    @property
    def changes(self) -> dict[str, Change]:
        """The files that the task's work changes."""
        return self.target.objects.changes(self.work.base, self.work.candidate)

    @property
    def is_early(self) -> bool:
        """Whether the task has gone ahead of tasks that the plan has before it."""
        return self.slots.is_early

    @property
    def needs_gates(self) -> bool:
        """Whether the work must pass validation and review. An empty turn of a goal need not."""
        return self.needs_commit or self.run.source.checks_empty_diff

    @property
    def needs_commit(self) -> bool:
        """Whether there is anything to commit. A plan's task has its tick, and a merge its parent."""
        source = self.run.source
        return not self.work.is_empty or source.kind == "plan" or bool(source.merges)

    def validation(self) -> Validation:
        """Return the commands that the work must pass."""
        usual, more = self.run.suite.for_work(self.work), self.run.source.more_validation
        if not more:
            return usual
        return Validation(tuple(dict.fromkeys((*usual.required, *more))))

    def under_review(self) -> Diff:
        """Return the diff that reviewers read: the task's own, or all since the commit `since`."""
        if not self.since:
            return Diff(self.work.base, self.changes, self.patch())
        objects, base = self.target.objects, self.target.objects.tree_of(self.since)
        trees = base, self.work.candidate
        if trees not in self._diffs:
            patch = patch_between(objects, *trees, self.run.secrets)
            self._diffs = {trees: Diff(base, objects.changes(*trees), patch)}
        return self._diffs[trees]

    def patch(self) -> bytes:
        """Return the task's patch, and keep `diff.patch` in the records up to date."""
        trees = self.work.base, self.work.candidate
        if trees not in self._patches:
            self._patches = {trees: patch_between(self.target.objects, *trees, self.run.secrets)}
            write_atomically(self.folder / "diff.patch", self._patches[trees])
        return self._patches[trees]

    def patch_digest(self) -> str:
        """Return a digest of the patch that stays the same when only its line numbers change."""
        return digest(hashlib.sha256(_POSITIONS.sub(b"\n", self.patch())).hexdigest(), sorted(self.changes))

    @contextmanager
    def gate(self, name: Gate) -> Iterator[GateNote]:
        """Run the block as the named gate, and record its result. A TaskFailed in it fails the gate."""
        self.current_gate = name
        note, started = GateNote(), time.monotonic()

        def end(status: GateStatus, reason: str | None, detail: str) -> None:
            elapsed = round(time.monotonic() - started, 3)
            self.run.records.emit(
                GateEnded(
                    task_id=self.task.id,
                    gate=name,
                    status=status,
                    duration_s=elapsed,
                    reason=reason,
                    detail=detail,
                    remarks=note.remarks,
                    minor_findings=note.minor_findings,
                )
            )

        try:
            yield note
        except TaskFailed as failure:
            end("failed", failure.cause, failure.detail)
            raise
        end(note.status, note.reason, note.detail)

    def announce(self, subject: str, log: Path | None = None) -> None:
        """Record what the current gate is running now, and where its output goes."""
        self.run.records.emit(
            GateStarted(
                task_id=self.task.id, gate=self.current_gate, subject=subject, log=str(log) if log else None
            )
        )

    def new_log(self, name: str) -> Path:
        """Return the path for a log in the attempt's records, after renaming the one that is there."""
        if (log := self.folder / f"{name}.log").exists():
            log.rename(log.with_name(f"{name}-earlier-{len(list(self.folder.glob(f'{name}*')))}.log"))
        return log

    def prompt_values(self) -> dict[str, object]:
        """Return the variables that the prompts of all roles get, with paths into the copy."""
        run, copy = self.run, self.context.copy
        documents = run.documents
        assert copy

        def in_copy(path: Path) -> str:
            twin = Path(copy.replace_checkout_paths(str(path)))
            return shown(twin if os.path.lexists(twin) else path, copy.cwd)

        values = {
            **run.source.prompt_values(self.task),
            "history": _history_text(self.work.history),
            "note": run.settings.note,
            "guidance": run.guidance.for_prompt(run.source, self.work),
        }
        for name, value in values.items():
            if isinstance(value, str):
                values[name] = copy.replace_checkout_paths(value)
        title, text = map(copy.replace_checkout_paths, (self.task.title, self.task.text))
        return {
            **values,
            "kind": run.source.kind,
            "task": self.task._replace(title=title, text=text),
            "plan_path": in_copy(self._plan_to_read(documents.plan)) if documents.plan else "",
            "companions": listing(map(in_copy, documents.companions), 30),
            "user_files": listing(documents.uncommitted, 50),
        }

    def _plan_to_read(self, name: str) -> Path:
        """Return the plan's path, or that of a duplicate if no working copy has it, so no agent ticks it."""
        path = self.target.root / name
        if self.target.inside(path) or not path.is_file():
            return path
        duplicate = self.run.records.folder / "plan.md"
        write_atomically(duplicate, self.run.secrets.redact_bytes(path.read_bytes()))
        return duplicate

    async def own_copy(self) -> WorkingCopy:
        """Return the copy that the task's agents work in, taking one from the pool if need be."""
        async with self._getting_copy:
            if not self.context.copy:
                self.context.copy = await self.run.copies.acquire(self.work.key)
                if self.current_gate != "completion":
                    await self._lay_out_for_agent(self.context.copy, None)
        return self.context.copy

    @asynccontextmanager
    async def copy_for_checks(self) -> AsyncIterator[WorkingCopy]:
        """Lend a copy in which no agent has worked, and record the wait if all are in use."""
        copies, waits = self.run.copies, self.run.waits
        if copies.are_all_checks_busy:
            waits.start(self.task.id, "validation_slot")
        async with copies.for_checks() as copy:
            waits.end(self.task.id)
            yield copy

    async def lay_out(
        self, copy: WorkingCopy, tree: str, staged: str | None = None, saved: SavedFiles | None = None
    ) -> str:
        """Make the copy show the tree, with its packages. Return the tree with its lock files updated."""
        copies, work = self.run.copies, self.work
        await copies.show(copy, work.head, tree, staged, saved)
        if not (installs := await blocking(copies.packages.needed, copy, tree, work.base)):
            return tree
        self.target.say("Installing the packages in the working copy.", work)
        try:
            updated = await copies.packages.install(copy, installs, self._install)
        except RalphtermError:
            if copy.is_for_checks:
                copy.discard()
            raise
        await copies.show(copy, work.head, tree, staged, saved)
        return updated

    async def _lay_out_for_agent(self, copy: WorkingCopy, saved: SavedFiles | None) -> None:
        work = self.work
        # A manifest with conflict markers or another fault cannot be installed until the agent mends it.
        if not work.conflicted:
            with suppress(TaskFailed):
                await self.lay_out(copy, work.candidate, saved=saved)
        await self.run.copies.show(copy, work.head, work.candidate, saved=saved)
        self._laid_out = self.work.candidate

    async def _install(self, command: Command, text: str) -> None:
        log = self.new_log("install")
        if not (failure := await self.execute(command, log, text)):
            return
        hold_if_network_failed(log)
        cause = f"the install command {failure}"
        if self.run.copies.packages.are_changed(self.work.base, self.work.candidate):
            raise GateFailed(cause, excerpt(log, 16_000))
        raise RalphtermError(
            f"The packages of the code before task {self.task.id} are not installed: {cause}.",
            f"Read {log}. Install them in your checkout, or set `setup` under [workspace] in "
            ".ralphterm.toml.",
        )

    async def ask(
        self,
        role: Role,
        agent: Agent,
        name: str,
        key: str,
        prompt: Callable[[], str],
        asides: tuple[str, ...] = (),
    ) -> Reply:
        """Call an agent in the task's copy, unless a reply is stored under `key`.

        `name` names the call's files in the records, and `asides` are markers that it may give beside its
        verdict.
        """
        run, work = self.run, self.work
        if reply := work.progress.replies.get(key):
            self.announce(f"done earlier, by {agent.label}")
            return reply
        copy = await self.own_copy()
        if role == "implementer":
            await self._lay_out_for_agent(copy, run.saved_files)
            run.copies.prepare_for_checks()
        else:
            # Reviewers share the copy, so the first installs what the work changed, and the others wait.
            async with self._getting_copy:
                if run.copies.packages.are_changed(self._laid_out or work.base, work.candidate):
                    await self._lay_out_for_agent(copy, None)
        self._capture = self._capture or CallCapture(
            self.target,
            work,
            run.copies,
            copy,
            run.saved_files,
            self._tree_for_readers,
            run.private_files.untracked_in,
        )
        request = AgentRequest(
            role,
            agent,
            lambda: copy.replace_other_copy_paths(prompt()),
            key,
            self.task.id,
            self.number,
            copy.root,
            copy.cwd,
            run.records.folder.parent,
            self.folder / name,
            self.current_gate,
            asides,
            checkout=self.target.caller.root,
            work=work if role == "implementer" else None,
            base_files=self._base_files,
            checks=run.copies.recipe.checks,
            withheld_files=lambda: [*self._withheld_tracked(), *copy.withheld.paths],
        )
        return await run.agents.call(request, self._capture, lambda: self.slots.for_agent(role))

    def _base_files(self) -> BaseFiles:
        objects = self.target.objects
        base = objects.tree_of(self.since) if self.since else self.work.base
        return BaseFiles(objects, objects.changes(base, self.work.candidate))

    def _tree_for_readers(self) -> str:
        """Return the work without private files, or its changes to instructions that a CLI would obey."""
        adapters = {agent.adapter for agent in self.run.config.readers}
        patterns = [each.always_loads for each in adapters if each and each.always_loads]
        changes = self._base_files().changes if patterns else {}
        earlier = {
            path: old for path, (old, _) in changes.items() if any(each.fullmatch(path) for each in patterns)
        }
        return self.target.objects.edit(
            self.work.candidate, dict.fromkeys(self._withheld_tracked()) | earlier
        )

    def _withheld_tracked(self) -> list[str]:
        """Return the tracked files that readers lack. What the work changes must be reviewed, so it stays."""
        if not (private := self.run.private_files.tracked):
            return []
        objects, changes = self._base_files()
        return [path for path in private if path not in changes and objects.lookup(self.work.candidate, path)]

    async def execute(self, command: Command, log: Path, heading: str) -> str | None:
        """Run a command with its output added to the log. Return how it failed, if it did."""
        return (await self.run.execute(command, log, heading)).failure


def _history_text(history: list[str]) -> str:
    """Return the latest entry in full, after a line for each before it."""
    return "\n".join([*(one_line(each, 400) for each in history[:-1]), *history[-1:]])
