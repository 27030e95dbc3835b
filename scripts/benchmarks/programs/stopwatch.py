"""stopwatch.py PATIENCE_S LOG COMMAND... prints the command's exit code, seconds and peak bytes.

A child's peak memory starts at its parent's size, so this parent imports next to nothing.
"""

import contextlib
import os
import signal
import sys
import time

GRACE_S = 10


def stop(*_):
    """Asks first, because a plan runner stops its agents on SIGTERM."""
    signal.signal(signal.SIGALRM, lambda *_: send(signal.SIGKILL))
    signal.alarm(GRACE_S)
    send(signal.SIGTERM)


def send(number):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, number)


patience, log, *command = sys.argv[1:]
streams = [
    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
    (os.POSIX_SPAWN_DUP2, 1, 2),
]
started = time.perf_counter()
# Python ignores SIGPIPE, and a child would inherit that.
child = os.posix_spawn(
    command[0], command, os.environ, file_actions=streams, setpgroup=0, setsigdef=[signal.SIGPIPE]
)
for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, stop)
signal.alarm(int(patience))
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
signal.alarm(0)
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
