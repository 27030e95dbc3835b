"""A post-commit hook that amends the task's commit."""

import json

import pytest

from tests.rewind.looking import point, rewind
from tests.support.project import PLAN, WORK

REWORD = 'git commit -q --amend -m "$(git log -1 --format=%B | sed 1s/task/amended/)"'
SNEAK = "echo unseen >> task-1.txt; git commit -qa --amend --no-edit"


@pytest.fixture(autouse=True)
def agents(project):
    project.agents()


def hook(project, body):
    project.hook("post-commit", f'[ -n "$INSIDE" ] && exit; export INSIDE=1; {body}')


def commits(project):
    return [task["commit"] for task in project.summary["tasks"]]


@pytest.mark.parametrize("jobs", "12")
def test_a_new_message_stays_and_the_records_have_the_new_ids(project, jobs):
    project.plan(2)
    hook(project, REWORD)
    project.run("--jobs", jobs)
    assert project.task_commits() == ["amended: Thing 1", "amended: Thing 2"]
    assert commits(project) == project.git("rev-parse", "HEAD~", "HEAD").split()
    done = rewind(project, point(project, "Before attempt 1 of task 1"))
    assert (project.task_commits(), done["tasks_opened"]) == ([], ["1", "2"])
    rewind(project, done["undo_id"])
    assert "[ ]" not in project.read(PLAN)


@pytest.mark.parametrize("is_killed", [False, True])
def test_what_no_gate_saw_is_taken_out_of_the_commit_and_stays_in_the_files(project, is_killed):
    project.write({"mine.txt": "mine\n", "README.md": "mine\n"})
    project.git("add", "mine.txt")
    project.agents(f"echo $PPID > $OUT/pid; {WORK}")
    hook(project, SNEAK + "; kill -9 $(cat $OUT/pid)" * is_killed)
    if is_killed:
        project.run(expect=-9)
    assert "The post-commit hook amended" in project.run().output
    assert project.committed() == {"task-1.txt", PLAN} and project.git("show", "HEAD:task-1.txt") == "work 1"
    assert project.status() == " M README.md\nA  mine.txt\n M task-1.txt"
    assert is_killed or commits(project) == [project.git("rev-parse", "HEAD")]


def test_an_amend_of_the_users_after_a_kill_stays(project):
    project.agents(f"echo $PPID > $OUT/pid; {WORK}")
    hook(project, "kill -9 $(cat $OUT/pid)")
    project.run(expect=-9)
    project.write({"task-1.txt": "better\n"})
    project.git("-c", "core.hooksPath=/dev/null", "commit", "-qa", "--amend", "--no-edit")
    project.run()
    assert project.git("show", "HEAD:task-1.txt") == "better"


@pytest.mark.parametrize(
    "then", ["git commit -q --allow-empty -m more", "git update-ref refs/remotes/origin/main HEAD"]
)
def test_the_run_stops_if_the_amend_cannot_be_taken_back(project, then):
    project.plan(2)
    hook(project, f"{SNEAK}; {then}")
    assert "no gate has seen" in project.run(expect=1).stderr
    assert project.git("branch", "--contains", commits(project)[0]) and commits(project)[1] is None


def test_a_commit_of_the_hooks_own_stays_on_top(project):
    hook(project, "echo log > log.txt; git add log.txt; git commit -qm log")
    project.run()
    assert project.task_commits() == ["task: Thing 1", "log"]
    assert commits(project) == [project.git("rev-parse", "HEAD~")]


def test_a_rebase_stays_and_the_records_have_the_new_id(project):
    project.commit({"theirs.txt": "theirs\n"})
    project.git("branch", "upstream")
    project.git("reset", "-q", "--hard", "HEAD~")
    hook(project, "git rebase -q upstream")
    project.run()
    assert project.read("theirs.txt") and commits(project) == [project.git("rev-parse", "HEAD")]


def test_a_killed_runs_records_get_the_new_id(project):
    project.agents(f"echo $PPID > $OUT/pid; {WORK}")
    hook(project, f"{REWORD}; kill -9 $(cat $OUT/pid)")
    project.run(expect=-9)
    killed = project.records.resolve()
    project.run()
    (task,) = json.loads((killed / "summary.json").read_text())["tasks"]
    assert (task["commit"], project.task_commits()) == (
        project.git("rev-parse", "HEAD"),
        ["amended: Thing 1"],
    )
