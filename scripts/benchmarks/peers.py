"""The other plan runners, each set up to be as fast as its options allow."""

import json
from pathlib import Path

from scripts.benchmarks import peer_setup
from scripts.benchmarks.contenders import IMPLEMENTER, Contender
from scripts.benchmarks.sandbox import PROGRAMS, Command, Sandbox
from scripts.benchmarks.workload import Workload


class Peer(Contender):
    package: str
    checks: str
    reviews = False

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self.name = f"{self.package}{f', {jobs} at once' if jobs > 1 else ''} (no checks)"

    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        self.inside = peer_setup.without_network()
        # The sandbox's PATH is one folder of basic tools, so this is the only `claude` that a peer can find.
        (sandbox.tools / "claude").symlink_to(PROGRAMS / "implementer_as_claude.sh")
        (sandbox.tools / "which").symlink_to(peer_setup.machine_program("which"))
        sandbox.environment["BENCH_IMPLEMENTER"] = str(IMPLEMENTER)
        return ()


class Ralphy(Peer):
    package = "ralphy-cli"
    checks = (
        "runs no validation and no reviewer. Its prompt asks the agent to test and to commit, so here the "
        "scripted agent commits. Parallel branches are merged at the end, untested."
    )

    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        super().prepare(workload, repository, sandbox)
        sandbox.environment["BENCH_AGENT_COMMITS"] = "1"
        # It has groups that run together and no dependencies, so only independent tasks get several jobs.
        tasks = [{"title": task.title, "completed": False, "parallel_group": 1} for task in workload.tasks]
        (repository / "tasks.json").write_text(json.dumps({"tasks": tasks}))
        parallel = ["--parallel", "--max-parallel", str(self.jobs)] if self.jobs > 1 else []
        program = [peer_setup.machine_program("node"), peer_setup.MODULES / "ralphy-cli/bin.js"]
        return [*program, "--json", "tasks.json", "--claude", "--no-browser", *parallel]


class RalphTui(Peer):
    package = "ralph-tui"
    checks = (
        "runs no validation and no reviewer. It looks for a completion marker in the agent's output, then "
        "commits everything. Parallel branches are merged untested. Here it is headless, with `autoCommit` "
        "on and its pause of 1 s between tasks off."
    )

    def prepare(self, workload: Workload, repository: Path, sandbox: Sandbox) -> Command:
        super().prepare(workload, repository, sandbox)
        stories = [
            {"id": str(task.id), "title": task.title, "passes": False, "dependsOn": [*map(str, task.after)]}
            for task in workload.tasks
        ]
        (repository / "prd.json").write_text(json.dumps({"name": "Benchmark", "userStories": stories}))
        # It would commit its own logs otherwise.
        (repository / ".gitignore").write_text(".ralph-tui/*\n!.ralph-tui/config.toml\n")
        (repository / ".ralph-tui").mkdir()
        config = 'configVersion = "2.1"\nautoCommit = true\niterationDelay = 0\nmaxIterations = 0\n'
        (repository / ".ralph-tui/config.toml").write_text(config)
        mode = ["--parallel", str(self.jobs), "--direct-merge"] if self.jobs > 1 else ["--serial"]
        program = [peer_setup.bun(), peer_setup.MODULES / "ralph-tui/dist/cli.js"]
        options = ["--prd", "prd.json", "--agent", "claude", "--headless", "--no-setup", "--no-notify"]
        return [*program, "run", *options, *mode]


PEERS = (Ralphy, RalphTui)


def why_peers_cannot_run() -> str | None:
    try:
        peer_setup.without_network()
        peer_setup.machine_program("node")
        peer_setup.machine_program("which")
        peer_setup.install()
        peer_setup.bun()
    except peer_setup.PeersUnavailable as reason:
        return str(reason)
    return None
