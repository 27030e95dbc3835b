"""Finds and ends what a call started, and nothing else."""

import itertools
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import psutil

from ralphterm.process.tags import TAG_PREFIX, git_tag, run_prefix

# Seconds between SIGTERM and SIGKILL, for a call that is cut short and for what a call leaves behind.
GRACE, LEFTOVER_GRACE = 1.5, 0.1
_GIVE_UP_AFTER = 5.0
# On macOS, psutil 7.2.2 can raise SystemError for a process whose arguments it may not read.
GONE = (psutil.Error, OSError, SystemError)


def tags_of(process: psutil.Process) -> list[str]:
    try:
        return [name for name in process.environ() if name.startswith(TAG_PREFIX)]
    except GONE:
        return []


def family(is_member: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """The live members, with their descendants and the rest of their sessions."""
    members: list[psutil.Process] = []
    relatives: dict[tuple[str, int], list[psutil.Process]] = {}
    sessions: dict[int, int] = {}
    own_session = os.getsid(0)
    for pid in psutil.pids():
        with suppress(*GONE):
            process = psutil.Process(pid)
            sessions[pid] = os.getsid(pid)
            if sessions[pid] == own_session or process.status() == psutil.STATUS_ZOMBIE:
                continue
            relatives.setdefault(("parent", process.ppid()), []).append(process)
            relatives.setdefault(("session", sessions[pid]), []).append(process)
            if is_member(process):
                members.append(process)
    for member in members:
        members += relatives.pop(("parent", member.pid), [])
        members += relatives.pop(("session", sessions[member.pid]), [])
    return list(dict.fromkeys(members))


def ending(find: Callable[[], list[psutil.Process]], grace: float, patience: float = 0) -> Iterator[float]:
    """Wait, ask, then force, until none is found: a dying process can still start another.

    It yields the pauses to make, since no portable call waits for a process that is not our child.
    """
    asked: set[int] = set()
    started, pause = time.monotonic() + patience, 0.001
    while (found := find()) and (waited := time.monotonic() - started) < grace + _GIVE_UP_AFTER:
        for process in found if waited >= 0 else ():
            with suppress(*GONE):
                if waited >= grace:
                    process.kill()
                elif process.pid not in asked:
                    asked.add(process.pid)
                    process.terminate()
                    process.send_signal(signal.SIGCONT)
        yield pause
        pause = min(pause * 2, 0.03)


def end_dead_run(run_token: str) -> int:
    """End what a killed run left running, and say how many processes that was."""
    prefix, of_git = run_prefix(run_token), git_tag(run_token)

    def of_calls() -> list[psutil.Process]:
        return family(
            lambda process: any(tag.startswith(prefix) and tag != of_git for tag in tags_of(process))
        )

    def git_commands() -> list[psutil.Process]:
        # They may be writing files. Daemons that git started, such as gpg-agent, are left be.
        return family(lambda process: of_git in tags_of(process) and "--git-dir" in process.cmdline())

    count = len(of_calls())
    for pause in itertools.chain(ending(of_calls, LEFTOVER_GRACE), ending(git_commands, GRACE, patience=5)):
        time.sleep(pause)
    return count
