"""What a judge or a final review said of some code does not hold once that code is rewound."""

import pytest

from tests.rewind.looking import goal, point, rewind
from tests.support.project import PASS, PLAN, WORK, plan_text


@pytest.mark.slow
def test_a_goal_is_met_only_while_its_work_is_there(project):
    project.agents(WORK, f"[ $RALPHTERM_ROLE = judge ] && echo GOAL_MET || {PASS}")
    project.cli("goal", "start", "It is done", *project.agent_flags)
    met, first = goal(project), point(project, "turn-1")
    outcome = rewind(project, first)
    assert goal(project)["state"] == outcome["goal"] == "paused" and "goal resume" in outcome["send_again"]
    rewind(project, outcome["undo_id"])
    assert goal(project) == met
    rewind(project, first)
    project.cli("goal", "resume")
    assert len(project.task_commits()) == 1

    project.agents(WORK, f"[ $RALPHTERM_ROLE = judge ] && echo GOAL_NOT_MET: more || {PASS}")
    project.cli("goal", "start", "Another", *project.agent_flags, "--max-turns", "1", expect=3)
    assert rewind(project, first)["send_again"] is None and goal(project)["condition"] == "Another"
    project.cli("goal", "clear")
    assert goal(project)["state"] is None


@pytest.mark.slow
def test_a_report_and_a_final_review_are_owed_again(project):
    project.commit({PLAN: plan_text() + "## Acceptance Criteria\n- It is fixed\n"})
    project.agents(
        WORK,
        """case $RALPHTERM_ROLE-$RALPHTERM_TASK_ID-$(ls task-fixes.txt 2>/dev/null) in
        judge*txt) echo "CRITERION 1 MET: task-fixes.txt:1";;
        judge*) echo "CRITERION 1 UNMET: no fix";;
        reviewer-1-*|*txt) echo REVIEW_PASS;;
        *) echo REVIEW_FAIL;;
        esac""",
    )
    project.run("--final-review")
    undo = rewind(project, point(project, "of task fixes"))["undo_id"]
    assert project.task_commits() == ["task: Thing 1"]
    project.run(expect=4)
    rewind(project, undo)
    assert "final review has not passed" in project.run("--archive", expect=1).stderr
    project.run("--archive", "--final-review")
