"""What follows a run, once it has let go of its checkout: `on_finish` and the notifications."""

import asyncio
from collections.abc import Awaitable, Callable

from ralphterm.engine.runs.blueprint import Blueprint
from ralphterm.engine.runs.messenger import Messenger
from ralphterm.errors import Interrupted
from ralphterm.events import Notify
from ralphterm.process.environment import STEP_FILE_VARIABLES
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.summary import Summary


class Aftermath:
    def __init__(self, blueprint: Blueprint, summary: Summary, token: str, notify: Notify) -> None:
        self._settings, self._env, self._token = blueprint.settings, blueprint.order.env, token
        self._messenger = Messenger(blueprint, summary, notify)
        # A signal that came meanwhile. The run's result stands, but nothing more should start.
        self.interruption: Interrupted | None = None

    def finish(self) -> None:
        if command := self._settings.on_finish:
            variables = {name: self._env[name] for name in STEP_FILE_VARIABLES if name in self._env}
            timeout = self._settings.timeout
            self._supervise(lambda by: self._messenger.run(by, "on_finish", command, variables, timeout))

    def notify(self) -> None:
        if self._settings.notify.command:
            self._supervise(self._messenger.run_notifier)
        self._messenger.send_to_urls()

    def _supervise(self, step: Callable[[Supervisor], Awaitable[None]]) -> None:
        async def supervised() -> None:
            supervisor = Supervisor(self._token, self._settings.timeout, self._settings.idle_timeout)
            supervisor.take_signals()
            await step(supervisor)
            supervisor.check_interrupt()

        try:
            asyncio.run(supervised())
        except Interrupted as stop:
            self.interruption = stop
