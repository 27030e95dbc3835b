"""The interface that each agent CLI implements, and helpers that the adapters share."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from ralphterm.agents.event_stream import EventStream, as_object, as_text, parse_object
from ralphterm.agents.read_rules import PathTest
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets
from ralphterm.text import one_line

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])', re.DOTALL)

_SUBJECT_FIELDS = ("file_path", "filePath", "command", "pattern", "path", "dir_path", "notebook_path", "url")
# How the APIs and the CLIs say that an account has no money left.
_SPENT = re.compile(
    r"insufficient[_ ](?:quota|credits?|balance|funds)|credit balance is too low|payment required"
    r"|(?:out of|no(?: more)?) credits|credits (?:are|have been) (?:depleted|exhausted)"
    r"|spend(?:ing)?[_ ](?:cap|limit)|billing[_ ]hard[_ ]limit|specified (?:workspace )?API usage limits"
    # Google words a limit per minute or day like this too, but goes on to name it or a time.
    r"|exceeded your current quota(?!.*(?:retry in|reset after|for metric|/rate-limits))",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class AgentInvocation:
    """What an adapter needs to know about one call. The prompt arrives on stdin."""

    may_write: bool
    model: str | None
    # The top of the working tree, and the folder in it where the agent starts.
    root: Path
    cwd: Path
    # A folder outside the working tree with files that the prompt names.
    attachments: Path
    # A new path outside the working tree.
    reply_file: Path
    # A profile's further arguments.
    extra_arguments: tuple[str, ...] = ()
    # For an ACP agent: the rest of its command, after the program.
    own_arguments: tuple[str, ...] = ()
    # What is left of --max-cost, for an agent that can stop itself there.
    cost_left: float | None = None
    # Removes secrets from text that an adapter reads from a file. The CLI's output is already redacted.
    redact: Callable[[str], str] = str
    # The user's checkout, if `root` is a working copy of it.
    checkout: Path | None = None
    # The id of the session to go on with, as an earlier call's report gave it.
    resume: str | None = None
    effort: str | None = None
    # Whether an implementer only runs commands, reads and edits. If not, the profile may list more to allow.
    has_minimal_tools: bool = False
    listed_tools: tuple[str, ...] = ()
    # The commands that will check the work, which an implementer must be able to run too.
    checks: tuple[str, ...] = ()
    # Seconds that the call may take, and that it may be idle.
    timeout: float = 3600
    idle_timeout: float = 900
    # Whether it runs in ralphterm's sandbox, in which no other can start.
    is_confined: bool = False
    # Whether a role that may not write can run commands all the same.
    reader_has_shell: bool = False

    @property
    def folders(self) -> list[Path]:
        """The folders from `cwd` up to `root`, where a CLI looks for the repository's settings."""
        root, cwd = self.root.resolve(), self.cwd.resolve()
        return [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]

    @property
    def trust_sources(self) -> dict[Path, list[Path]]:
        """Map each of `folders` to the paths under which a CLI keeps the user's trust in it.

        The user trusts the checkout, and has never seen the working copy. Outside a copy this is empty.
        """
        if not self.checkout or self.checkout.resolve() == self.root.resolve():
            return {}
        root, checkout = self.root.resolve(), self.checkout.resolve()
        sources = {folder: [checkout / folder.relative_to(root)] for folder in self.folders}
        # A linked worktree shares the trust of the main one.
        if (common := common_git_folder(checkout)) and common.name == ".git":
            sources[root].append(common.parent)
        return sources

    @property
    def command_timeout_ms(self) -> int:
        """How long a command may take unless the model asks for more.

        One that hangs should come back to the model before the whole call is ended as idle.
        """
        return int(1000 * min(self.timeout, max(0.9 * self.idle_timeout, 120)))

    def in_checkout(self, folder: Path) -> Path:
        """Return the user's own folder for one of `folders`."""
        return (self.checkout or self.root).resolve() / folder.resolve().relative_to(self.root.resolve())

    def scratch_file(self, suffix: str) -> Path:
        """Return a path for this call alone, outside the working tree. It is removed after the call."""
        return self.reply_file.with_suffix(suffix)


@dataclass(frozen=True)
class ServiceProblem:
    """Why an agent could not work at all, such as a bad login or a rate limit.

    It is read from the CLI's structured errors, and never from the agent's work.
    """

    # "spent" is an account without money, "budget" is --max-cost, and "tools" an agent that could not read.
    # "setup" is an ACP agent that cannot be used as its profile says.
    kind: Literal["login", "limit", "outage", "spent", "budget", "dialog", "tools", "setup"]
    message: str
    # Seconds since the epoch, if the agent said when to come back.
    resets_at: float | None = None


@dataclass
class AgentReport:
    """What the agent's structured output has said so far. A figure that it did not give is None."""

    # Set once there is nothing more to wait for. An agent that then does not exit is stopped.
    finished: bool = False
    # The final message of a turn that succeeded.
    reply: str | None = None
    error: str | None = None
    problem: ServiceProblem | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    # Whether those figures include the session's earlier calls.
    counts_whole_session: bool = False
    # What a later call can resume. An adapter that never sets it is never asked to.
    session_id: str = ""
    # Tool calls that its permissions refused, such as "Write .vscode/settings.json".
    denials: list[str] = field(default_factory=list)


class Adapter(ABC):
    """Builds the command line for one call of a built-in agent, and reads its JSON lines."""

    program: ClassVar[str]
    install_hint: ClassVar[str]
    login_hint: ClassVar[str]
    reports_tokens: ClassVar[bool] = True
    reports_cost: ClassVar[bool] = False
    # Variables that make it bill an API account even if the user has a subscription.
    billed_keys: ClassVar[tuple[str, ...]] = ()
    # Models that most of its users have, the strongest first.
    usual_models: ClassVar[tuple[str, ...]] = ()
    # The values of `effort`, unless the CLI checks them itself.
    efforts: ClassVar[tuple[str, ...]] = ()
    # For `doctor`: the version that the tests run, the long flags that a call may pass, and how to list them.
    tested_version: ClassVar[str] = ""
    flags: ClassVar[tuple[str, ...]] = ()
    help_arguments: ClassVar[tuple[str, ...]] = ("--help",)
    # What `doctor` calls `version_command` if that fails.
    version_question: ClassVar[str] = "`{command} --version`"
    # The remedy if its own sandbox cannot start.
    sandbox_hint: ClassVar[str] = ""
    # Whether it keeps drawing while nothing happens, so that its output is no sign of work.
    has_spinner: ClassVar[bool] = False
    # The instruction files that it cannot be kept from loading. Its reviews see them as they were before.
    always_loads: ClassVar[re.Pattern[str] | None] = None

    def __init__(self, invocation: AgentInvocation) -> None:
        self.invocation = invocation
        self.report = AgentReport()
        # Set if the user's or the repository's rules let it read no file.
        self.is_denied_reading = False
        # For each file of the project that it asked to read, whether that was refused.
        self._refusals: list[bool] = []

    @classmethod
    def configured_models(cls, root: Path, env: Mapping[str, str]) -> list[str]:
        """Return the models that the user's settings name, the default first. No program is started."""
        return []

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        """Return tests for the files of a checkout that the CLI would keep from an implementer in `cwd`."""
        return []

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        """Return the folders that it needs to write in ralphterm's sandbox."""
        return []

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        """Return the kinds of credentials that are its login, and that the sandbox must not hide from it."""
        return []

    @classmethod
    def sandbox_trial(cls, extra_arguments: Sequence[str]) -> list[str]:
        """Return the arguments that run a harmless command in the CLI's own sandbox, if it uses one."""
        return []

    @classmethod
    def sandbox_failure(cls, output: str) -> str | None:
        """Return the line of a command's output which says that this sandbox could not start."""
        return None

    @classmethod
    def version_command(cls, command: Sequence[str]) -> list[str]:
        """Return the command line that asks the agent for its version, given the one that starts it."""
        return [*command, "--version"]

    @classmethod
    def read_version(cls, output: str) -> str:
        """Return what to show of that command's output."""
        return output

    def launcher(self) -> list[str]:
        """Return the command line of a program of ours that starts the agent, if it needs one."""
        return []

    @abstractmethod
    def arguments(self) -> list[str]:
        """Return the command line after the program's name."""

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return variables to add to those that the agent inherits. It is called before `arguments`."""
        return {}

    def running(self, env: Mapping[str, str]) -> AbstractContextManager[None]:
        """Return a context that is entered before the process starts, and left after it has ended."""
        return nullcontext()

    def stdin(self, prompt_file: Path) -> Path:
        """Return the file for the CLI's stdin. Override it if the CLI would alter the prompt."""
        return prompt_file

    def transcript(self, readable: Path, raw: Path, secrets: Secrets) -> Transcript:
        """Return the transcript that takes the CLI's output and calls `read_event` and `read_text`."""
        return EventStream(readable, raw, secrets, self)

    @property
    def finished(self) -> bool:
        """Whether there is nothing more to wait for. It is polled even while the CLI prints nothing."""
        return self.report.finished

    @abstractmethod
    def read_event(self, event: dict[str, Any]) -> str:
        """Fold one event into the report, and return its lines for the readable transcript, if any."""

    def read_text(self, line: str) -> None:  # noqa: B027
        """Read a line that is not JSON. The caller copies it to the readable transcript."""

    def read_records(self) -> list[str]:
        """Read what only the CLI's own records hold, once its output has ended. Return transcript lines."""
        return []

    def last_change(self) -> float:
        """Return when those records last showed work, in seconds since the epoch, or 0."""
        return 0

    def conclude(self, exit_code: int) -> None:  # noqa: B027
        """Add to the report what is known only once the process has gone. It may be called again."""

    def note_read(self, path: str, is_refused: bool) -> None:
        """Note the outcome of a call of the tool that reads a file."""
        with suppress(ValueError):
            file = os.path.realpath(self.invocation.cwd / path)
            if Path(file).is_relative_to(self.invocation.root.resolve()) and os.path.isfile(file):
                self._refusals.append(is_refused)

    @property
    def could_not_read(self) -> bool:
        """Whether a rule denies it every file, or it was refused each one that it asked for."""
        return self.is_denied_reading or (bool(self._refusals) and all(self._refusals))

    def describe_call(self, tool: object, arguments: object) -> str:
        """Describe a tool call on one line, such as "Write src/main.py"."""
        subject = subject_of(arguments).removeprefix(f"{self.invocation.root}/")
        return one_line(f"{as_text(tool) or 'Tool'} {subject}")


def subject_of(arguments: object) -> str:
    """Return the file, command or address that a tool's arguments name, if any."""
    return next(filter(None, (as_text(as_object(arguments).get(name)) for name in _SUBJECT_FIELDS)), "")


def common_git_folder(checkout: Path) -> Path | None:
    """Return the repository's git folder if the checkout is a linked worktree, and otherwise None."""
    with suppress(OSError):
        own = checkout / _first_line(checkout / ".git").removeprefix("gitdir: ")
        return (own / _first_line(own / "commondir")).resolve()
    return None


def read_commented_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that may have comments and trailing commas.

    It is empty if the file is missing or broken. The CLI itself says what is wrong with it.
    """
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    for pattern in (_STRING_OR_COMMENT, _STRING_OR_LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "", text)
    return as_object(parse_object(text))


def tool_output(text: str, edge: int = 6) -> str:
    """Return the start and end of a tool's output, quoted so that it cannot pass for the agent's words."""
    lines = text.strip().splitlines()
    if len(lines) > 2 * edge + 1:
        lines = [*lines[:edge], f"[{len(lines) - 2 * edge} lines left out]", *lines[-edge:]]
    return "\n".join(f"  | {line[:300]}{'...' if line[300:] else ''}" for line in lines)


def is_spent(error: str) -> bool:
    """Whether a model API's error says that the account has no money left, which waiting does not mend."""
    return bool(_SPENT.search(error))


def problem_for_status(status: int | None, message: str) -> ServiceProblem | None:
    """Return the problem that an HTTP status from a model API stands for, if any."""
    if status == 402 or is_spent(message):
        return ServiceProblem("spent", message)
    if status in (401, 403):
        return ServiceProblem("login", message)
    if status == 429:
        return ServiceProblem("limit", message)
    if status is not None and (status == 408 or status >= 500):
        return ServiceProblem("outage", message)
    return None


def _first_line(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).partition("\n")[0]
