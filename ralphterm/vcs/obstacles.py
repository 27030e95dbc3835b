"""Finds what git would overwrite without a word: ignored files, which snapshots do not see."""

from collections.abc import Container
from pathlib import Path

from ralphterm.vcs.merge import prefixes
from ralphterm.vcs.objects import GITLINK, Entry, Objects


def is_obstructed(
    root: Path, objects: Objects, seen: str, path: str, new: Entry, edited: Container[str]
) -> bool:
    """Whether writing `new` would cost a file that the snapshot `seen` lacks, or one not `edited`."""
    found = [name for name in prefixes(path) if _is_no_folder(root / name)][:1]
    if not found and new.mode != GITLINK:
        found = [str(file.relative_to(root)) for file in (root / path).rglob("*") if _is_no_folder(file)]
    return any(name not in edited or not objects.lookup(seen, name) for name in found)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())
