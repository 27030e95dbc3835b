"""A throwaway copy of a checkout, so that the user can go on editing while an agent reads."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ralphterm.folders import for_each, remove_folders
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import Git

_PIECE = 2**20


@contextmanager
def scratch_copy(checkout: Checkout, temporary: Path) -> Iterator[Path]:
    """A repository of its own, with the same history and every file that git does not ignore."""
    path = Path(os.path.realpath(temporary), "copy", checkout.root.name)
    path.parent.mkdir()
    try:
        with checkout.git.begin("ls-files", "-z", "--cached", "--others", "--exclude-standard") as listing:
            git = _clone(checkout, path)
            with git.begin("read-tree", "HEAD") as indexing:
                _copy_files(checkout.root, path, listing.fields())
                indexing.finish()
        yield path
    finally:
        with suppress(OSError):
            remove_folders(path.parent)


def _clone(checkout: Checkout, path: Path) -> Git:
    Git(path.parent, None, checkout.git.env)(
        "clone", "-q", "--shared", "--no-checkout", "--template=", str(checkout.root), str(path)
    )
    # A clone of a shallow repository shares nothing by itself.
    (path / ".git/objects/info/alternates").write_bytes(bytes(checkout.common_dir / "objects") + b"\n")
    git = Git(path, path / ".git", checkout.git.env)
    git("remote", "remove", "origin")
    return git


def _copy_files(source: Path, target: Path, paths: Iterable[str]) -> None:
    names: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        # A nested repository is listed with a slash at its end.
        if name:
            names.setdefault(folder, []).append(name)
    # For git, a file behind a link is deleted.
    folders = [each for each in names if os.path.realpath(source / each) == str(source / each)]
    # A second thread helps with files that are not in memory. More would fight over the interpreter.
    for_each(lambda folder: _copy_folder(source / folder, target / folder, names[folder]), folders, threads=2)


def _copy_folder(source: Path, target: Path, names: Iterable[str]) -> None:
    """Through open folders, since finding each file by its whole path costs as much as copying it."""
    with ExitStack() as stack, suppress(FileNotFoundError, NotADirectoryError):
        stack.callback(os.close, old := os.open(source, os.O_RDONLY | os.O_DIRECTORY))
        target.mkdir(parents=True, exist_ok=True)
        stack.callback(os.close, new := os.open(target, os.O_RDONLY | os.O_DIRECTORY))
        for name in names:
            # A file in conflict is listed more than once.
            with suppress(FileNotFoundError, FileExistsError):
                _copy_file(name, old, new)


def _copy_file(name: str, old_folder: int, new_folder: int) -> None:
    status = os.lstat(name, dir_fd=old_folder)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(name, dir_fd=old_folder), name, dir_fd=new_folder)
    elif stat.S_ISREG(status.st_mode):
        old = os.open(name, os.O_RDONLY, dir_fd=old_folder)
        try:
            new = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=new_folder)
            try:
                while piece := os.read(old, min(status.st_size + 1, _PIECE)):
                    while piece:
                        piece = piece[os.write(new, piece) :]
                os.fchmod(new, stat.S_IMODE(status.st_mode))
                os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
            finally:
                os.close(new)
        finally:
            os.close(old)
