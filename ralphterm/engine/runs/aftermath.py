"""What follows a run, once it has let go of its checkout: `on_finish` and the notifications."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from ralphterm.engine.runs.blueprint import Blueprint
from ralphterm.errors import Interrupted, RalphtermError
from ralphterm.events import Notice
from ralphterm.plan.shell import shell_arguments
from ralphterm.process.environment import STEP_FILE_VARIABLES, unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.records.summary import Summary
from ralphterm.secrets import Secrets
from ralphterm.text import duration, excerpt, one_line

NOTIFIER_TIMEOUT = 30.0


def announcement(summary: Summary) -> tuple[str, str]:
    """A title and a message."""
    accepted = sum(task.status == "accepted" for task in summary.tasks)
    told = summary.reason or f"Accepted {accepted} in {duration(summary.duration_s)}."
    return f"ralphterm: {one_line(summary.plan)} {summary.result}", one_line(told, 1000)


class Aftermath:
    def __init__(
        self, blueprint: Blueprint, summary: Summary, token: str, notify: Callable[[Notice], None]
    ) -> None:
        self._blueprint, self._summary, self._token, self._notify = blueprint, summary, token, notify
        self._records = blueprint.caller.data_dir / "runs" / summary.run_id

    def finish(self) -> None:
        settings = self._blueprint.settings
        if settings.on_finish:
            env = self._blueprint.order.env
            variables = self._variables() | {name: env[name] for name in STEP_FILE_VARIABLES if name in env}
            asyncio.run(self._run("on_finish", settings.on_finish, variables, settings.timeout))

    def notify(self) -> None:
        settings, (title, message) = self._blueprint.settings.notify, announcement(self._summary)
        if settings.command:
            variables = self._variables() | {"RALPHTERM_TITLE": title, "RALPHTERM_MESSAGE": message}
            asyncio.run(self._run("notify", settings.command, variables, NOTIFIER_TIMEOUT))
        if settings.urls and (problem := _send(settings.urls, title, message)):
            self._notify(Notice(text=f"A notification was not sent: {problem}."))

    def _variables(self) -> dict[str, str]:
        return {
            "RALPHTERM_RESULT": self._summary.result,
            "RALPHTERM_BRANCH": self._summary.branch or "",
            "RALPHTERM_SUMMARY": str(self._records / "summary.md"),
            "RALPHTERM_SUMMARY_JSON": str(self._records / "summary.json"),
        }

    async def _run(self, name: str, command: str, variables: Mapping[str, str], timeout: float) -> None:
        blueprint, log = self._blueprint, self._records / f"{name}.log"
        supervisor = Supervisor(self._token, timeout, min(timeout, blueprint.settings.idle_timeout))
        supervisor.take_signals()
        root = Path(self._summary.workspace or blueprint.caller.root)
        try:
            with Transcript(log, None, Secrets(blueprint.secret_sources)) as transcript:
                env = unattended(blueprint.order.env) | dict(variables)
                failure = (
                    await supervisor.run(Command(shell_arguments(command), root, env), transcript)
                ).failure
            for line in excerpt(log, 4000).splitlines():
                self._notify(Notice(level="info", text=f"{name} | {line}"))
        except Interrupted:
            failure = "was interrupted"
        except (RalphtermError, OSError) as error:
            failure = f"could not run: {error}"
        if failure:
            self._notify(Notice(text=f"The {name} command {failure}."))


def _send(urls: tuple[str, ...], title: str, message: str) -> str | None:
    """Says what went wrong without the URL, which often holds a token."""
    try:
        import apprise
    except ImportError:
        return "`notify.urls` needs ralphterm's `notify` extra"
    failed = []
    for number, url in enumerate(urls, 1):
        service = apprise.Apprise()
        if not (service.add(url) and service.notify(title=title, body=message, body_format="text")):
            failed.append(str(number))
    return f"URL {', '.join(failed)} of `notify.urls` is wrong or did not answer" if failed else None
