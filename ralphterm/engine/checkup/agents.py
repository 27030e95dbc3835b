"""Whether the agents that a run would call are there, and answer."""

import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.agents.casting import Casting, require_enforceable
from ralphterm.config.settings import Settings
from ralphterm.engine.checkup.finding import Finding, fault
from ralphterm.engine.checkup.probe import probe
from ralphterm.errors import Interrupted, RalphtermError, Refusal
from ralphterm.process.environment import unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.text import duration, one_line

VERSION_LIMIT = 15.0


async def check_agents(
    settings: Settings, cwd: Path, env: Mapping[str, str], token: str
) -> AsyncIterator[Finding]:
    try:
        casting = Casting(settings, cwd, env)
        implementer, reviewers = casting.roles()
        cast = [("implementer", implementer), *(("reviewer", reviewer) for reviewer in reviewers)]
        for role, agent in (("judge", casting.judge(reviewers)), ("planner", casting.planner())):
            cast += [(role, agent)] * (agent not in (implementer, *reviewers))
        cast = [(role, agent) for role, first in cast for agent in first.with_fallbacks()]
        require_enforceable(settings, [agent for _, agent in cast])
    except Refusal as refusal:
        yield fault("agents", refusal)
        return
    limit = min(VERSION_LIMIT, settings.timeout)
    supervisor = Supervisor(token, limit, 2 * limit)
    supervisor.take_signals()
    for role, agent in cast:
        yield await _check(role, agent, supervisor, limit, env)
    if not reviewers:
        remedy = "Set `review_agent` or `review_command` in .ralphterm.toml."
        yield Finding("reviewer", "warning", "None is set, so no review will take place.", remedy)


async def _check(
    role: str, agent: Agent, supervisor: Supervisor, limit: float, env: Mapping[str, str]
) -> Finding:
    if missing := agent.missing():
        return fault(role, missing)
    if not agent.adapter:
        # It may not know --version, and start working.
        return Finding(
            role, "ok", f"{agent.label} is a custom command at {agent.program}, and was not started."
        )
    remedy = f"Try that command yourself. {agent.adapter.install_hint}"
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        place = Path(folder)
        arguments = [*agent.wrapped(place, place, place), str(agent.program), "--version"]
        try:
            failure, output = await probe(
                supervisor, Command(arguments, place, unattended(env) | dict(agent.variables))
            )
        except Interrupted:
            raise
        except RalphtermError as error:
            return fault(role, error)
    if failure:
        how = f"gave no answer in {duration(limit)}" if failure.startswith("timed out") else failure
        return Finding(role, "fault", f"`{agent.program} --version` {how}.", remedy, output)
    return Finding(
        role, "ok", f"{agent.label} is at {agent.program}: {one_line(output, 100) or 'no version'}"
    )
