"""Updates the user's index without losing what they staged, and clears stale git locks."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ralphterm.errors import RalphtermError
from ralphterm.files import Signature, signature, write_new_file
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import GitFailed, RunningGit
from ralphterm.git.objects import MOVE_REASON, Objects, index_rows

# Seconds to wait for the index lock: if no git command is running, and if one is.
_STALE_LOCK_AFTER = 5.0
_LONGEST_WAIT = 600.0
_LONGEST_REF_UPDATE = 0.2
_MOST_TRIES_TO_HOLD = 20
_UPDATE_INDEX = ("update-index", "-z", "--index-info")


class UserIndex:
    """The user's index."""

    def __init__(self, checkout: Checkout, objects: Objects, scratch: Path) -> None:
        self._checkout, self._git, self._objects = checkout, checkout.git, objects
        self._index = checkout.git_dir / "index"
        self._lock = checkout.git_dir / "index.lock"
        self._copy = scratch / "user-index"
        self._known: tuple[Signature, str | None] = None, None
        self._updater: RunningGit | None = None
        self._has_stale_lock = False

    def tree(self) -> str | None:
        """Return the tree that is staged now, or None if git cannot make a tree of it."""
        now = signature(self._index)
        if not now:
            return self._objects.edit(None, {})
        if now != self._known[0]:
            shutil.copy2(self._index, self._copy)
            code, tree = self._git.attempt("write-tree", env={"GIT_INDEX_FILE": str(self._copy)}, ok=(0, 128))
            self._known = now, None if code else tree.decode().strip()
        return self._known[1]

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the index until a `move` in this block, so that no commit is made from the old one.

        The git command of that move holds it, and lets go even if this process is killed.
        """
        if self._has_stale_lock:
            yield
            return
        for tries in range(1, _MOST_TRIES_TO_HOLD + 1):
            self._wait_for_lock()
            # If another git takes the lock first, this one waits for its input without it.
            with self._git.begin(*_UPDATE_INDEX) as updater:
                is_open = _wait_until_open(updater, self._lock, 0.2 * tries)
                if is_open or (updater.has_ended and not self._lock.exists()):
                    self._updater = updater
                    try:
                        yield
                    finally:
                        self._updater = None
                    return
        raise RalphtermError(
            f"git did not take {self._lock} in {_MOST_TRIES_TO_HOLD} tries.",
            "Let other git commands finish, and check that `git` on PATH runs on this machine as you.",
        )

    @contextmanager
    def clearing_stale_locks(self, branch: str | None) -> Iterator[None]:
        """Remove the locks that killed git commands left. That of the index stays until the block ends.

        The index may be behind HEAD until then, and a commit from it would undo the last one. Call this only
        when what ralphterm started has been ended.
        """
        for lock in _stale_locks(self._checkout, branch):
            if lock == self._lock:
                self._has_stale_lock = True
            else:
                lock.unlink(missing_ok=True)
        try:
            yield
        finally:
            if self._has_stale_lock:
                self._has_stale_lock = False
                self._lock.unlink(missing_ok=True)
                self.refresh()

    def move(self, old: str, new: str) -> None:
        """Change only the entries that differ between two trees, so that the rest keep their flags."""
        edits = {path: change.new for path, change in self._objects.changes(old, new).items()}
        if not edits:
            return
        request, updater, self._updater = index_rows(edits, len(new)), self._updater, None
        if self._has_stale_lock:
            draft = self._copy.with_name("new-index")
            draft.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(self._index, draft)
            self._git(*_UPDATE_INDEX, stdin=request, env={"GIT_INDEX_FILE": str(draft)})
            os.replace(draft, self._index)
        # If the one that started early has failed, a new one says why.
        elif not updater or updater.finish(request, ok=(0, 128))[0]:
            self._wait_for_lock()
            self._git(*_UPDATE_INDEX, stdin=request)
        self._known = signature(self._index), new

    def move_with_head(self, old: str, new: str, parent: str, commit: str) -> bool:
        """Within `held`, move HEAD and the index in one step, which a kill of this process does not split.

        Raise if HEAD could not be moved. Return False if it was, but the index may not have followed.
        """
        assert self._updater
        edits = {path: change.new for path, change in self._objects.changes(old, new).items()}
        rows = self._copy.with_name("index-rows")
        write_new_file(rows, index_rows(edits, len(new)))
        was_fed = self._git.run_then_feed(
            ["update-ref", "-m", MOVE_REASON, "HEAD", commit, parent], self._updater, rows
        )
        updater, self._updater = self._updater, None
        try:
            updater.finish()
        except GitFailed:
            return False
        if was_fed:
            self._known = signature(self._index), new
        return was_fed

    def refresh(self) -> None:
        """Record file times in the index, or `git diff-files` would take moved entries for modified."""
        with suppress(RalphtermError):
            self._git("update-index", "-q", "--ignore-submodules", "--refresh")

    def _wait_for_lock(self) -> None:
        # An editor's or a prompt's `git status` holds it for a moment.
        started = time.monotonic()
        while os.path.exists(self._lock):
            waited = time.monotonic() - started
            # `git commit -a` holds it while its hooks run and its message is written.
            if waited > _LONGEST_WAIT or (waited > _STALE_LOCK_AFTER and not _git_is_running(self._checkout)):
                raise RalphtermError(
                    f"Another git command holds {self._lock}.",
                    "Let it finish, or remove that file if no git command is running.",
                )
            time.sleep(0.02)


def _stale_locks(checkout: Checkout, branch: str | None) -> list[Path]:
    """Return the lock files that killed git commands left, unless any git may still own them."""
    candidates = [f"{checkout.git_dir}/{name}.lock" for name in ("index", "HEAD")]
    candidates += [f"{checkout.common_dir}/{name}.lock" for name in (branch, "refs/stash", "config") if name]
    # Deleting any ref locks `packed-refs`.
    candidates += [f"{checkout.common_dir}/packed-refs.{ending}" for ending in ("new", "lock")]
    paths = [*map(Path, candidates), *checkout.common_dir.glob("refs/ralphterm/**/*.lock")]
    locks = {path: signature(path) for path in paths if os.access(path, os.F_OK)}
    if not locks or _git_is_running(checkout):
        return []
    # A git in another worktree shares the refs, and holds a lock on them only for a moment.
    time.sleep(_LONGEST_REF_UPDATE)
    return [lock for lock, earlier in locks.items() if signature(lock) == earlier]


def _git_is_running(checkout: Checkout) -> bool:
    """Whether a git command that this process did not start is running in the checkout."""
    own = psutil.Process()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # Ours are no children if `git` is a script that starts git.
            if process.name() == "git" and own not in process.parents():
                folder = Path(process.cwd())
                if folder.is_relative_to(checkout.root) or folder.is_relative_to(checkout.git_dir):
                    return True
    return False


def _wait_until_open(command: RunningGit, path: Path, seconds: float) -> bool:
    """Wait until the command has the file open. Return False if it ends or the time runs out first."""
    deadline = time.monotonic() + seconds
    while not command.has_ended and time.monotonic() < deadline:
        with suppress(psutil.Error):
            if path.exists() and _has_open(psutil.Process(command.pid), path):
                return True
        time.sleep(0.0002)
    return False


def _has_open(process: psutil.Process, path: Path) -> bool:
    """Whether the process or one below it has the file open. `git` may be a script that starts git."""
    if any(file.path == str(path) for file in process.open_files()):
        return True
    return any(_has_open(child, path) for child in process.children())
