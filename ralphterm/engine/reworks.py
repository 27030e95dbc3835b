"""Counts each task's reworks, since a rework voids the reviews of the tasks that build on it."""

from collections.abc import Callable

from ralphterm.records.store import Store
from ralphterm.records.work import ReworkCounts

Ancestors = Callable[[str], frozenset[str]]


class Reworks:
    def __init__(self, store: Store, plan: str, ancestors: Ancestors | None) -> None:
        """Without `ancestors`, no task builds on another."""
        self._store, self._plan, self._ancestors = store, plan, ancestors
        # Stored, so that it also holds for a review from before a kill.
        self._document = store.read(ReworkCounts) or ReworkCounts()
        self._counts = self._document.plans.setdefault(plan, {})

    def count(self, task_id: str) -> None:
        if self._ancestors:
            self._counts[task_id] = self._counts.get(task_id, 0) + 1
            self._store.write(self._document)

    def below(self, task_id: str) -> list[tuple[str, int]]:
        ancestors = self._ancestors(task_id) if self._ancestors and self._counts else ()
        return sorted(item for item in self._counts.items() if item[0] in ancestors)
