"""Runs ralphterm, and signals it at its nth step. A step is starting a process or changing a file.

usage: doomed.py FATE ARGUMENT...

FATE is the JSON of a `Fate` in runs.py, with the descriptor of a socket. Over that, this says where it
struck, and now and then gives the user a turn, so that they act between two steps however fast those are.
"""

import json
import os
import random
import signal
import sys
import threading
import traceback
from contextlib import suppress

import psutil

from ralphterm.cli.main import main
from ralphterm.run import landing, landing_steps
from ralphterm.workspace import delivery, stopped_work
from ralphterm.workspace.copies.copying import Copier
from ralphterm.workspace.copies.registry import CopyEntry
from ralphterm.workspace.copies.working_copy import WorkingCopy

START = "subprocess.Popen"
STEPS = {START, "os.rename", "os.remove", "os.symlink", "shutil.copyfile", "shutil.rmtree"}
FUNCTIONS = {
    "making": [CopyEntry.claim, WorkingCopy.fill, Copier.copy],
    "delivery": [delivery.plan_delivery, landing._commit_and_tick, landing_steps.finish_landing],
    "leaving": [stopped_work.leave_in_checkout, stopped_work.take_out, stopped_work.finish_switch],
    "removing": [CopyEntry.remove],
}
PHASES = {function.__code__: phase for phase, functions in FUNCTIONS.items() for function in functions}
WRITING = {"delivery", "leaving"}


def phase_of(frame):
    phases = [PHASES[each.f_code] for each, _ in traceback.walk_stack(frame) if each.f_code in PHASES]
    return phases[-1] if phases else "other"


class Doom:
    def __init__(self, step, phase, delay, how, seed, channel):
        self.remaining, self.phase, self.delay, self.how, self.channel = step, phase, delay, how, channel
        self.random, self.own = random.Random(seed), os.getpid()
        self.counting, self.turn = threading.RLock(), threading.RLock()

    def hear(self, event, _):
        if event not in STEPS or os.getpid() != self.own:
            return
        phase = phase_of(sys._getframe())
        if event == START:
            self.offer_turn(phase)
        with self.counting:
            is_counted = self.phase in (None, phase)
            self.remaining -= is_counted
            now = is_counted and self.remaining == 0
        if now and self.delay:
            timer = threading.Timer(self.delay, self.strike, [phase])
            timer.daemon = True
            timer.start()
        elif now:
            self.strike(phase)

    def offer_turn(self, phase):
        with self.turn:
            if self.random.random() > (0.2 if phase in WRITING else 0.04):
                return
            # No program can notice a save between its last look at a file and the rename over it.
            others = [frame for id, frame in sys._current_frames().items() if id != threading.get_ident()]
            if WRITING.isdisjoint(map(phase_of, others)):
                os.write(self.channel, f"turn {phase}\n".encode())
                os.read(self.channel, 1)

    def strike(self, phase):
        os.write(self.channel, f"struck {phase}\n".encode())
        if self.how == "term":
            os.kill(os.getpid(), signal.SIGTERM)
            return
        # As when a container is stopped: git and the agents die wherever they are.
        for child in psutil.Process().children(recursive=True) if self.how == "kill-all" else ():
            with suppress(psutil.Error):
                child.kill()
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    sys.addaudithook(Doom(**json.loads(sys.argv.pop(1))).hear)
    main()
