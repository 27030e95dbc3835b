"""Remembers between runs whether a project's tests can run beside themselves."""

import time
from collections.abc import Sequence

from ralphterm.state.documents import SharingNote, ValidationNotes
from ralphterm.state.store import Store
from ralphterm.text import digest

# A project changes, and flaky tests look like a collision, so an answer is found again after a week.
_REMEMBERED_S = 7 * 86400


def recall_sharing(store: Store, commands: Sequence[str], cwd: str) -> SharingNote | None:
    note = store.read_or_empty(ValidationNotes).sharing.get(digest(list(commands), cwd))
    return note if note and time.time() - note.at < _REMEMBERED_S else None


def remember_sharing(store: Store, commands: Sequence[str], cwd: str, obstacle: str | None) -> None:
    notes = store.read_or_empty(ValidationNotes)
    notes.sharing[digest(list(commands), cwd)] = SharingNote(at=time.time(), obstacle=obstacle)
    store.write(notes)
