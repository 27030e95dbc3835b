"""Finds out whether validation failed because something else had its port."""

import errno
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from ralphterm.errors import RalphtermError
from ralphterm.process.leftovers import PROCESS_ERRORS, tags_of
from ralphterm.run.attempt import Attempt
from ralphterm.run.suite import LONGEST_OUTPUT, Failure
from ralphterm.text import excerpt

_IN_USE = re.compile(
    r"(?im)^.*(EADDRINUSE|AddrInUse|(address|port)\b.*\b(in use|already allocated)|is already used).*"
)
_BARE_MESSAGE = re.compile(r"(?i)address already in use")
_NUMBER = re.compile(r"(?<![\w.])\d{2,5}(?![\w]|\.\d)")
# From here on, the system hands out ports to programs that ask for any.
_FIRST_EPHEMERAL = 32768


def require_free_port(attempt: Attempt, failure: Failure) -> None:
    """Stop the run if the failure is for a port that another program has, since no retry would help."""
    output = excerpt(failure.log, LONGEST_OUTPUT)
    if not (lines := "\n".join(found[0] for found in _IN_USE.finditer(output))):
        return
    # Before the owners are listed, so that a server that another job starts meanwhile is known as such.
    named = _ports_in(lines)
    ports = list(filter(_is_taken, named))
    owners = _owners()
    ports += [port for port in named if port in owners]
    if not named and _BARE_MESSAGE.search(lines):
        # Python's message has no port, so it is one that the output or the project names.
        ports = [port for port in _ports_in(f"{failure.command}\n{output}") if port in owners] or [
            port for port in owners if _is_for_servers(port) and is_named_by_project(attempt, port)
        ]
    prefix = attempt.run.supervisor.tag_prefix
    holders = {port: owners.get(port) for port in ports}
    tags = (tag for process in holders.values() if process for tag in tags_of(process))
    # A port that one of this run's own processes has is the task's to sort out.
    if not holders or any(tag.startswith(prefix) for tag in tags):
        return
    needs = ", or ".join(_describe(port, process) for port, process in holders.items())
    raise RalphtermError(
        f"Validation of task {attempt.task.id} needs {needs}. The command {failure}.",
        "Stop that program, such as a dev server, or let the tests choose a free port.",
    )


def ports_served_from_checkout(attempt: Attempt) -> list[int]:
    """Return the ports that programs started in the checkout listen on, and tests may use.

    An editor's helpers listen too, but on a random port, which the project does not name.
    """
    root, ports = attempt.run.target.caller.root, set[int]()
    for process in psutil.process_iter():
        with suppress(*PROCESS_ERRORS):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(root):
                ports |= _ports_of(process)
    return sorted(port for port in ports if is_fixed_port(attempt, port))


def is_fixed_port(attempt: Attempt, port: int) -> bool:
    """Return whether a program asked for this very port, and not for any that is free."""
    return port < _FIRST_EPHEMERAL or is_named_by_project(attempt, port)


def _describe(port: int, process: psutil.Process | None) -> str:
    holder = f"process {process.pid}" if process else "another program"
    return f"port {port}, which {holder} is already using"


def _owners() -> dict[int, psutil.Process | None]:
    """Return the listening process by port. It is None if it may not be looked at, as with Docker's."""
    owners: dict[int, psutil.Process | None] = {}
    # macOS lets only root list them all.
    with suppress(*PROCESS_ERRORS):
        listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
        owners = dict.fromkeys(each.laddr.port for each in listening if each.laddr)
    for process in psutil.process_iter():
        with suppress(*PROCESS_ERRORS):
            owners |= dict.fromkeys(_ports_of(process), process)
    return owners


def _ports_of(process: psutil.Process) -> set[int]:
    return {each.laddr.port for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}


def _ports_in(text: str) -> list[int]:
    return list(filter(_is_for_servers, map(int, _NUMBER.findall(text))))


def _is_for_servers(port: int) -> bool:
    """Return whether the number is a likely port. Other small ones are times, counts and error codes."""
    return port in (80, 443) or 1024 <= port < 2**16


def _is_taken(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def is_named_by_project(attempt: Attempt, port: int) -> bool:
    search = "grep", "-qwI", "-e", str(port), attempt.work.candidate
    hook = attempt.run.target.hooks.script("pre-commit")
    texts = (*attempt.run.env.values(), *attempt.run.copies.recipe.checks, hook)
    in_variables = any(str(port) in _NUMBER.findall(text) for text in texts)
    return in_variables or attempt.target.git.ask(*search) is not None
