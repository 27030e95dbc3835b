"""The adapter for any agent that speaks the Agent Client Protocol."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ralphterm.agents.acp.message import has_verdict
from ralphterm.agents.acp.options import ClientOptions
from ralphterm.agents.acp.problems import problem_in
from ralphterm.agents.adapter import Adapter, AgentInvocation, ServiceProblem, tool_output
from ralphterm.agents.event_stream import as_amount, as_count, as_object, as_text, parse_object, total
from ralphterm.agents.read_rules import PathTest, is_env_file
from ralphterm.text import one_line, printable

_SETTINGS_FOLDERS = (
    "agents|augment|claude|cline|codex|cursor|factory|gemini|goose|kimi|kimi-code|opencode|qwen"
)
_LOG_LINES_KEPT = 5


class Acp(Adapter):
    install_hint = "Install it, or correct `acp` in its profile."
    login_hint = "Start the agent yourself and log in, or check its key."
    version_question = "The attempt to talk to `{command}` over ACP"
    # An agent need not report usage, and may report only a part. So a budget is for those that were measured.
    reports_tokens = False
    # The protocol cannot keep an agent from loading its instructions, or settings that name commands.
    always_loads = re.compile(
        r"(.+/)?((AGENTS|CLAUDE|GEMINI|QWEN|CONTEXT)(\.\w+)?\.md|\.(goosehints|cursorrules|clinerules(/.+)?)"
        rf"|\.mcp\.json|opencode\.jsonc?|\.({_SETTINGS_FOLDERS})/.+|\.vscode/mcp\.json"
        r"|\.github/(copilot-instructions\.md|(mcp|lsp)\.json|(copilot|extensions|hooks|instructions)/.+))"
    )
    # For a preset: the arguments that make `program` speak the protocol.
    protocol_arguments: ClassVar[tuple[str, ...]] = ()
    # The flag that names a model, for an agent that does not offer all of them over the protocol.
    model_flag: ClassVar[str | None] = None
    # Whether the usage in its answer to a prompt is that of the whole session.
    has_session_usage: ClassVar[bool] = True

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        # What the agent has logged since it last made progress.
        self._log: deque[str] = deque(maxlen=_LOG_LINES_KEPT)
        self._counts_requests = False

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        return [is_env_file]

    @classmethod
    def version_command(cls, command: Sequence[str]) -> list[str]:
        return [*ClientOptions(only_greets=True).launcher(), *command]

    @classmethod
    def read_version(cls, output: str) -> str:
        lines = []
        for line in output.splitlines():
            event = parse_object(line) or {"text": line}
            if event.get("type") == "greeting":
                about = filter(None, (as_text(event.get("name")), as_text(event.get("version"))))
                return f"{' '.join(about) or 'it answers'}, over ACP"
            lines.append(as_text(event.get("text") or event.get("message")).rstrip())
        return "\n".join(filter(None, lines))

    def launcher(self) -> list[str]:
        call = self.invocation
        return ClientOptions(
            may_write=call.may_write,
            may_run_commands=call.may_write or call.reader_has_shell,
            root=str(call.root),
            attachments=str(call.attachments),
            listed_tools=call.listed_tools,
            model=None if self.model_flag else call.model,
            effort=call.effort,
            resume=call.resume,
        ).launcher()

    def arguments(self) -> list[str]:
        call = self.invocation
        model = (self.model_flag, call.model) if self.model_flag and call.model else ()
        return [*call.own_arguments, *model, *call.extra_arguments]

    def read_event(self, event: dict[str, Any]) -> str:
        report, text = self.report, as_text(event.get("text"))
        call = one_line(as_text(event.get("call")).replace(f"{self.invocation.root}/", ""))
        if event.get("type") in ("text", "tool", "output"):
            self._log.clear()
        match event.get("type"):
            case "text":
                return text
            case "tool":
                return f"> {call}"
            case "output":
                return tool_output(text)
            case "read":
                self.note_read(as_text(event.get("path")), event.get("is_refused") is True)
            case "denied":
                report.denials.append(call)
                return tool_output("Denied.")
            case "log" if text.strip() and not report.finished:
                self._log.append(printable(text).strip())
                return tool_output(text)
            case "session":
                report.session_id = as_text(event.get("id"))
            case "request_usage" | "session_usage" | "cost":
                self._read_usage(event)
            case "cannot_read" if not self.invocation.may_write:
                report.problem = ServiceProblem("tools", "It reads files only through an editor.")
            case "result":
                self._read_result(event)
            case "error":
                return self._read_error(event)
            case "gone":
                return self._read_exit(event)
        return ""

    def conclude(self, exit_code: int) -> None:
        # An agent that waits out a limit says so only in its log, and is then ended by a time-out.
        if not self.report.finished and (problem := self._logged_problem()) and problem.kind != "login":
            self.report.problem = problem

    def _read_result(self, result: dict[str, Any]) -> None:
        report, reason = self.report, as_text(result.get("stop_reason"))
        report.finished = True
        if reason == "end_turn":
            report.reply = as_text(result.get("reply"))
        else:
            report.error = f"Its turn ended early ({reason or 'it gave no reason'})."

    def _read_error(self, error: dict[str, Any]) -> str:
        report, message, code = self.report, as_text(error.get("message")), error.get("code")
        report.finished, report.error = True, message or "The turn failed."
        if error.get("is_setup"):
            report.problem = ServiceProblem("setup", message)
        # With a verdict in it, the text may be the model's, which says nothing about the service.
        elif not (error.get("is_text") and has_verdict(message)):
            report.problem = problem_in(message, code if isinstance(code, int) else None)
        return "" if error.get("is_text") else report.error

    def _read_exit(self, event: dict[str, Any]) -> str:
        report, code = self.report, event.get("exit_code")
        how = "closed its output" if code is None else f"exited with {code}"
        when = "before its reply" if event.get("has_greeted") else "and did not answer over ACP"
        report.finished, report.error = True, " ".join((f"It {how} {when}.", *self._log))
        report.problem = self._logged_problem()
        if not (report.problem or event.get("has_greeted")):
            report.problem = ServiceProblem("setup", report.error)
        return f"It {how} {when}."

    def _logged_problem(self) -> ServiceProblem | None:
        return next(filter(None, map(problem_in, reversed(self._log))), None)

    def _read_usage(self, event: dict[str, Any]) -> None:
        report, tokens = self.report, _tokens(as_object(event.get("usage")))
        if event["type"] == "request_usage" and tokens != (None, None):
            if not self._counts_requests:
                report.input_tokens = report.output_tokens = None
            self._counts_requests = True
            report.input_tokens = total(report.input_tokens, tokens[0])
            report.output_tokens = total(report.output_tokens, tokens[1])
        elif event["type"] == "session_usage" and self.has_session_usage and not self._counts_requests:
            report.input_tokens, report.output_tokens = tokens
        elif (cost := as_object(event.get("cost"))).get("currency") == "USD":
            # An agent that does not know a model's price gives 0.
            report.cost_usd = as_amount(cost.get("amount")) or None
        report.counts_whole_session = not self._counts_requests
        if self._counts_requests and self.invocation.resume:
            # A cost is always the whole session's, and these tokens are not.
            report.cost_usd = None


def _tokens(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Return the input and output tokens. Some agents have cached input or thinking only in their total."""
    given, written = as_count(usage.get("inputTokens")), as_count(usage.get("outputTokens"))
    if given is None or written is None:
        return given, written
    rest = max(0, (as_count(usage.get("totalTokens")) or 0) - given - written)
    thinking = min(rest, as_count(usage.get("thoughtTokens")) or 0)
    return given + rest - thinking, written + thinking
