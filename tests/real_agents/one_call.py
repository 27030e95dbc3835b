"""Makes one call of a built-in agent in ralphterm's PTY, and prints its report. A host runs this.

python one_call.py AGENT ROLE CHECKOUT ROOT CWD ATTACHMENTS TEMPORARY PROMPT
"""

import asyncio
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

from ralphterm.agents.agent import Agent, AgentRequest
from ralphterm.agents.built_in import ADAPTERS
from ralphterm.agents.call import AgentCall
from ralphterm.config import Settings
from ralphterm.process.supervisor import Supervisor
from ralphterm.secrets import Secrets


async def main(name, role, checkout, root, cwd, attachments, temporary, prompt):
    checkout, root, cwd, temporary = map(Path, (checkout, root, cwd, temporary))
    adapter = ADAPTERS[name]
    agent = Agent(name, (adapter.program,), Path(shutil.which(adapter.program)), adapter)
    places = root, cwd, Path(attachments), temporary / "call"
    request = AgentRequest(role, agent, str, "key", "1", 1, *places, "implement", checkout=checkout)
    request.file(".prompt.md").write_text(prompt)
    agent_call = AgentCall(request, temporary / "reply.md", Secrets({}), Settings())
    command = agent_call.command(os.environ)
    supervisor = Supervisor(os.urandom(4).hex(), 60, 60, sandbox=None)
    supervisor.install_signal_handlers()
    with agent_call.transcript() as transcript:
        result = await supervisor.run(command, transcript)
    print(request.file(".log").read_text())
    print(json.dumps(dataclasses.asdict(agent_call.report(result))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
