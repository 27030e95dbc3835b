"""Shell completion of plan names and workspace ids. It only reads folders, since it runs on every Tab."""

import os
from pathlib import Path

from ralphterm.files import COPY_PREFIX, PLANS_FOLDER, root_above


def plans(incomplete: str) -> list[str]:
    """Return the matching plan names. With none the shell offers files, so a path completes as usual."""
    files = (file for base in (Path.cwd(), _root()) for file in _names(base / PLANS_FOLDER))
    return _offer([file[:-3] for file in files if file.lower().endswith(".md")], incomplete)


def workspace_ids(incomplete: str) -> list[str]:
    root = _root()
    return _offer(
        [*_names(root / ".ralphterm/workspaces"), *_names(root / ".git/ralphterm/copies")], incomplete
    )


def workspace_ids_to_run_in(incomplete: str) -> list[str]:
    return [name for name in workspace_ids(incomplete) if not name.startswith(COPY_PREFIX)]


def _root() -> Path:
    return root_above(Path.cwd()) or Path.cwd()


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _offer(names: list[str], incomplete: str) -> list[str]:
    # Typer's scripts put a name on the command line unquoted, and zsh's evaluates it.
    harmless = {name for name in names if all(letter.isalnum() or letter in "._-+" for letter in name)}
    return sorted(name for name in harmless if name.startswith(incomplete))
