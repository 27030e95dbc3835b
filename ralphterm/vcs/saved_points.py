"""Reads restore points back, with one git command however many there are."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ralphterm.vcs.git import Git
from ralphterm.vcs.point_queue import Queued
from ralphterm.vcs.points import POINTS

_FIELDS = ("refname", "tree", "parent", "contents")
_NAME = re.compile(rf"{POINTS}/([0-9a-f]{{15}})")
_TRAILER = re.compile(r"^Ralphterm-([\w-]+): (.*)", re.M)
# Either the pair of trees that was asked about, or one file that differs between them.
_DIFFERENCE = re.compile(r"([0-9a-f]+) [0-9a-f]+\n|:[^\0]*\0([^\0]*)\0")


@dataclass(frozen=True)
class SavedPoint:
    id: str
    tree: str
    head: str
    title: str
    trailers: dict[str, str]

    @property
    def ref(self) -> str:
        return f"{POINTS}/{self.id}"

    @property
    def at(self) -> int:
        """In microseconds since 1970."""
        return int(self.id[:-2], 16)

    @property
    def run_id(self) -> str | None:
        return self.trailers.get("In-Run")

    @property
    def is_routine(self) -> bool:
        return "Routine" in self.trailers

    def as_queued(self) -> Queued:
        return Queued(self.id, self.is_routine, tuple(self.trailers.get("Holds", "").split()))


def saved_points(git: Git) -> list[SavedPoint]:
    """Those of all checkouts, oldest first."""
    fields = git("for-each-ref", "--format=" + "".join(f"%({name})%00" for name in _FIELDS), POINTS).split(
        "\0"
    )
    points = []
    for ref, tree, parents, message in zip(*[iter(fields)] * len(_FIELDS), strict=False):
        title, _, body = message.partition("\n")
        if (name := _NAME.fullmatch(ref.strip())) and parents:
            points.append(SavedPoint(name[1], tree, parents.split()[0], title, dict(_TRAILER.findall(body))))
    return points


def files_changed_since(git: Git, trees: Iterable[str], current: str) -> dict[str, list[str]]:
    changed: dict[str, list[str]] = {tree: [] for tree in trees}
    pairs = "".join(f"{tree} {current}\n" for tree in changed)
    answer = git.raw("diff-tree", "--stdin", "-r", "-z", "--raw", "--no-renames", stdin=pairs.encode())
    files: list[str] = []
    for tree, path in _DIFFERENCE.findall(os.fsdecode(answer)):
        if tree:
            files = changed[tree]
        else:
            files.append(path)
    return changed
