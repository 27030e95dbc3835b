"""A rewind beside a run, after a killed one, and killed itself."""

import sys

import pytest

from tests.rewind.looking import point, points, refused, rewind, state
from tests.support.project import PLAN, WORK, is_running, plan_text

DIES_AT = """
import os, sys
from ralphterm.cli.main import main
from ralphterm.engine.recovery import rewinding
setattr(rewinding, sys.argv.pop(1), lambda *_: os.kill(os.getpid(), 9))
main()
"""


def test_it_refuses_during_a_run_and_works_after_a_kill(project):
    project.pipe("never")
    wait = 'echo $$ > "$OUT/p"; mv "$OUT/p" "$OUT/pid"; cat "$OUT/never"'
    project.agents(f"echo half > work.txt; echo done > {PLAN}; {wait}")
    start = state(project)
    run = project.run_until("pid")
    (listed,) = points(project)
    assert "work.txt" in listed["files_changed"]
    assert "is using" in refused(project, listed["id"], "--force")
    run.kill()
    run.wait()
    assert "cannot be told" in project.cli("rewind", listed["id"]).output
    assert state(project) == start and project.saved("half") and not is_running(project.out("pid"))


@pytest.mark.parametrize("step", ["move_head", "retick"])
def test_the_next_command_finishes_a_killed_rewind(project, step):
    project.plan(2)
    project.agents(WORK, None)
    project.run()
    target = point(project, "of task 1")
    project.cli(step, "rewind", target, program=(sys.executable, "-c", DIES_AT), expect=-9)
    project.write({"README.md": "edited after the kill\n"})
    if step == "move_head":
        assert rewind(project, target)["undo_id"] is None
        assert project.read(PLAN) == plan_text(2) and project.task_commits() == []
    else:
        assert "is now finished" in project.run().output
        assert len(project.calls) == 4 and project.task_commits() == ["task: Thing 1", "task: Thing 2"]
    assert project.status() == " M README.md"
