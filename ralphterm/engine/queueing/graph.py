"""The dependencies among the tasks that a run was asked for."""

from collections.abc import Collection
from functools import lru_cache

from ralphterm.plan.model import Task


class Graph:
    def __init__(self, every: tuple[Task, ...], wanted: Collection[Task]) -> None:
        ids = {task.id for task in wanted}
        self._direct = {task.id: task.depends_on for task in every}
        # Order passes through a task that is done or skipped.
        nearest: dict[str, frozenset[str]] = {}
        self.tasks: list[Task] = []
        for task in _in_dependency_order(every):
            nearest[task.id] = frozenset().union(
                *({other} if other in ids else nearest[other] for other in task.depends_on)
            )
            if task.id in ids:
                self.tasks.append(task)
        self.needs = {task.id: nearest[task.id] for task in self.tasks}
        self.dependents: dict[str, list[Task]] = {task.id: [] for task in self.tasks}
        # How many tasks must follow one another from here on, this one included.
        self.chain: dict[str, int] = {}
        for task in reversed(self.tasks):
            self.chain[task.id] = 1 + max(
                (self.chain[other.id] for other in self.dependents[task.id]), default=0
            )
            for other in self.needs[task.id]:
                self.dependents[other].append(task)
        self.ancestors = lru_cache(maxsize=64)(self._ancestors)

    @property
    def is_one_chain(self) -> bool:
        return max(self.chain.values(), default=0) == len(self.tasks)

    def _ancestors(self, task_id: str) -> frozenset[str]:
        """Every task of the plan that this one builds on, done or not. A stage builds on none."""
        found: set[str] = set()
        waiting = [task_id]
        while waiting:
            new = set(self._direct.get(waiting.pop(), ())) - found
            found |= new
            waiting += new
        return frozenset(found)


def _in_dependency_order(tasks: tuple[Task, ...]) -> list[Task]:
    """The plan's order, except that a task waits for a later one that it depends on."""
    by_id, ordered, seen = {task.id: task for task in tasks}, [], set()
    stack = [(task, False) for task in reversed(tasks)]
    while stack:
        task, ready = stack.pop()
        if ready:
            ordered.append(task)
        elif task.id not in seen:
            seen.add(task.id)
            stack += [(task, True), *((by_id[other], False) for other in reversed(task.depends_on))]
    return ordered
