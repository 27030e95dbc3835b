"""The folder beside a checkout that holds its working copies and named workspaces."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.files import COPY_PREFIX, file_lock, root_above
from ralphterm.git.checkout import Checkout
from ralphterm.text import digest

SUFFIX = ".ralphterm"
WORKSPACE_PREFIX = "workspace."
# The folder of links that `.ralphterm/workspaces` leads to. Vitest follows links, but takes a link below
# another for a loop if its real path starts with the other's. So this name starts every workspace's.
LINKS = WORKSPACE_PREFIX
# Bytes that copies and workspaces leave free on the disk.
KEPT_FREE = 2 * 10**9


def copies_folder(caller: Checkout, configured: str | None, env: Mapping[str, str]) -> Path:
    """Return the folder for working copies, which may not exist yet. `configured` is `workspace.root`."""
    root, home = caller.root, Path(env.get("HOME") or Path.home())
    # Many checkouts can share a root or the cache.
    unique = f"{root.name.lstrip('.')}-{digest(str(root))[:8]}{SUFFIX}"
    if configured:
        place = home / configured[2:] if f"{configured}/".startswith("~/") else root / configured
        if (place := place.resolve()).is_relative_to(root):
            raise Refusal(
                f"`workspace.root` is {place}, which is inside the checkout.",
                "Name a folder outside it. Tools look upward, and would test the checkout.",
            )
        return place / unique
    if root != root.parent and os.access(root.parent, os.W_OK | os.X_OK) and not root_above(root.parent):
        return root.with_name(root.name + SUFFIX)
    place = cached_copies_folder(env)
    if place.is_relative_to(root):
        raise Refusal(
            f"There is no place for working copies outside {root}.",
            "Set `root` under [workspace] in .ralphterm.toml to a folder that you can write to.",
        )
    return place / unique


def cached_copies_folder(env: Mapping[str, str]) -> Path:
    """Return the folder for the copies of all checkouts that have no place beside them."""
    cache, home = Path(env.get("XDG_CACHE_HOME", "")), Path(env.get("HOME") or Path.home())
    return ((cache if cache.is_absolute() else home / ".cache") / "ralphterm").resolve()


def copies_lock(caller: Checkout) -> AbstractContextManager[None]:
    """Return the lock for adding to the folder, removing it and changing its links. It is not reentrant."""
    caller.data_dir.mkdir(mode=0o700, exist_ok=True)
    return file_lock(caller.data_dir / "copies.lock")


@contextmanager
def adding_to(caller: Checkout, folder: Path) -> Iterator[None]:
    """Make the folder, and keep other processes from removing it until the block has put something in it."""
    with copies_lock(caller):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            # The checkout may be private, and a copy has its secrets.
            folder.mkdir(mode=0o700, exist_ok=True)
            _link_neighbours(caller.root, folder)
        except OSError as error:
            raise Refusal(
                f"Cannot make {folder} for working copies: {error.strerror}.",
                "Set `root` under [workspace] in .ralphterm.toml to a folder that you can write to.",
            ) from None
        yield


def remove_if_empty(caller: Checkout, folder: Path) -> None:
    """Remove the folder if only the links to the checkout's neighbours are left in it."""
    with suppress(OSError), copies_lock(caller):
        if (links := folder / LINKS).is_dir():
            for link in links.iterdir():
                if link.is_symlink() and not link.exists():
                    link.unlink()
            links.rmdir()
        entries = list(folder.iterdir())
        if all(entry.is_symlink() for entry in entries):
            for entry in entries:
                entry.unlink()
            folder.rmdir()


def _link_neighbours(root: Path, folder: Path) -> None:
    """Make `../lib` lead from a copy to where it leads from the checkout."""
    if not os.access(root.parent, os.R_OK):
        return
    for name in set(os.listdir(root.parent)).difference(os.listdir(folder), (root.name, ".git")):
        if not (name.endswith(SUFFIX) or name.startswith((COPY_PREFIX, WORKSPACE_PREFIX))):
            (folder / name).symlink_to(root.parent / name)
