"""Watches a run of the tests for what two runs cannot share, and keeps such runs apart from then on."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psutil

from ralphterm.process.leftovers import PROCESS_ERRORS
from ralphterm.run.attempt import Attempt
from ralphterm.run.context import RunContext
from ralphterm.run.gates.ports import is_fixed_port, is_named_by_project
from ralphterm.run.scheduling.sharing import remember_sharing
from ralphterm.run.suite import Failure

FAILS_BESIDE_OTHERS = "failed beside other work, and passed alone"
# The variable by which the processes of one run of the tests are told from the others.
_MARK = "RALPHTERM_TEST_RUN"
_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl")
_LOOPBACK = ("127.", "::1", "::ffff:127.")


class Watch:
    """What the processes of one run of the tests were seen to use."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.variables = {_MARK: os.urandom(6).hex()}
        self._listened: set[int] = set()
        self._connected: set[int] = set()
        self._of_other_calls: set[int] = set()
        self._container_tool: str | None = None
        self.has_looked = False

    def look(self) -> float:
        """Look at the run's processes once, and return the processor time that it took."""
        started, self.has_looked = time.thread_time(), True
        for process in psutil.Process().children(recursive=True):
            with suppress(*PROCESS_ERRORS):
                self._look_at(process)
        return time.thread_time() - started

    def resource(self) -> str | None:
        """Return what the tests cannot share, in words that follow "they"."""
        if self._container_tool:
            return f"use {self._container_tool}"
        for ports, words in (
            (self._listened, "listen on"),
            (self._connected - self._listened, "use the server on"),
        ):
            if fixed := [port for port in sorted(ports) if is_fixed_port(self._attempt, port)]:
                return f"{words} port {fixed[0]}"
        return None

    def may_have_reached_another_call(self) -> bool:
        """Return whether another call served a port that the project names, and so the tests may use."""
        return any(is_named_by_project(self._attempt, port) for port in self._of_other_calls)

    def _look_at(self, process: psutil.Process) -> None:
        name = process.name()
        sockets = [] if name == "git" else process.net_connections("tcp")
        if not (sockets or name in _CONTAINER_TOOLS):
            return
        listened = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
        if process.environ().get(_MARK) != self.variables[_MARK]:
            self._of_other_calls |= listened
            return
        self._listened |= listened
        self._connected |= {
            each.raddr.port for each in sockets if each.raddr and each.raddr.ip.startswith(_LOOPBACK)
        }
        if name in _CONTAINER_TOOLS:
            self._container_tool = name


@asynccontextmanager
async def watching(attempt: Attempt) -> AsyncIterator[Watch]:
    """Watch the commands that get the watch's variables, unless the run has no need to know."""
    watch, limits = Watch(attempt), attempt.run.limits
    if not limits.is_watching or limits.sharing == "exclusive":
        yield watch
        return
    has_ended = asyncio.Event()

    async def keep_looking() -> None:
        pause = 0.02
        while not has_ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(has_ended.wait(), pause)
                return
            # So that looking takes at most a twentieth of one core.
            pause = max(0.04, 20 * await asyncio.to_thread(watch.look))

    looking = asyncio.create_task(keep_looking())
    try:
        yield watch
    finally:
        has_ended.set()
        await looking


def keep_tests_apart(run: RunContext, obstacle: str) -> None:
    """Run no validation beside another, or beside an implementer, from now on."""
    if run.limits.sharing == "exclusive":
        return
    run.limits.set_sharing("exclusive")
    effect = "Validation waits until no implementer is working"
    if run.settings.jobs == "auto":
        effect = "One implementer or validation runs at a time, and reviews still overlap"
    run.target.say(f"The tests cannot run twice at once: they {obstacle}. {effect}.")


def note_collision(attempt: Attempt, failure: Failure) -> None:
    """Count a failure beside other work that a repeat did not show.

    Once may be chance, but a time-out is too dear to wait for a second.
    """
    attempt.run.findings.collisions += 1
    if attempt.run.findings.collisions > 1 or failure.timed_out:
        note_obstacle(attempt, FAILS_BESIDE_OTHERS)


def note_obstacle(attempt: Attempt, obstacle: str) -> None:
    """Keep the tests apart in this run and the next ones."""
    run = attempt.run
    if run.limits.sharing != "exclusive":
        keep_tests_apart(run, obstacle)
        remember_sharing(run.target.store, attempt.validation().commands, run.copies.recipe.cwd, obstacle)
