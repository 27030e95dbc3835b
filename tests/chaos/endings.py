"""Kills a goal, or what follows a plan's last task, again and again."""

import random
import sys
from collections import Counter

from tests.chaos.scenario import leftovers
from tests.chaos.trial import DOOMED
from tests.support.project import PLAN, plan_text

IMPLEMENTER = """
    case $RALPHTERM_TASK_ID in
    fixes) echo fixed > fixed.txt;;
    turn-*) git show HEAD:steps.txt > steps.txt; echo step >> steps.txt;;
    *) echo work > work.txt;;
    esac
    git add -A; git commit -qm by-agent; echo COMPLETED"""
REVIEWER = """
    case $RALPHTERM_TASK_ID in
    review | fixes) [ -e fixed.txt ] && echo REVIEW_PASS || echo REVIEW_FAIL;;
    criteria) touch $OUT/reported; echo CRITERION 1 MET: fixed.txt:1;;
    judge-*) echo GOAL_MET;;
    *) echo REVIEW_PASS;;
    esac"""


def trial_of_ending(project, seed, most_kills):
    """Returns how many runs were ended in each way."""
    draw, is_goal = random.Random(seed), seed % 2
    project.commit({PLAN: plan_text() + "## Acceptance Criteria\n- It is fixed\n", "steps.txt": ""})
    project.write({"README.md": "mine\n", "my-untracked": "private\r\n"})
    project.agents(IMPLEMENTER, REVIEWER)
    ended, output = Counter(), []
    for number in range(most_kills + 1):
        how = draw.choice(["kill", "kill", "kill-all", "term"])
        step = draw.randint(1, draw.choice([60, 150])) if number < most_kills else -1
        command = _goal_command(project) if is_goal else project.run_arguments("--final-review", "--archive")
        if not command:
            break
        result = project.cli(*command, program=[sys.executable, DOOMED, step, 0, how], expect=None)
        output.append(f"{step} {how}\n{result.output}")
        if result.returncode == 0:
            break
        assert result.returncode in (-9, -15, 143) or how == "kill-all", "\n".join(output)
        ended[how] += 1
    try:
        (_check_goal if is_goal else _check_plan)(project)
        assert project.status() == " M README.md\n?? my-untracked" and leftovers(project) == []
        assert (project.read("README.md"), project.read("my-untracked")) == ("mine\n", "private\r\n")
    except AssertionError as error:
        error.add_note(f"seed {seed}\n" + "\n".join(output))
        raise
    return ended


def _goal_command(project):
    status = project.cli("goal", "status").stdout
    if "no goal" in status:
        return ["goal", "start", "Steps", "--check", "test $(wc -l < steps.txt) = 2", *project.agent_flags]
    return None if "achieved" in status else ["goal", "resume"]


def _check_goal(project):
    assert [subject[:11] for subject in project.task_commits()] == ["task: Steps"] * 2
    assert project.read("steps.txt") == "step\nstep\n"


def _check_plan(project):
    titles = "Thing 1", "Fix what the branch's review found", "Archive plan.md"
    assert project.task_commits() == [f"task: {title}" for title in titles]
    assert "[x]" in project.read("docs/plans/completed/plan.md") and (project.outside / "reported").exists()
