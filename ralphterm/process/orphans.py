"""On Linux, makes ralphterm the parent of orphans, to find one that drops its tag and session."""

import ctypes
import os
import sys
from collections.abc import Container
from contextlib import suppress
from functools import cache

_SET_CHILD_SUBREAPER = 36
# Orphans are handed to the main thread. This keeps the wait away from the git commands of other threads.
_THIS_THREAD_ONLY = 0x20000000


@cache
def adopt_orphans() -> bool:
    """Says whether that works here."""
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def own_children() -> frozenset[int] | None:
    """The main thread's children, orphans included, where the system lists them."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0) as listed:
            return frozenset(map(int, listed.read().split())) if adopt_orphans() else None
    except OSError:
        return None


def may_have_children_beside(known: frozenset[int]) -> bool:
    children = own_children()
    return children is None or not children <= known


def reap_orphans(not_orphans: Container[int]) -> None:
    """Do init's job: a test that waits for its daemon to go would wait for ever on a zombie."""
    if sys.platform == "linux":
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT | _THIS_THREAD_ONLY
        with suppress(OSError):
            while (child := os.waitid(os.P_ALL, 0, peek)) and child.si_pid not in not_orphans:
                os.waitpid(child.si_pid, 0)
