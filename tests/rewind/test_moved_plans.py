"""Rewinding to a point that was saved before `plan move`."""

import json

import pytest

from tests.rewind.looking import point, rewind, state
from tests.support.project import PLAN, WORK, plan_text

MOVED = "docs/plans/moved.md"
STOPS_AT_TASK_2 = f"""
    if [ "$RALPHTERM_TASK_ID" = 2 ]; then echo half > half.txt; echo BLOCKED: stuck; else {WORK}; fi
"""


def stop_and_move(project, kind, *flags):
    """Finish task 1, leave half of task 2 in the checkout, and move the plan."""
    project.plan(2)
    if kind == "ignored":
        project.git("rm", "-q", "--cached", PLAN)
        project.git("commit", "-qm", "setup")
        project.commit({".gitignore": "docs/\n"})
    project.agents(STOPS_AT_TASK_2, None)
    project.run(*flags, expect=1)
    project.cli("plan", "move", PLAN, MOVED)
    if kind == "committed":
        project.git("commit", "-qm", "setup")
    project.agents(WORK, None)


def finish(project):
    project.run(plan=MOVED)
    assert project.task_commits() == ["task: Thing 1", "task: Thing 2"]
    assert project.read(MOVED) == plan_text(2).replace("[ ]", "[x]")
    assert project.status() == "" and not (project.root / PLAN).exists()
    assert project.stored("task") == []


@pytest.mark.parametrize("kind", ["staged", "committed", "ignored"])
def test_unfinished_work_is_rewound_and_comes_back_on_undo(project, kind):
    stop_and_move(project, kind)
    before = state(project)
    result = rewind(project, point(project, "of task 2"))
    assert result["files_changed"] == ["half.txt"] and not (project.root / "half.txt").exists()
    assert result["prompt_file"] and result["send_again"] is None
    assert json.loads(project.cli("status", "--json").stdout)["gone_plans"] == []

    rewind(project, result["undo_id"])
    assert state(project) == before
    if kind == "staged":
        project.git("commit", "-qm", "setup")
    finish(project)
    assert "half.txt" in project.committed()


@pytest.mark.parametrize("kind", ["staged", "ignored"])
def test_a_finished_task_is_opened_in_the_moved_plan(project, kind):
    stop_and_move(project, kind)
    before, first = state(project), point(project, "of task 1")
    rewind(project, rewind(project, first)["undo_id"])
    assert state(project) == before

    assert rewind(project, first)["tasks_opened"] == ["1"]
    assert project.read(MOVED) == plan_text(2) and project.task_commits() == []
    if kind == "staged":
        assert project.status() == f"R  {PLAN} -> {MOVED}"
        project.git("commit", "-qm", "setup")
    finish(project)
    assert not (project.root / "half.txt").exists()


@pytest.mark.parametrize("kind", ["staged", "committed"])
def test_a_task_accepted_without_a_commit_is_opened_in_the_moved_plan(project, kind):
    stop_and_move(project, kind, "--no-commit")
    assert rewind(project, point(project, "of task 1"))["tasks_opened"] == ["1"]
    assert project.read(MOVED) == plan_text(2)
    assert not any((project.root / name).exists() for name in (PLAN, "task-1.txt", "half.txt"))


def test_a_rewind_of_the_commit_that_moved_the_plan_keeps_the_move(project):
    project.plan(2)
    project.agents(WORK, None)
    project.cli("plan", "move", PLAN, MOVED)
    finish(project)
    rewind(project, point(project, "of task 1"))
    assert project.read(MOVED) == plan_text(2) and not (project.root / PLAN).exists()
    finish(project)


def test_a_new_plan_at_the_old_path_is_left_alone(project):
    stop_and_move(project, "ignored")
    other = plan_text(2).replace("[ ]", "[x]", 1)
    project.write({PLAN: other})
    rewind(project, point(project, "of task 1"))
    assert (project.read(PLAN), project.read(MOVED)) == (other, plan_text(2))
    project.run(plan=MOVED)
    assert project.status() == "" and not (project.root / "half.txt").exists()


def test_a_rewind_is_undone_after_the_move(project):
    project.plan(2)
    project.agents(STOPS_AT_TASK_2, None)
    project.run(expect=1)
    undo = rewind(project, point(project, "of task 1"))["undo_id"]
    project.cli("plan", "move", PLAN, MOVED)
    assert rewind(project, undo)["tasks_ticked"] == ["1"]
    assert project.status() == f"R  {PLAN} -> {MOVED}\n?? half.txt"
    project.git("commit", "-qm", "setup")
    project.agents(WORK, None)
    finish(project)
    assert "half.txt" in project.committed()


def test_a_plan_that_git_no_longer_sees_as_renamed_does_not_come_back(project):
    stop_and_move(project, "staged")
    notes = "".join(f"Note {number}\n" for number in range(200))
    project.write({MOVED: notes + project.read(MOVED)})
    project.git("add", MOVED)
    rewind(project, point(project, "of task 1"))
    assert project.read(MOVED) == notes + plan_text(2) and not (project.root / PLAN).exists()
    assert PLAN not in project.git("ls-files")
    assert "[x]" not in project.git("show", f":{MOVED}")


def test_a_plan_that_was_moved_out_of_the_repository(project):
    stop_and_move(project, "ignored")
    outside = project.outside / "plan.md"
    project.cli("plan", "move", MOVED, outside)
    rewind(project, point(project, "of task 1"))
    assert outside.read_text() == plan_text(2) and project.status() == ""
