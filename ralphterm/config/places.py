"""Where settings can stand."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CONFIG_NAME = ".ralphterm.toml"
LARGEST_CONFIG = 1_000_000


def user_config_path(env: Mapping[str, str]) -> Path:
    base = Path(env.get("XDG_CONFIG_HOME", ""))
    home = Path(env.get("HOME") or Path.home())
    return (base if base.is_absolute() else home / ".config") / "ralphterm" / "config.toml"


def variable_of(key: str) -> str:
    return f"RALPHTERM_{key.upper()}"


def may_set(key: str, env: Mapping[str, str]) -> bool:
    """False if no variable and nothing in the user's config names it, which spares loading the settings."""
    with suppress(OSError), user_config_path(env).open("rb") as config:
        if key.encode() in config.read(LARGEST_CONFIG):
            return True
    return variable_of(key) in env
