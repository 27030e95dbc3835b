"""The way that macOS takes: no /proc, no adopted orphans, and some environments that cannot be read."""

import os
import signal
import sys

import pytest

from tests.promises.test_faults import CHILDREN, HANG, survivors
from tests.support.project import PLAN, WORK, wait_for

AS_ON_MACOS = """
import os, sys, types, psutil
from ralphterm.process import leftovers, terminal
leftovers.sys = terminal.sys = types.SimpleNamespace(platform="darwin")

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


@pytest.mark.slow
def test_a_signal_ends_children_whose_environment_cannot_be_read(project):
    project.agents(HANG)
    process = project.run_until("hanging", program=PROGRAM, env={"UNREADABLE": "sleep"})
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 143
    assert survivors(project) == []


@pytest.mark.slow
def test_after_a_kill_the_next_run_ends_the_leftovers(project):
    project.agents(HANG)
    process = project.run_until("hanging", program=PROGRAM)
    process.kill()
    process.wait()
    wait_for(lambda: survivors(project))

    project.agents()
    project.run(program=PROGRAM)
    assert survivors(project) == []


@pytest.mark.slow
def test_the_repository_and_the_temporary_folder_behind_a_link_with_few_open_files(project):
    # On macOS /tmp and /var are links, and a shell starts with a limit of 256 files.
    link = project.outside / "link"
    link.symlink_to(project.root.parent)
    project.commit({PLAN: "".join(f"### Task {n}: T\nDepends on: none\n- [ ] a\n" for n in range(1, 9))})
    project.agents()
    project.run(
        *("--jobs", "8"),
        plan=link / "repo" / PLAN,
        cwd=link / "repo",
        env={"TMPDIR": str(link), "PWD": str(link / "repo")},
        through=["sh", "-c", 'ulimit -n 256; exec "$@"', "sh"],
        program=PROGRAM,
    )
    assert (len(project.task_commits()), project.status()) == (8, "")
    assert project.summary["plan"] == PLAN
