"""Measures the user's untracked files, and copies them into a working copy with its paths in them."""

import math
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ralphterm.errors import Interrupted, RalphtermError, Refusal
from ralphterm.files import copy_link, replace_path
from ralphterm.git.objects import prefixes
from ralphterm.process.leftovers import tags_for_helpers
from ralphterm.text import one_line
from ralphterm.workspace.copies.data_sizes import BLOCK, LARGEST_DATA, DataSize, too_large
from ralphterm.workspace.copies.folder import KEPT_FREE
from ralphterm.workspace.copies.kinds import BOUND_TO_SOURCES, Kind, kind_of
from ralphterm.workspace.copies.recipe import Recipe, UserPath

# Files for each `cp`. Several run at once, and a run that is stopped waits only for those.
_BATCH = 1500
_CP = ("cp", "-Rpc") if sys.platform == "darwin" else ("cp", "-a", "--reflink=auto")
# Text files in which tools keep the project's own path. A search in all files would change unrelated ones.
_NAMES_WITH_PATHS = re.compile(
    r"pyvenv\.cfg|.*\.(pth|egg-link)|__editable__.*\.py|direct_url\.json|\.pnpm-workspace-state.*|go\.work|\.env.*"
    # Poetry lists the project's files by their full paths, and deletes those when it installs it again.
    r"|RECORD|\.pdm-python"
)
_LARGEST_TEXT = 2**20
# What `cp` says of a file that is gone or closed, or whose owner or times it cannot keep.
_HARMLESS = re.compile(r"(No such file or directory|Permission denied)$|^cp: (failed to |cannot )?preserv")


@dataclass
class FileScan:
    """The size and contents of one untracked file or folder, split into batches for copying."""

    source: Path
    path: str
    size: int = 0
    # For each folder to make, the entries to copy into it whole, with their counts of files.
    parts: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    # Text files that may name the checkout.
    with_paths: list[str] = field(default_factory=list)
    # Links that are absolute or leave the checkout, and so must be corrected.
    links: list[str] = field(default_factory=list)
    # What cannot be copied.
    unreadable: list[str] = field(default_factory=list)
    worktrees: list[str] = field(default_factory=list)
    # The folder that it is or lies in, if that comes from outside `source`.
    moved: UserPath | None = None
    # Paths that are passed over.
    without: frozenset[str] = frozenset()

    def on_disk(self, path: str) -> str:
        """Return where a path of the copy's comes from."""
        if self.moved:
            return f"{self.moved.on_disk}{path.removeprefix(self.moved.path)}"
        return f"{self.source}/{path}"

    def roots(self, root: Path) -> tuple[Path, Path]:
        """Return the folder that it comes from, and what that becomes in the copy at `root`."""
        return (self.moved.on_disk, root / self.moved.path) if self.moved else (self.source, root)


def survey(source: Path, path: str, kind: Kind, owner: UserPath | None = None) -> FileScan:
    """Walk an untracked file or folder. A folder with more than LARGEST_DATA loses its largest parts.

    `owner` is the user's path that it is, or lies in. What copies lack of that is passed over.
    """
    owner = owner or UserPath(source, path, kind)
    found, data = _walk(source, path, kind, owner)
    if (left := too_large([data])) and os.path.isdir(found.on_disk(path)):
        found, _ = _walk(source, path, kind, _without(owner, left))
    return found


class Copier:
    """Copies untracked files with `cp`, and makes the paths and links in them lead into the copy.

    `origins` are the checkout's paths. `env` has the tags that mark `cp` as a process of this run.
    """

    def __init__(self, origins: Sequence[Path], env: Mapping[str, str]) -> None:
        self._origins = origins
        self._env = {**os.environ, **tags_for_helpers(env), "LC_ALL": "C"}
        # Once set, nothing further is copied.
        self.stop = threading.Event()

    def copy(self, surveys: Iterable[FileScan], root: Path) -> None:
        surveys = list(surveys)
        with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as threads:
            for group in _without_overlaps(surveys):
                batches = [batch for found in group for batch in _batches(found, root)]
                list(threads.map(lambda batch: self._copy_batch(*batch), batches))
        for found in surveys:
            for path in found.links:
                with suppress(FileNotFoundError):
                    copy_link(Path(found.on_disk(path)), root / path, *found.roots(root))
            for path in found.with_paths:
                with suppress(FileNotFoundError):
                    self._rewrite_paths(root / path, root, found)

    def _copy_batch(self, source: Path, names: list[str], target: Path) -> None:
        if self.stop.is_set():
            raise Interrupted
        if len(names) == 1 and not os.path.isdir(source / names[0]):
            with suppress(FileNotFoundError, PermissionError):
                shutil.copy2(source / names[0], target / names[0], follow_symlinks=False)
            return
        done = subprocess.run(
            [*_CP, *(f"{source}/{name}" for name in names), f"{target}/"],
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        # The user's programs go on making and deleting files meanwhile.
        errors = [line for line in os.fsdecode(done.stderr).splitlines() if not _HARMLESS.search(line)]
        if done.returncode < 0 or (done.returncode and errors):
            raise RalphtermError(
                f"Could not copy from {source}: {one_line(' '.join(errors), 300) or 'cp was ended'}.",
                "Free some space, or set `root` under [workspace] in .ralphterm.toml to another disk.",
            )

    def _rewrite_paths(self, file: Path, root: Path, found: FileScan) -> None:
        text = moved = os.fsdecode(file.read_bytes())
        if found.moved:
            moved = replace_path(moved, *found.roots(root))
        for origin in self._origins:
            moved = replace_path(moved, origin, root)
        if moved != text and "\0" not in text:
            mode = stat.S_IMODE(file.stat().st_mode)
            file.unlink()
            file.write_bytes(os.fsencode(moved))
            file.chmod(mode)


class UserFiles:
    """The user's untracked files that copies get, less the largest parts if there is too much data."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.surveys: dict[UserPath, FileScan] = {}
        # What copies lack, and why: that which the work may need, and that which it does not.
        self.left_out: dict[str, str] = {}
        self.unneeded: dict[str, str] = {}
        unlinked = (_without(given, recipe.links) for given in recipe.given)
        walks = {given: _walk(given.source, given.path, given.kind, given) for given in unlinked}
        left = too_large(data for given, (_, data) in walks.items() if not _is_generated(given))
        self.left_out |= dict.fromkeys(left, "too large")
        room = LARGEST_DATA
        # Caches and build output last, since their tools can make them again.
        for given in sorted(walks, key=lambda each: (_is_generated(each), walks[each][1].size)):
            if given.path in left:
                continue
            found, data = walks[given]
            if data.large and not _is_generated(given) and (rest := _without(given, left)) != given:
                given = rest
                found, data = _walk(given.source, given.path, given.kind, given)
            if data.size > room:
                (self.unneeded if _is_generated(given) else self.left_out)[given.path] = "too large"
                continue
            room -= data.size
            self.surveys[given] = found
            self.left_out |= dict.fromkeys(found.unreadable, "unreadable")
            self.unneeded |= dict.fromkeys(found.worktrees, "a worktree")

    def copies_that_fit(self, needed: int, wanted: int) -> int:
        """Return how many of the `wanted` copies fit on the disk. Refuse if fewer than `needed` do."""
        recipe = self._recipe
        disk = next(folder for folder in (recipe.folder, *recipe.folder.parents) if folder.exists())
        room = shutil.disk_usage(disk).free - KEPT_FREE
        size = sum(found.size for found in self.surveys.values())
        size += _size_of(recipe.caller.root, recipe.tracked)
        objects = recipe.caller.common_dir / "objects"
        if objects.stat().st_dev != disk.stat().st_dev:
            # git's objects cannot be hard-linked to another disk.
            size += sum(_size_of(Path(folder), names) for folder, _, names in os.walk(objects))
        if (fitting := room // max(size, 1)) < needed:
            raise Refusal(
                f"Working copies need {_gigabytes(needed * size + KEPT_FREE)} free in {disk}, "
                f"of which {_gigabytes(KEPT_FREE)} stays free. It has {_gigabytes(room + KEPT_FREE)}.",
                "Free some space, or set `root` under [workspace] in .ralphterm.toml to another disk.",
            )
        return min(fitting, wanted)


def _without(given: UserPath, paths: Iterable[str]) -> UserPath:
    """Return the user's path, less those of these paths that it is or holds."""
    inside = [path for path in paths if f"{path}/".startswith(f"{given.path}/")]
    return given._replace(without=given.without.union(inside)) if inside else given


def _walk(source: Path, path: str, kind: Kind, owner: UserPath) -> tuple[FileScan, DataSize]:
    """Walk a file or folder. A folder in it is given up as soon as it can only be left out whole."""
    found = FileScan(source, path, moved=owner if owner.outside else None, without=owner.without)
    data = DataSize(path)
    folder, _, name = path.rpartition("/")
    is_script = kind == "packages" and os.path.basename(folder) in ("bin", ".bin")
    if count := _scan(found, path, kind, is_script or path.endswith(".md"), data):
        found.parts.setdefault(folder, []).append((name, count))
    return found, data


def _scan(found: FileScan, path: str, kind: Kind, has_paths: bool, data: DataSize) -> int:
    """Add the path to `found`, and what is not packages to `data`.

    Return its count of files if it can be copied whole, and otherwise 0.
    """
    if path in found.without:
        return 0
    full = found.on_disk(path)
    try:
        status = os.lstat(full)
    except OSError:
        return 0
    mode = status.st_mode
    size = math.ceil(status.st_size / BLOCK) * BLOCK
    if stat.S_ISLNK(mode):
        target = os.readlink(full)
        if os.path.isabs(target) or target.split("/").count("..") > path.count("/"):
            found.links.append(path)
        return 1
    is_folder = stat.S_ISDIR(mode)
    if not (is_folder or stat.S_ISREG(mode)):
        # A socket or a pipe belongs to a program that is running in the checkout.
        return 0
    if not _is_readable(full, mode):
        found.unreadable.append(path)
        return 0
    found.size += size
    if kind != "packages":
        data.size, data.files = size, int(size > 0)
    if is_folder:
        return _scan_folder(found, path, kind, has_paths, data)
    if size <= _LARGEST_TEXT and (has_paths or _NAMES_WITH_PATHS.fullmatch(os.path.basename(path))):
        found.with_paths.append(path)
    return 1


def _scan_folder(found: FileScan, path: str, kind: Kind, has_paths: bool, data: DataSize) -> int:
    full = found.on_disk(path)
    names = []
    with suppress(OSError):
        names = os.listdir(full)
    if ".git" in names and os.path.isfile(f"{full}/.git"):
        # git commands in a copy of it would act on the user's repository.
        found.worktrees.append(path)
        return 0
    if kind != "packages":
        if not BOUND_TO_SOURCES.isdisjoint(names):
            return 0
        kind = kind_of(os.path.basename(path), names, kind)
    if kind == "bytecode":
        return 0
    are_scripts = has_paths or path.endswith("/.bin")
    counts = []
    for name in names:
        is_venv_bin = name == "bin" and "pyvenv.cfg" in names
        inner = f"{path}/{name}"
        entry = data if kind == "packages" else DataSize(inner)
        counts.append((name, _scan(found, inner, kind, are_scripts or is_venv_bin, entry)))
        # A tool may take part of its cache or its output for the whole.
        if entry is not data and not data.add(entry, is_divisible=kind == "data"):
            return 0
    total = 1 + sum(count for _, count in counts)
    # `cp` would keep the folder's name.
    is_renamed = found.moved and found.moved.path == path
    if total <= _BATCH and all(count for _, count in counts) and not is_renamed:
        return total
    found.parts[path] = [(name, count) for name, count in counts if count]
    return 0


def _without_overlaps(surveys: list[FileScan]) -> list[list[FileScan]]:
    """Group the scans so that none lies inside another of its group. Two writers of one file would fail."""
    paths = {found.path for found in surveys}
    groups: dict[int, list[FileScan]] = {}
    for found in surveys:
        groups.setdefault(len(paths.intersection(prefixes(found.path))), []).append(found)
    return [groups[depth] for depth in sorted(groups)]


def _batches(found: FileScan, root: Path) -> Iterator[tuple[Path, list[str], Path]]:
    """Make the folders under `root`, and yield the source, names and target of each `cp`."""
    for folder, parts in found.parts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        names: list[str] = []
        files = 0
        for number, (name, count) in enumerate(parts, 1):
            names.append(name)
            files += count
            if files >= _BATCH or number == len(parts):
                yield Path(found.on_disk(folder)), names, root / folder
                names, files = [], 0


def _is_generated(given: UserPath) -> bool:
    return given.kind in ("cache", "build")


def _size_of(folder: Path, files: Iterable[str]) -> int:
    total, prefix = 0, f"{folder}/"
    for file in files:
        # Not `suppress`, which would cost a third of the time.
        try:
            total += os.lstat(prefix + file).st_size + BLOCK // 2
        except OSError:
            continue
    return total


def _gigabytes(size: int) -> str:
    return f"{size / 10**9:.1f} GB"


def _is_readable(path: str, mode: int) -> bool:
    if stat.S_ISDIR(mode):
        return os.access(path, os.R_OK | os.X_OK)
    # The mode settles it for most files, which saves a system call for each.
    return mode & 0o444 == 0o444 or os.access(path, os.R_OK)
