"""Operations on files, folders, links and locks."""

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

# The file in a working copy's `.git` that names its checkout.
COPY_OF = "ralphterm-copy-of"
# The start of the name of a working copy's folder.
COPY_PREFIX = "jobs."
PLANS_FOLDER = Path("docs/plans")

Signature = tuple[int, int, int, int] | None

T = TypeVar("T")

# With fewer parts than this, threads cost more than they save.
_WORTH_THREADS = 8
# Folders are split into subfolders until there are this many to remove in parallel.
_ENOUGH_PARTS = 128


def signature(path: Path | str) -> Signature:
    """Return a value that differs after any write to the file, or None if there is no file."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_atomically(path: Path, content: bytes, mode: int = 0o600, scratch: Path | None = None) -> None:
    """Replace the file atomically, so that a kill or a full disk leaves the old content."""
    draft = (scratch or path.parent) / f".{path.name}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
            os.fchmod(file.fileno(), mode)
        os.replace(draft, path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def write_new_file(path: Path, content: bytes) -> None:
    """Delete the file and write it again. Overwriting would make some file systems flush it to disk."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def write_or_link(path: Path, content: bytes, other: Path) -> None:
    """Write a new file, as a hard link to `other` if that has the same content.

    Neither may then be written in place.
    """
    path.unlink(missing_ok=True)
    with suppress(OSError):
        if other.stat().st_size == len(content) and other.read_bytes() == content:
            path.hardlink_to(other)
            return
    path.write_bytes(content)


def write_user_file(path: Path, content: bytes, scratch: Path, mode: int | None = None) -> None:
    """Replace a user's file atomically and keep its mode. The temporary file goes in `scratch`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    same_disk = scratch.stat().st_dev == path.parent.stat().st_dev
    kept_mode = stat.S_IMODE(path.stat().st_mode) if mode is None else mode
    write_atomically(path, content, kept_mode, scratch if same_disk else None)


def point_link(link: Path, target: str) -> None:
    """Make or replace a symbolic link atomically."""
    if link.is_symlink() and os.readlink(link) == target:
        return
    draft = link.with_name(f".{link.name}.{os.getpid()}.tmp")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    os.replace(draft, link)


def as_on_disk(path: Path) -> Path:
    """Return the path in the case that it has on disk, for a file system that ignores case."""
    if not os.path.lexists(path.with_name(path.name.swapcase())):
        return path
    spelt = Path(path.anchor)
    for part in path.relative_to(spelt).parts:
        names = os.listdir(spelt) if os.access(spelt, os.R_OK) else []
        alike = (name for name in names if name.casefold() == part.casefold())
        spelt /= part if part in names else next(alike, part)
    return spelt


def shown(path: Path, base: Path) -> str:
    """Return the path for a message: relative to `base` if it is inside that, and otherwise as it is."""
    return str(path.relative_to(base) if path.is_relative_to(base) else path)


def root_above(folder: Path) -> Path | None:
    """Return the top of the working tree that holds this folder, or None. It does not start git."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def place_in_checkout(folder: Path) -> Path | None:
    """Return the checkout's nearest match for a folder of a working copy, or None outside a copy."""
    if not ((root := root_above(folder)) and (mark := root / ".git" / COPY_OF).is_file()):
        return None
    checkout = Path(os.fsdecode(mark.read_bytes()).removesuffix("\n"))
    matching = checkout / folder.relative_to(root)
    return next(
        (each for each in (matching, *matching.parents) if each.is_relative_to(checkout) and each.is_dir()),
        None,
    )


def for_each(
    step: Callable[[T], object], parts: Collection[T], threads: int, worth_threads: int = _WORTH_THREADS
) -> None:
    """Call `step` on each part, in any order, and in threads if there are many.

    No step is still under way when a failure is raised.
    """
    if len(parts) < worth_threads:
        for part in parts:
            step(part)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(step, parts))


def remove_folders(*paths: Path) -> None:
    """Remove those folders that exist, with all that is in them, even if read-only. No link is followed."""
    folders = [str(path) for path in paths if not path.is_symlink()]
    for_each(partial(rmtree, ignore_errors=True), _split_folders(folders), threads=8)
    for folder in filter(os.path.lexists, folders):
        _make_writable(folder)
    for path in filter(os.path.lexists, paths):
        rmtree(path)


def rmtree(path: Path | str, ignore_errors: bool = False) -> None:
    """Remove a folder as `shutil.rmtree` does, without hiding SIGTERM or Ctrl-C behind an OSError.

    When a signal interrupts its closing of a folder, `shutil.rmtree` closes the folder again and fails.
    """
    try:
        shutil.rmtree(path, ignore_errors)
    except OSError as error:
        if isinstance(error.__context__, SystemExit | KeyboardInterrupt):
            raise error.__context__ from None
        raise


def remove_path(path: Path) -> None:
    """Remove a file, a link or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        remove_folders(path)
    elif os.path.lexists(path):
        path.unlink()


def replace_path(text: str, old: Path, new: Path) -> str:
    """Replace a path in a text.

    Only whole paths count, so `/app` matches neither `/apple` nor `src/app`.
    """
    if str(old) not in text:
        return text
    # A full stop ends a sentence, unless a name goes on after it. A flag such as `-I` may stand before.
    pattern = rf"(?:(?<![\w.~)}}-])|(?<=\s-\w)){re.escape(str(old))}(?![\w-]|\.\w)"
    return re.sub(pattern, lambda _: str(new), text)


def copy_link(link: Path, copy: Path, old: Path, new: Path) -> None:
    """Copy a link so that it leads into `new` if it led into `old`, and otherwise to where it did."""
    target = os.readlink(link)
    place = Path(os.path.normpath(link.parent / target))
    if os.path.isabs(target):
        # The folder may be reached through another link, as /tmp is on macOS.
        real = Path(os.path.realpath(place.parent), place.name)
        inside = next((each for each in (place, real) if each.is_relative_to(old)), None)
        target = str(new / inside.relative_to(old)) if inside else target
    elif link.is_relative_to(old):
        climbs_out = os.path.normpath(link.parent.relative_to(old) / target).startswith("../")
        if not place.is_relative_to(old):
            target = str(place)
        elif climbs_out:
            # It leaves the folder, and comes back by the folder's name.
            target = str(new / place.relative_to(old))
    copy.unlink(missing_ok=True)
    copy.symlink_to(target)


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the file, waiting for it if necessary. Use it for short steps."""
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def lock_without_waiting(file: TextIO) -> None:
    """Take an exclusive lock on the file, or raise BlockingIOError if another process has it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        # If this can be had, it was only someone asking `is_locked`, who is gone in a moment.
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
        time.sleep(0.05)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_locked(path: Path) -> bool:
    """Whether a process has an exclusive lock on the file."""
    try:
        with path.open("r") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep `prune` from removing a folder of records that the database does not refer to."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _split_folders(parts: list[str]) -> list[str]:
    """Replace folders by their subfolders until there are enough to remove in parallel.

    A `.git` stays whole: it has hundreds of nearly empty folders, for which threads cost more than they save.
    """
    while len(parts) < _ENOUGH_PARTS:
        inner = {part: [] if part.endswith("/.git") else _folders_in(part) for part in parts}
        if not any(inner.values()):
            break
        parts = [each for part, found in inner.items() for each in found or [part]]
    return parts


def _make_writable(folder: str) -> None:
    folders = [folder]
    for each in folders:
        # Someone else's folder may be removable all the same.
        with suppress(PermissionError):
            os.chmod(each, 0o700)
        folders += _folders_in(each)


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
