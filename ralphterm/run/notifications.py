"""Runs `on_finish` and sends notifications, once a run has ended or something waits for a person."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ralphterm.config import Settings
from ralphterm.errors import Interrupted, RalphtermError
from ralphterm.events import Notice, Notify
from ralphterm.git.checkout import Checkout
from ralphterm.model import display_name
from ralphterm.plan.shell import shell_arguments
from ralphterm.process.environment import STEP_FILE_VARIABLES, noninteractive_env
from ralphterm.process.leftovers import new_token
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.reports.summary import Summary
from ralphterm.run.config import RunConfig
from ralphterm.secrets import Secrets
from ralphterm.text import duration, excerpt, one_line

_NOTIFIER_TIMEOUT = 30.0
# The terminal's own notification, with a title and a message.
Ring = Callable[[str, str], None]


def announcement(summary: Summary) -> tuple[str, str]:
    """Return the title and the message of a notification about the run."""
    accepted = sum(task.status == "accepted" for task in summary.tasks)
    told = summary.reason or f"Accepted {accepted} in {duration(summary.duration_s)}."
    return f"ralphterm: {one_line(display_name(summary.plan))} {summary.result}", one_line(told, 1000)


async def announce_wait(
    config: RunConfig,
    summary: Summary,
    notify: Notify,
    supervisor: Supervisor,
    ring: Ring,
    held: RalphtermError,
) -> None:
    """Notify the user that a task waits for them while the run goes on."""
    reason = config.secrets.redact(f"{held.cause} {held.remedy}")
    notify(Notice(level="info", text=f"{reason} You can answer while this run goes on."))
    summary = summary.model_copy(update={"result": "held", "reason": reason})
    if config.settings.notify.terminal:
        ring(*announcement(summary))
    notifier = _Notifier.of_run(config, summary, notify)
    await notifier.run_notifier(supervisor)
    if config.settings.notify.urls:
        await asyncio.to_thread(notifier.send_to_urls)


def announce_draft(
    caller: Checkout,
    settings: Settings,
    env: Mapping[str, str],
    plan: str,
    notify: Notify,
    ring: Ring | None = None,
) -> None:
    """Notify the user that a draft waits for their approval. `plan` is its path from the root."""
    secrets = Secrets(env)
    title = secrets.redact(f"ralphterm: {one_line(plan)} waits for approval")
    message = secrets.redact(f"The draft is ready. Read it with `ralphterm plan review {shlex.quote(plan)}`.")
    if ring and settings.notify.terminal:
        ring(title, message)
    variables = {
        "RALPHTERM_RESULT": "draft",
        "RALPHTERM_BRANCH": (caller.current_branch() or "").removeprefix("refs/heads/"),
        "RALPHTERM_SUMMARY": str(caller.root / plan),
        "RALPHTERM_SUMMARY_JSON": "",
    }
    with TemporaryDirectory(prefix="ralphterm-") as logs:
        subject = _Subject(title, message, variables, caller.root, Path(logs))
        notifier = _Notifier(settings, env, secrets, subject, notify)
        if settings.notify.command:
            _supervise(settings, new_token(), notifier.run_notifier)
        notifier.send_to_urls()


class PostRunHooks:
    """What follows a run's end: `on_finish`, then the notifications."""

    def __init__(self, config: RunConfig, summary: Summary, token: str, notify: Notify) -> None:
        self._settings = config.settings
        self._env = config.request.env
        self._token = token
        self._notifier = _Notifier.of_run(config, summary, notify)
        # A signal that came meanwhile. The run's result stands, but nothing more should start.
        self.interruption: Interrupted | None = None

    def finish(self) -> None:
        """Run `on_finish`, if it is set."""
        if command := self._settings.on_finish:
            variables = {name: self._env[name] for name in STEP_FILE_VARIABLES if name in self._env}
            timeout = self._settings.timeout
            self._supervise(
                lambda supervisor: self._notifier.run(supervisor, "on_finish", command, variables, timeout)
            )

    def notify(self) -> None:
        if self._settings.notify.command:
            self._supervise(self._notifier.run_notifier)
        self._notifier.send_to_urls()

    def _supervise(self, step: Callable[[Supervisor], Awaitable[None]]) -> None:
        try:
            _supervise(self._settings, self._token, step)
        except Interrupted as stop:
            self.interruption = stop


def _supervise(settings: Settings, token: str, step: Callable[[Supervisor], Awaitable[None]]) -> None:
    """Run a step that starts commands, outside a run. Raise Interrupted if a signal came."""

    async def supervised() -> None:
        supervisor = Supervisor(token, settings.timeout, settings.idle_timeout, sandbox=None)
        supervisor.install_signal_handlers()
        await step(supervisor)
        supervisor.check_interrupt()

    asyncio.run(supervised())


class _Subject(NamedTuple):
    """What a notification is about: a run or a draft."""

    title: str
    message: str
    # For the user's commands: their variables, the folder that they run in, and the one for their logs.
    variables: Mapping[str, str]
    root: Path
    logs: Path


class _Notifier:
    """Runs the user's commands about one subject, and sends to their URLs. A failure is only a warning."""

    def __init__(
        self, settings: Settings, env: Mapping[str, str], secrets: Secrets, subject: _Subject, notify: Notify
    ) -> None:
        self._settings = settings
        self._env = env
        self._secrets = secrets
        self._subject = subject
        self._notify = notify

    @classmethod
    def of_run(cls, config: RunConfig, summary: Summary, notify: Notify) -> "_Notifier":
        records = config.caller.data_dir / "runs" / summary.run_id
        variables = {
            "RALPHTERM_RESULT": summary.result,
            "RALPHTERM_BRANCH": summary.branch or "",
            "RALPHTERM_SUMMARY": str(records / "summary.md"),
            "RALPHTERM_SUMMARY_JSON": str(records / "summary.json"),
        }
        root = Path(summary.workspace or config.caller.root)
        subject = _Subject(*announcement(summary), variables, root, records)
        return cls(config.settings, config.request.env, config.secrets, subject, notify)

    async def run_notifier(self, supervisor: Supervisor) -> None:
        """Run `notify.command`, if it is set."""
        if command := self._settings.notify.command:
            variables = {"RALPHTERM_TITLE": self._subject.title, "RALPHTERM_MESSAGE": self._subject.message}
            await self.run(supervisor, "notify", command, variables, _NOTIFIER_TIMEOUT)

    def send_to_urls(self) -> None:
        urls = self._settings.notify.urls
        if urls and (problem := _send(urls, self._subject.title, self._subject.message)):
            self._notify(Notice(text=f"A notification was not sent: {problem}."))

    async def run(
        self, supervisor: Supervisor, name: str, command: str, variables: Mapping[str, str], timeout: float
    ) -> None:
        """Run a shell command with the subject's variables, and show its output."""
        root, log = self._subject.root, self._subject.logs / f"{name}.log"
        env = noninteractive_env(self._env) | dict(self._subject.variables) | dict(variables)
        try:
            with Transcript(log, None, self._secrets) as transcript:
                ending = await supervisor.run(
                    Command(shell_arguments(command), root, env, access=None), transcript, timeout
                )
            failure = ending.failure
            for line in excerpt(log, 4000).splitlines():
                self._notify(Notice(level="info", text=f"{name} | {line}"))
        except Interrupted:
            failure = "was interrupted"
        except (RalphtermError, OSError) as error:
            failure = f"could not run: {error}"
        if failure:
            self._notify(Notice(text=f"The {name} command {failure}."))


def _send(urls: tuple[str, ...], title: str, message: str) -> str | None:
    """Send through Apprise. Return what went wrong, without the URL, which often holds a token."""
    try:
        # It is an optional extra.
        import apprise  # noqa: PLC0415
    except ImportError:
        return "`notify.urls` needs ralphterm's `notify` extra"
    failed = []
    for number, url in enumerate(urls, 1):
        service = apprise.Apprise()
        if not (service.add(url) and service.notify(title=title, body=message, body_format="text")):
            failed.append(str(number))
    return f"URL {', '.join(failed)} of `notify.urls` is wrong or did not answer" if failed else None
