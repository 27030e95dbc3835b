"""The merge queue: each task in it is validated on top of those ahead, and they land in that order."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(eq=False)
class Entry:
    """A task's place in the merge queue."""

    task_id: str
    # Writes `commit`. It is called only if another task builds on this one.
    make_commit: Callable[[], str]
    # The files that the task's own work changes.
    files: frozenset[str]
    # Whether the tasks that depend on it may go on before it has landed.
    may_be_built_on: bool
    # Set until an install has brought its lock files up to date. Nothing can be installed on top till then.
    awaits_install: bool = False
    state: Literal["queued", "landed", "dropped"] = "queued"

    @cached_property
    def commit(self) -> str:
        """A private commit with this task's work on top of all that is ahead of it in the queue."""
        return self.make_commit()

    @property
    def is_queued(self) -> bool:
        return self.state == "queued"


def any_dropped(entries: Iterable[Entry]) -> bool:
    return any(entry.state == "dropped" for entry in entries)


class MergeQueue:
    def __init__(self, head: str, on_change: Callable[[], None]) -> None:
        self.head = head
        self.entries: list[Entry] = []
        self.accepted: set[str] = set()
        # Tasks that this run will not land, unless they are started again.
        self.lost: set[str] = set()
        # Held from reading the tip until joining behind it.
        self.joining = asyncio.Lock()
        # By task, the files in which its implementer is resolving a conflict with the tip.
        self._resolving: dict[str, frozenset[str]] = {}
        # By task, those whose work it has resolved a conflict with. It stays behind them.
        self._follows: dict[str, set[str]] = {}
        self._on_change = on_change
        self._changed = asyncio.Event()

    @property
    def tip(self) -> str:
        """The commit that the next task to join is validated on."""
        return self.entries[-1].commit if self.entries else self.head

    def entries_needed_for(self, needs: Collection[str]) -> list[Entry] | None:
        """Return the front of the queue, up to the last of these tasks.

        Return None unless each of them is accepted, or may be built on with all that is ahead of it.
        """
        missing, queued_ahead = set(needs) - self.accepted, []
        for entry in self.entries:
            if not (missing and entry.may_be_built_on) or entry.awaits_install:
                break
            missing.discard(entry.task_id)
            queued_ahead.append(entry)
        return None if missing else queued_ahead

    def join(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.announce()

    def drop(self, entry: Entry) -> None:
        """Remove the entry and those behind it, which were validated on top of it and must join again."""
        if entry.is_queued:
            position = self.entries.index(entry)
            for dropped in self.entries[position:]:
                dropped.state = "dropped"
            del self.entries[position:]
            self.announce()

    def land(self, entry: Entry, head: str) -> None:
        self.entries.remove(entry)
        entry.state, self.head = "landed", head
        self.accept(entry.task_id)

    def accept(self, task_id: str) -> None:
        self.accepted.add(task_id)
        self.announce()

    def give_up(self, task_id: str) -> None:
        self.lost.add(task_id)
        # If it starts again, it may come behind those that followed it.
        self._follows.pop(task_id, None)
        for followed in self._follows.values():
            followed.discard(task_id)
        self.announce()

    def follow(self, task_id: str, entries: Iterable[Entry]) -> None:
        """Keep the task behind these. Only queued ones count, since they cannot be waiting for it."""
        self._follows.setdefault(task_id, set()).update(each.task_id for each in entries if each.is_queued)

    def followed_by(self, task_id: str) -> set[str]:
        return self._follows.get(task_id, set())

    def begin_resolving(self, task_id: str, files: Iterable[str]) -> None:
        """Keep other work on these files out of the queue, so that the conflict is resolved only once."""
        self._resolving[task_id] = frozenset(files)

    def end_resolving(self, task_id: str) -> None:
        if self._resolving.pop(task_id, None):
            self.announce()

    def blocking_join(self, files: Iterable[str]) -> list[str]:
        """Return the tasks that must go first before work on these files may join."""
        resolving = [task_id for task_id, theirs in self._resolving.items() if not theirs.isdisjoint(files)]
        return [*resolving, *(entry.task_id for entry in self.entries if entry.awaits_install)]

    def announce(self) -> None:
        """Wake everything that waits for a change to the queue."""
        self._changed.set()
        self._changed = asyncio.Event()
        self._on_change()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()
