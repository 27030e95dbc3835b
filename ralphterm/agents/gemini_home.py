"""Gives one call of Gemini CLI settings that have no flag: its effort, and how long a command may be silent.

It reads further settings files only if root owns them, or if they are in a trusted repository. So the call
gets a home folder of links to the user's, in which only `settings.json` is a file of its own.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import AgentInvocation, read_commented_json
from ralphterm.agents.event_stream import as_object, as_objects

HOME_VARIABLE = "GEMINI_CLI_HOME"
STATE = ("tmp/", "history/")
LOGINS = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "mcp-oauth-tokens.json")
# Gemini 2.5 takes a number of tokens in place of a level.
THINKING_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192, "high": 24576}

_SETTINGS = "settings.json"
_OWN_SILENCE_S = 300


def settings_for(call: AgentInvocation, users: Path, model: str | None) -> dict[str, Any] | None:
    """Return the settings in the user's folder with the call's added, or None if it needs no others."""
    file = users / _SETTINGS
    settings = read_commented_json(file)
    if not settings and file.is_file() and re.search(rb"\w", file.read_bytes()):
        # Gemini itself says what is wrong with it.
        return None
    added: dict[str, Any] = {}
    tools = as_object(settings.get("tools"))
    shell = as_object(tools.get("shell"))
    if (call.may_write or call.reader_has_shell) and "inactivityTimeout" not in shell:
        seconds = max(call.command_timeout_ms // 1000, _OWN_SILENCE_S)
        added["tools"] = {**tools, "shell": {**shell, "inactivityTimeout": seconds}}
    if call.effort:
        configs = as_object(settings.get("modelConfigs"))
        # An alias of the user's does not show its family, but extends that family's base.
        named = None if model in as_object(configs.get("customAliases")) else model
        overrides = [*as_objects(configs.get("customOverrides")), *_overrides(call.effort, named)]
        added["modelConfigs"] = {**configs, "customOverrides": overrides}
    return settings | added if added else None


def make_home(home: Path, users: Path, settings: dict[str, Any]) -> None:
    """Make a home folder with these settings, and links to all else of `users` and the folder above it."""
    for name in STATE:
        (users / name).mkdir(parents=True, exist_ok=True)
    own = home / users.name
    own.mkdir(mode=0o700, parents=True)
    (own / _SETTINGS).write_text(json.dumps(settings))
    for folder, original in ((home, users.parent), (own, users)):
        for entry in original.absolute().iterdir():
            # Another Gemini's lock would never be released here.
            if not ((folder / entry.name).exists() or entry.suffix == ".lock"):
                (folder / entry.name).symlink_to(entry)


def keep_renewed_logins(home: Path, users: Path) -> None:
    """Give the user the logins that the call has renewed, which put a file in place of the link.

    One that the user or another call has since replaced or removed stays so.
    """
    for name in LOGINS:
        renewed = home / users.name / name
        if renewed.is_file() and renewed.resolve() == home.resolve() / users.name / name:
            with suppress(OSError):
                is_newer = renewed.stat().st_mtime_ns >= (users / name).stat().st_mtime_ns
                if is_newer and (login := renewed.read_bytes()):
                    _overwrite(users / name, login)


def _overwrite(file: Path, content: bytes) -> None:
    """Write JSON over a file without emptying it first, so a kill or another reader finds a whole login.

    A new file in its place would no longer be hidden from the commands that are running in the sandbox.
    """
    with file.open("r+b") as opened:
        opened.write(content.ljust(file.stat().st_size))
        opened.truncate(len(content))


def _overrides(effort: str, model: str | None) -> list[dict[str, Any]]:
    """Return an override for the base of each family of models, and for the model, which may have none."""
    budget, level = {"thinkingBudget": THINKING_BUDGETS[effort]}, {"thinkingLevel": effort.upper()}
    thinking: dict[str, object] = {"chat-base-2.5": budget, "chat-base-3": level}
    if model:
        thinking[model] = budget if "gemini-2" in model else level
    return [
        {"match": {"model": name}, "modelConfig": {"generateContentConfig": {"thinkingConfig": config}}}
        for name, config in thinking.items()
    ]
