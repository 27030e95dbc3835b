"""The order of a plan's tasks.

The `[P]` tasks of one group share a single tuple of dependencies, so each walk here visits a tuple once.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ralphterm.errors import Refusal
from ralphterm.plan.model import Plan


class Placement(NamedTuple):
    id: str
    # Neighbours with the same group do not wait for each other. None is a task that is not `[P]`.
    group: int | None
    # Whether `named` replaces the default order, rather than adds to it.
    explicit: bool
    # The ids that the task names, each with the line that does so.
    named: dict[str, int]


def open_dependencies(plan: Plan, task_id: str) -> list[str]:
    """The pending tasks that this one waits for, directly or not, in the plan's order."""
    direct = {task.id: task.depends_on for task in plan.tasks}
    reached: set[str] = set()
    visited: set[int] = set()
    waiting = [direct[task_id]]
    while waiting:
        ids = waiting.pop()
        if id(ids) not in visited:
            visited.add(id(ids))
            reached.update(ids)
            waiting += [direct[other] for other in ids]
    return [task.id for task in plan.tasks if task.pending and task.id in reached]


def direct_dependencies(placements: list[Placement], name: str) -> dict[str, tuple[str, ...]]:
    direct: dict[str, tuple[str, ...]] = {}
    # The tasks so far that nothing depends on. Every earlier task can be reached from them.
    frontier: dict[str, None] = {}
    for _, neighbours in groupby(placements, lambda task: task.id if task.group is None else task.group):
        group = list(neighbours)
        members = {task.id for task in group}
        before = () if all(task.explicit for task in group) else tuple(frontier)
        for task in group:
            if task.explicit:
                direct[task.id] = tuple(task.named)
            else:
                within = tuple(other for other in task.named if other in members)
                direct[task.id] = before + within if within else before
            frontier[task.id] = None
            for other in task.named:
                frontier.pop(other, None)
        for other in before:
            frontier.pop(other, None)
    _refuse_cycle(placements, direct, name)
    return direct


def _refuse_cycle(placements: list[Placement], direct: dict[str, tuple[str, ...]], name: str) -> None:
    cycle = _find_cycle(direct)
    if not cycle:
        return
    named = {task.id: task.named for task in placements}
    position = {task.id: index for index, task in enumerate(placements)}
    # Only a written line can point down the plan, so every cycle has one.
    start = next(i for i, id_ in enumerate(cycle) if position[cycle[(i + 1) % len(cycle)]] >= position[id_])
    path = [*cycle[start:], *cycle[: start + 1]]
    shown = " -> ".join(path if len(path) <= 8 else [*path[:4], "...", *path[-3:]])
    raise Refusal(
        f"Line {named[path[0]][path[1]]} of {name} makes a dependency cycle: {shown}.",
        "Change that line or reorder the tasks. With no `Depends on:` line, a task waits for all above it.",
    )


def _find_cycle(direct: dict[str, tuple[str, ...]]) -> list[str]:
    cleared: set[int] = set()
    for root in direct:
        path: dict[str, Iterator[str]] = {} if id(direct[root]) in cleared else {root: iter(direct[root])}
        while path:
            task = next(reversed(path))
            other = next(path[task], None)
            if other is None:
                cleared.add(id(direct[task]))
                path.popitem()
            elif other in path:
                ids = list(path)
                return ids[ids.index(other) :]
            elif id(direct[other]) not in cleared:
                path[other] = iter(direct[other])
    return []
