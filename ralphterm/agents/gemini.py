"""Gemini CLI, in headless mode."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from ralphterm.agents import gemini_home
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
from ralphterm.agents.event_stream import as_count, as_object, as_text, total
from ralphterm.agents.gemini_log import logged_tokens
from ralphterm.agents.gemini_policy import unreadable_files, write_policy
from ralphterm.agents.read_rules import PathTest, is_refusal
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.activity import last_change_in
from ralphterm.process.environment import user_folder
from ralphterm.text import printable

# Gemini takes `@word` for any file with that word in its name. It attaches the file and writes its path in
# place of the word, so a diff with `@property` would no longer be the diff. Only a backslash stops it.
_ESCAPE_NOTE = (
    "A backslash was put before every at sign in this message, only to carry it to you. "
    "It is in no file, diff or command, so read each without it.\n\n"
)

_TRUSTED_FOLDERS_VARIABLE = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"

_NO_ADDITIONS = ("--extensions", "none", "--allowed-mcp-server-names", "none")
# It takes these from the nearest `.env`, even in a folder that it does not trust.
_LOGIN_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
# It replaces its list of projects whole, and makes it again from the notes in each one's folder.
_PRIVATE = ("projects.json", "installation_id", "state.json")
_REFUSALS = ("policy_violation", "tool_not_registered")
_NO_LOGIN_EXIT_CODE = 41
# Its own ten attempts take minutes.
_MAX_ATTEMPTS = 3
# A retry has no event, only this log line.
_FAILED_ATTEMPT = re.compile(r"Attempt (\d{1,3}) failed(?: with status (\d{3})|( with 429|:))?")
# A failed request's status is only in the exit code, cut to a byte.
_STATUS_BY_EXIT_CODE = {status % 256: status for status in (401, 402, 403, 429, 500, 502, 503, 504)}
# The API answers a bad key with HTTP 400.
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|API key expired")
_RESET_DELAY = re.compile(
    r"(?:reset after|retry after|retry in) (?:(\d{1,4})h)?(?:(\d{1,4})m(?!s))?(?:(\d{1,7}(?:\.\d+)?)s)?"
)


class Gemini(Adapter):
    program = "gemini"
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    login_hint = "Run `gemini` and sign in, or check GEMINI_API_KEY."
    usual_models = ("pro", "flash")
    efforts = tuple(gemini_home.THINKING_BUDGETS)
    tested_version = "0.72.0"
    flags = (
        *("--skip-trust", "--output-format", "--approval-mode", "--policy", "--extensions"),
        *("--allowed-mcp-server-names", "--include-directories", "--model", "--resume"),
    )
    always_loads = re.compile(r"(.*/)?GEMINI\.md")

    def __init__(self, invocation: AgentInvocation) -> None:
        super().__init__(invocation)
        self._pieces: list[str] = []
        self._calls: dict[str, str] = {}
        # The file that each call of `read_file` names, by the call's id.
        self._reads: dict[str, str] = {}
        self._tool_error = ""
        self._home_of_call = invocation.scratch_file(".home")
        self._copies = invocation.scratch_file(".attachments")
        self._home = Path(os.devnull)
        self._started = time.time()

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        files = root / ".gemini/settings.json", _home(env) / "settings.json"
        chosen = (as_object(read_commented_json(file).get("model")).get("name") for file in files)
        named = map(as_text, (env.get("GEMINI_MODEL"), *chosen))
        return [model for model in named if model and not model.startswith("auto")][:1]

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        return unreadable_files(root, cwd, _home(env))

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [AgentFolder(_home(env), gemini_home.STATE, gemini_home.LOGINS, _PRIVATE)]

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        security = as_object(read_commented_json(_home(env) / "settings.json").get("security"))
        kind = as_object(security.get("auth")).get("selectedType")
        is_cloud = kind in ("vertex-ai", "compute-default-credentials")
        return ["google"] if is_cloud or env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else []

    def arguments(self) -> list[str]:
        call = self.invocation
        self._copies.mkdir(exist_ok=True)
        policy = write_policy(call, self._home)
        self.is_denied_reading = policy.denies_reading
        return [
            *("--skip-trust", "--output-format", "stream-json"),
            *("--approval-mode", "yolo" if call.may_write else "default"),
            *policy.arguments,
            *(() if call.may_write and not call.has_minimal_tools else _NO_ADDITIONS),
            *(f"--include-directories={self._relative(folder)}" for folder in (call.root, self._copies)),
            *(("--model", call.model) if call.model else ()),
            *(("--resume", call.resume) if call.resume else ()),
            *call.extra_arguments,
        ]

    def stdin(self, prompt_file: Path) -> Path:
        prompt = _with_readable_copies(
            prompt_file.read_bytes().decode(), self.invocation.attachments, self._copies
        )
        given = self.invocation.scratch_file(".prompt.md")
        given.write_bytes(_without_mentions(prompt).encode(errors="replace"))
        return given

    @contextmanager
    def running(self, env: Mapping[str, str]) -> Iterator[None]:
        """Set aside its notes on this folder. An earlier call in the copy wrote them, not the user."""
        if self.invocation.trust_sources and (records := self._records_folder()):
            for name in ("MEMORY.md", "GEMINI.md"):
                with suppress(FileNotFoundError):
                    (records / "memory" / name).replace(records / f"{name}.earlier")
        try:
            yield
        finally:
            gemini_home.keep_renewed_logins(self._home_of_call, self._home)

    def last_change(self) -> float:
        # A subagent prints nothing, but has a log there.
        records = self._records_folder()
        return last_change_in(records / "chats") if records else 0

    def read_records(self) -> list[str]:
        """Read the usage of a call that was ended before its result."""
        report = self.report
        if report.input_tokens is None and report.session_id.replace("-", "").isalnum():
            records = self._records_folder()
            answers = logged_tokens(records / "chats", report.session_id, self._started) if records else []
            report.input_tokens = total(*(each.get("input") for each in answers))
            report.output_tokens = total(
                *(each.get(name) for each in answers for name in ("output", "thoughts"))
            )
        return []

    def _records_folder(self) -> Path | None:
        """Return where Gemini keeps its sessions and notes for the starting folder, if it has any."""
        projects = as_object(read_commented_json(self._home / "projects.json").get("projects"))
        cwd = str(self.invocation.cwd.resolve())
        if name := as_text(projects.get(cwd)):
            return self._home / "tmp" / name
        # A call in the sandbox leaves no entry in that list.
        with suppress(OSError):
            for note in self._home.glob("tmp/*/.project_root"):
                if note.is_file() and os.fsdecode(note.read_bytes()).strip() == cwd:
                    return note.parent
        return None

    def _relative(self, folder: Path) -> str:
        # It splits the list at commas, and a relative path leaves out those in the folders above.
        return os.path.relpath(folder.resolve(), self.invocation.cwd.resolve())

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        call, self._home = self.invocation, _home(inherited)
        variables = self._trust_variables(inherited)
        if not call.may_write:
            variables |= _login_in_checkout(call, inherited)
        given = (value for flag, value in pairwise(call.extra_arguments) if flag in ("-m", "--model"))
        model = next(filter(None, (*given, call.model, *self.configured_models(call.cwd, inherited))), None)
        if settings := gemini_home.settings_for(call, self._home, model):
            gemini_home.make_home(self._home_of_call, self._home, settings)
            variables[gemini_home.HOME_VARIABLE] = str(self._home_of_call)
        return variables

    def _trust_variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        # The repository's settings can name commands, and the implementer can write them. They are
        # read before --skip-trust takes effect, so this leaves them out and still lets it start.
        if not self.invocation.may_write:
            return {"GEMINI_CLI_TRUST_WORKSPACE": "false"}
        if not (trust_sources := self.invocation.trust_sources):
            return {}
        trusted_folders = self.invocation.scratch_file(".trusted-folders.json")
        _write_trusted_folders(trusted_folders, inherited, trust_sources)
        return {_TRUSTED_FOLDERS_VARIABLE: str(trusted_folders)}

    def read_event(self, event: dict[str, Any]) -> str:
        match event:
            case {"type": "init", "session_id": str(session_id)}:
                self.report.session_id = session_id
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self._pieces.append(piece)
            case {"type": "tool_use"}:
                call = self.describe_call(event.get("tool_name"), event.get("parameters"))
                self._calls[as_text(event.get("tool_id"))] = call
                if event.get("tool_name") == "read_file":
                    self._reads[as_text(event.get("tool_id"))] = subject_of(event.get("parameters"))
                return f"{self._take_message()}\n> {call}".lstrip()
            case {"type": "tool_result"}:
                call = self._calls.pop(as_text(event.get("tool_id")), "Tool")
                error = as_object(event.get("error"))
                self._tool_error = ""
                if error:
                    self._tool_error = printable(as_text(event.get("output")) + as_text(error.get("message")))
                if error.get("type") in _REFUSALS or self._tool_error.startswith("Path not in workspace"):
                    self.report.denials.append(call)
                if path := self._reads.pop(as_text(event.get("tool_id")), ""):
                    is_refused = error.get("type") in _REFUSALS or is_refusal(self._tool_error)
                    self.note_read(path, is_refused)
                return tool_output(as_text(event.get("output")))
            case {"type": "error", "message": str(message)}:
                return message
            case {"type": "result"}:
                return self._read_result(event)
        return ""

    def _take_message(self) -> str:
        message, self._pieces = "".join(self._pieces), []
        return message

    def _read_result(self, event: dict[str, Any]) -> str:
        report, message, stats = self.report, self._take_message(), as_object(event.get("stats"))
        report.input_tokens = as_count(stats.get("input_tokens"))
        report.output_tokens = as_count(stats.get("output_tokens"))
        # Its thinking is billed as output, but is only in the total.
        if (whole := as_count(stats.get("total_tokens"))) and report.input_tokens is not None:
            report.output_tokens = max(report.output_tokens or 0, whole - report.input_tokens)
        if event.get("status") == "success":
            report.reply, report.error, report.problem = message, None, None
            report.finished = True
            return message
        # Not finished yet: only the exit code says what kind of failure it was.
        report.error = as_text(as_object(event.get("error")).get("message")) or "The turn failed."
        return f"{message}\n{report.error}".lstrip()

    def read_text(self, line: str) -> None:
        line = printable(line).strip()
        # It also logs a tool's error, which can quote the work.
        if line in self._tool_error:
            return
        if (failed := _FAILED_ATTEMPT.match(line)) and is_spent(line):
            self.report.problem, self.report.finished = ServiceProblem("spent", line), True
        elif failed and int(failed[1]) >= _MAX_ATTEMPTS:
            limited = failed[2] == "429" or failed[3]
            self.report.problem = _limit(line) if limited else ServiceProblem("outage", line)
            self.report.finished = True

    def conclude(self, exit_code: int) -> None:
        report, status = self.report, _STATUS_BY_EXIT_CODE.get(exit_code)
        if exit_code == _NO_LOGIN_EXIT_CODE:
            report.problem = ServiceProblem("login", report.error or "it has no way to sign in unattended")
        elif report.error and not report.problem:
            if _BAD_KEY.search(report.error):
                report.problem = ServiceProblem("login", report.error)
            elif status == 429 and not is_spent(report.error):
                report.problem = _limit(report.error)
            else:
                report.problem = problem_for_status(status, report.error)


def _home(env: Mapping[str, str]) -> Path:
    return user_folder(env, ".", gemini_home.HOME_VARIABLE) / ".gemini"


def _login_in_checkout(call: AgentInvocation, env: Mapping[str, str]) -> dict[str, str]:
    """Return the login in the checkout's `.env`, since a reader's copy lacks that file."""
    files = (call.in_checkout(folder) / ".env" for folder in call.folders)
    if not (file := next(filter(Path.is_file, files), None)):
        return {}
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as lines:
        values = {binding.key: binding.value for binding in parse_stream(lines)}
        return {name: value for name in _LOGIN_VARIABLES if name not in env and (value := values.get(name))}
    return {}


def _without_mentions(prompt: str) -> str:
    if "@" not in prompt:
        return prompt
    return _ESCAPE_NOTE + prompt.replace("@", "\\@")


def _with_readable_copies(prompt: str, attachments: Path, copies: Path) -> str:
    """Copy the attachments that the prompt names, and return the prompt with the copies' paths.

    Gemini's tools refuse the working tree's `.git`, where the records are, even through a link.
    """

    def copied(found: re.Match[str]) -> str:
        original = Path(os.path.normpath(found[0]))
        if not (original.is_relative_to(attachments) and os.path.isfile(original)):
            return found[0]
        copy = copies / original.relative_to(attachments)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return str(shutil.copyfile(original, copy))

    return re.sub(rf"{re.escape(str(attachments))}/\S*\w", copied, prompt)


def _write_trusted_folders(path: Path, env: Mapping[str, str], trust_sources: dict[Path, list[Path]]) -> None:
    """Write a list of trusted folders that gives the working copy the checkout's trust."""
    rules = read_commented_json(
        Path(env.get(_TRUSTED_FOLDERS_VARIABLE) or _home(env) / "trustedFolders.json")
    )
    # It knows nothing of worktrees, so only the checkout's own path counts.
    levels = {
        str(folder): "TRUST_FOLDER" if _trusts(rules, own) else "DO_NOT_TRUST"
        for folder, (own, *_) in trust_sources.items()
    }
    path.write_text(json.dumps(levels))


def _trusts(rules: dict[str, Any], folder: Path) -> bool:
    """Whether Gemini trusts the folder. Of the rules that cover it, the longest name decides."""
    covering = [
        name
        for name, level in rules.items()
        if folder.is_relative_to(os.path.realpath(os.path.dirname(name) if level == "TRUST_PARENT" else name))
    ]
    return bool(covering) and rules[max(covering, key=len)] in ("TRUST_FOLDER", "TRUST_PARENT")


def _limit(message: str) -> ServiceProblem:
    limit = ServiceProblem("limit", message)
    if (delay := _RESET_DELAY.search(message)) and any(delay.groups()):
        hours, minutes, seconds = (float(part or 0) for part in delay.groups())
        return replace(limit, resets_at=time.time() + 3600 * hours + 60 * minutes + seconds)
    return limit
