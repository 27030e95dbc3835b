"""The one way to start an agent, so that no feature can walk past the rules for a call."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, Protocol

from ralphterm.agents.adapter import Trouble
from ralphterm.agents.conversation import Conversation
from ralphterm.agents.markers import defused
from ralphterm.agents.request import Request
from ralphterm.errors import RalphtermError
from ralphterm.events import AgentCalled, Event, Usage
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.state import Reply
from ralphterm.secrets import Secrets
from ralphterm.text import one_line, plain

# What a shell exits with when it cannot run a program.
_NOT_STARTED = (126, 127)


class Keeper(Protocol):
    """Answers for the working tree during a call, and keeps the replies of the attempt."""

    def recall(self, key: str) -> Reply | None: ...

    def open(self, kind: Literal["implementer", "read-only"], caller: str, key: str) -> Mapping[str, str]:
        """Note the state, and return the environment for the call."""

    def remember(self, key: str, reply: Reply) -> None: ...

    def close(self) -> object:
        """Undo what the call had no right to do. That can void its reply."""


class Door:
    def __init__(
        self, supervisor: Supervisor, secrets: Secrets, emit: Callable[[Event], None], temporary: Path
    ) -> None:
        self._supervisor, self._secrets, self._emit = supervisor, secrets, emit
        self._reply_files = (temporary / f"reply-{number}.md" for number in itertools.count(1))

    async def call(self, request: Request, keeper: Keeper) -> Reply:
        self._supervisor.check_interrupt()
        env = await asyncio.to_thread(self._prepare, request, keeper)
        reply_file = next(self._reply_files)
        try:
            reply = await self._converse(request, env, reply_file)
            keeper.remember(request.key, reply)
        finally:
            reply_file.unlink(missing_ok=True)
            await asyncio.to_thread(keeper.close)
        return keeper.recall(request.key) or reply

    def _prepare(self, request: Request, keeper: Keeper) -> Mapping[str, str]:
        prompt = defused(plain(self._secrets.redact(request.prompt())))
        request.file(".prompt.md").write_bytes(prompt.encode())
        return keeper.open(
            "implementer" if request.may_write else "read-only", f"the {request.role}", request.key
        )

    async def _converse(self, request: Request, env: Mapping[str, str], reply_file: Path) -> Reply:
        conversation = Conversation(request, reply_file, self._secrets)
        with conversation.transcript() as transcript:
            ending = await self._supervisor.run(conversation.command(env), transcript)
        report = conversation.report(ending)
        self._emit(
            AgentCalled(
                task_id=request.task_id,
                role=request.role,
                agent=request.agent.label,
                duration_s=ending.duration_s,
                usage=Usage.model_validate(report, from_attributes=True),
                denials=report.denials,
            )
        )
        if ending.exit_code in _NOT_STARTED and (missing := request.agent.missing()):
            raise RalphtermError(missing.cause, missing.remedy)
        if report.trouble:
            raise _cannot_work(request, report.trouble)
        return conversation.reply(ending)


def _cannot_work(request: Request, trouble: Trouble) -> RalphtermError:
    who, message = f"The {request.role} ({one_line(request.agent.label, 60)})", one_line(trouble.message)
    if trouble.kind == "login" and request.agent.adapter:
        return RalphtermError(f"{who} could not log in: {message}", request.agent.adapter.login_hint)
    return RalphtermError(f"{who} is unavailable for now: {message}", "Try again later. No retry was spent.")
