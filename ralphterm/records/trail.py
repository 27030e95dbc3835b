"""The tasks that were accepted in a checkout, and its rewinds. It outlasts the restore points."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from ralphterm.clock import now
from ralphterm.model import Model
from ralphterm.records.rewind_state import AcceptedTask, Jump
from ralphterm.records.store import Store
from ralphterm.records.work import Landing, Work
from ralphterm.secrets import Secrets


class Trail:
    """A run only adds to it, so its length costs a run nothing."""

    def __init__(self, store: Store) -> None:
        self._path = store.folder / "trail.jsonl"

    def add(self, entry: AcceptedTask | Jump) -> None:
        with open(self._path, "ab") as file:
            file.write(b"\n" + json.dumps(entry.model_dump()).encode())

    def note_accepted(self, work: Work, landing: Landing, files: Iterable[str]) -> None:
        redact = Secrets(os.environ).redact
        task = {
            "plan": work.plan,
            "task_id": work.task_id,
            "title": redact(work.title),
            "text": redact(work.text),
            "parent": landing.parent,
        }
        self.add(
            AcceptedTask(
                at=now(), tasks_by=landing.tasks_by, commit=landing.commit, files=list(files), **task
            )
        )

    def note_amended(self, old: str, new: str) -> None:
        for task in self.accepted:
            if task.commit == old:
                self.add(task.model_copy(update={"commit": new}))

    @property
    def accepted(self) -> list[AcceptedTask]:
        # A later entry for the same moment corrects the earlier.
        return list({entry.at: entry for entry in self._entries if isinstance(entry, AcceptedTask)}.values())

    def was_in_effect(self, event: int, at: int) -> bool:
        """Whether what happened at one time was part of the code at another, and not rewound."""
        for jump in self._jumps:
            if event < jump.at <= at:
                at = jump.to
        return event <= at

    def is_undone(self, event: int, by_going_to: int) -> bool:
        return self.was_in_effect(event, now()) and not self.was_in_effect(event, by_going_to)

    @cached_property
    def _jumps(self) -> list[Jump]:
        return [entry for entry in reversed(self._entries) if isinstance(entry, Jump)]

    @cached_property
    def _entries(self) -> list[Model]:
        entries: list[Model] = []
        for line in self._path.read_bytes().split(b"\n") if self._path.exists() else ():
            # A kill can cut a line short, and the step that wrote it is then done again.
            with suppress(ValueError, TypeError):
                content = json.loads(line)
                entries.append((Jump if "to" in content else AcceptedTask).model_validate(content))
        return entries
