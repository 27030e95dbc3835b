"""The recent restore points of one checkout, in a file, so that pruning never has to list refs."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import write_whole

MOST_RECENT = 100
_ROUTINE, _ONLY_COPY = "routine", "kept"


class Queued(NamedTuple):
    id: str
    is_routine: bool
    holds: tuple[str, ...]


def last_holders(points: Iterable[Queued], needed: Collection[str]) -> set[str]:
    """For each thing that is needed, the id of the newest point that holds it."""
    return set(
        {name: point.id for point in sorted(points) for name in point.holds if name in needed}.values()
    )


class PointQueue:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, point: Queued) -> None:
        with open(self._path, "ab") as file:
            file.write(_line(point))

    def prune(self, needed: Callable[[], Collection[str]], delete: Callable[[list[str]], None]) -> None:
        """Old points that are not routine leave the queue and stay in git. The checkout must be held."""
        rows = map(str.split, self._path.read_text(errors="replace").split("\n"))
        # A line that a full disk cut short lacks its full stop, and its point is left alone.
        points = sorted(
            Queued(row[0], row[1] == _ROUTINE, tuple(row[2:-1])) for row in rows if row[-1:] == ["."]
        )
        if len(points) <= MOST_RECENT:
            return
        staying = last_holders(points, needed()) | {point.id for point in points[-MOST_RECENT:]}
        delete([point.id for point in points if point.is_routine and point.id not in staying])
        write_whole(self._path, b"".join(_line(point) for point in points if point.id in staying))


def _line(point: Queued) -> bytes:
    return " ".join(
        [f"\n{point.id}", _ROUTINE if point.is_routine else _ONLY_COPY, *point.holds, "."]
    ).encode()
