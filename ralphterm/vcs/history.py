"""What a branch would lose or gain by moving, and who else has those commits."""

import re
from typing import NamedTuple

from ralphterm.text import one_line
from ralphterm.vcs.git import Git
from ralphterm.vcs.objects import MOVE_REASON, Objects

_LOG = ("log", "-z", "--no-show-signature", "--no-notes")


class Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str

    def trailer(self, name: str) -> str | None:
        found = re.findall(rf"^Ralphterm-{name}: (.*)", self.message, re.M)
        return found[-1] if found else None

    def __str__(self) -> str:
        return f"{self.id[:12]} ({one_line(self.message.splitlines()[0] if self.message else '', 60)})"


def commits_between(git: Git, base: str, *tips: str) -> list[Commit]:
    """Those that a tip has and `base` lacks, newest first."""
    rows = git.fields(*_LOG, "--topo-order", "--format=%H %P%n%B", *tips, f"^{base}", "--")
    parts = (row.partition("\n") for row in rows)
    return [Commit(ids.split()[0], ids.split()[1:], message) for ids, _, message in parts]


def pushed(git: Git, commits: list[Commit]) -> list[Commit]:
    """Of an unbroken line of commits, newest first, those that a remote-tracking branch has."""
    if not commits:
        return []
    local = git("rev-list", commits[0].id, "--not", "--remotes", *commits[-1].parents, "--").split()
    return [commit for commit in commits if commit.id not in local]


def landed_by_ralphterm(git: Git) -> set[str]:
    """What HEAD's reflog says, as far as it goes back."""
    options = ["--walk-reflogs", "--format=%H", f"--grep-reflog=^{MOVE_REASON}$", "--basic-regexp"]
    return set(git.attempt(*_LOG, *options, "HEAD", "--", ok=(0, 128))[1].decode().split("\0"))


def move_head(git: Git, old: str, new: str, why: str) -> None:
    """For a move to a commit that is not made just now, which the reflog must not take for a landing."""
    git("update-ref", "-m", f"ralphterm: {why}", "HEAD", new, old)


def without_private_commits(objects: Objects, commit: str) -> str:
    """A task's worktree can stand on commits of work that no gate has accepted."""
    while True:
        header, _, message = objects.read(commit)[1].partition(b"\n\n")
        parent = re.search(rb"^parent (\w+)", header, re.M)
        if not parent or b"\ncommitter ralphterm <ralphterm@localhost> " not in header:
            return commit
        if b"\nRalphterm-Run: " in message:
            return commit
        commit = parent[1].decode()
