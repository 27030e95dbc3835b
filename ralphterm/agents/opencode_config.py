"""Reads the user's OpenCode config, and works out what a call adds to it."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import AgentInvocation, read_commented_json
from ralphterm.agents.event_stream import as_object, as_text, parse_object
from ralphterm.agents.read_rules import PathTest
from ralphterm.process.environment import user_folder

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
# The last rule that matches wins. Only an agent of our own puts ours after all of the user's.
READ_ONLY_AGENT = "ralphterm-read-only"
# What OpenCode allows where the user has said nothing.
_READING = {
    "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"},
    "grep": {"*": "allow"},
    "glob": {"*": "allow"},
}
# An MCP tool is named SERVER_TOOL.
_BEYOND_MINIMAL = ("*_*", "webfetch", "websearch", "codesearch", "task", "skill")

Config = dict[str, Any]


def users_config(folders: Iterable[Path], env: Mapping[str, str]) -> Config:
    """Merge the user's config with that of these folders, the nearest first, as OpenCode does."""
    home = user_folder(env, ".config", "XDG_CONFIG_HOME") / "opencode"
    files = [home / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    if chosen := env.get("OPENCODE_CONFIG"):
        files.append(Path(chosen))
    files += (folder / name for folder in reversed([*folders]) for name in CONFIG_FILES)
    inline = as_object(parse_object(env.get(CONFIG_VARIABLE, "")))
    permission = parse_object(env.get("OPENCODE_PERMISSION", ""))
    layers = *map(read_commented_json, files), inline, {"permission": permission} if permission else {}
    return reduce(merged, layers)


def added_config(call: AgentInvocation, env: Mapping[str, str]) -> Config:
    """Return the settings that a call lays over the user's."""
    in_copy = users_config(call.folders, env)
    agents: Config
    # A refused call would otherwise end the turn with no reply.
    added: Config = {"experimental": {"continue_loop_on_deny": True}, "snapshot": False}
    if call.may_write:
        if not call.has_minimal_tools:
            added["permission"] = _subagents_permission(call, in_copy)
        agents = {_agent_name(in_copy): {"permission": _implementers_permission(call, in_copy)}}
    else:
        in_checkout = users_config(map(call.in_checkout, call.folders), env)
        permission = _read_only_permission(call, in_checkout, in_copy)
        agents = {READ_ONLY_AGENT: {"mode": "primary", "permission": permission}}
    return added | {"agent": agents}


def denies_reading(added: Config) -> bool:
    """Whether the settings from `added_config` let a read-only call read no file."""
    if not (agent := added["agent"].get(READ_ONLY_AGENT)):
        return False
    # A rule for all files outranks those before it. Nobody is there to answer "ask".
    for pattern, action in reversed(agent["permission"]["read"].items()):
        if action == "allow" or pattern == "*":
            return bool(action != "allow")
    return False


def unreadable_files(root: Path, cwd: Path, env: Mapping[str, str]) -> PathTest:
    """Return the test for the files that OpenCode's own rules or the user's keep from an implementer."""
    config = users_config((folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)), env)
    rules = [
        (re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL), action)
        for pattern, action in reversed([*_READING["read"].items(), *_rules_for("read", config).items()])
    ]
    return lambda path: next(action for pattern, action in rules if pattern.fullmatch(path)) != "allow"


def merged(base: Config, added: Config) -> Config:
    """Return `base` with the values of `added`. Tables are merged, and lists are joined."""
    result = dict(base)
    for key, value in added.items():
        match base.get(key), value:
            case dict(old), dict(new):
                result[key] = merged(old, new)
            case list(old), list(new):
                result[key] = old + new
            case _:
                result[key] = value
    return result


def _implementers_permission(call: AgentInvocation, config: Config) -> Config:
    permission: Config = dict.fromkeys(_BEYOND_MINIMAL if call.has_minimal_tools else (), "deny")
    permission |= dict.fromkeys(call.listed_tools, "allow")
    if outside := _rules_for("external_directory", config):
        permission["external_directory"] = {**outside, f"{call.attachments}/*": "allow"}
    else:
        # It would refuse a command that names any path outside the copy, as validation's may.
        permission["external_directory"] = "allow"
        permission["edit"] = {**_rules_for("edit", config), "../*": "deny"}
    return permission


def _subagents_permission(call: AgentInvocation, config: Config) -> Config:
    """Return what to add to the rules of all agents, since a subagent does not have its parent's."""
    users = config.get("permission")
    # An action for every tool is not a table that could be added to.
    permission = _as_table(users) if isinstance(users, str) else {}
    if _rules_for("external_directory", config):
        return permission | dict.fromkeys(call.listed_tools, "allow")
    return permission | _implementers_permission(call, {"permission": users})


def _read_only_permission(call: AgentInvocation, in_checkout: Config, in_copy: Config) -> Config:
    """Return a permission that allows reading alone, as far as the implementer's rules allow that."""
    permission: Config = {"*": "deny"}
    tools = _READING | {"bash": {"*": "allow"}} if call.reader_has_shell else _READING
    for tool, defaults in tools.items():
        users = _rules_for(tool, in_checkout)
        # The work may have tightened the rules. It cannot loosen them for its reviewer.
        added = (rule for rule in _rules_for(tool, in_copy).items() if rule not in users.items())
        tighter = [(pattern, action) for pattern, action in added if action != "allow"]
        permission[tool] = _in_order([*defaults.items(), *users.items(), *tighter])
    outside = {}
    if call.reader_has_shell:
        # As for the implementer, a command may name a path outside the copy.
        outside = _rules_for("external_directory", in_checkout) or {"*": "allow"}
    return permission | {"external_directory": {**outside, f"{call.attachments}/*": "allow"}}


def _agent_name(config: Config) -> str:
    return as_text(config.get("default_agent")) or "build"


def _rules_for(tool: str, config: Config) -> dict[str, str]:
    """Return the user's rules for the implementer's use of a tool, as an action for each pattern."""
    agent = as_object(as_object(config.get("agent")).get(_agent_name(config)))
    rules: list[tuple[str, str]] = []
    for permission in (config.get("permission"), agent.get("permission")):
        for name, by_pattern in _as_table(permission).items():
            if fnmatchcase(tool, name):
                rules += ((pattern, as_text(action)) for pattern, action in _as_table(by_pattern).items())
    return _in_order(rule for rule in rules if rule[1] in ("allow", "ask", "deny"))


def _as_table(value: object) -> Config:
    """Return a permission as a table. An action alone stands for every name or pattern."""
    return {"*": value} if isinstance(value, str) else as_object(value)


def _in_order(rules: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the rules as a table in which a repeated pattern has its last place."""
    table: dict[str, str] = {}
    for pattern, action in rules:
        table.pop(pattern, None)
        table[pattern] = action
    return table
