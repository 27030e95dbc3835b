"""Where settings can stand."""

from collections.abc import Mapping
from pathlib import Path

CONFIG_NAME = ".ralphterm.toml"


def user_config_path(env: Mapping[str, str]) -> Path:
    base = Path(env.get("XDG_CONFIG_HOME", ""))
    home = Path(env.get("HOME") or Path.home())
    return (base if base.is_absolute() else home / ".config") / "ralphterm" / "config.toml"


def variable_of(key: str) -> str:
    return f"RALPHTERM_{key.upper()}"
