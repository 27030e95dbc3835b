"""`ralphterm pause`, which holds a run after its current attempts."""

import asyncio

from ralphterm.engine.signals import PAUSE_SIGNAL
from ralphterm.errors import Held


class Pause:
    def __init__(self) -> None:
        self.asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(PAUSE_SIGNAL, self.asked.set)

    def check(self) -> None:
        if self.asked.is_set():
            raise Held("The run was paused.")
