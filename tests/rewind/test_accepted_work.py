"""Work that was accepted under --no-commit goes and comes with its ticks."""

import pytest

from tests.rewind.looking import point, rewind, state
from tests.support.project import PLAN, WORK, plan_text


@pytest.mark.slow
@pytest.mark.parametrize("second", [WORK, "echo COMPLETED"], ids=["with work", "empty"])
def test_past_a_commit_that_carried_it(project, second):
    project.plan(2)
    start = state(project)
    project.agents(WORK, None)
    project.run("--task", "1", "--no-commit")
    accepted = state(project)
    project.agents(second)
    project.run()
    assert "task-1.txt" in project.committed()
    finished = state(project)

    outcome = rewind(project, point(project, "of task 2"))
    assert state(project) == accepted and outcome["tasks_opened"] == ["2"]
    rewind(project, outcome["undo_id"])
    assert state(project) == finished
    rewind(project, point(project, "of task 1"))
    assert state(project) == start
    rewind(project, point(project, "of task 2"))
    assert state(project) == accepted
    project.run()
    assert "task-1.txt" in project.committed() and project.status() == ""


def test_a_file_that_a_later_task_deleted_comes_back(project):
    project.plan(2)
    project.agents(f"rm -f task-1.txt; {WORK}", None)
    project.run("--no-commit")
    rewind(project, point(project, "of task 2"))
    assert project.status().splitlines() == [f" M {PLAN}", "?? task-1.txt"]


def test_what_the_user_had_thrown_away_stays_away(project):
    project.plan(2)
    project.agents(WORK, None)
    project.run("--task", "1", "--no-commit")
    (project.root / "task-1.txt").unlink()
    then = state(project)
    project.run()
    rewind(project, point(project, "of task 2"))
    assert state(project) == then


def test_it_stays_at_a_point_that_is_a_bare_tree(project):
    project.commit({PLAN: plan_text(2), ".ralphterm.toml": 'protect = ["README.md"]\n'})
    project.agents(f"[ $RALPHTERM_TASK_ID = 2 ] && echo new > README.md; {WORK}", None)
    project.run("--no-commit")
    rewind(project, point(project, "As the implementer"))
    assert project.status().splitlines() == [" M README.md", f" M {PLAN}", "?? task-1.txt", "?? task-2.txt"]
    assert project.read(PLAN) == plan_text(2).replace("[ ]", "[x]", 1)
