"""Writes the policy rules that decide which tools a call of Gemini CLI may use."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ralphterm.agents.adapter import AgentInvocation, read_commented_json
from ralphterm.agents.event_stream import as_count, as_object, as_objects, as_texts
from ralphterm.agents.inline_toml import inline_toml
from ralphterm.agents.read_rules import PathTest, ignore_patterns, is_env_file

_READING = ["read_file", "list_directory", "glob", "grep_search"]
_SHELL = "run_shell_command"
# At a terminal, Gemini asks before it uses these.
_ASKED_FOR = ["mcp_*", "web_fetch"]
_BEYOND_MINIMAL = [*_ASKED_FOR, "google_web_search", "activate_skill", "invoke_agent"]
_HIGHEST = 999
# With one of these, a rule does not apply to every call of its tools.
_CONDITIONS = (
    *("argsPattern", "commandPrefix", "commandRegex", "toolAnnotations"),
    *("modes", "interactive", "subagent"),
)

Rule = dict[str, Any]


class Policy(NamedTuple):
    """The rules that were written for a call, and the arguments that load them."""

    rules: list[Rule]
    arguments: list[str]

    @property
    def denies_reading(self) -> bool:
        """Whether a rule for all files keeps `read_file` from the call, and no higher one allows any."""
        for rule in sorted(self.rules, key=_priority, reverse=True):
            if "read_file" in rule["toolName"]:
                if rule.get("decision") == "allow":
                    return False
                if rule.keys().isdisjoint(_CONDITIONS):
                    return True
        return False


def write_policy(call: AgentInvocation, gemini_home: Path) -> Policy:
    """Write the call's policy, and return it.

    `--policy` replaces the user's own policies, so those are passed on.
    """
    places = [
        gemini_home,
        *(each / ".gemini" for each in dict.fromkeys((call.in_checkout(call.cwd), call.cwd))),
    ]
    settings = [read_commented_json(place / "settings.json") for place in places]
    # The copy's settings are left out here, since an agent may have written them.
    users = _users_policies(settings[:2], gemini_home, call.cwd)
    own = call.scratch_file(".toml")
    rules = _implementers_rules(call) if call.may_write else _read_only_rules(call, users, settings)
    own.write_text(f"rule = {inline_toml(rules)}\n")
    paths = own, *(users if call.may_write else ())
    return Policy(rules, [f"--policy={path}" for path in paths if path.exists()])


def unreadable_files(root: Path, cwd: Path, gemini_home: Path) -> list[PathTest]:
    """Return tests for the files that Gemini itself, `.geminiignore` or a policy keeps from `read_file`."""
    settings = [read_commented_json(place / "settings.json") for place in (gemini_home, cwd / ".gemini")]
    decisions = []
    for rule in sorted(_rules_in(_users_policies(settings, gemini_home, cwd)), key=_priority, reverse=True):
        if {"read_file", "*"} & _tools_of(rule) and isinstance(pattern := rule.get("argsPattern"), str):
            with suppress(re.error):
                decisions.append((re.compile(pattern), rule.get("decision")))

    def is_denied(path: str) -> bool:
        # A pattern is for the call's arguments, in which the model may give either form of the path.
        calls = [json.dumps({"file_path": each}, separators=(",", ":")) for each in (path, f"{root}/{path}")]
        return (
            next((said for pattern, said in decisions if any(map(pattern.search, calls))), "allow") != "allow"
        )

    tests: list[PathTest] = [is_env_file, is_denied] if decisions else [is_env_file]
    with suppress(OSError):
        ignored = ignore_patterns((cwd / ".geminiignore").read_text("utf-8", "replace").splitlines())
        start = f"{cwd}/".removeprefix(f"{root}/")
        tests.append(lambda path: path.startswith(start) and ignored(path.removeprefix(start)))
    return tests


def _users_policies(settings: list[dict[str, Any]], gemini_home: Path, cwd: Path) -> list[Path]:
    named = (name for each in settings for name in as_texts(each.get("policyPaths")))
    return [gemini_home / "policies", *(cwd / _expanded(name, gemini_home.parent) for name in named)]


def _implementers_rules(call: AgentInvocation) -> list[Rule]:
    if call.has_minimal_tools:
        return [_rule(_BEYOND_MINIMAL, "deny", _HIGHEST)]
    # These outrank only --approval-mode, and none of the user's rules and settings.
    listed = [_rule(list(call.listed_tools), "allow", 1)] if call.listed_tools else []
    return [_rule(_ASKED_FOR, "deny", 0), *listed]


def _read_only_rules(
    call: AgentInvocation, policies: list[Path], settings: list[dict[str, Any]]
) -> list[Rule]:
    """Return rules that allow reading alone, as far as the user's rules allow that.

    Plan mode is not read-only, and a list of what to deny would miss the next new tool.
    """
    allowed = [*_READING, _SHELL] if call.reader_has_shell else _READING
    rules = [_rule(["*"], "deny", 900), _rule(allowed, "allow", 901) | {"allowRedirection": True}]
    users = sorted(_rules_in(policies), key=_priority)
    ranks = sorted(set(map(_priority, users)))
    for rule in users:
        if tools := [tool for tool in allowed if {tool, "*"} & _tools_of(rule)]:
            priority = min(902 + ranks.index(_priority(rule)), _HIGHEST - 1)
            rules.append({**rule, "toolName": tools, "priority": priority})
    for each in settings:
        limits = as_object(each.get("tools"))
        named = [*as_texts(limits.get("exclude")), *as_texts(limits.get("confirmationRequired"))]
        # A limit on some of the shell's commands takes the whole shell.
        if tools := [tool for tool in allowed if any(name.partition("(")[0] == tool for name in named)]:
            rules.append(_rule(tools, "deny", _HIGHEST))
    return rules


def _rules_in(policies: list[Path]) -> Iterator[Rule]:
    for file in (file for path in policies for file in (sorted(path.glob("*.toml")) or [path])):
        with suppress(OSError, ValueError):
            yield from as_objects(tomllib.loads(file.read_text(encoding="utf-8")).get("rule"))


def _tools_of(rule: Rule) -> set[str]:
    """Return the names by which a rule covers Gemini's own tools."""
    named = None if "mcpName" in rule else rule.get("toolName")
    return {named} if isinstance(named, str) else set(as_texts(named))


def _rule(tools: list[str], decision: str, priority: int) -> Rule:
    return {"toolName": tools, "decision": decision, "priority": priority}


def _priority(rule: Rule) -> int:
    return as_count(rule.get("priority")) or 0


def _expanded(name: str, home: Path) -> Path:
    return home / name[2:] if name.startswith("~/") else Path(name)
