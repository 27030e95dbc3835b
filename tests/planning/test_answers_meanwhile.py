"""Answers that come while a run goes on, and what `status` makes of an answer."""

import json
import shlex
import sys

import pytest

from tests.support.project import PLAN, RALPHTERM, WORK, wait_for

UNTIL_GO = 'until [ -e "$OUT/go" ]; do sleep 0.01; done'
SLOW_FIRST = f"if [ $RALPHTERM_TASK_ID = 1 ]; then {UNTIL_GO}; fi; {WORK}"
NOTIFY = """[notify]\ncommand = 'echo "$RALPHTERM_RESULT $RALPHTERM_MESSAGE" >> "$OUT/told"'\n"""
JOBS = "--jobs", "2", "--hold", "off"


def commit_plan(project, second="B", third="Depends on: 2"):
    tasks = f"## Task 1: A\n- [ ] a\n## Task 2: {second}\nDepends on: none\n- [ ] b\n"
    if third:
        tasks += f"## Task 3: C\n{third}\n- [ ] c\n"
    project.commit({PLAN: tasks, ".ralphterm.toml": NOTIFY})


def told(project, times):
    path = project.outside / "told"
    return wait_for(lambda: path.exists() and path.read_text().count("\n") >= times and project.out("told"))


def answer(project, verb, task, *more):
    project.cli("plan", verb, PLAN, "--task", task, *more)


def status(project):
    return json.loads(project.cli("status", "--json").stdout)


def test_a_checkpoint_is_announced_at_once_and_goes_ahead_in_the_same_run(project):
    commit_plan(project, "B [checkpoint]")
    project.agents(SLOW_FIRST)
    run = project.start(*project.run_arguments(*JOBS))
    assert told(project, 1).startswith("held Task 2 is a checkpoint")
    assert "still running" in project.cli("plan", "approve", PLAN, "--task", "2", "--run", expect=2).stderr
    wait_for(lambda: "task: C" in project.task_commits())
    (project.outside / "go").touch()
    assert (run.wait(), len(project.task_commits()), status(project)["holds"]) == (0, 3, [])
    assert len(project.out("told").splitlines()) == 2


def test_a_diff_is_sent_back_and_signed_off_in_the_same_run_and_a_pause_shows(project):
    commit_plan(project, third="")
    project.agents(SLOW_FIRST)
    run = project.start(*project.run_arguments(*JOBS, "--edits", "review"))
    assert f"Read {project.root}/.ralphterm/runs/" in told(project, 1)
    answer(project, "reject", "2", "--reason", "Once more.")
    told(project, 2)
    assert "Once more." in project.record("implementer.prompt.md", task="2", attempt=2)
    answer(project, "approve", "2")
    wait_for(lambda: project.task_commits() == ["task: B"])
    assert [call for call in project.calls if " 2 " in call] == [
        f"{role} 2 {attempt}" for attempt in "12" for role in ("implementer", "reviewer")
    ]

    project.cli("pause")
    assert "asked to pause" in project.cli("status").stdout
    (project.outside / "go").touch()
    assert run.wait() == 3
    assert "Task 2" not in project.summary["reason"]


def test_a_task_that_stood_on_a_diff_which_came_to_wait_is_not_forgotten(project):
    commit_plan(project)
    reviewing = 'until [ -e "$OUT/review" ]; do sleep 0.01; done; echo REVIEW_PASS'
    slow_third = 'while [ $RALPHTERM_TASK_ID = 3 -a ! -e "$OUT/told" ]; do sleep 0.01; done'
    project.agents(f"{slow_third}; {SLOW_FIRST}", reviewing)
    run = project.start(*project.run_arguments("--jobs", "4", "--hold", "off"))
    wait_for(lambda: "implementer 3 1" in project.calls)
    project.cli("plan", "approve", PLAN, "--edits", "review")
    (project.outside / "review").touch()
    told(project, 1)
    wait_for(lambda: "task 3 is kept" in (project.records / "progress.log").read_text())
    project.cli("plan", "approve", PLAN, "--task", "2", "--edits", "auto")
    (project.outside / "go").touch()
    assert (run.wait(), sorted(project.task_commits())) == (0, ["task: A", "task: B", "task: C"])


def test_each_thing_that_waits_has_its_line_and_status_drops_it_once_answered(project):
    commit_plan(project, third="")
    lines = project.run(*JOBS, "--edits", "review", "--workspace-id", "w", expect=3).stderr.splitlines()
    assert (
        sum("waits for sign-off" in line for line in lines)
        == sum("plan approve" in line for line in lines)
        == 2
    )
    assert "plan approve" in project.cli("sign-off", "approve", "plan", expect=2).stderr

    answer(project, "approve", "1")
    document = status(project)
    for each in *document["holds"], document["last_run"]:
        assert (each["workspace_id"], each["workspace"]) == ("w", f"{project.root}/.ralphterm/workspaces/w")
        assert "--task 2" in each["remedy"] and "--task 1" not in each["remedy"]
    answer(project, "approve", "2")
    said = project.cli("status").stdout
    assert "To continue: ralphterm run" in said and "sign-off" not in said and "plan approve" not in said
    project.cli("workspace", "cleanup", "w", "--force")
    said = project.cli("status").stdout
    assert "has since been removed" in said and "To continue" not in said


def test_what_waits_is_told_even_if_another_task_failed(project):
    commit_plan(project, "B [checkpoint]")
    project.agents("echo BLOCKED: no way")
    for said in project.run(*JOBS, expect=1).stderr, project.cli("status").stdout:
        assert "no way" in said and f"plan approve {PLAN} --task 2" in said


def test_status_tells_of_a_rewind_since_the_last_run(project):
    project.run()
    points = json.loads(project.cli("rewind", "--json").stdout)
    project.cli("rewind", min(point["id"] for point in points))
    assert "That opened task 1 again." in project.cli("status").stdout


def test_the_hold_of_a_plan_says_why_its_approved_checkpoint_is_not_enough(project):
    commit_plan(project, "B [checkpoint]")
    answer(project, "approve", "2")
    assert "needs an approval of its own" in project.run(expect=3).stderr


# No script of a user's runs between the scheduler's end and the hold.
ANSWERED_AT_THE_END = f"""
import subprocess
from ralphterm.cli.main import main
from ralphterm.run.runner import Runner

def end(*arguments, end=Runner._end):
    subprocess.check_output([*{RALPHTERM}, "plan", "approve", "{PLAN}", "--task", "2"])
    return end(*arguments)

Runner._end = end
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("second", "flags"), [("B [checkpoint]", ()), ("B", ("--edits", "review"))])
def test_an_answer_that_comes_as_the_run_ends_is_not_asked_for_again(project, second, flags):
    commit_plan(project, second, third="")
    ended = project.run(*JOBS, *flags, program=(sys.executable, "-c", ANSWERED_AT_THE_END), expect=3)
    for said in ended.stderr, project.cli("status").stdout:
        assert "--task 2" not in said and "To continue" in said and ("--task 1" in said) == bool(flags)


def test_a_checkpoint_that_is_answered_before_the_question_is_not_asked_about(project, terminal):
    commit_plan(project, "B [checkpoint]", third="")
    approve = f"[ $RALPHTERM_RESULT = held ] && {shlex.join(RALPHTERM)} plan approve {PLAN} --task 2"
    project.commit({".ralphterm.toml": f"[notify]\ncommand = {json.dumps(approve)}\n"})
    terminal.start("--hold", "off")
    wait_for(lambda: "Go ahead?" in terminal.text or terminal.process.poll() is not None)
    assert "Go ahead?" not in terminal.text and project.task_commits() == ["task: A", "task: B"]
