"""Signals to a run: `ralphterm pause`, which holds it after its current attempts, and word of an answer."""

import asyncio
import signal

import psutil

from ralphterm.errors import Held
from ralphterm.records.state import PauseAsked, RunMark
from ralphterm.records.store import Store

# A process that does not listen for it ignores it, so it is safe to send at any moment.
ANSWER_SIGNAL = signal.SIGURG


class Pause:
    def __init__(self) -> None:
        self.asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self.asked.set)

    def check(self) -> None:
        if self.asked.is_set():
            raise Held("The run was paused.")


def ask_to_pause(store: Store, mark: RunMark) -> bool:
    if is_there := send_signal(mark, signal.SIGUSR1):
        store.write(PauseAsked(token=mark.token))
    return is_there


def send_signal(mark: RunMark, number: signal.Signals) -> bool:
    """False if the run's process is gone. Its id may be another's by now."""
    try:
        process = psutil.Process(mark.pid)
        if abs(process.create_time() - mark.process_started) > 2:
            return False
        process.send_signal(number)
    except psutil.Error:
        return False
    return True
