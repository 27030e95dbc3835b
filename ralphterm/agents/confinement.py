"""What an agent needs in ralphterm's sandbox."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from ralphterm.agents.acp.adapter import Acp
from ralphterm.agents.acp.presets import PRESETS
from ralphterm.agents.adapter import Adapter
from ralphterm.agents.agent import Agent
from ralphterm.agents.built_in import ADAPTERS
from ralphterm.process.access import Access

SHELL_NOTE = """\
# Your shell

You have a shell, in a sandbox. Run the code and its tests where that settles a doubt. Put your own files in
$TMPDIR, and change no tracked file: that would void your verdict.

"""


def access_of(agent: Agent, env: Mapping[str, str], own_folder: Path) -> Access:
    """Return what a call of the agent may reach. `own_folder` has its reply and its other files."""
    adapter = _adapter_named_by(agent.words) if agent.adapter in (None, Acp) else agent.adapter
    return Access(
        writable=(own_folder,),
        agent_folders=tuple(adapter.own_folders(env)) if adapter else (),
        credentials=tuple(adapter.login_credentials(agent.model, env)) if adapter else (),
        variables=dict(agent.variables).keys(),
        has_own_tmp=True,
    )


def known_adapters() -> list[type[Adapter]]:
    """Return the adapters of the agents whose folders are known."""
    return [*ADAPTERS.values(), *PRESETS.values()]


def _adapter_named_by(words: Sequence[str]) -> type[Adapter] | None:
    """Return the known agent that a command such as `codex exec` or `npx -y @google/gemini-cli` starts."""
    for name in [PurePath(word).name for word in words if not word.startswith("-")][:2]:
        for adapter in known_adapters():
            if re.match(rf"{adapter.program}([-.@]|$)", name):
                return adapter
    return None
