"""Tells packages, caches and build output from the other files that git ignores."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ralphterm.git.objects import prefixes
from ralphterm.workspace.packages.lock_files import LOCK_FILES

# A `cache` is checked by its tool before use. `bytecode` is not: an edit within the same second is missed.
Kind = Literal["packages", "cache", "bytecode", "build", "data"]

_PACKAGES = re.compile(r"node_modules|bower_components|__pypackages__|.*\.egg-info")
# These names mean packages only where the project's own folders are.
_PACKAGES_AT_TOP = re.compile(r"vendor|Pods|\.yarn|\.bundle|\.pnp\..*|\.eggs|\.dart_tool|\.terraform")
_CACHES = re.compile(
    r"\.(cache|eslintcache|gradle|hypothesis|nox|nx|ralphterm|tox|turbo|vite|vite-temp|\w+[_-]cache)|\.DS_Store"
    # A lock file that git ignores is its tool's own record.
    r"|(Cargo|Pipfile|uv|pdm|poetry|yarn|bun)\.lock|package-lock\.json|pnpm-lock\.yaml"
)
_BUILD_FOLDERS = re.compile(
    r"_?build|dist(-.+)?|(zig-)?out|target|obj|cmake-build-.*|_site|coverage|htmlcov"
    r"|playwright-report|test-results|\.(build|next|nuxt|nyc_output|output|pdm-build|svelte-kit)"
)
_BUILD_FILES = re.compile(r".*\.(o|a|class|tsbuildinfo)|\.coverage(\..*)?|coverage\.(xml|out|json|html|txt)")
# Folders of packages that projects commit, and the files that show a package manager to have filled each.
_VENDORED = {
    "vendor": ("modules.txt", "autoload.php"),
    "Pods": ("Manifest.lock",),
    ".yarn": ("install-state.gz", "cache", "patches", "releases"),
}
_LOCK_FILES = LOCK_FILES | {"bun.lockb", ".terraform.lock.hcl"}
# They name the folder of the sources, so a build in a copy of theirs would build the checkout.
BOUND_TO_SOURCES = frozenset({"CMakeCache.txt", "meson-info"})
_ENVIRONMENTS = frozenset({"pyvenv.cfg", "conda-meta"})
_CACHE_TAG = "CACHEDIR.TAG"
_VENV_NAME = re.compile(r"(.*[._-])?(v|virtual)?env([^a-z].*)?", re.I)
_VENV_PARTS = ("pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", ".lock", _CACHE_TAG)


def kind_of(name: str, names_inside: Collection[str] | None, within: Kind | None) -> Kind:
    """Return the kind of an untracked file or folder, given the kind of the folder that it is `within`.

    `names_inside` is None for a file. `within` is None if its folder has tracked files.
    """
    inside = names_inside or ()
    if within == "cache":
        return within
    if name == "__pycache__" or (name.endswith(".pyc") and within != "packages"):
        return "cache" if within == "packages" else "bytecode"
    if _CACHES.fullmatch(name):
        return "cache"
    if within == "packages" or _PACKAGES.fullmatch(name) or not _ENVIRONMENTS.isdisjoint(inside):
        return "packages"
    if _CACHE_TAG in inside:
        return "cache"
    if within:
        return within
    if _PACKAGES_AT_TOP.fullmatch(name):
        return "packages"
    pattern = _BUILD_FILES if names_inside is None else _BUILD_FOLDERS
    return "build" if pattern.fullmatch(name) or not BOUND_TO_SOURCES.isdisjoint(inside) else "data"


def classify(root: Path, path: str, tracked_in: Callable[[str], Collection[str]]) -> tuple[str, Kind]:
    """Return the path to handle an untracked file or folder under, and its kind.

    That path may be a folder above it, since git lists the contents of a folder that ignores itself, such as
    a virtual environment, one by one.
    """
    within: Kind | None = None
    for prefix in prefixes(path):
        tracked = tracked_in(prefix)
        # A `.gitkeep` does not make `dist` a folder of sources.
        if prefix != path and any(not name.startswith(".") for name in tracked):
            continue
        inside = names_in(root / prefix)
        kind = kind_of(os.path.basename(prefix), inside, within)
        if not tracked and is_tool_folder(os.path.basename(prefix), inside):
            return prefix, kind
        within = None if kind == "data" else kind
    return path, within or "data"


def is_tool_folder(name: str, names_inside: Collection[str] | None) -> bool:
    """Say whether this is a tool's own folder, such as `node_modules` or a virtual environment."""
    is_marked = not {*_ENVIRONMENTS, _CACHE_TAG}.isdisjoint(names_inside or ())
    return is_marked or name in ("node_modules", "__pycache__")


def tools_paths(folder: str, names_inside: Collection[str] | None) -> list[str]:
    """Return the paths that are a tool's own: the whole folder, some of what is in it, or none.

    After `python -m venv .`, a folder holds the project's files beside those of the environment.
    """
    name = os.path.basename(folder)
    if "pyvenv.cfg" in (names_inside or ()) and not _VENV_NAME.fullmatch(name):
        return [f"{folder}/{part}" for part in _VENV_PARTS]
    return [folder] if is_tool_folder(name, names_inside) else []


def is_lock_or_vendored(root: Path, path: str) -> bool:
    """Say whether a file under `root` is a package manager's work, of a kind that projects commit."""
    *folders, name = path.split("/")
    if name.startswith(".env") or any(is_tool_folder(folder, ()) for folder in folders):
        return False
    return name in _LOCK_FILES or any(
        os.path.exists(f"{root}/{folder}/{sign}")
        for folder in prefixes(path)[:-1]
        for sign in _VENDORED.get(os.path.basename(folder), ())
    )


def is_compiled_program(path: Path) -> bool:
    """Say whether the file is a program for Linux or macOS, and so build output whatever its name."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
    return False


def names_in(path: Path) -> list[str] | None:
    """Return the names in a folder, or None for a file or a link."""
    if path.is_symlink() or not path.is_dir():
        return None
    return os.listdir(path) if os.access(path, os.R_OK | os.X_OK) else []
