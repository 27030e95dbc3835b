"""Runs one command for `doctor`, as a run would: in a terminal, within a limit, leaving nothing running."""

import tempfile
from pathlib import Path

from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets

LONGEST_OUTPUT = 3000


async def probe(supervisor: Supervisor, command: Command) -> tuple[str | None, str]:
    """How it failed if it did, and what it printed."""
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        log = Path(folder, "output")
        with Transcript(log, None, Secrets(command.env)) as transcript:
            ending = await supervisor.run(command, transcript)
        return ending.failure, ending_of(log)


def ending_of(log: Path) -> str:
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - LONGEST_OUTPUT))
        return "[...]" * bool(start) + file.read(LONGEST_OUTPUT).decode(errors="replace")
