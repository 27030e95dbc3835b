"""The repositories that runs start from. An origin gives a run one that no earlier run has marked."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from scripts.benchmarks.sandbox import Sandbox

Origin = Callable[[Sandbox], Path]

# git reads a file anew at every look while it is as young as the index, which it judges in whole seconds.
SETTLING_S = 2


def small_repository(sandbox: Sandbox) -> Path:
    return repository_of(sandbox, files=1)


def large_repository(sandbox: Sandbox, files: int) -> Origin:
    return reusable(settled_repository(sandbox, files))


def settled_repository(sandbox: Sandbox, files: int) -> Path:
    repository = repository_of(sandbox, files)
    # Reading a few files again costs nothing.
    if files > 100:
        time.sleep(SETTLING_S)
        sandbox.git(repository, "update-index", "--refresh", "--force-write-index")
    return repository


def repository_of(sandbox: Sandbox, files: int) -> Path:
    """Packed like a clone, since that many loose objects would start a `git gc` in mid-run."""
    repository = sandbox.folder / "repository"
    repository.mkdir()
    sandbox.git(repository, "init", "-q")
    stream = ["commit refs/heads/main\ncommitter Benchmark <benchmark@example.invalid> 0 +0000\ndata 0\n"]
    for n in range(files):
        content = f"VALUE = {n}\n"
        path = f"src/package_{n // 2500}/module_{n // 100}/file_{n}.py"
        stream.append(f"M 644 inline {path}\ndata {len(content)}\n{content}")
    sandbox.git(repository, "fast-import", "--quiet", stdin="".join(stream))
    sandbox.git(repository, "reset", "-q", "--hard")
    return repository


def reusable(repository: Path) -> Origin:
    """For a repository that is slow to make. Its files keep their times. It serves one run at a time."""
    pristine = shutil.copytree(repository / ".git", repository.with_name("pristine.git"), symlinks=True)

    def restore(sandbox: Sandbox) -> Path:
        shutil.rmtree(repository / ".git")
        shutil.copytree(pristine, repository / ".git", symlinks=True)
        sandbox.git(repository, "clean", "-qffdx")
        # Otherwise the run would pay for writing all this to disk.
        os.sync()
        return repository

    return restore
