"""A repository to type commands in, with a plan and scripted agents."""

import base64
import json
import random
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from scripts.benchmarks.commands.github import start_github
from scripts.benchmarks.history import copy_latest_run
from scripts.benchmarks.repositories import settled_repository
from scripts.benchmarks.sandbox import PROGRAMS, RALPHTERM, Command, RunFailed, Sample, Sandbox
from scripts.benchmarks.workload import instant

BASE = "base"


@dataclass(frozen=True)
class Size:
    tasks: int = 3
    files: int = 10
    runs: int = 1
    workspaces: int = 1
    diff_bytes: int = 1000


class Scene:
    def __init__(self, sandbox: Sandbox, size: Size) -> None:
        self.sandbox, self.size = sandbox, size
        self._servers = ExitStack()
        self.repository = settled_repository(sandbox, size.files)
        self._give_agents()
        self.add_plan("plan", size.tasks)
        self.git("branch", BASE)

    def close(self) -> None:
        self._servers.close()

    def git(self, *arguments: str) -> str:
        return self.sandbox.git(self.repository, *arguments)

    def time(self, command: Command, exit_code: int = 0) -> Sample:
        return self.sandbox.time(
            command, self.repository, patience_s=90 + self.size.tasks // 4, exit_codes=[exit_code]
        )

    def type(self, line: str, exit_code: int = 0) -> str:
        """A command that only prepares another. Returns what it printed."""
        self.time([RALPHTERM, *shlex.split(line)], exit_code)
        return self.sandbox.log.read_text()

    @contextmanager
    def in_background(self, line: str, **variables: str) -> Iterator[subprocess.Popen[bytes]]:
        command, env = [RALPHTERM, *shlex.split(line)], self.sandbox.environment | variables
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command, cwd=self.repository, env=env, **streams) as process:
            try:
                yield process
            finally:
                process.terminate()

    def add_plan(self, name: str, tasks: int) -> None:
        path = self.repository / f"docs/plans/{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(instant(tasks).plan())
        self.git("add", str(path))
        self.git("commit", "-qm", "Add a plan")

    def add_history(self) -> None:
        """The other workspaces, copies of the latest run, and a plan that is still to do."""
        others = [f"other-{number}" for number in range(1, self.size.workspaces)]
        if others:
            self.time([sys.executable, PROGRAMS / "add_workspaces.py", *others])
        copy_latest_run(self.sandbox, self.repository, self.size.runs - 1)
        self.add_plan("next", self.size.tasks)

    def connect_to_github(self) -> None:
        """The mock of GitHub with an issue, and a plan for a pull request. A second call does nothing."""
        if "GH_HOST" not in self.sandbox.environment:
            if not (self.repository / "docs/plans/pull.md").exists():
                self.add_plan("pull", self.size.tasks)
            start_github(self._servers, self.sandbox, self.repository, "Write each part.")

    def require_output(self, text: str) -> None:
        if text not in self.sandbox.log.read_text(errors="replace"):
            raise RunFailed(f"it did not print {text}")

    def _give_agents(self) -> None:
        folder, agent = self.sandbox.folder, shlex.quote(str(PROGRAMS / "any_role.sh"))
        (folder / "draft.md").write_text(instant(self.size.tasks).plan())
        stories = [{"title": f"Story {number}", "passes": False} for number in range(self.size.tasks)]
        (folder / "prd.json").write_text(json.dumps({"userStories": stories}))
        lines = base64.encodebytes(random.Random(1).randbytes(self.size.diff_bytes * 57 // 77))
        (folder / "payload").write_bytes(lines)
        self.sandbox.environment |= {"BENCH_PLAN": f"{folder}/draft.md", "BENCH_PAYLOAD": f"{folder}/payload"}
        # Most users have a secret in their environment, which every command must then keep out.
        self.sandbox.environment["BENCH_API_KEY"] = "dummy-key-0123456789"
        config = folder / "home/.config/ralphterm/config.toml"
        config.parent.mkdir(parents=True)
        settings = {"agent_command": agent, "review_command": [f"{agent} review"]}
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
