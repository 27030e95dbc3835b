import asyncio
import os
import time
from pathlib import Path

import pytest

from ralphterm.process.terminal import Command, OutputReader, Terminal


class Unfinished:
    finished = False

    def flush(self):
        pass


@pytest.mark.parametrize(("timeout", "idle_timeout", "reason"), [(2.5, 7200, "timeout"), (7200, 2.5, "idle")])
def test_time_in_which_ralphterm_was_stopped_does_not_count(timeout, idle_timeout, reason):
    async def stopped_for_an_hour():
        terminal = Terminal(Command(["true"], Path("/"), os.environ))
        reader = OutputReader(terminal, Unfinished(), timeout, idle_timeout)
        # To a process that is stopped, the clock jumps.
        asyncio.get_running_loop().time = lambda: time.monotonic() + 3600
        resumed = time.monotonic()
        assert await reader.stop_reason == reason
        assert time.monotonic() - resumed > 0.4
        reader.close()
        terminal.check_exit()
        terminal.close()

    asyncio.run(stopped_for_an_hour())
