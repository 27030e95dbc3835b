"""Codex, through `codex exec`.

Its MCP servers run outside its sandbox. `sandbox_workspace_write.network_access = false` in the user's or the
repository's config keeps the implementer off the network. Under `--ephemeral` it writes no session log, so
refused commands and subagents' tokens can be missing from the records.
"""

import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from itertools import pairwise
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import (
    Adapter,
    AgentInvocation,
    ServiceProblem,
    is_spent,
    problem_for_status,
    tool_output,
)
from ralphterm.agents.codex_log import LoggedWork, SessionLogs, ShellCall
from ralphterm.agents.event_stream import as_count, as_object, as_objects, as_text, total
from ralphterm.agents.inline_toml import inline_toml
from ralphterm.errors import RalphtermError
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.caches import tool_caches
from ralphterm.process.environment import user_folder
from ralphterm.text import one_line, printable

# Codex's error events have no code, only a message. These are matched at its start, which Codex words itself.
_STATUS = re.compile(r"(?:unexpected status|exceeded retry limit, last status:) (\d{3})")
_LOGIN = re.compile(r"Missing environment variable|Your access token could not be refreshed")
_LIMIT = re.compile(r"You.ve hit your usage limit|rate limit exceeded")
_OUTAGE = re.compile(
    r"Connection failed|stream disconnected|request timed out"
    r"|We.re currently experiencing high demand|Selected model is at capacity"
)
_RECONNECTING = re.compile(r"Reconnecting\.\.\. [^(]*\((.*)\)", re.DOTALL)
_RESET_TIME = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", re.IGNORECASE)
# Above the retries that Codex makes when it counts them itself.
MAX_RECONNECTS = 15

# A refusal has no event. It shows as the system's error in a command's output, or in a log line.
_SANDBOX_ERROR = re.compile(r"(?:: |\] )(?:Read-only file system|Operation not permitted)(?:$|: ')", re.M)
_THREAD_ID = re.compile(r"[0-9a-f-]+")
_REJECTION = re.compile(r"codex_core::tools::router: error=(.*\breject.*)")
# Allow rules and hooks both run commands outside the sandbox.
_READ_ONLY = ("--ignore-rules", "-c", "features.hooks=false")
# The prompt has the instructions as they were before the work, and an implementer's notes are no evidence.
_INDEPENDENT = ("project_doc_max_bytes=0", "features.memories=false")
_MINIMAL = (
    *('web_search="disabled"', "agents.enabled=false", "skills.include_instructions=false"),
    *("features.apps=false", "features.plugins=false"),
)
_NO_SANDBOX = re.compile(
    r"^(?:bwrap|sandbox-exec): .*|^.*(?:error running landlock|bubblewrap is unavailable).*", re.M | re.I
)
# Its databases lie at the top of its folder, where the sandbox keeps no new file. There they go in this one.
_DATABASES = "sandboxed-databases"
_STATE = ("sessions/", "archived_sessions/", "log/", f"{_DATABASES}/", "history.jsonl", "session_index.jsonl")
# The user's own sessions run the scripts and programs in the first two.
_PRIVATE = (
    *("shell_snapshots", "tmp", ".tmp", "app-server", "cache", "models_cache", "installation_id"),
    *("thread-writer-locks", "version.json"),
)
_WITHOUT_SANDBOX = {"--dangerously-bypass-approvals-and-sandbox", "--yolo"}


class Codex(Adapter):
    program = "codex"
    install_hint = "Install it with `npm install -g @openai/codex`."
    login_hint = "Run `codex login`, or check the API key."
    # OPENAI_API_KEY does not override a login.
    billed_keys = ("CODEX_API_KEY",)
    usual_models = ("gpt-6.3-astra", "gpt-6.2-sol")
    tested_version = "0.177.4"
    flags = ("--json", "--sandbox", "--config", "--add-dir", "--ignore-rules", "--model")
    help_arguments = ("exec", "--help")
    sandbox_hint = (
        "Codex needs user namespaces. On Ubuntu 24.04, run `sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0`. In a container, allow them or use another agent."
    )

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        self._last_message = ""
        self._reconnects = 0
        self._env: Mapping[str, str] = {}
        self._config: dict[str, Any] = {}
        self._logs: SessionLogs | None = None
        # The commands that had an event.
        self._shown_commands: Counter[str] = Counter()
        self._has_run_a_command = False
        self._sandbox_failure: str | None = None

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        model = as_text(_read_config(_home(env)).get("model"))
        return [model] if model else []

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [AgentFolder(_home(env), _STATE, ("auth.json", ".credentials.json"), _PRIVATE)]

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        return ["aws"] if "bedrock" in as_text(_read_config(_home(env)).get("model_provider")) else []

    @classmethod
    def confined_arguments(cls, env: Mapping[str, str]) -> list[str]:
        """Return the arguments of `codex exec` for ralphterm's sandbox, which takes the place of its own."""
        databases = inline_toml(str(_home(env) / _DATABASES))
        return ["-s", "danger-full-access", *_settings(f"sqlite_home={databases}")]

    @classmethod
    def sandbox_trial(cls, extra_arguments: Sequence[str]) -> list[str]:
        if not _WITHOUT_SANDBOX.isdisjoint(extra_arguments):
            return []
        # Settings can choose another kind of sandbox.
        pairs = (
            pair
            for pair in pairwise(extra_arguments)
            if pair[0] in ("-c", "--config", "--enable", "--disable")
        )
        return [
            "sandbox",
            "-c",
            'sandbox_mode="read-only"',
            *(word for pair in pairs for word in pair),
            "--",
            "true",
        ]

    @classmethod
    def sandbox_failure(cls, output: str) -> str | None:
        found = _NO_SANDBOX.search(output)
        return found[0] if found else None

    def arguments(self) -> list[str]:
        call = self.invocation
        return [
            *("exec", "--json"),
            *("-c", 'approval_policy="never"'),
            *("-c", "features.unbounded_connection_retries=false"),
            *self._sandbox_arguments(),
            *(() if call.may_write else (*_READ_ONLY, *_settings(*_INDEPENDENT))),
            *self._tool_arguments(),
            *self._trust_arguments(),
            *(("-m", call.model) if call.model else ()),
            *(_settings(f"model_reasoning_effort={inline_toml(call.effort)}") if call.effort else ()),
            *call.extra_arguments,
            *(("resume", call.resume) if call.resume else ()),
            "-",
        ]

    def _sandbox_arguments(self) -> list[str]:
        """Return the arguments for its sandbox. In an implementer's, validation's commands work too."""
        call = self.invocation
        if call.is_confined:
            return self.confined_arguments(self._env)
        if not call.may_write:
            return ["-s", "read-only"]
        # Beside the copy lie the others, in one of which validation runs.
        closed = (call.checkout, call.root.parent) if call.checkout else (call.root,)
        folders = call.root, *tool_caches(self._env, closed)
        arguments = ["-s", "workspace-write", *(f"--add-dir={folder}" for folder in folders)]
        sandboxes = (as_object(config.get("sandbox_workspace_write")) for config in self._configs())
        # Without it, even a test's own server cannot be reached.
        if all(sandbox.get("network_access") is not False for sandbox in sandboxes):
            arguments += _settings("sandbox_workspace_write.network_access=true")
        return arguments

    def _tool_arguments(self) -> list[str]:
        """Return the arguments that take MCP servers and web search away, or allow those that are listed."""
        call = self.invocation
        servers: dict[str, Any] = {}
        for config in self._configs():
            servers |= as_object(config.get("mcp_servers"))
        if call.has_minimal_tools or not call.may_write:
            disabled = {name: _disabled_server(as_object(server)) for name, server in servers.items()}
            return [*_settings(*_MINIMAL), *_config_override("mcp_servers", disabled)]
        search = _settings('web_search="live"') if "web_search" in call.listed_tools else []
        listed = [tool for tool in call.listed_tools if tool != "web_search"]
        return [*search, *_config_override("mcp_servers", _approved_servers(servers, listed))]

    def _configs(self) -> list[dict[str, Any]]:
        """Return the repository's configs, which a read-only call does not load, and then the user's."""
        folders = self.invocation.folders if self.invocation.may_write else []
        return [*(_read_config(folder / ".codex") for folder in folders), self._config]

    def _trust_arguments(self) -> list[str]:
        call, trust_sources, config = self.invocation, self.invocation.trust_sources, self._config
        levels = _trust_levels(config, trust_sources)
        # MCP servers in a trusted repository's .codex/, which the implementer may have written, start outside
        # the sandbox.
        if not call.may_write and any((folder / ".codex").exists() for folder in call.folders):
            levels = dict.fromkeys(call.folders, "untrusted")
        projects = {str(folder): {"trust_level": level} for folder, level in levels.items()}
        hooks = _hook_states(config, trust_sources) if call.may_write else {}
        return [*_config_override("projects", projects), *_config_override("hooks.state", hooks)]

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        self._env, self._config = inherited, _read_config(_home(inherited))
        if thread_id := self.invocation.resume:
            self._logs = SessionLogs(_home(inherited), thread_id)
            self._logs.skip_what_is_there()
        return {}

    def read_event(self, event: dict[str, Any]) -> str:
        report = self.report
        match event:
            case {"type": "thread.started", "thread_id": str(thread_id)} if _THREAD_ID.fullmatch(thread_id):
                report.session_id = thread_id
                if thread_id != self.invocation.resume:
                    self._logs = SessionLogs(_home(self._env), thread_id)
            case {"type": "item.started", "item": {"type": "command_execution", "command": str(command)}}:
                with suppress(ValueError):
                    # The model's command is the last word of `bash -c COMMAND`.
                    self._shown_commands.update(shlex.split(command)[-1:])
                return f"> {one_line(command)}"
            case {"type": "item.completed", "item": dict(item)}:
                self._reconnects = 0
                return self._read_item(item)
            case {"type": "error", "message": str(message)}:
                self._read_retry(message)
                return message
            case {"type": "turn.completed"}:
                usage = as_object(event.get("usage"))
                # Its input figure already includes the cached tokens.
                report.input_tokens = as_count(usage.get("input_tokens"))
                report.output_tokens = as_count(usage.get("output_tokens"))
                report.counts_whole_session = True
                report.reply, report.error, report.problem = self._last_message, None, None
                report.finished = True
            case {"type": "turn.failed"}:
                report.error = as_text(as_object(event.get("error")).get("message")) or "The turn failed."
                report.problem = _problem(report.error) or report.problem
                report.finished = True
        return ""

    def read_text(self, line: str) -> None:
        if rejection := _REJECTION.search(printable(line)):
            self.report.denials.append(one_line(rejection[1]))

    def last_change(self) -> float:
        return self._logs.last_change() if self._logs else 0

    def read_records(self) -> list[str]:
        """Read the usage of subagents and of a turn that failed, and the commands that had no event."""
        report, work = self.report, self._logs.read() if self._logs else LoggedWork()
        if work.usages:
            report.input_tokens = total(*(usage.get("input_tokens") for usage in work.usages))
            report.output_tokens = total(*(usage.get("output_tokens") for usage in work.usages))
            report.counts_whole_session = False
        lines = [line for call in work.shell_calls.values() for line in self._read_logged_call(call)]
        if self._sandbox_failure and not self._has_run_a_command:
            report.reply, report.problem = None, ServiceProblem("tools", self._sandbox_failure)
        return ["From the session's log:", *lines] if lines else []

    def _read_logged_call(self, call: ShellCall) -> list[str]:
        """Return the lines for a call whose commands had no event, as a refused one or a subagent's."""
        missing = list((Counter(call.commands) - self._shown_commands).elements())
        self._shown_commands -= Counter(call.commands)
        redact = self.invocation.redact
        output = redact("\n".join(call.outputs))
        is_refused = _SANDBOX_ERROR.search(output)
        if not (missing or (is_refused and not call.commands)):
            return []
        if is_refused:
            self.report.denials.append(one_line(f"Shell {redact('; '.join(missing) or call.text)}"))
        self._sandbox_failure = self._sandbox_failure or self.sandbox_failure(output)
        return [f"> {one_line(redact(call.text))}", tool_output(output)]

    def _read_item(self, item: dict[str, Any]) -> str:
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self._last_message = text
                return text
            case {"type": "command_execution"}:
                output, exit_code = as_text(item.get("aggregated_output")), as_count(item.get("exit_code"))
                if exit_code and (failure := self.sandbox_failure(output)):
                    self._sandbox_failure = failure
                else:
                    self._has_run_a_command = True
                if item.get("status") == "declined" or _SANDBOX_ERROR.search(output):
                    self.report.denials.append(one_line(f"Shell {as_text(item.get('command'))}"))
                return tool_output(f"{output.rstrip()}\nExit code {exit_code}" if exit_code else output)
            case {"type": "file_change"}:
                outcome = "" if item.get("status") == "completed" else " (failed)"
                changes = as_objects(item.get("changes"))
                return "\n".join(f"> {self._describe_change(change)}{outcome}" for change in changes)
            case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
                name, error = (
                    one_line(f"{server}.{tool}"),
                    as_text(as_object(item.get("error")).get("message")),
                )
                if "requires approval" in error:
                    self.report.denials.append(name)
                return f"> {name}\n{tool_output(error)}"
            case {"type": "collab_tool_call", "tool": str(tool)}:
                return f"> {one_line(tool)}"
            case {"type": "web_search", "query": str(query)}:
                return f"> Search {one_line(query)}"
            case {"type": "error", "message": str(warning)}:
                return warning
        return ""

    def _describe_change(self, change: dict[str, Any]) -> str:
        path = as_text(change.get("path")).removeprefix(f"{self.invocation.root}/")
        return one_line(f"{as_text(change.get('kind')).capitalize()} {path}")

    def _read_retry(self, message: str) -> None:
        if not (retry := _RECONNECTING.match(message)):
            return
        self._reconnects += 1
        problem = _problem(retry[1]) or ServiceProblem("outage", retry[1])
        # After a 429 it sleeps, silently, for as long as the API asks.
        refused = problem.kind == "spent" or (problem.kind == "limit" and _STATUS.match(retry[1]))
        # The first retry may renew an expired token.
        allowed = 1 if problem.kind == "login" else MAX_RECONNECTS
        if refused or self._reconnects > allowed:
            self.report.problem = problem
            self.report.finished = True


def _home(env: Mapping[str, str]) -> Path:
    return user_folder(env, ".codex", "CODEX_HOME")


def _read_config(home: Path) -> dict[str, Any]:
    """Read the user's config. It is empty if missing or broken, which Codex itself reports."""
    try:
        return tomllib.loads((home / "config.toml").read_bytes().decode())
    except (OSError, ValueError):
        return {}


def _trust_levels(config: dict[str, Any], trust_sources: dict[Path, list[Path]]) -> dict[Path, str]:
    """Return the trust level to give each folder of the working copy, which is that of the checkout.

    No level is not the same as "untrusted", which also leaves out AGENTS.md.
    """

    def level_of(path: Path) -> str:
        return as_text(as_object(as_object(config.get("projects")).get(str(path))).get("trust_level"))

    levels, inherited = {}, ""
    # The top comes first, since a folder without a level of its own has that one.
    for position, (folder, paths) in enumerate(reversed(trust_sources.items())):
        level = next(filter(None, map(level_of, paths)), "")
        if not position:
            inherited = level
        # A level that the copy's own path was given cannot be taken away, only replaced.
        if level or level_of(folder):
            levels[folder] = level or inherited or "untrusted"
    return levels


def _hook_states(config: dict[str, Any], trust_sources: dict[Path, list[Path]]) -> dict[str, Any]:
    """Return the user's approvals of the repository's hooks, under the working copy's paths.

    Each holds a hash, so a changed hook is not approved.
    """
    states = as_object(as_object(config.get("hooks")).get("state"))
    return {
        f"{folder}{name.removeprefix(str(path))}": state
        for folder, paths in trust_sources.items()
        for path in paths
        for name, state in states.items()
        if name.startswith(f"{path}/.codex/")
    }


def _config_override(key: str, table: dict[str, Any]) -> list[str]:
    """Return arguments that add to a table of the config. A dotted key could not hold a path with a dot."""
    return _settings(f"{key}={inline_toml(table)}") if table else []


def _settings(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("-c", assignment)]


def _disabled_server(server: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that turn a server off. They must be whole, in case its own file is not loaded."""
    return {key: server[key] for key in ("command", "url") if key in server} | {"enabled": False}


def _approved_servers(servers: Container[str], listed: list[str]) -> dict[str, Any]:
    """Return the settings that approve each listed SERVER or SERVER.TOOL."""
    approved: dict[str, Any] = {}
    for entry in listed:
        name, _, tool = entry.partition(".")
        if name not in servers:
            raise RalphtermError(
                f"The profile lists the tool `{entry}`, but Codex's config has no MCP server `{name}`.",
                "List `web_search`, SERVER or SERVER.TOOL in `tools`.",
            )
        server = approved.setdefault(name, {})
        if tool:
            server.setdefault("tools", {})[tool] = {"approval_mode": "approve"}
        else:
            server["default_tools_approval_mode"] = "approve"
    return approved


def _problem(message: str) -> ServiceProblem | None:
    if status := _STATUS.match(message):
        return problem_for_status(int(status[1]), message)
    if _LOGIN.match(message):
        return ServiceProblem("login", message)
    resets_at = _reset_time(message)
    if not resets_at and (message.startswith("Quota exceeded") or is_spent(message)):
        return ServiceProblem("spent", message)
    if _LIMIT.match(message):
        return ServiceProblem("limit", message, resets_at)
    return ServiceProblem("outage", message) if _OUTAGE.match(message) else None


def _reset_time(message: str) -> float | None:
    """Return when the usage limit in the message resets, in seconds since the epoch.

    Codex gives local time, cut to the minute, and leaves out today's date.
    """
    if found := _RESET_TIME.search(message):
        month_and_day, year, hour, minute, half = found.groups()
        with suppress(ValueError, OverflowError):
            day = datetime.strptime(f"{month_and_day} {year}", "%b %d %Y") if year else date.today()
            clock = time(int(hour) % 12 + (12 if half.upper() == "P" else 0), int(minute))
            return datetime.combine(day, clock).timestamp() + 60
    return None
