"""Signals from another terminal to a run: a request to pause, and notice of an answer."""

import signal

import psutil

from ralphterm.state.documents import RunMark
from ralphterm.state.holds import PauseRequest
from ralphterm.state.store import Store

PAUSE_SIGNAL = signal.SIGUSR1
# A process that does not listen for it ignores it, so it is safe to send at any moment.
ANSWER_SIGNAL = signal.SIGURG


def ask_to_pause(store: Store, mark: RunMark) -> bool:
    """Ask the run to pause. Return False if its process is gone."""
    if is_there := send_signal(mark, PAUSE_SIGNAL):
        store.write(PauseRequest(token=mark.token))
    return is_there


def send_signal(mark: RunMark, number: int) -> bool:
    """Signal the run's process. Return False if it is gone, even if another process has its id now."""
    try:
        process = psutil.Process(mark.pid)
        if abs(process.create_time() - mark.process_started) > 2 or process.status() == psutil.STATUS_ZOMBIE:
            return False
        process.send_signal(number)
    except psutil.Error:
        return False
    return True
