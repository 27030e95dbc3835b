"""GitHub Copilot CLI, with its prompt on stdin."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import (
    Adapter,
    AgentInvocation,
    ServiceProblem,
    is_spent,
    problem_for_status,
    read_commented_json,
    subject_of,
    tool_output,
)
from ralphterm.agents.event_stream import as_count, as_object, as_objects, as_text, parse_object, total
from ralphterm.errors import RalphtermError
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.environment import user_folder
from ralphterm.text import printable

# Set to "true", it allows every tool, and trusts the folder that it starts in and the repository around that.
_TRUST_VARIABLE = "COPILOT_ALLOW_ALL"
# Only a new session takes --trust-folder.
_TRUST_WHEN_RESUMED = [
    f"GITHUB_COPILOT_PROMPT_MODE_{part}" for part in ("REPO_HOOKS", "WORKSPACE_MCP", "EXTENSIONS")
]
_HOOKS = ".github/hooks"
# In a trusted folder these can name commands, no flag turns them off, and the implementer can write them.
_COMMAND_SOURCES = (
    *(".mcp.json", ".vscode/mcp.json", ".claude/settings.json", ".claude/settings.local.json"),
    *(_HOOKS, ".github/mcp.json", ".github/lsp.json", ".github/extensions", ".github/copilot"),
)

# `--deny-tool write` would leave the shell.
_READING = ["--disable-builtin-mcps", "--available-tools", "view", "grep", "glob"]
# The prompt has the instructions as they were before the work.
_READ_ONLY = ["--allow-all-tools", "--no-custom-instructions", *_READING]
_SHELL = ["bash", "read_bash", "stop_bash", "list_bash"]
_MINIMAL = [*_READING, *_SHELL, "create", "edit", "apply_patch"]
_PRIVATE = ("session-store.db", "ide", "run", "command-history-state")
# It asks about a URL in a command, as about one that it fetches itself.
_ORIGIN = re.compile(r"""https?://[a-zA-Z0-9]+(?:[.-][a-zA-Z0-9]+)*(?::[0-9]{1,5})?(?=[/\s"']|$)""")
_REFUSAL = re.compile(r"\ATool '[^']*' does not exist|content exclusion policy")
# It makes more attempts of its own, some a minute apart.
_MAX_ATTEMPTS = 3
# Printed before any event.
_NO_LOGIN = ("Error: No authentication information found", "Error: Authentication failed")


class Copilot(Adapter):
    program = "copilot"
    install_hint = "Install it with `npm install -g @github/copilot`."
    login_hint = "Run `copilot login`, or check COPILOT_GITHUB_TOKEN or the key of your own provider."
    billed_keys = ("COPILOT_PROVIDER_API_KEY",)
    usual_models = ("claude-sonnet-5.5", "gpt-6.1-sol")
    tested_version = "1.0.102"
    flags = (
        *("--output-format", "--usage-output-file", "--no-ask-user", "--allow-all-tools"),
        *("--allow-all-paths", "--allow-tool", "--deny-tool", "--allow-url", "--available-tools"),
        *("--disable-builtin-mcps", "--no-custom-instructions", "--trust-folder", "--add-dir", "--model"),
        *("--reasoning-effort", "--resume"),
    )

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        self._usage_file = invocation.scratch_file(".usage.json")
        self._last_message = ""
        self._calls: dict[str, str] = {}
        # The file that each call of `view` names, by the call's id.
        self._reads: dict[str, str] = {}
        self._failed_attempts = 0
        self._starts_elsewhere = not invocation.may_write and bool(_command_sources(invocation.folders))
        self._is_trusted = False
        self._approved_tools: list[str] = []

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        named = env.get("COPILOT_MODEL"), read_commented_json(_home(env) / "settings.json").get("model")
        return [model for model in map(as_text, named) if model not in ("", "auto")][:1]

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [AgentFolder(_home(env), ("session-state/", "logs/"), private=_PRIVATE)]

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        """With no login of its own, it takes GH_TOKEN or that of `gh`."""
        config = read_commented_json(_home(env) / "config.json")
        own = (
            env.get("COPILOT_GITHUB_TOKEN"),
            env.get("COPILOT_PROVIDER_BASE_URL"),
            config.get("copilotTokens"),
        )
        return [] if any(own) else ["github"]

    def arguments(self) -> list[str]:
        call = self.invocation
        return [
            *("--output-format", "json", "--usage-output-file", str(self._usage_file)),
            "--no-ask-user",
            *(self._writing() if call.may_write else self._read_only()),
            *("--add-dir", str(call.root), "--add-dir", str(call.attachments)),
            *(("--model", call.model) if call.model else ()),
            *(("--reasoning-effort", call.effort) if call.effort else ()),
            *((f"--resume={call.resume}",) if call.resume else ()),
            *call.extra_arguments,
        ]

    def _read_only(self) -> list[str]:
        """Return the arguments for a call that may not write.

        If the repository's settings could run commands, Copilot is started in an empty folder instead.
        """
        arguments = _READ_ONLY
        if self.invocation.reader_has_shell:
            arguments = ["--allow-all-paths", *_READ_ONLY, *_SHELL]
        if not self._starts_elsewhere:
            return arguments
        elsewhere = self.invocation.scratch_file(".start")
        elsewhere.mkdir(exist_ok=True)
        return [*arguments, "-C", str(elsewhere)]

    def _writing(self) -> list[str]:
        """Return the arguments for an implementer. Other tools need the user's approval, or the profile's."""
        call = self.invocation
        # It would otherwise refuse even a program that a command names by its full path.
        arguments = ["--allow-all-paths", "--allow-tool=shell", "--allow-tool=write"]
        arguments += (f"--allow-url={url}" for command in call.checks for url in _ORIGIN.findall(command))
        if call.checkout and call.trust_sources:
            # A rule cannot hold a parenthesis, and has no escapes.
            pattern = re.sub(r"[][(){}*\\]", "?", str(call.checkout.resolve()))
            arguments.append(f"--deny-tool=write({pattern}/**)")
        if self._is_trusted and not call.resume:
            arguments.append("--trust-folder")
        if call.has_minimal_tools:
            return [*arguments, *_MINIMAL]
        return [*arguments, *(f"--allow-tool={tool}" for tool in (*self._approved_tools, *call.listed_tools))]

    def stdin(self, prompt_file: Path) -> Path:
        if not self._starts_elsewhere:
            return prompt_file
        directions = (
            f"The repository is {self.invocation.root}, not this folder. Give every tool a path in it."
        )
        given = self.invocation.scratch_file(".prompt.md")
        given.write_bytes(os.fsencode(directions) + b"\n\n" + prompt_file.read_bytes())
        return given

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        call = self.invocation
        if not call.may_write:
            return {_TRUST_VARIABLE: "false"}
        self._is_trusted, self._approved_tools = (
            _needs_trust(call, inherited),
            _approved_tools(call, inherited),
        )
        return dict.fromkeys(_TRUST_WHEN_RESUMED if self._is_trusted and call.resume else (), "true")

    def read_event(self, event: dict[str, Any]) -> str:
        report, data = self.report, as_object(event.get("data"))
        match event.get("type"):
            case "assistant.message":
                # After too many failed attempts the problem stands, since the call is about to be stopped.
                if not report.finished:
                    self._failed_attempts, report.problem = 0, None
                message = as_text(data.get("content"))
                if not (event.get("agentId") or data.get("parentToolCallId")):
                    self._last_message = message
                return message
            case "tool.execution_start":
                call = self.describe_call(data.get("toolName"), data.get("arguments"))
                self._calls[as_text(data.get("toolCallId"))] = call
                if data.get("toolName") == "view":
                    self._reads[as_text(data.get("toolCallId"))] = subject_of(data.get("arguments"))
                return f"> {call}"
            case "tool.execution_complete":
                call, error = self._calls.pop(as_text(data.get("toolCallId")), "Tool"), data.get("error")
                message = as_text(as_object(error).get("message"))
                is_refused = as_object(error).get("code") == "denied" or bool(_REFUSAL.search(message))
                if is_refused:
                    report.denials.append(call)
                if path := self._reads.pop(as_text(data.get("toolCallId")), ""):
                    self.note_read(path, is_refused)
                return tool_output(message or as_text(as_object(data.get("result")).get("content")))
            case "model.call_failure":
                return self._read_failed_attempt(data)
            case "session.error":
                report.error = as_text(data.get("message")) or "The turn failed."
                report.problem = _problem(data, report.error) or report.problem
                return report.error
            case "result":
                report.finished, report.session_id = True, as_text(event.get("sessionId"))
                # It also exits with 0 when it is stopped between two attempts.
                if as_count(event.get("exitCode")) == 0 and not self._failed_attempts:
                    report.reply, report.error, report.problem = self._last_message, None, None
        return ""

    def _read_failed_attempt(self, failure: dict[str, Any]) -> str:
        status = as_count(failure.get("statusCode"))
        answer = f"HTTP {status}" if status else "No answer"
        description = f"{answer}: {as_text(failure.get('errorMessage'))}"
        if failure.get("source", "top_level") == "top_level":
            self._failed_attempts += 1
            if status:
                self.report.problem = problem_for_status(status, description)
            else:
                self.report.problem = ServiceProblem("outage", description)
            problem = self.report.problem
            if problem and (problem.kind == "spent" or self._failed_attempts >= _MAX_ATTEMPTS):
                self.report.finished = True
        return description

    def read_text(self, line: str) -> None:
        if (line := printable(line).strip()).startswith(_NO_LOGIN):
            self.report.problem = ServiceProblem("login", line.removeprefix("Error: "))

    def read_records(self) -> list[str]:
        """Read the usage, which it writes as it exits."""
        with suppress(OSError):
            by_model = as_object(as_object(parse_object(self._usage_file.read_bytes())).get("modelMetrics"))
            usages = [as_object(as_object(metrics).get("usage")) for metrics in by_model.values()]
            # Its input figure already includes the cached tokens.
            self.report.input_tokens = total(*(usage.get("inputTokens") for usage in usages))
            self.report.output_tokens = total(*(usage.get("outputTokens") for usage in usages))
            self.report.counts_whole_session = True
        return []


def _command_sources(folders: list[Path]) -> set[str]:
    """Return the settings files in these folders that can make Copilot run commands."""
    return {name for folder in folders for name in _COMMAND_SOURCES if (folder / name).exists()}


def _approved_tools(call: AgentInvocation, env: Mapping[str, str]) -> list[str]:
    """Return the MCP tools that the user has approved for good in the checkout."""
    locations = as_object(read_commented_json(_home(env) / "permissions-config.json").get("locations"))
    saved = (as_object(locations.get(str(path))) for paths in call.trust_sources.values() for path in paths)
    tools = []
    for approval in (approval for each in saved for approval in as_objects(each.get("tool_approvals"))):
        if approval.get("kind") == "mcp" and (server := as_text(approval.get("serverName"))):
            tool = as_text(approval.get("toolName"))
            tools.append(f"{server}({tool})" if tool else server)
    return tools


def _needs_trust(call: AgentInvocation, env: Mapping[str, str]) -> bool:
    """Whether an implementer must be told to trust the copy, to have the same trust as in the checkout."""
    if not call.trust_sources or env.get(_TRUST_VARIABLE) == "true":
        return False
    listed, cwd = _trusted_folders(env), call.cwd.resolve()
    trusted = [
        folder
        for folder, paths in call.trust_sources.items()
        if any(path.is_relative_to(each) for path in paths for each in listed)
    ]
    untrusted = [folder for folder in call.folders if not any(map(folder.is_relative_to, trusted))]
    # Trust in a subfolder runs the repository's hooks, but not the servers that are named above it.
    if trusted and _command_sources(untrusted) <= {_HOOKS}:
        return True
    # Nothing takes trust away for one call.
    if (around := next(filter(cwd.is_relative_to, listed), None)) and _command_sources(untrusted):
        raise RalphtermError(
            f"Copilot does not trust {call.checkout}, but would run its hooks and MCP servers "
            f"in the working copy, because it trusts {around}.",
            f"Start `copilot` in {call.checkout} and trust it, or set `workspace.root` to another folder.",
        )
    return False


def _home(env: Mapping[str, str]) -> Path:
    return user_folder(env, ".copilot", "COPILOT_HOME")


def _trusted_folders(env: Mapping[str, str]) -> list[Path]:
    folders = read_commented_json(_home(env) / "config.json").get("trustedFolders")
    names = map(as_text, folders if isinstance(folders, list) else [])
    return [Path(os.path.realpath(name)) for name in names if os.path.isabs(name)]


def _problem(error: dict[str, Any], message: str) -> ServiceProblem | None:
    match error.get("errorType"):
        case kind if kind == "quota" or is_spent(message):
            return ServiceProblem("spent", message)
        case "authentication" | "authorization":
            return ServiceProblem("login", message)
        case "rate_limit":
            return ServiceProblem("limit", message)
    return problem_for_status(as_count(error.get("statusCode")), message)
