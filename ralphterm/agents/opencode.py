"""OpenCode, through `opencode run`."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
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
from ralphterm.agents.event_stream import (
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
    parse_object,
    total,
)
from ralphterm.agents.opencode_config import (
    CONFIG_FILES,
    CONFIG_VARIABLE,
    READ_ONLY_AGENT,
    added_config,
    denies_reading,
    merged,
    unreadable_files,
    users_config,
)
from ralphterm.agents.opencode_subagents import Subagents
from ralphterm.agents.read_rules import PathTest
from ralphterm.errors import RalphtermError
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.environment import user_folder

_PROVIDERS: dict[str, Credential] = {
    "amazon-bedrock": "aws",
    "google-vertex": "google",
    "azure": "azure",
    "github-": "github",
}
_WITH_SCHEMA = b'{\n  "$schema": "https://opencode.ai/config.json",'

_TIMEOUT_VARIABLE = "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"
# A retry has no event, only this log line, which has no status.
_FAILED_REQUEST = re.compile(
    r'timestamp=\S+ level=ERROR .*message="stream error".* small=false .*error="(.*)"'
)
# Seconds of silence after a failed request. Its own pauses are shorter, but it obeys any Retry-After.
LONGEST_SILENCE = 90
_REFUSAL = re.compile(r"The user (?:rejected permission|has specified a rule)")


class OpenCode(Adapter):
    program = "opencode"
    install_hint = "Install it with `npm install -g opencode-ai`."
    login_hint = "Run `opencode auth login`, or check the provider's key."
    # It gives a cost of 0 for a model whose price it does not know, so a budget could pass unnoticed.
    reports_cost = False
    tested_version = "1.19.5"
    flags = (
        *("--format", "--title", "--print-logs", "--log-level", "--dir", "--agent", "--model", "--variant"),
        "--session",
    )
    help_arguments = ("run", "--help")
    # It adds them to any file that it reads in their folder.
    always_loads = re.compile(r".+/(AGENTS|CLAUDE|CONTEXT)\.md")

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        self._texts: list[str] = []
        self._failed_at: float | None = None
        self._subagents: Subagents | None = None

    @property
    def finished(self) -> bool:
        if self._failed_at is not None and time.monotonic() - self._failed_at > LONGEST_SILENCE:
            if time.time() - self.last_change() < LONGEST_SILENCE:
                # It was a subagent's request, and that has gone on.
                self._failed_at = self.report.problem = None
            else:
                self.report.finished = True
        return self.report.finished

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        config = users_config([root], env)
        state = user_folder(env, ".local/state", "XDG_STATE_HOME")
        picked = read_commented_json(state / "opencode/model.json")
        models = [as_text(config.get("model"))]
        for each in (*as_objects(picked.get("recent")), *as_objects(picked.get("favorite"))):
            models.append(f"{each.get('providerID')}/{each.get('modelID')}")
        for name, provider in as_object(config.get("provider")).items():
            models += (f"{name}/{model}" for model in as_object(as_object(provider).get("models")))
        return list(filter(None, (*models, as_text(config.get("small_model")))))

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        return [unreadable_files(root, cwd, env)]

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        def folder(variable: str, usual: str) -> Path:
            return user_folder(env, usual, variable) / "opencode"

        return [
            AgentFolder(folder("XDG_CONFIG_HOME", ".config")),
            AgentFolder(folder("XDG_DATA_HOME", ".local/share"), ("./",), ("auth.json", "mcp-auth.json")),
            AgentFolder(folder("XDG_STATE_HOME", ".local/state"), ("./",)),
        ]

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        model = model or as_text(users_config([], env).get("model"))
        return [kind for provider, kind in _PROVIDERS.items() if model.startswith(provider)]

    def arguments(self) -> list[str]:
        call = self.invocation
        return [
            # With no title, it would ask a model for one.
            *("run", "--format", "json", "--title", "ralphterm", "--print-logs", "--log-level", "ERROR"),
            # It would otherwise believe $PWD.
            *("--dir", str(call.cwd)),
            *(() if call.may_write else ("--agent", READ_ONLY_AGENT)),
            *(("--model", call.model) if call.model else ()),
            *(("--variant", call.effort) if call.effort else ()),
            *(("--session", call.resume) if call.resume else ()),
            *call.extra_arguments,
        ]

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        call, self._subagents = self.invocation, Subagents(inherited)
        inline = parse_object(inherited.get(CONFIG_VARIABLE) or "{}")
        if inline is None:
            raise RalphtermError(
                f"{CONFIG_VARIABLE} is not a JSON object, so ralphterm cannot add its settings to it.",
                "Write it as plain JSON, with no comments.",
            )
        added = added_config(call, inherited)
        self.is_denied_reading = denies_reading(added)
        variables = {
            CONFIG_VARIABLE: json.dumps(merged(inline, added)),
            _TIMEOUT_VARIABLE: inherited.get(_TIMEOUT_VARIABLE, str(call.command_timeout_ms)),
        }
        if not call.may_write:
            # The repository's config can name plugins and MCP servers, and the implementer can write it.
            variables["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        return variables

    def read_event(self, event: dict[str, Any]) -> str:
        part, self._failed_at = as_object(event.get("part")), None
        self.report.session_id = self.report.session_id or as_text(event.get("sessionID"))
        match event.get("type"):
            case "step_start":
                self._texts, self.report.reply = [], None
                # After too long a silence the problem stands, since the call is about to be stopped.
                if not self.report.finished:
                    self.report.problem = None
            case "text":
                self._texts.append(as_text(part.get("text")))
                return self._texts[-1]
            case "tool_use":
                return self._read_tool_call(part)
            case "step_finish":
                self._read_step(part)
            case "error":
                return self._read_error(as_object(event.get("error")))
        return ""

    def last_change(self) -> float:
        return self._subagents.last_change(self.report.session_id) if self._subagents else 0

    def read_records(self) -> list[str]:
        """Read the usage and the tool calls of subagents."""
        lines = []
        for part in self._subagents.parts(self.report.session_id) if self._subagents else ():
            if part.get("type") == "step-finish":
                self._add_usage(part)
            elif part.get("type") == "tool":
                redacted = parse_object(self.invocation.redact(json.dumps(part, ensure_ascii=False)))
                lines.append(self._read_tool_call(as_object(redacted)))
        return ["From its subagents:", *lines] if lines else []

    def _read_tool_call(self, part: dict[str, Any]) -> str:
        state = as_object(part.get("state"))
        arguments, error = as_object(state.get("input")), as_text(state.get("error"))
        # A tool that is denied outright is hidden, and a call of it is turned into one of `invalid`.
        is_hidden = part.get("tool") == "invalid" and "unavailable tool" in as_text(arguments.get("error"))
        call = self.describe_call(arguments.get("tool") if is_hidden else part.get("tool"), arguments)
        if is_hidden or _REFUSAL.match(error):
            self.report.denials.append(call)
        if part.get("tool") == "read":
            self.note_read(subject_of(arguments), bool(_REFUSAL.match(error)))
        return f"> {call}\n{tool_output(error or as_text(state.get('output')))}"

    def _add_usage(self, step: dict[str, Any]) -> None:
        report, tokens = self.report, as_object(step.get("tokens"))
        cached = as_object(tokens.get("cache")).values()
        report.input_tokens = total(report.input_tokens, tokens.get("input"), *cached)
        report.output_tokens = total(report.output_tokens, tokens.get("output"), tokens.get("reasoning"))
        if cost := as_amount(step.get("cost")):
            report.cost_usd = (report.cost_usd or 0) + cost

    def _read_step(self, step: dict[str, Any]) -> None:
        report = self.report
        self._add_usage(step)
        # No event ends the turn, and another step may follow a compaction. So the exit is what finishes it.
        if step.get("reason") == "stop":
            report.reply, report.error, report.problem = "\n".join(self._texts), None, None

    def _read_error(self, error: dict[str, Any]) -> str:
        report, details = self.report, as_object(error.get("data"))
        message = as_text(details.get("message")) or as_text(error.get("name")) or "The turn failed."
        status = as_count(details.get("statusCode"))
        problem = problem_for_status(status, message)
        if is_spent(f"{message} {as_text(details.get('responseBody'))}"):
            problem = ServiceProblem("spent", message)
        elif error.get("name") == "ProviderAuthError":
            problem = ServiceProblem("login", message)
        elif status is None and details.get("isRetryable") is True:
            problem = ServiceProblem("outage", message)
        delay = as_text(as_object(details.get("responseHeaders")).get("retry-after"))
        if problem and re.fullmatch(r"[0-9]{1,9}", delay):
            problem = replace(problem, resets_at=time.time() + int(delay))
        report.reply, report.error, report.problem = None, message, problem
        return message

    def read_text(self, line: str) -> None:
        # This stands if the call is ended while OpenCode sleeps. A step or a final error replaces it.
        if not self.report.error and (failed := _FAILED_REQUEST.match(line)):
            self.report.problem, self._failed_at = ServiceProblem("outage", failed[1]), time.monotonic()
            if is_spent(failed[1]):
                self.report.problem, self.report.finished = ServiceProblem("spent", failed[1]), True

    @contextmanager
    def running(self, env: Mapping[str, str]) -> Iterator[None]:
        """Undo the `$schema` line that it adds to the repository's config, if that is the only change."""
        folders = self.invocation.folders if self.invocation.may_write else []
        paths = (folder / name for folder in folders for name in CONFIG_FILES)
        contents = {path: path.read_bytes() for path in paths if path.is_file()}
        try:
            yield
        finally:
            for path, before in contents.items():
                rewritten = re.sub(rb"\A\s*\{", _WITH_SCHEMA, before)
                with suppress(OSError):
                    if before != path.read_bytes() == rewritten:
                        path.write_bytes(before)
