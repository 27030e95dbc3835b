"""Reads Claude Code's settings, for the rules and MCP servers that a call must be told of."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import AgentInvocation, read_commented_json
from ralphterm.agents.claude_trust import config_file
from ralphterm.agents.event_stream import as_object, as_texts
from ralphterm.agents.read_rules import PathTest, ignore_patterns
from ralphterm.process.environment import user_folder

_SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
# One slash starts a path at the folder that the settings belong to. Two start an absolute one.
_RULE_FROM_PROJECT = re.compile(r"(\w+)\(/(?!/)(.*)\)", re.DOTALL)
_READ_RULE = re.compile(r"Read(?:\((//|~/|/|\./|)(.*)\))?", re.DOTALL)
_MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


def config_folder(env: Mapping[str, str]) -> Path:
    """Return the folder with the user's settings and sessions."""
    return user_folder(env, ".claude", "CLAUDE_CONFIG_DIR")


def path_rule(tool: str, folder: Path, pattern: str = "**") -> str:
    """Return a rule for a tool's use of the paths in a folder. The path is a gitignore pattern."""
    escaped = re.sub(r"[][*?\\()]", r"\\\g<0>", str(folder.resolve()))
    return f"{tool}(/{escaped}/{pattern})"


def repositorys_restrictions(call: AgentInvocation) -> list[str]:
    """Return the repository's rules that deny a tool or ask first, for a call that skips its settings."""
    rules = []
    for folder, settings in _repositorys_settings(call):
        for rule in _restrictions(settings):
            found = _RULE_FROM_PROJECT.fullmatch(rule)
            rules.append(path_rule(found[1], folder, found[2]) if found else rule)
    return list(dict.fromkeys(rules))


def unreadable_files(root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
    """Return tests for the files that the user's, the repository's or managed rules keep from `Read`."""
    folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]
    files = [
        *((folder, folder / name) for folder in folders for name in _SETTINGS_FILES),
        *((folder, folder / "managed-settings.json") for folder in _MANAGED_FOLDERS),
        (config_folder(env), config_folder(env) / "settings.json"),
    ]
    patterns: dict[Path, list[str]] = {}
    for folder, file in files:
        anchors = {"//": Path("/"), "~/": user_folder(env, ".").resolve(), "/": folder}
        for found in filter(None, map(_READ_RULE.fullmatch, _restrictions(read_commented_json(file)))):
            start, pattern = found[1], found[2] or "**"
            if start in anchors:
                patterns.setdefault(anchors[start], []).append(f"/{pattern}")
            else:
                for each in folders:
                    patterns.setdefault(each, []).append(pattern)
    return [
        partial(_matches_below, f"{root}/", f"{str(base).rstrip('/')}/", ignore_patterns(lines))
        for base, lines in patterns.items()
    ]


def _matches_below(root: str, base: str, matches: PathTest, path: str) -> bool:
    return (root + path).startswith(base) and matches((root + path).removeprefix(base))


def _restrictions(settings: dict[str, Any]) -> list[str]:
    """Return the rules that deny a tool or ask first. Nobody is there to answer."""
    permissions = as_object(settings.get("permissions"))
    return [*as_texts(permissions.get("deny")), *as_texts(permissions.get("ask"))]


def unapproved_servers(call: AgentInvocation, env: Mapping[str, str]) -> list[str]:
    """Return the servers in `.mcp.json` that neither the user has approved nor the profile lists.

    Print mode would start them unasked, and interactive mode would wait at a dialog.
    """
    checkouts = [call.in_checkout(folder) for folder in call.folders]
    projects = as_object(read_commented_json(config_file(env, call.cwd)).get("projects"))
    known = (*checkouts, *(path for paths in call.trust_sources.values() for path in paths))
    answers = [
        read_commented_json(config_folder(env) / "settings.json"),
        *(as_object(projects.get(str(folder))) for folder in known),
        *(read_commented_json(folder / name) for folder in checkouts for name in _SETTINGS_FILES),
    ]
    if any(each.get("enableAllProjectMcpServers") is True for each in answers):
        return []
    approved = {name for each in answers for name in as_texts(each.get("enabledMcpjsonServers"))}
    approved |= {tool.split("__")[1] for tool in call.listed_tools if tool.startswith("mcp__")}
    files = (read_commented_json(folder / ".mcp.json") for folder in (call.cwd, *call.cwd.parents))
    return sorted({name for file in files for name in as_object(file.get("mcpServers"))} - approved)


def _repositorys_settings(call: AgentInvocation) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each folder of the copy with its settings, and with the checkout's, which no agent has edited."""
    for folder in call.folders:
        for place in dict.fromkeys((call.in_checkout(folder), folder)):
            yield from ((folder, read_commented_json(place / name)) for name in _SETTINGS_FILES)
