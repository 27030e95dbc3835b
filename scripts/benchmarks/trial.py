"""One contender's run of one workload, verified so that a run that did less never wins."""

from collections.abc import Callable
from pathlib import Path

from scripts.benchmarks.contenders import Contender
from scripts.benchmarks.repositories import Origin, small_repository
from scripts.benchmarks.sandbox import Command, RunFailed, Sample, Sandbox
from scripts.benchmarks.workload import Workload

Trial = Callable[[Sandbox], Sample]


def trial(contender: Contender, workload: Workload, origin: Origin = small_repository) -> Trial:
    def run(sandbox: Sandbox) -> Sample:
        repository = origin(sandbox)
        give_script(workload, sandbox)
        command = contender.prepare(workload, repository, sandbox)
        sandbox.git(repository, "add", "-A")
        sandbox.git(repository, "commit", "-qm", "Add the plan", "--allow-empty")
        base = sandbox.git(repository, "rev-parse", "HEAD").strip()

        sample = sandbox.time(command, repository, workload.patience_s, contender.inside)

        verify_calls(workload, sandbox, reviewed=workload.reviewed and contender.reviews)
        verify_commits(workload, repository, base, sandbox)
        contender.verify(workload, repository)
        return sample

    return run


def command_trial(command: Command, prints: str = "") -> Trial:
    """For a command that needs no repository and no agent."""

    def run(sandbox: Sandbox) -> Sample:
        sample = sandbox.time(command, sandbox.folder)
        if prints not in sandbox.log.read_text():
            raise RunFailed(f"it did not print {prints}")
        return sample

    return run


def give_script(workload: Workload, sandbox: Sandbox) -> None:
    workload.write_script(sandbox.folder / "script")
    sandbox.environment["BENCH_SCRIPT"] = str(sandbox.folder / "script")


def verify_calls(workload: Workload, sandbox: Sandbox, reviewed: bool) -> None:
    calls = (sandbox.folder / "script/calls").read_text().splitlines()
    for task in workload.tasks:
        if calls.count(f"implemented {task.id}") <= task.rejections:
            raise RunFailed(f"the implementer did not finish task {task.id}")
        if reviewed and f"passed {task.id}" not in calls:
            raise RunFailed(f"no review passed task {task.id}")


def verify_commits(workload: Workload, repository: Path, base: str, sandbox: Sandbox) -> None:
    options = ["--no-merges", "--topo-order", "--reverse", "--name-only", "--format=%x00"]
    commits = sandbox.git(repository, "log", *options, f"{base}..HEAD").split("\0")[1:]
    if len(commits) != len(workload.tasks):
        raise RunFailed(f"{len(commits)} commits for {len(workload.tasks)} tasks")
    written = [[path for path in commit.split() if path.startswith("work/")] for commit in commits]
    position = {}
    for task in workload.tasks:
        if [task.file] not in written or not (repository / task.file).is_file():
            raise RunFailed(f"{task.file} is missing, or has no commit of its own")
        position[task.id] = written.index([task.file])
        if any(position[other] > position[task.id] for other in task.after):
            raise RunFailed(f"task {task.id} landed before one that it depends on")
