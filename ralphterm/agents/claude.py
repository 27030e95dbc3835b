"""Claude Code, in print mode."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import (
    Adapter,
    AgentInvocation,
    ServiceProblem,
    common_git_folder,
    is_spent,
    problem_for_status,
    read_commented_json,
    subject_of,
    tool_output,
)
from ralphterm.agents.claude_settings import (
    config_folder,
    repositorys_restrictions,
    unapproved_servers,
    unreadable_files,
)
from ralphterm.agents.claude_trust import TemporaryTrust, config_file
from ralphterm.agents.event_stream import (
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
    parse_object,
    total,
)
from ralphterm.agents.read_rules import PathTest, is_refusal
from ralphterm.process.access import AgentFolder, Credential

_READING = ("Read", "Grep", "Glob")
_MINIMAL = ("Bash", "Edit", "Write", *_READING)
# Left out are the tools that schedule, go on in the background or leave the copy. MCP tools need no naming.
_FULL = (
    *_MINIMAL,
    *("NotebookEdit", "Skill", "Agent", "WebFetch", "WebSearch", "ToolSearch", "TodoWrite", "LSP"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool"),
)
_NO_SUCH_TOOL = re.compile(r"<tool_use_error>Error: No such tool available: ([\w-]+)")
# No rule is likely to name it, unless that covers every file.
_ANY_FILE = "any-file"
_INPUT_TOKEN_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_MODEL_INPUT_TOKEN_FIELDS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
_STATE = ("projects/", "file-history/", "todos/", "tasks/", "plans/", "debug/", "history.jsonl")
# The user's own sessions run the scripts in the first two.
_PRIVATE = (
    *("shell-snapshots", "session-env", "sessions", "ide", "cache", "paste-cache", "backups", "statsig"),
    *("telemetry", ".oauth_refresh"),
)
_PROVIDERS: dict[str, Credential] = {
    "CLAUDE_CODE_USE_BEDROCK": "aws",
    "CLAUDE_CODE_USE_VERTEX": "google",
    "CLAUDE_CODE_USE_FOUNDRY": "azure",
}
# Enough for a brief outage, which would otherwise cost the turn. Its own default takes three minutes to fail.
RETRIES = 4


class Claude(Adapter):
    program = "claude"
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login_hint = "Run `claude auth login`, or check ANTHROPIC_API_KEY."
    reports_cost = True
    billed_keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    usual_models = ("opus", "sonnet")
    tested_version = "2.1.358"
    flags = (
        *("--output-format", "--verbose", "--permission-mode", "--strict-mcp-config", "--tools"),
        *("--allowedTools", "--setting-sources", "--settings", "--add-dir", "--model", "--effort"),
        *("--resume", "--max-budget-usd"),
    )

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        # The result says neither which kind of API error ended the turn nor when a limit resets.
        self._api_error = ""
        self._limit_resets_at: float | None = None
        self._env: Mapping[str, str] = {}
        # The file that each call of `Read` names, by the call's id.
        self._reads: dict[str, str] = {}

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        home = config_folder(env)
        files = root / ".claude/settings.local.json", root / ".claude/settings.json", home / "settings.json"
        named = env.get("ANTHROPIC_MODEL"), *(read_commented_json(file).get("model") for file in files)
        # These two stand for whichever model Claude Code chooses.
        return [model for model in map(as_text, named) if model not in ("", "default", "opusplan")][:1]

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        return unreadable_files(root, cwd, env)

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [AgentFolder(config_folder(env), _STATE, (".credentials.json",), _PRIVATE)]

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        variables = {**env, **as_object(read_commented_json(config_folder(env) / "settings.json").get("env"))}
        return [
            kind for name, kind in _PROVIDERS.items() if variables.get(name) not in (None, "", "0", "false")
        ]

    def arguments(self) -> list[str]:
        call = self.invocation
        hooks = {} if call.may_write else {"disableAllHooks": True}
        return [
            *("-p", "--output-format", "stream-json", "--verbose"),
            # acceptEdits covers the added folders whatever their names, which an Edit(PATH/**) rule cannot.
            *("--permission-mode", "acceptEdits" if call.may_write else "dontAsk"),
            *self._arguments_of_both_modes(),
            *("--add-dir", str(call.root), str(call.attachments)),
            *("--settings", json.dumps(self._settings() | hooks)),
            *(("--max-budget-usd", repr(call.cost_left)) if call.cost_left is not None else ()),
            *call.extra_arguments,
        ]

    def _arguments_of_both_modes(self) -> list[str]:
        call = self.invocation
        if not call.may_write:
            # No allow rule brings back a tool that is left out. The repository's settings are skipped because
            # they can name commands, and the implementer can write them. The user's may hold the login.
            tools = ["--strict-mcp-config", "--setting-sources", "user", "--tools"]
            if call.reader_has_shell:
                tools += [",".join(("Bash", *_READING)), "--allowedTools", "Bash"]
            else:
                tools.append(",".join(_READING))
        elif call.has_minimal_tools:
            tools = ["--strict-mcp-config", "--tools", ",".join(_MINIMAL), "--allowedTools", "Bash"]
        else:
            listed = (tool.partition("(")[0] for tool in call.listed_tools if not tool.startswith("mcp__"))
            tools = ["--tools", ",".join(dict.fromkeys((*_FULL, *listed)))]
            tools += ["--allowedTools", "Bash", "Skill", "Agent", *call.listed_tools]
        return [
            *tools,
            *(("--model", call.model) if call.model else ()),
            *(("--effort", call.effort) if call.effort else ()),
            *(("--resume", call.resume) if call.resume else ()),
        ]

    def _settings(self) -> dict[str, Any]:
        call = self.invocation
        settings: dict[str, Any] = {"sandbox": {"enabled": False}} if call.is_confined else {}
        if call.may_write:
            return settings | {"disabledMcpjsonServers": unapproved_servers(call, self._env)}
        return settings | {"permissions": {"deny": repositorys_restrictions(call)}}

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        call, self._env = self.invocation, inherited
        if not call.may_write:
            rules = unreadable_files(call.root, call.cwd, inherited)
            self.is_denied_reading = any(covers(_ANY_FILE) for covers in rules)
        defaults = {
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "BASH_DEFAULT_TIMEOUT_MS": str(call.command_timeout_ms),
            "BASH_MAX_TIMEOUT_MS": str(int(1000 * call.timeout)),
        }
        return {name: inherited.get(name, value) for name, value in defaults.items()} | {
            # A background shell would keep the process alive after its result.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            # Any @path in an embedded diff or transcript would attach that file, from anywhere.
            "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
            # Its notes are kept by folder, so the next call in the copy would take them for the user's.
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        }

    @contextmanager
    def running(self, env: Mapping[str, str]) -> Iterator[None]:
        """Give the working copy the trust that the checkout has, for as long as the call lasts."""
        call, trust_sources = self.invocation, self.invocation.trust_sources
        if not (call.checkout and trust_sources):
            yield
            return
        # Unlike the other CLIs, it keeps the answers for a bare repository's worktrees under that repository.
        if (common := common_git_folder(call.checkout)) and common.name != ".git":
            trust_sources[call.root.resolve()].append(common)
        config = config_file(env, call.cwd)
        trust = TemporaryTrust(config, trust_sources)
        try:
            trust.add()
        except OSError as error:
            self._note_missing_trust(config, error)
        try:
            yield
        finally:
            # The reply must not be lost over this, and a later run removes what is left.
            with suppress(OSError):
                trust.remove()

    def _note_missing_trust(self, config: Path, error: OSError) -> None:
        """Do nothing: print mode works without trust, and itself says which settings it then ignores."""

    def read_event(self, event: dict[str, Any]) -> str:
        blocks = as_objects(as_object(event.get("message")).get("content"))
        self._note_reads(blocks)
        match event:
            case {"type": "assistant"}:
                self._api_error = as_text(event.get("error"))
                return "\n".join(filter(None, map(self._describe_block, blocks)))
            case {"type": "user"}:
                refusals = (
                    _NO_SUCH_TOOL.match(as_text(block.get("content")))
                    for block in blocks
                    if block.get("is_error")
                )
                self.report.denials += (found[1] for found in refusals if found)
                return "\n".join(filter(None, map(_describe_tool_result, blocks)))
            case {"type": "system", "subtype": "init", "session_id": str(session_id)}:
                self.report.session_id = session_id
                tools = event.get("tools")
                self.is_denied_reading |= isinstance(tools, list) and "Read" not in tools
            case {"type": "system", "subtype": "api_retry"}:
                return self._read_retry(event)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._read_limit(limit)
            case {"type": "result"}:
                self._read_result(event)
        return ""

    def _note_reads(self, blocks: list[dict[str, Any]]) -> None:
        for block in blocks:
            if block.get("name") == "Read":
                self._reads[as_text(block.get("id"))] = subject_of(block.get("input"))
            elif path := self._reads.pop(as_text(block.get("tool_use_id")), ""):
                is_refused = block.get("is_error") and is_refusal(_describe_tool_result(block))
                self.note_read(path, bool(is_refused))

    def read_records(self) -> list[str]:
        """Read the usage of a call that was ended before its result. It is logged as the CLI exits."""
        if self.report.input_tokens is None:
            for log in self._session_logs(self.report.session_id):
                with suppress(OSError), log.open("rb") as lines:
                    for record in (as_object(parse_object(line)) for line in lines if b"cost-state" in line):
                        if record.get("type") == "cost-state":
                            self._read_totals(record.get("totalCostUSD"), record.get("modelUsage"))
        return []

    def _session_logs(self, session_id: str | None) -> list[Path]:
        if not re.fullmatch(r"[\w-]+", session_id or ""):
            return []
        return list(config_folder(self._env).glob(f"projects/*/{session_id}.jsonl"))

    def _read_limit(self, limit: dict[str, Any]) -> None:
        reached = limit.get("status") == "rejected"
        self._limit_resets_at = as_amount(limit.get("resetsAt")) if reached else None

    def _read_totals(self, cost: object, by_model: object) -> None:
        """Read the session's usage. Only the figures by model have subagents and side requests."""
        report = self.report
        if usages := as_objects(list(as_object(by_model).values())):
            inputs = (usage.get(name) for usage in usages for name in _MODEL_INPUT_TOKEN_FIELDS)
            report.input_tokens = total(*inputs)
            report.output_tokens = total(*(usage.get("outputTokens") for usage in usages))
            report.counts_whole_session = True
        report.cost_usd = as_amount(cost) if usages or not self.invocation.resume else None

    def _read_retry(self, event: dict[str, Any]) -> str:
        status = as_count(event.get("error_status"))
        answer = f"HTTP {status}" if status else "no answer"
        description = f"{as_text(event.get('error')) or 'error'} ({answer})"
        # The first retry may renew an expired token.
        if status == 401 and (as_count(event.get("attempt")) or 0) > 1:
            self.report.problem = ServiceProblem("login", description)
            self.report.finished = True
        return f"Retrying after {description}"

    def _read_result(self, event: dict[str, Any]) -> None:
        report = self.report
        report.finished = True
        usage = as_object(event.get("usage"))
        report.input_tokens = total(*map(usage.get, _INPUT_TOKEN_FIELDS))
        report.output_tokens = as_count(usage.get("output_tokens"))
        self._read_totals(event.get("total_cost_usd"), event.get("modelUsage"))
        report.denials += [
            self.describe_call(denial.get("tool_name"), denial.get("tool_input"))
            for denial in as_objects(event.get("permission_denials"))
        ]
        match event:
            # A failure has the subtype "success" too.
            case {"is_error": False, "result": str(reply)}:
                report.reply, report.error, report.problem = reply, None, None
            case {"subtype": "error_max_budget_usd"}:
                report.error = _describe_failure(event)
                report.problem = ServiceProblem("budget", report.error)
            case _:
                report.error = _describe_failure(event)
                status = as_count(event.get("api_error_status"))
                report.problem = self._problem(status, report.error) or report.problem

    def _problem(self, status: int | None, message: str) -> ServiceProblem | None:
        match self._api_error:
            # A subscription's limit passes, even if its extra usage is spent too.
            case "rate_limit" if self._limit_resets_at:
                problem: ServiceProblem | None = ServiceProblem("limit", message)
            case kind if kind == "billing_error" or status == 402 or is_spent(message):
                problem = ServiceProblem("spent", message)
            case "authentication_failed":
                problem = ServiceProblem("login", message)
            case "rate_limit":
                problem = ServiceProblem("limit", message)
            case "server_error" | "overloaded":
                problem = ServiceProblem("outage", message)
            case _:
                problem = problem_for_status(status, message)
        if problem and problem.kind == "limit":
            return replace(problem, resets_at=self._limit_resets_at)
        return problem

    def _describe_block(self, block: dict[str, Any]) -> str:
        if block.get("type") == "tool_use":
            return f"> {self.describe_call(block.get('name'), block.get('input'))}"
        return as_text(block.get("text"))


def _describe_tool_result(block: dict[str, Any]) -> str:
    content = block.get("content")
    parts = [as_text(part.get("text")) for part in as_objects(content)]
    return tool_output(as_text(content) or "\n".join(parts))


def _describe_failure(result: dict[str, Any]) -> str:
    match result:
        case {"result": str(message)} | {"errors": [str(message), *_]} if message:
            return message
    return f"The turn ended with no reply ({as_text(result.get('subtype')) or 'no reason given'})."
