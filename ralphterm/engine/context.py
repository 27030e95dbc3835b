"""What the gates of an attempt have to work with."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ralphterm.agents.agent import Agent
from ralphterm.agents.door import Door
from ralphterm.agents.prompts import Prompts
from ralphterm.agents.request import Request
from ralphterm.config.settings import Settings
from ralphterm.engine.custody.keeper import Keeper, Terms
from ralphterm.engine.custody.ownership import user_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.plan_file import PlanFile
from ralphterm.errors import Interrupted, RalphtermError
from ralphterm.events import Gate, GateEnded, GateStarted
from ralphterm.files import shown
from ralphterm.plan.model import Task
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.records.run_records import RunRecords
from ralphterm.records.state import Reply, Work
from ralphterm.secrets import Secrets
from ralphterm.text import listing
from ralphterm.vcs.objects import Change
from ralphterm.vcs.patches import patch_between


@dataclass(frozen=True)
class Run:
    id: str
    settings: Settings
    implementer: Agent
    reviewers: tuple[Agent, ...]
    validation_commands: tuple[str, ...]
    plan_file: PlanFile
    companions: tuple[Path, ...]
    missing_folders: tuple[str, ...]
    # Who commits when git knows nobody.
    identity: Mapping[str, str]
    prompts: Prompts
    secrets: Secrets
    supervisor: Supervisor
    door: Door
    records: RunRecords


@dataclass
class GateNote:
    """What a gate that passed wants shown."""

    detail: str = ""


@dataclass
class Attempt:
    run: Run
    site: Site
    terms: Terms
    work: Work
    task: Task
    number: int
    folder: Path
    # The gate that is running, or that failed.
    current_gate: Gate = "completion"
    _patches: dict[tuple[str, str], bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keeper = Keeper(self.site, self.work, self.terms)

    @property
    def changes(self) -> dict[str, Change]:
        return self.site.objects.changes(self.work.base, self.work.candidate)

    def patch(self) -> bytes:
        trees = self.work.base, self.work.candidate
        if trees not in self._patches:
            self._patches = {trees: patch_between(self.site.objects, *trees, self.run.secrets)}
            (self.folder / "diff.patch").write_bytes(self._patches[trees])
        return self._patches[trees]

    @contextmanager
    def gate(self, name: Gate) -> Iterator[GateNote]:
        self.current_gate, note, started = name, GateNote(), time.monotonic()

        def end(status: Literal["passed", "failed"], reason: str | None, detail: str) -> None:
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
        except Interrupted:
            raise
        except RalphtermError as error:
            end("failed", error.cause, getattr(error, "detail", ""))
            raise
        end("passed", None, note.detail)

    def announce(self, subject: str) -> None:
        self.run.records.emit(GateStarted(task_id=self.task.id, gate=self.current_gate, subject=subject))

    def prompt_values(self) -> dict[str, object]:
        """What the prompts of all roles are given."""
        return {
            "task": self.task,
            "plan_path": shown(self.run.plan_file.path, self.terms.cwd),
            "companions": listing((shown(path, self.terms.cwd) for path in self.run.companions), 30),
            "note": self.run.settings.note,
            "user_files": listing(user_paths(self.site.objects, self.work), 50),
        }

    async def ask(
        self,
        role: Literal["implementer", "reviewer"],
        agent: Agent,
        name: str,
        key: str,
        prompt: Callable[[], str],
    ) -> Reply:
        reused = " (its reply from the interrupted attempt stands)" if self.keeper.recall(key) else ""
        self.announce(agent.label + reused)
        places = self.site.root, self.terms.cwd, self.run.records.folder.parent, self.folder / name
        return await self.run.door.call(
            Request(role, agent, prompt, key, self.task.id, self.number, *places), self.keeper
        )

    async def execute(
        self, arguments: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, heading: str
    ) -> str | None:
        """Run a check with its output added to the log, and say how it failed if it did."""
        with Transcript(log, None, self.run.secrets) as transcript:
            transcript.feed(f"$ {heading}\n".encode(errors="replace"))
            ending = await self.run.supervisor.run(Command(arguments, cwd, env), transcript)
            transcript.feed(f"\n[{ending.failure or 'exited with 0'}]\n".encode())
        return ending.failure

    async def run_hook(self, name: str, tree: str, *arguments: str, may_write: bool = False) -> str | None:
        """Run a git hook as `git commit` would, with `tree` staged in an index of its own."""
        site, index = self.site, self.site.scratch / "hook-index"
        self.announce(name)
        await asyncio.to_thread(site.snapshots.write_index, tree, index)
        env = await asyncio.to_thread(
            self.keeper.open, "check" if may_write else "read-only", f"the {name} hook"
        )
        try:
            env = {**env, **self.run.identity, "GIT_INDEX_FILE": str(index)}
            return await self.execute(
                site.hooks.command(name, *arguments), site.root, env, self.folder / f"{name}.log", name
            )
        finally:
            await asyncio.to_thread(self.keeper.close)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
