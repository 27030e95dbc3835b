"""Saves, reads and prunes restore points: commits under `refs/ralphterm/points/`."""

import os
import re
import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import write_atomically
from ralphterm.git.command import Git
from ralphterm.git.objects import FOLDER, Entry, Objects
from ralphterm.git.refs import HeadRef
from ralphterm.text import one_line

FORMAT_VERSION = 2
POINTS = "refs/ralphterm/points"
# How many of a checkout's points are kept in any case.
MOST_RECENT = 100

_ROUTINE, _ONLY_COPY = "routine", "kept"
# The first line of a pruning queue. That of release 0.1.0 has the same format, and an empty first line.
_QUEUE_VERSION = b"version 1"
_FIELDS = ("refname", "tree", "parent", "contents")
_NAME = re.compile(rf"{POINTS}/([0-9a-f]{{15}})")
_TRAILER = re.compile(r"^Ralphterm-([\w-]+): (.*)", re.M)
# Either the pair of trees that was asked about, or one file that differs between them.
_DIFFERENCE = re.compile(r"([0-9a-f]+) [0-9a-f]+\n|:[^\0]*\0([^\0]*)\0")


class _Clock:
    """A clock in microseconds since 1970 that never gives a time twice, so that times give an order."""

    def __init__(self) -> None:
        self._last, self._lock = 0, threading.Lock()

    def __call__(self) -> int:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return self._last


now = _Clock()


class PrunablePoint(NamedTuple):
    """A restore point's id, with the facts that decide whether it may be pruned."""

    id: str
    is_routine: bool
    # The names of the stored state, such as a task's key, whose trees it keeps from `git gc`.
    holds: tuple[str, ...]


def newest_holders(points: Iterable[PrunablePoint], needed: Collection[str]) -> set[str]:
    """Return the id of the newest point that holds each needed thing."""
    newest = {name: point.id for point in sorted(points) for name in point.holds if name in needed}
    return set(newest.values())


class PruningQueue:
    """A file that lists a checkout's recent points, so that pruning need not read them all from git.

    One of a later version is left as it is, so nothing is pruned unasked.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, point: PrunablePoint) -> None:
        if self._is_known_version():
            with open(self._path, "ab") as file:
                file.write(_line(point) if file.tell() else _QUEUE_VERSION + _line(point))

    def prune(self, needed: Callable[[], Collection[str]], delete: Callable[[list[str]], None]) -> None:
        """Delete old routine points that hold nothing needed. The checkout must be locked.

        Old points that are not routine leave the queue and stay in git.
        """
        if not self._is_known_version():
            return
        rows = map(str.split, self._path.read_text(errors="replace").split("\n"))
        # A line that a full disk cut short lacks its full stop, and its point is left alone.
        points = sorted(
            PrunablePoint(row[0], row[1] == _ROUTINE, tuple(row[2:-1])) for row in rows if row[-1:] == ["."]
        )
        if len(points) <= MOST_RECENT:
            return
        staying = newest_holders(points, needed()) | {point.id for point in points[-MOST_RECENT:]}
        delete([point.id for point in points if point.is_routine and point.id not in staying])
        lines = (_line(point) for point in points if point.id in staying)
        write_atomically(self._path, _QUEUE_VERSION + b"".join(lines))

    def _is_known_version(self) -> bool:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            # A full disk may have cut the line short.
            return _QUEUE_VERSION.startswith(file.readline().rstrip())
        return True


def _line(point: PrunablePoint) -> bytes:
    kind = _ROUTINE if point.is_routine else _ONLY_COPY
    return " ".join([f"\n{point.id}", kind, *point.holds, "."]).encode()


class RestorePoints:
    """Saves and deletes one checkout's restore points.

    `head` is that of the checkout where the work lands, and `origin` holds trailers that name it.
    """

    def __init__(self, objects: Objects, head: HeadRef, origin: Mapping[str, str], queue: Path) -> None:
        self._objects, self._head, self._origin = objects, head, origin
        self.queue = PruningQueue(queue)
        self.has_saved = False
        self._beside: dict[str, str] = {}

    def save(
        self,
        title: str,
        tree: str,
        head: str,
        *,
        commits: Iterable[str] = (),
        trees: Mapping[str, str | None] = {},
        facts: str = "",
        holds: Collection[str] = (),
        is_routine: bool = False,
        is_of_copy: bool = False,
    ) -> str:
        """Save the working tree `tree` on top of `head`, and return the ref's name.

        `commits` become further parents. Other `trees` go in a last parent.
        `facts` is one line for a rewind to read, and `holds` names the stored state that needs these trees.
        Only a point that `is_routine` is ever pruned unasked, since any other may hold an only copy.
        """
        parents = dict.fromkeys([head, *commits])
        extras = {name: Entry(FOLDER, oid) for name, oid in trees.items() if oid and oid != tree}
        trailers: dict[str, object] = {"Point": FORMAT_VERSION, **self._origin}
        if landed := self._head.last_known:
            trailers["Branch"] = landed.branch
            if is_of_copy:
                parents[landed.commit] = None
                trailers["Landed"] = landed.commit
        if extras:
            beside = self._objects.private_commit(self._objects.edit(None, extras), (), "Kept beside a point")
            parents[beside] = None
            trailers["Beside"] = beside
        trailers |= {"Routine": is_routine and "yes", "Holds": " ".join(holds), "Facts": facts}
        lines = [f"Ralphterm-{name}: {value}" for name, value in trailers.items() if value]
        commit = self._objects.private_commit(tree, parents, "\n".join([one_line(title), "", *lines]))
        # Names sort by time.
        point_id = f"{now():x}{os.urandom(1).hex()}"
        ref = f"{POINTS}/{point_id}"
        self._objects.set_ref(ref, commit)
        self.queue.add(PrunablePoint(point_id, is_routine, tuple(holds)))
        self.has_saved = True
        if extras:
            self._beside[ref] = f"{ref}^{len(parents)}"
        return ref

    def beside(self, point: str, name: str) -> str:
        """Return git's name for one of the `trees` that this process saved, quoted for a shell."""
        return shlex.quote(f"{self._beside[point]}:{name}")

    def delete(self, ids: Iterable[str]) -> None:
        self._objects.delete_refs([f"{POINTS}/{point_id}" for point_id in ids])


@dataclass(frozen=True)
class SavedPoint:
    """A restore point as git has it. `trailers` lack their prefix `Ralphterm-`."""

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
        """The time at which it was saved, in microseconds since 1970."""
        return int(self.id[:-2], 16)

    @property
    def run_id(self) -> str | None:
        return self.trailers.get("In-Run")

    @property
    def is_routine(self) -> bool:
        return "Routine" in self.trailers

    def as_prunable(self) -> PrunablePoint:
        return PrunablePoint(self.id, self.is_routine, tuple(self.trailers.get("Holds", "").split()))


def saved_points(git: Git) -> list[SavedPoint]:
    """Return the points of all checkouts, oldest first."""
    template = "".join(f"%({name})%00" for name in _FIELDS)
    fields = git("for-each-ref", f"--format={template}", POINTS).split("\0")
    points = []
    for start in range(0, len(fields) - 1, len(_FIELDS)):
        ref, tree, parents, message = fields[start : start + len(_FIELDS)]
        title, _, body = message.partition("\n")
        if (name := _NAME.fullmatch(ref.strip())) and parents:
            points.append(SavedPoint(name[1], tree, parents.split()[0], title, dict(_TRAILER.findall(body))))
    return points


def files_changed_since(git: Git, trees: Iterable[str], current: str) -> dict[str, list[str]]:
    """Return, for each of the trees, the files in which `current` differs from it."""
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
