"""Finds and ends what a call started, and nothing else."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from ralphterm.process.tags import TAG_PREFIX

_GIVE_UP_AFTER = 5.0
GONE = (psutil.Error, OSError)


def tags_of(process: psutil.Process) -> list[str]:
    try:
        return [name for name in process.environ() if name.startswith(TAG_PREFIX)]
    except GONE:
        return []


def family(pids: Iterable[int], is_member: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """The live members among these processes, with their descendants and the rest of their sessions."""
    members: list[psutil.Process] = []
    relatives: dict[tuple[str, int], list[psutil.Process]] = {}
    sessions: dict[int, int] = {}
    own_session = os.getsid(0)
    for pid in pids:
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


async def end_all(find: Callable[[], list[psutil.Process]], grace: float, patience: float = 0) -> set[int]:
    """Wait, ask, then force, until none is found: a dying process can still start another."""
    ended: set[int] = set()
    started = time.monotonic() + patience
    pause = 0.001
    while (found := find()) and (waited := time.monotonic() - started) < grace + _GIVE_UP_AFTER:
        for process in found if waited >= 0 else ():
            with suppress(*GONE):
                if waited >= grace:
                    process.kill()
                elif process.pid not in ended:
                    process.terminate()
                    process.send_signal(signal.SIGCONT)
            ended.add(process.pid)
        # No portable call waits for a process that is not our child.
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.03)
    return ended
