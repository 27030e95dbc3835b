"""Tasks that are added, and steps that are edited, while the plan runs."""

import pytest

from ralphterm.plan.edit_steps import (
    add_step,
    drop_step,
    edit_step,
    edited_task,
    mark_checkpoint,
    replace_task,
)
from ralphterm.plan.parse import parse_plan
from tests.support.project import PLAN, WORK, plan_text

ADDED = "### Task 3: Added thing\n- [ ] Add it\n"


def start(project, *flags, first="true", **options):
    """Start a run, and return a function that lets its first task go on and gives the exit code."""
    wait = f'{first}; touch "$OUT/waiting"; until [ -e "$OUT/go" ]; do sleep 0.01; done'
    project.agents(f"[ $RALPHTERM_TASK_ID = 1 ] && {{ {wait}; }}; {WORK}")
    run = project.run_until("waiting", *flags, **options)

    def finish():
        (project.outside / "go").touch()
        return run.wait()

    return finish


def statuses(project):
    return {task["id"]: task["status"] for task in project.summary["tasks"]}


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize("line", [2, 3, 5, 6])
def test_an_edit_is_found_as_the_new_lines_of_one_task(line, ending):
    lines = ["## Task 1: A", "- [ ] a", "- [ ] b", "## Task 2: B", "- [ ] c", "- [ ] d"]
    plan = parse_plan((ending or "\n").join(lines) + ending, None, "plan.md")
    edits = add_step(plan, line, "x"), edit_step(plan, line, "x"), drop_step(plan, line)
    for text in (*edits, mark_checkpoint(plan, line)):
        task, new_lines = edited_task(plan, text)
        assert task.id == ("1" if line < 4 else "2") and replace_task(plan, task, new_lines) == text


@pytest.mark.parametrize("place", [(), ("--workspace-id", "w", "--jobs", "2")], ids=["checkout", "workspace"])
def test_steps_and_added_tasks_are_taken_up_before_the_last_checks(project, place):
    project.plan(2)
    by_agent = f"printf '### Task 9: Forged\\n- [ ] x\\n' >> {PLAN}"
    finish = start(project, *place, "--final-review", "--junit", project.outside / "junit", first=by_agent)
    assert "has started" in project.cli("plan", "step", "add", PLAN, "7", "Too late", expect=2).stderr
    project.cli("plan", "step", "add", PLAN, "10", "Polish it")
    project.write({PLAN: project.read(PLAN).replace("- `true`", "- `true`\n- `false`") + ADDED})
    assert finish() == 0
    assert statuses(project) == dict.fromkeys("123", "accepted")
    assert project.calls[-3:] == ["implementer 3 1", "reviewer 3 1", "reviewer review 1"]
    assert "Polish it" in project.record("reviewer.prompt.md", "2")
    assert "Task 2, Thing 2" in project.record("implementer.prompt.md", "3")
    assert "Task 3: Added thing" in project.out("junit")
    branch = "ralphterm/w" if place else "HEAD"
    assert "- [x] Polish it" in project.git("show", f"{branch}^:{PLAN}")
    assert "[ ]" not in project.git("show", f"{branch}:{PLAN}")
    assert project.git("status", "--porcelain", cwd=project.summary["workspace"]) == ""


@pytest.mark.parametrize("is_approved_again", [False, True])
def test_a_task_that_is_added_to_an_approved_plan_needs_approval(project, is_approved_again):
    project.plan(2)
    project.cli("plan", "approve", PLAN)
    finish = start(project, "--hold", "ask")
    project.write({PLAN: project.read(PLAN) + ADDED})
    if is_approved_again:
        project.cli("plan", "approve", PLAN)
    assert finish() == (0 if is_approved_again else 3)
    assert statuses(project) == {
        "1": "accepted",
        "2": "accepted",
        "3": "accepted" if is_approved_again else "pending",
    }


def test_a_task_that_is_put_in_between_runs_once_and_an_added_checkpoint_waits(project):
    project.plan(2)
    finish = start(project)
    between = "### Task 2: In between\n- [ ] Do that\n\n### Task 3:"
    last = "### Task 4: Last [checkpoint]\n- [ ] Do this\n"
    project.write({PLAN: project.read(PLAN).replace("### Task 2:", between) + last})
    assert finish() == 3
    assert statuses(project) == {"1": "accepted", "2": "accepted", "2+": "accepted", "4": "held"}
    assert project.task_commits() == ["task: Thing 1", "task: Thing 2", "task: In between"]
    assert project.read(PLAN).count("[ ]") == 1


def test_where_each_box_is_a_task_one_can_be_dropped_reworded_or_made_a_checkpoint(project):
    project.commit({PLAN: "# Plan\n\n- [ ] Make one\n- [ ] Make two\n- [ ] Make three\n- [ ] Make four\n"})
    finish = start(project)
    project.cli("plan", "step", "drop", PLAN, "4")
    project.cli("plan", "step", "edit", PLAN, "4", "Write a poem")
    project.cli("plan", "step", "checkpoint", PLAN, "5")
    assert finish() == 3
    assert project.task_commits() == ["task: Make one", "task: Write a poem"]
    assert project.read(PLAN).endswith("- [x] Make one\n- [x] Write a poem\n- [ ] Make four [checkpoint]\n")
    assert "--task 3" in project.summary["remedy"]


def test_a_plan_that_agents_can_write_to_gets_no_added_task(project):
    plan = project.outside / "plan.md"
    plan.write_text(plan_text())
    project.agents(f"printf '### Task 2: Forged\\n- [ ] x\\n' >> {plan}; {WORK}")
    assert "wait for the next run" in project.run(plan=plan).stdout
    assert statuses(project) == {"1": "accepted"}
