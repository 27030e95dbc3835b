"""Measures what ralphterm keeps on disk for a repository, and knows what frees each part."""

import os
import stat
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralphterm.git.checkout import Checkout
from ralphterm.state.restore_points import POINTS
from ralphterm.workspace.copies.registry import CopyEntry
from ralphterm.workspace.named.listing import recorded_workspaces
from ralphterm.workspace.named.location import inner_job_worktrees

_PRUNE = "ralphterm prune --older-than 30d"


class DiskUsage(NamedTuple):
    """One kind of thing that ralphterm keeps, its size, and how to free it."""

    what: str
    bytes: int
    advice: str


def disk_usage(caller: Checkout) -> list[DiskUsage]:
    """Return the kinds that take any space."""
    sizes = {path.name: _space_of(path) for path in caller.data_dir.glob("*")}
    records = sizes.pop("runs", 0) + sizes.pop("planning", 0)
    points = _size_of_points(caller) + sizes.pop("ignored", 0)
    copies = sizes.pop("copies", 0) + sum(map(_space_of, _copy_folders(caller)))
    workspaces = sum(_space_of(each.path) for each in recorded_workspaces(caller) if each.exists)
    kinds = [
        DiskUsage("records", records, f"`{_PRUNE}` removes the old ones."),
        DiskUsage(
            "restore points and saved ignored files",
            points,
            f"`{_PRUNE} --points` removes the old ones, and `git gc` frees a point's space later.",
        ),
        DiskUsage(
            "working copies",
            copies,
            "A run removes them unless they hold unfinished work. `ralphterm workspace list` shows those. "
            "Finish that work, or give it up with `ralphterm workspace cleanup ID --force`.",
        ),
        DiskUsage(
            "workspaces", workspaces, "`ralphterm workspace cleanup --merged` removes the merged ones."
        ),
        DiskUsage("its database and working files", sum(sizes.values()), "They are needed."),
    ]
    return [kind for kind in kinds if kind.bytes]


def _size_of_points(caller: Checkout) -> int:
    """Return the size of the objects that git keeps for restore points alone."""
    others = "--not", "--exclude=refs/ralphterm/*", "--all"
    # Damage to the repository is for other checks to report.
    _, size = caller.git.attempt(
        "rev-list", "--objects", "--disk-usage", f"--glob={POINTS}", *others, ok=(0, 128)
    )
    return int(size or 0)


def _copy_folders(caller: Checkout) -> list[Path]:
    return [
        *filter(None, (entry.own_root for entry in CopyEntry.all_of(caller))),
        *inner_job_worktrees(caller),
    ]


def _space_of(path: Path) -> int:
    """Return the space of a folder or a file as `du` counts it, without files linked from elsewhere."""
    blocks, paths = 0, [str(path)]
    links: Counter[int] = Counter()
    while paths:
        # A run may be removing it.
        with suppress(OSError):
            status = os.lstat(each := paths.pop())
            if stat.S_ISDIR(status.st_mode):
                names = os.listdir(each)
                paths += [f"{each}/{name}" for name in names]
                # An empty folder must not read as something to free.
                blocks += status.st_blocks if names else 0
            else:
                links[status.st_ino] += 1
                blocks += status.st_blocks if links[status.st_ino] == status.st_nlink else 0
    return blocks * 512
