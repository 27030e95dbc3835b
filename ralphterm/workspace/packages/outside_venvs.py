"""Finds the environments that Poetry and Pipenv keep outside a project.

Both name one after the project's path, so in a working copy they would start with an empty one.
"""

import base64
import hashlib
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ralphterm.workspace.packages.manifests import Table, table, text_on_disk
from ralphterm.workspace.packages.requirements import PIPFILE, PYPROJECT
from ralphterm.workspace.packages.venv import venv_in

# With these, both use the project's `.venv` whatever their settings say.
USE_OWN_VENV = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1"}


def outside_venv(folder: Path, env: Mapping[str, str]) -> Path | None:
    """Return the environment that `poetry run` or `pipenv run` uses in this folder, if it lies elsewhere."""
    # Both prefer an active environment.
    if env.get("VIRTUAL_ENV") or "HOME" not in env:
        return None
    found = (*_of_poetry(folder, env), *_of_pipenv(folder, env))
    venv = next((path for path in found if (path / "pyvenv.cfg").exists()), None)
    return None if not venv or venv_in(folder) or (folder / ".venv").is_dir() else venv


def _of_poetry(folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the project's environments: the one that `poetry env use` chose, then the newest first."""
    if not (folder / PYPROJECT).exists():
        return
    home, is_mac = Path(env["HOME"]), sys.platform == "darwin"
    config = (
        home / "Library/Application Support" if is_mac else env.get("XDG_CONFIG_HOME") or home / ".config"
    )
    cache = home / "Library/Caches" if is_mac else env.get("XDG_CACHE_HOME") or home / ".cache"
    configs = (
        _toml(folder / "poetry.toml"),
        _toml(Path(env.get("POETRY_CONFIG_DIR") or Path(config, "pypoetry"), "config.toml")),
    )

    def setting(variable: str, tables: tuple[str, ...], key: str) -> object:
        values = env.get(variable), *(table(each, *tables).get(key) for each in configs)
        return next(filter(None, values), None)

    cache_dir = setting("POETRY_CACHE_DIR", (), "cache-dir") or Path(cache, "pypoetry")
    written = setting("POETRY_VIRTUALENVS_PATH", ("virtualenvs",), "path") or "{cache-dir}/virtualenvs"
    place = _expanded(str(written).replace("{cache-dir}", str(cache_dir)), folder, env)
    suffix = _digest(folder.resolve())
    for name, chosen in _toml(place / "envs.toml").items():
        if name.endswith(suffix):
            yield place / f"{name}-py{table(chosen).get('minor')}"
    yield from sorted(place.glob(f"*-{suffix}-py*"), key=lambda path: -path.lstat().st_mtime)


def _of_pipenv(folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    if (folder / PIPFILE).exists():
        if named := text_on_disk(folder / ".venv").strip():
            yield folder / named
        data = env.get("XDG_DATA_HOME") or "~/.local/share"
        place = _expanded(env.get("WORKON_HOME") or f"{data}/virtualenvs", folder, env)
        yield from sorted(place.glob(f"*-{_digest(folder.resolve() / PIPFILE)}*"))


def _digest(path: Path) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest()).decode()[:8]


def _expanded(path: str, folder: Path, env: Mapping[str, str]) -> Path:
    return Path(env["HOME"], path[2:]) if path.startswith("~/") else folder / path


def _toml(path: Path) -> Table:
    with suppress(ValueError):
        return tomllib.loads(text_on_disk(path))
    return {}
