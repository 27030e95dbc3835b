"""Moves untracked files out of a working copy for a while, and back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ralphterm.files import remove_path


class WithheldFiles:
    """The files that are out of the copy at `root`. They wait beside it, so that moving them copies nothing.

    One that does not come back is missing like any other, and the copy's next `show` restores it.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self.folder = root.with_name(f".{root.name}.withheld")
        self.paths: list[str] = []

    def take_out(self, paths: Iterable[str]) -> None:
        """Move these files away."""
        self.paths = [path for path in paths if self._is_inside(path)]
        if self.paths:
            remove_path(self.folder)
            self.folder.mkdir()
        for number, path in enumerate(self.paths):
            try:
                (self._root / path).rename(self.folder / str(number))
            except OSError:
                # It is in a read-only folder.
                remove_path(self._root / path)

    def put_back(self) -> None:
        """Move them back, over whatever has taken their place."""
        for number, path in enumerate(self.paths):
            if self._is_inside(path):
                with suppress(OSError):
                    remove_path(self._root / path)
                    (self.folder / str(number)).rename(self._root / path)
        if self.paths:
            remove_path(self.folder)
        self.paths = []

    def _is_inside(self, path: str) -> bool:
        """Whether no link leads to the path. An agent may have put one in place of a folder."""
        folder = os.path.dirname(path)
        return (self._root / folder).resolve() == self._root.parent.resolve() / self._root.name / folder
