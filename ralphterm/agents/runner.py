"""Starts every agent call, and enforces holds, budgets, time-outs and fallbacks."""

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, Protocol

from ralphterm.agents import sessions
from ralphterm.agents.adapter import AgentReport, ServiceProblem
from ralphterm.agents.agent import AgentRequest
from ralphterm.agents.call import AgentCall, uncut_file
from ralphterm.agents.confinement import SHELL_NOTE
from ralphterm.agents.instructions import instructions_text, withheld_text
from ralphterm.agents.limits import Availability, Budget
from ralphterm.agents.markers import escape_markers
from ralphterm.config import Settings
from ralphterm.errors import Held, RalphtermError
from ralphterm.events import AgentCalled, Event, GateStarted, Notice, Usage, Waiting
from ralphterm.files import remove_path
from ralphterm.process.supervisor import Supervisor
from ralphterm.secrets import Secrets
from ralphterm.state.task import Reply, Session
from ralphterm.text import one_line, plain
from ralphterm.threads import blocking

# What a shell exits with when it cannot run a program.
_NOT_STARTED = (126, 127)

Slot = Callable[[], AbstractAsyncContextManager[None]]


class Capture(Protocol):
    """Prepares the working copy for a call, takes in its changes, and keeps the attempt's replies."""

    def recall(self, key: str) -> Reply | None: ...

    def open(self, kind: Literal["implementer", "read-only"], caller: str, key: str) -> Mapping[str, str]:
        """Put the task's work in the working copy, and return the environment for the call."""

    def remember(self, key: str, reply: Reply) -> None: ...

    def close(self) -> object:
        """Take in the files that the call has changed. That can make its reply invalid."""


class AgentRunner:
    """Makes all of a run's agent calls."""

    def __init__(
        self,
        settings: Settings,
        supervisor: Supervisor,
        secrets: Secrets,
        emit: Callable[[Event], None],
        temporary: Path,
        require_right_to_write: Callable[[], None] = lambda: None,
        paused: asyncio.Event | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._settings = settings
        self._supervisor, self._secrets, self._emit = supervisor, secrets, emit
        self._budget, self._availability = budget or Budget(settings), Availability(settings.max_wait)
        self._reply_files = (temporary / f"call-{number}/reply.md" for number in itertools.count(1))
        self._require_right_to_write = require_right_to_write
        self._paused = paused or asyncio.Event()
        self._held: Held | None = None

    def check(self) -> None:
        """Raise if no further call may be made: after a signal, a spent budget or a hold."""
        self._supervisor.check_interrupt()
        self._budget.check()
        if self._held:
            raise Held(self._held.cause, self._held.remedy)

    def hold(self, held: Held) -> None:
        """Refuse all further calls, for this reason."""
        self._held = held

    async def call(self, request: AgentRequest, capture: Capture, slot: Slot) -> Reply:
        """Call the agent, or a fallback, and return its reply.

        Rate limits and outages are waited out. The slot is free for other tasks meanwhile.
        """
        while True:
            async with slot():
                self.check()
                if request.may_write:
                    self._require_right_to_write()
                if agent := self._availability.usable(request.agent):
                    if agent is not request.agent:
                        text = (
                            f"{request.agent.label} is unavailable, "
                            f"so its fallback {agent.label} is the {request.role}."
                        )
                        self._emit(Notice(task_id=request.task_id, text=text))
                    call = replace(request.with_unused_files(), agent=agent, cost_left=self._budget.cost_left)
                    if reply := await self._call_in_copy(call, capture):
                        return reply
            if not self._availability.usable(request.agent):
                await self._wait(request)

    async def _wait(self, request: AgentRequest) -> None:
        try:
            outage = self._availability.next_chance(request.agent)
        except Held as held:
            self._held = held
            raise
        self._emit(
            Waiting(
                task_id=request.task_id,
                gate=request.gate,
                agent=request.agent.label,
                until=outage.until,
                reason=outage.reason,
            )
        )
        await self._supervisor.sleep_until(outage.until, self._paused)
        if self._paused.is_set():
            raise Held("The run was paused while it waited for an agent.")

    async def _call_in_copy(self, request: AgentRequest, capture: Capture) -> Reply | None:
        """Make one call, with the working copy prepared before it and read back after it."""
        self._emit(
            GateStarted(
                task_id=request.task_id,
                gate=request.gate,
                subject=request.agent.label,
                log=str(request.file(".log")),
            )
        )
        session = sessions.resumable(request)
        if request.work:
            request.work.set_session(session)
        env = await blocking(self._prepare, request, capture)
        reply_file = next(self._reply_files)
        reply_file.parent.mkdir()
        try:
            if not request.may_write:
                await blocking(self._add_instructions, request)
            if reply := await self._run_agent(request, env, reply_file, session):
                capture.remember(request.key, reply)
        finally:
            remove_path(uncut_file(reply_file))
            # A wrapper's container may have left another user's files there.
            with suppress(OSError):
                remove_path(reply_file.parent)
            await blocking(capture.close)
        return reply and (capture.recall(request.key) or reply)

    def _prepare(self, request: AgentRequest, capture: Capture) -> Mapping[str, str]:
        request.file(".prompt.md").write_bytes(self._for_prompt(request.prompt()))
        return capture.open(
            "implementer" if request.may_write else "read-only", f"the {request.role}", request.key
        )

    def _add_instructions(self, request: AgentRequest) -> None:
        """Put the repository's instructions before the prompt. The copy must show the work by now."""
        text, prompt_file = "", request.file(".prompt.md")
        if request.agent.adapter:
            base = request.base_files() if request.base_files else None
            text = instructions_text(request.root, request.cwd, base)
            if self._supervisor.sandbox and request.may_run_commands_if_confined:
                text += SHELL_NOTE
        if text := text + withheld_text(request.withheld_files()):
            prompt_file.write_bytes(self._for_prompt(text) + prompt_file.read_bytes())

    def _for_prompt(self, text: str) -> bytes:
        return escape_markers(plain(self._secrets.redact(text))).encode()

    async def _run_agent(
        self, request: AgentRequest, env: Mapping[str, str], reply_file: Path, session: Session | None
    ) -> Reply | None:
        """Run the agent's process and count its usage. Return None if the call must be made again."""
        agent, started = request.agent, time.time()
        agent_call = AgentCall(
            request,
            reply_file,
            self._secrets,
            self._settings,
            session.id if session else None,
            bool(self._supervisor.sandbox),
        )
        command = agent_call.command({**env, **dict(agent.variables)})
        try:
            with agent_call.transcript() as transcript:
                result = await self._supervisor.run(command, transcript, last_change=agent_call.last_change)
        except RalphtermError:
            # A call that a signal or --max-time has cut short is billed all the same.
            if (report := agent_call.report_so_far).input_tokens is not None:
                usage = self._count(request, report, session, time.time() - started)
                if request.work and session:
                    request.work.set_session(sessions.session_after(request, report, session, usage))
            raise
        report = agent_call.report(result)
        usage = self._count(request, report, session, result.duration_s)
        if result.exit_code in _NOT_STARTED and (missing := agent.missing()):
            raise RalphtermError(missing.cause, missing.remedy)
        if session and sessions.failed_to_resume(report, result):
            text = "The implementer's session could not be resumed, so it starts a new one."
            self._emit(Notice(level="info", task_id=request.task_id, text=text))
            return None
        if request.work:
            request.work.set_session(sessions.session_after(request, report, session, usage))
        if not report.problem:
            self._availability.note_success(agent, started)
            return agent_call.reply(result)
        self._handle_problem(request, report.problem, started)
        return None

    def _count(
        self, request: AgentRequest, report: AgentReport, session: Session | None, seconds: float
    ) -> Usage:
        """Add a call to the budget and the journal, and return its usage."""
        usage = sessions.usage_of_call(report, session)
        self._budget.count(usage)
        if report.reply is not None and usage.input_tokens is None:
            self._budget.note_uncounted(request.agent.label)
        self._emit(
            AgentCalled(
                task_id=request.task_id,
                role=request.role,
                agent=request.agent.label,
                duration_s=round(seconds, 3),
                usage=usage,
                denials=report.denials,
            )
        )
        return usage

    def _handle_problem(self, request: AgentRequest, problem: ServiceProblem, started: float) -> None:
        """Raise an error if a person must act, and otherwise note why the agent cannot be called now."""
        agent = request.agent
        who = f"The {request.role} ({one_line(agent.label, 60)})"
        message = one_line(problem.message, 600)
        if problem.kind == "budget":
            self._held = self._budget.out_of_money()
        elif problem.kind == "dialog":
            folder = (request.checkout or request.root) / request.cwd.relative_to(request.root)
            raise RalphtermError(
                f"{who} waits for a person to answer a dialog: {message}",
                f"Start the agent yourself in {folder} and answer it. "
                f"The whole screen is in {request.file('.log')}.",
            )
        elif problem.kind == "login":
            hint = agent.adapter.login_hint if agent.adapter else ""
            raise RalphtermError(f"{who} could not log in: {message}", hint)
        elif problem.kind == "setup":
            raise RalphtermError(
                f"{who} cannot be used: {message}",
                f"Check its command and its profile. Its output is in {request.file('.log')}.",
            )
        elif problem.kind == "tools":
            hint = agent.adapter.sandbox_hint if agent.adapter else ""
            raise RalphtermError(
                f"{who} could not read the project, so its reply does not count: {message}",
                hint or "Allow it to read files in its settings.",
            )
        else:
            if problem.kind == "spent" and agent.fallback:
                self._emit(Notice(task_id=request.task_id, text=f"{who} has a spent account: {message}"))
            self._availability.note_problem(agent, problem, started)
