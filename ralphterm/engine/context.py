"""What the gates of an attempt have to work with."""

import hashlib
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.agent import Agent
from ralphterm.agents.door import Door
from ralphterm.agents.prompts import Prompts
from ralphterm.agents.request import Request
from ralphterm.config.settings import Settings
from ralphterm.engine.custody.keeper import Keeper, Kind, Post
from ralphterm.engine.custody.ownership import user_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import TaskFailed
from ralphterm.engine.origin import Origin
from ralphterm.engine.pause import Pause
from ralphterm.engine.reworks import Reworks
from ralphterm.events import GateEnded, GateStarted
from ralphterm.files import shown
from ralphterm.plan.model import Task
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.records.mode import RunMode
from ralphterm.records.run_records import RunRecords
from ralphterm.records.work import Reply
from ralphterm.secrets import Secrets
from ralphterm.text import digest, listing
from ralphterm.threads import blocking
from ralphterm.vcs.commits import Committer
from ralphterm.vcs.objects import Change
from ralphterm.vcs.patches import patch_between
from ralphterm.words import Gate, GateStatus, Role

# With `^` it would take four times as long. A patch starts with neither.
_POSITIONS = re.compile(rb"\n(?:index \w+\.\.\w+|@@ .*)")


@dataclass(frozen=True)
class Run:
    id: str
    settings: Settings
    jobs: int
    # The checkout whose branch the tasks land on.
    target: Site
    env: Mapping[str, str]
    implementer: Agent
    reviewers: tuple[Agent, ...]
    judge: Agent
    validation_commands: tuple[str, ...]
    # Commands that judge the work beside validation, so that the reviewer hears of edits to their scripts.
    checks: tuple[str, ...]
    origin: Origin
    mode: RunMode
    # Who commits when git knows nobody.
    identity: Mapping[str, str]
    committer: Committer
    prompts: Prompts
    secrets: Secrets
    supervisor: Supervisor
    door: Door
    records: RunRecords
    reworks: Reworks
    pause: Pause


@dataclass
class GateNote:
    """What a gate that raised nothing wants recorded."""

    status: GateStatus = "passed"
    reason: str | None = None
    detail: str = ""


class Diff(NamedTuple):
    base: str
    changes: dict[str, Change]
    patch: bytes


class Attempt:
    def __init__(
        self,
        run: Run,
        post: Post,
        task: Task,
        number: int,
        agent_slot: Callable[[bool], AbstractAsyncContextManager[None]],
    ) -> None:
        self.run, self.task, self.number, self._agent_slot = run, task, number, agent_slot
        self.site, self.work, self.terms = post.site, post.work, post.terms
        self.keeper = Keeper(post)
        self.folder = run.records.attempt_folder(task.id, number)
        # The gate that is running, or that failed.
        self.current_gate: Gate = "completion"
        # What the reviewers have passed, as `gates.review` names it.
        self.reviewed: str | None = None
        self.since = run.origin.since
        self._patches: dict[tuple[str, str], bytes] = {}
        self._diffs: dict[tuple[str, str], Diff] = {}

    @property
    def changes(self) -> dict[str, Change]:
        return self.site.objects.changes(self.work.base, self.work.candidate)

    @property
    def needs_gates(self) -> bool:
        return self.needs_commit or self.run.origin.checks_empty_diff or bool(self.work.progress.foreign)

    @property
    def needs_commit(self) -> bool:
        """A plan's task has its tick to commit, if nothing else."""
        return not self.work.is_empty or self.run.origin.kind == "plan"

    def under_review(self) -> Diff:
        """The task's own change, or all that has changed since an earlier commit with it."""
        if not self.since:
            return Diff(self.work.base, self.changes, self.patch())
        objects, base = self.site.objects, self.site.objects.tree_of(self.since)
        trees = base, self.work.candidate
        if trees not in self._diffs:
            patch = patch_between(objects, *trees, self.run.secrets)
            self._diffs = {trees: Diff(base, objects.changes(*trees), patch)}
        return self._diffs[trees]

    def patch(self) -> bytes:
        trees = self.work.base, self.work.candidate
        if trees not in self._patches:
            self._patches = {trees: patch_between(self.site.objects, *trees, self.run.secrets)}
            (self.folder / "diff.patch").write_bytes(self._patches[trees])
        return self._patches[trees]

    def patch_digest(self) -> str:
        """The same for the same patch, on whichever lines it falls."""
        return digest(hashlib.sha256(_POSITIONS.sub(b"\n", self.patch())).hexdigest(), sorted(self.changes))

    @contextmanager
    def gate(self, name: Gate) -> Iterator[GateNote]:
        self.current_gate, note, started = name, GateNote(), time.monotonic()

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
                )
            )

        try:
            yield note
        except TaskFailed as failure:
            end("failed", failure.cause, failure.detail)
            raise
        end(note.status, note.reason, note.detail)

    def announce(self, subject: str, log: Path | None = None) -> None:
        self.run.records.emit(
            GateStarted(
                task_id=self.task.id, gate=self.current_gate, subject=subject, log=str(log) if log else None
            )
        )

    def prompt_values(self) -> dict[str, object]:
        """What the prompts of all roles are given."""
        return {
            **self.run.origin.prompt_values(self.task),
            "kind": self.run.origin.kind,
            "history": self.work.history,
            "task": self.task,
            "plan_path": shown(plan, self.terms.cwd) if (plan := self.terms.plan_path) else "",
            "companions": listing((shown(path, self.terms.cwd) for path in self.terms.companions), 30),
            "note": self.run.settings.note,
            "user_files": listing(user_paths(self.site.objects, self.work), 50),
        }

    async def ask(
        self,
        role: Role,
        agent: Agent,
        name: str,
        key: str,
        prompt: Callable[[], str],
        asides: tuple[str, ...] = (),
    ) -> Reply:
        if reply := self.keeper.recall(key):
            self.announce(f"done earlier, by {agent.label}")
            return reply
        places = self.site.root, self.terms.cwd, self.run.records.folder.parent, self.folder / name
        request = Request(
            role, agent, prompt, key, self.task.id, self.number, *places, self.current_gate, asides
        )
        return await self.run.door.call(request, self.keeper, lambda: self._agent_slot(role == "reviewer"))

    async def execute(
        self, arguments: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, heading: str
    ) -> str | None:
        """Run a check with its output added to the log, and say how it failed if it did."""
        with Transcript(log, None, self.run.secrets) as transcript:
            transcript.feed(f"$ {heading}\n".encode(errors="replace"))
            ending = await self.run.supervisor.run(Command(arguments, cwd, env), transcript)
            transcript.feed(f"\n[{ending.failure or 'exited with 0'}]\n".encode())
        return ending.failure

    async def run_hook(self, site: Site, name: str, tree: str, *arguments: str) -> str | None:
        """Run a git hook as `git commit` would, with `tree` staged in an index of its own."""
        index = site.scratch / "hook-index"
        self.announce(name, self.folder / f"{name}.log")
        await blocking(self.keeper.uphold)
        await blocking(site.snapshots.write_index, tree, index)
        kind: Kind = "check" if name == "pre-commit" else "read-only"
        async with self.watched(kind, f"the {name} hook") as env:
            env = {
                **(env if site is self.site else self.run.env),
                **self.run.identity,
                "GIT_INDEX_FILE": str(index),
            }
            return await self.execute(
                site.hooks.command(name, *arguments), site.root, env, self.folder / f"{name}.log", name
            )

    @asynccontextmanager
    async def watched(self, kind: Kind, caller: str, key: str = "") -> AsyncIterator[Mapping[str, str]]:
        """Gives the environment for commands, and settles what they did to the working tree."""
        env = await blocking(self.keeper.open, kind, caller, key)
        try:
            yield env
        finally:
            await blocking(self.keeper.close)
