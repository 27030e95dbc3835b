"""Runs ralphterm, and signals it at its nth step. A step is starting a process or changing a file.

usage: doomed.py STEP DELAY HOW ARGUMENT...
"""

import os
import signal
import sys
import threading
from contextlib import suppress

import psutil

from ralphterm.cli.main import main

STEPS = {"subprocess.Popen", "os.rename", "os.remove", "os.symlink", "shutil.copyfile", "shutil.rmtree"}


def strike(how):
    if how == "term":
        os.kill(os.getpid(), signal.SIGTERM)
        return
    # As when a container is stopped: git and the agents die wherever they are.
    for child in psutil.Process().children(recursive=True) if how == "kill-all" else ():
        with suppress(psutil.Error):
            child.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def doom(step, delay, how):
    remaining, lock, own = [step], threading.Lock(), os.getpid()

    def count(event, _):
        if event in STEPS and os.getpid() == own:
            with lock:
                remaining[0] -= 1
                now = remaining[0] == 0
            if now and delay:
                timer = threading.Timer(delay, strike, [how])
                timer.daemon = True
                timer.start()
            elif now:
                strike(how)

    sys.addaudithook(count)


if __name__ == "__main__":
    doom(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
    del sys.argv[1:4]
    main()
