"""`ralphterm pause`: holds a run once its current attempts have ended."""

import asyncio
import signal

import psutil

from ralphterm.errors import Held
from ralphterm.records.state import RunMark


class Pause:
    def __init__(self) -> None:
        self.asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self.asked.set)

    def check(self) -> None:
        if self.asked.is_set():
            raise Held("The run was paused.")


def ask_to_pause(mark: RunMark) -> bool:
    """False if the run's process is gone. Its id may be another's by now."""
    try:
        process = psutil.Process(mark.pid)
        if abs(process.create_time() - mark.process_started) > 2:
            return False
        process.send_signal(signal.SIGUSR1)
    except psutil.Error:
        return False
    return True
