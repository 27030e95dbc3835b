"""Claude Code in interactive mode. Hooks say how a turn ends, and the session's log says what was done."""

import json
import re
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralphterm.agents.adapter import AgentInvocation, ServiceProblem
from ralphterm.agents.claude import Claude
from ralphterm.agents.claude_settings import path_rule
from ralphterm.agents.event_stream import (
    as_count,
    as_object,
    as_objects,
    as_text,
    encode_lines,
    parse_object,
)
from ralphterm.agents.screen import EmulatedScreen
from ralphterm.errors import RalphtermError
from ralphterm.process.activity import last_change_in
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets

_DIALOG_NOTIFICATIONS = ("permission_prompt", "elicitation_dialog", "elicitation_url_dialog")

# Seconds that a screen may stand still before the first hook. Dialogs at the start have no hook of their own.
_DIALOG_AFTER = 5.0
# The dialog about an API key shows the key's end.
_END_OF_KEY = re.compile(r"(?<=sk-ant-\.\.\.)\S+")

_HOOKS = ("SessionStart", "Stop", "StopFailure", "Notification")


class ClaudeInteractive(Claude):
    has_spinner = True

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        # Hooks write to a file, so nothing that appears on the screen can pass for one.
        self.hook_file = invocation.scratch_file(".hooks.jsonl")
        self.session_log: Path | None = None
        # By the log's name, how much of it earlier calls wrote. Their turns must not pass for this one.
        self.earlier_log_sizes: dict[str, int] = {}
        self.has_started = False
        self.shows_dialog = False
        self._stopped_with: str | None = None
        self._turn_is_closed = False
        self._failure: str | None = None
        self._failure_kind = ""
        self._status: int | None = None
        self._calls: dict[str, str] = {}

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        variables = super().variables(inherited)
        self.earlier_log_sizes = {
            log.name: log.stat().st_size for log in self._session_logs(self.invocation.resume)
        }
        return variables

    def arguments(self) -> list[str]:
        call = self.invocation
        return [
            # What print mode would deny is denied here too, and opens no dialog.
            *("--permission-mode", "dontAsk"),
            *self._arguments_of_both_modes(),
            *(() if call.may_write else ("--add-dir", str(call.root))),
            *call.extra_arguments,
            # Last, since only one --settings counts, and no turn ends without these hooks.
            *("--settings", json.dumps(self._settings())),
        ]

    def transcript(self, readable: Path, raw: Path, secrets: Secrets) -> Transcript:
        return _InteractiveTranscript(readable, raw, secrets, self)

    def last_change(self) -> float:
        if not self.session_log:
            return 0
        # Its subagents' logs are in a folder of the same name.
        return max(map(last_change_in, (self.hook_file, self.session_log, self.session_log.with_suffix(""))))

    def _note_missing_trust(self, config: Path, error: OSError) -> None:
        raise RalphtermError(
            f"Could not mark the working copy as trusted in {config}: {error.strerror}.",
            "Make that file and its folder writable, or use the agent `claude`, which needs no trust.",
        )

    def read_hook(self, hook: dict[str, Any]) -> None:
        """Read the input that Claude Code gave to one of our hooks."""
        self.has_started = True
        if not self.session_log and (path := as_text(hook.get("transcript_path"))):
            self.session_log = Path(path)
            self.report.session_id = as_text(hook.get("session_id"))
        message = as_text(hook.get("last_assistant_message"))
        match hook.get("hook_event_name"):
            case "Stop":
                self._stopped_with = message
            case "StopFailure":
                self._failure_kind = as_text(hook.get("error"))
                self._failure = message or self._failure_kind or "The turn failed."
            case "Notification" if hook.get("notification_type") in _DIALOG_NOTIFICATIONS:
                self.shows_dialog = True
            case "Notification" if hook.get("notification_type") == "idle_prompt":
                self._turn_is_closed = True
        self._update_report()

    def read_event(self, event: dict[str, Any]) -> str:
        """Read a record of the session log. Its messages have the shape of print mode's events."""
        text = ""
        match event:
            case {"type": "assistant" | "user"}:
                self._note_denials(event)
                if limit := as_object(event.get("quotaLimits")):
                    self._read_limit(limit)
                text = super().read_event(event)
            case {"type": "system", "subtype": "turn_duration"}:
                self._turn_is_closed = True
            case {"type": "cost-state"}:
                self._read_totals(event.get("totalCostUSD"), event.get("modelUsage"))
        if status := as_count(event.get("apiErrorStatus")):
            self._status = status
        self._update_report()
        return text

    def _settings(self) -> dict[str, Any]:
        call = self.invocation
        record = {"type": "command", "command": f"{{ cat; echo; }} >> {shlex.quote(str(self.hook_file))}"}
        # Rules, because --add-dir opens a dialog for a folder outside the trusted one.
        allowed = [path_rule("Read", call.root), path_rule("Read", call.attachments)]
        if call.may_write:
            allowed += [path_rule("Edit", call.root)]
        settings = super()._settings()
        permissions = {**settings.get("permissions", {}), "allow": allowed}
        return {
            **settings,
            "hooks": {name: [{"hooks": [record]}] for name in _HOOKS},
            "permissions": permissions,
        }

    def _note_denials(self, event: dict[str, Any]) -> None:
        for block in as_objects(as_object(event.get("message")).get("content")):
            if block.get("type") == "tool_use":
                call = self.describe_call(block.get("name"), block.get("input"))
                self._calls[as_text(block.get("id"))] = call
            else:
                call = self._calls.pop(as_text(block.get("tool_use_id")), "")
                if call and event.get("toolDenialKind"):
                    self.report.denials.append(call)

    def _update_report(self) -> None:
        """Work out the outcome again, since hooks and log records arrive in either order."""
        report = self.report
        if self._failure:
            self._api_error = self._failure_kind
            report.reply, report.error = None, self._failure
            report.problem, report.finished = self._problem(self._status, self._failure), True
        # Another Stop hook can send the model back to work, so the log must say that the turn is over.
        elif self._stopped_with is not None and (self._turn_is_closed or not self._keeps_a_log()):
            report.reply, report.problem, report.finished = self._stopped_with, None, True

    def _keeps_a_log(self) -> bool:
        return bool(self.session_log and self.session_log.exists())

    def give_up_at_dialog(self, screen: str) -> None:
        """End the call, and report the dialog that is on the screen."""
        call = self.invocation
        if call.checkout:
            # The user must answer in the checkout. The screen may break a path anywhere.
            copy = r"\s*".join(map(re.escape, "".join(str(call.root.resolve()).split())))
            screen = re.sub(copy, lambda _: str(call.checkout), screen)
        self.report.problem, self.report.finished = ServiceProblem("dialog", screen), True


class _InteractiveTranscript(Transcript):
    """A transcript whose readable text comes from the session's log, and not from the screen."""

    def __init__(self, readable: Path, raw: Path, secrets: Secrets, adapter: ClaudeInteractive) -> None:
        super().__init__(readable, raw, secrets)
        self._adapter, self._secrets = adapter, secrets
        self._screen = EmulatedScreen()
        self._drawn_at = time.monotonic()
        self._positions: dict[Path, int] = {}
        self._unwritten: list[str] = []

    @property
    def finished(self) -> bool:
        # Also asked while nothing is printed, which is when hooks have run or a dialog waits.
        self._read_hooks_and_log()
        return self._adapter.report.finished

    def interpret(self, data: bytes, last: bool) -> bytes:
        if data:
            self._screen.feed(data)
            self._drawn_at = time.monotonic()
        if last:
            # Its usage is logged as it exits.
            self._read_hooks_and_log()
            if not self._adapter.report.finished:
                self._unwritten.append(self._screen_text())
        texts, self._unwritten = self._unwritten, []
        return encode_lines(texts)

    def _read_hooks_and_log(self) -> None:
        adapter = self._adapter
        for hook in self._new_records(adapter.hook_file):
            adapter.read_hook(hook)
        self._unwritten += map(adapter.read_event, self._new_records(adapter.session_log))
        if not adapter.report.finished and self._waits_at_a_dialog():
            self._unwritten.append(screen := self._screen_text())
            adapter.give_up_at_dialog(screen)

    def _waits_at_a_dialog(self) -> bool:
        if self._adapter.has_started:
            return self._adapter.shows_dialog
        return time.monotonic() - self._drawn_at > _DIALOG_AFTER and bool(self._screen.text())

    def _screen_text(self) -> str:
        return _END_OF_KEY.sub("", self._secrets.redact(self._screen.text()))

    def _new_records(self, path: Path | None) -> Iterator[dict[str, Any]]:
        """Yield the records that were added to a file of JSON lines since the last look."""
        if not path:
            return
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._positions.get(path, self._adapter.earlier_log_sizes.get(path.name, 0)))
            while (line := file.readline()).endswith(b"\n"):
                self._positions[path] = file.tell()
                if record := parse_object(self._secrets.redact_bytes(line)):
                    yield record
