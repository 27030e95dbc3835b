"""The way that macOS takes: no /proc, no adopted orphans, and some environments that cannot be read."""

import os
import signal
import sys

import pytest

from tests.promises.test_faults import CHILDREN, HANG, survivors
from tests.support.project import PLAN, WORK, wait_for

AS_ON_MACOS = """
import os, sys, types, psutil
from ralphterm.process import orphans, terminal
orphans.sys = terminal.sys = types.SimpleNamespace(platform="darwin")

def environ(process, readable=psutil.Process.environ):
    if process.name() == os.environ.get("UNREADABLE"):
        raise SystemError("as psutil 7.2.2 does")
    return readable(process)

psutil.Process.environ = environ
from ralphterm.cli.main import main
main()
"""
PROGRAM = (sys.executable, "-c", AS_ON_MACOS)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_call_has_its_terminal_and_leaves_nothing_running(project, jobs):
    project.agents(f": </dev/tty || exit 1\n{CHILDREN}{WORK}")
    project.run("--jobs", jobs, program=PROGRAM)
    assert project.committed() == {"task-1.txt", PLAN}
    assert survivors(project) == []


def test_a_signal_ends_children_whose_environment_cannot_be_read(project):
    project.agents(HANG)
    process = project.run_until("hanging", program=PROGRAM, env={"UNREADABLE": "sleep"})
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 143
    assert survivors(project) == []


def test_after_a_kill_the_next_run_ends_the_leftovers(project):
    project.agents(HANG)
    process = project.run_until("hanging", program=PROGRAM)
    process.kill()
    process.wait()
    wait_for(lambda: survivors(project))

    project.agents()
    project.run(program=PROGRAM)
    assert survivors(project) == []
