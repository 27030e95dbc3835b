"""Finds a run's records and reads its journal from another process, also while it grows."""

import time
from collections.abc import Iterator
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.events import Event, RunStarted
from ralphterm.records.checkouts import checkout_states
from ralphterm.records.journal import parse_event
from ralphterm.records.run_choice import choose_run
from ralphterm.records.state import RunMark
from ralphterm.records.store import Store
from ralphterm.vcs.checkout import Checkout

_POLL_SECONDS = 0.1


def latest_run(repository: Checkout) -> str | None:
    link = repository.data_dir / "runs" / "latest"
    return link.resolve().name if link.is_dir() else None


def run_to_follow(repository: Checkout) -> str | None:
    """The newest run that is going on. A shorter one may have started after it, and be the latest."""
    marks = [state.mark for state in checkout_states(repository) if state.mark and state.is_running]
    return max(marks, key=lambda mark: mark.process_started).run_id if marks else None


def find_run(repository: Checkout, name: str | None) -> str:
    """The id of the run that this word means."""
    runs = repository.data_dir / "runs"
    folder = choose_run(name or "latest", runs)
    if folder.parent != runs.resolve():
        raise Refusal(f"{folder} is no run of this repository.", "Read it with `ralphterm report`.")
    return folder.name


class RunReader:
    def __init__(self, repository: Checkout, run_id: str) -> None:
        self.run_id = run_id
        self.folder: Path = repository.data_dir / "runs" / run_id
        self._repository = repository
        self._offset, self._has_started = 0, False

    def new_events(self) -> Iterator[Event]:
        """Those that were written whole since the last call."""
        try:
            file = (self.folder / "events.jsonl").open("rb")
        except FileNotFoundError:  # A run leaves its mark first.
            return
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                event = parse_event(line)
                # Nothing can be folded without the run's first event.
                self._has_started |= isinstance(event, RunStarted)
                if event and self._has_started:
                    yield event

    def rounds(self, follow: bool) -> Iterator[bool]:
        """Whether the run is going on, each time that there may be more to read."""
        store = next(filter(self._is_marked_in, Store.all_of(self._repository)), None)
        while True:
            # Asked before the reading, so that a run's last words are never missed.
            is_running = bool(store and self._is_marked_in(store) and store.is_held())
            yield is_running
            if not (follow and is_running):
                return
            time.sleep(_POLL_SECONDS)

    def _is_marked_in(self, store: Store) -> bool:
        mark = store.read(RunMark)
        return bool(mark and mark.run_id == self.run_id)
