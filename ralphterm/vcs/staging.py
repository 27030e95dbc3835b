"""The user's index: what they staged stays staged, whatever an agent or a commit does."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ralphterm.errors import RalphtermError
from ralphterm.files import Signature, signature
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import Begun, nul_separated
from ralphterm.vcs.objects import Objects

_LOCK_PATIENCE = 5.0
_MOVE = ("update-index", "-z", "--index-info")


class Staging:
    def __init__(self, checkout: Checkout, objects: Objects, scratch: Path) -> None:
        self._git, self._objects = checkout.git, objects
        self._index = checkout.git_dir / "index"
        self._lock = checkout.git_dir / "index.lock"
        self._backup = scratch / "user-index"
        self._backed_up: Signature = None
        self._known: tuple[Signature, str | None] = None, None
        self._mover: Begun | None = None

    def back_up(self) -> str | None:
        """Keep a copy of the index, and return what it holds."""
        if not self._index.exists():
            self._git("read-tree", "--empty")
        if self.disturbed:
            draft = self._backup.with_suffix(".new")
            shutil.copy2(self._index, draft)
            # Renaming over a file makes some file systems write it out, which costs more than the copy.
            self._backup.unlink(missing_ok=True)
            draft.replace(self._backup)
            self._backed_up = signature(self._index)
        return self.tree()

    @property
    def disturbed(self) -> bool:
        return self._backed_up is None or signature(self._index) != self._backed_up

    def tree(self) -> str | None:
        """What is staged now, or None if git cannot make a tree of it."""
        now = signature(self._index)
        if now and now != self._known[0]:
            copy = self._backup.with_suffix(".read")
            shutil.copy2(self._index, copy)
            code, tree = self._git.attempt("write-tree", env={"GIT_INDEX_FILE": str(copy)}, ok=(0, 128))
            self._known = now, None if code else tree.decode().strip()
        return self._known[1] if now else self._objects.edit(None, {})

    def note(self, state: Signature, tree: str) -> None:
        """Someone else has already asked git what the index held in that state."""
        self._known = state, tree

    def put_back(self, tree: str) -> None:
        draft = self._index.with_name("index.ralphterm")
        if not self._backup.exists():
            self._git("read-tree", tree, env={"GIT_INDEX_FILE": str(self._backup)})
        shutil.copy2(self._backup, draft)
        self._wait_for_lock()
        draft.replace(self._index)
        self._backed_up = signature(self._index)
        self._known = self._backed_up, tree

    @contextmanager
    def about_to_move(self) -> Iterator[None]:
        """Let the git command of a `move` in this block start up meanwhile. It holds the index till then."""
        with self._git.begin(*_MOVE) as self._mover:
            try:
                yield
            finally:
                self._mover = None

    def move(self, old: str, new: str) -> None:
        """Change only the entries that differ between two trees, so that the rest keep their flags."""
        rows = [
            f"{change.new.mode} {change.new.oid}\t{path}" if change.new else f"0 {'0' * len(new)}\t{path}"
            for path, change in self._objects.changes(old, new).items()
        ]
        if not rows:
            return
        # Removals sort first, which makes room where a file becomes a folder.
        request, mover, self._mover = nul_separated(sorted(rows)), self._mover, None
        # One that started early fails if someone else held the index at that moment.
        if not mover or mover.finish(request, ok=(0, 128))[0]:
            self._wait_for_lock()
            self._git(*_MOVE, stdin=request)
        self._known = signature(self._index), new

    def refresh(self) -> None:
        """Without file times in the index, `git diff-files` takes the moved entries for modified."""
        with suppress(RalphtermError):
            self._git("update-index", "-q", "--ignore-submodules", "--refresh")

    def _wait_for_lock(self) -> None:
        # An editor's or a prompt's `git status` holds it for a moment.
        deadline = time.monotonic() + _LOCK_PATIENCE
        while os.path.exists(self._lock):
            if time.monotonic() > deadline:
                raise RalphtermError(
                    f"Another git command holds {self._lock}.",
                    "Let it finish, or remove that file if no git command is running.",
                )
            time.sleep(0.02)
