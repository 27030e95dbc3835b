"""Files, ticks and commits go back, and come back when the rewind is undone."""

import pytest

from tests.rewind.looking import point, points, refused, rewind, state
from tests.support.project import PASS, PLAN, WORK, plan_text


@pytest.mark.slow
def test_a_rewind_its_undoing_and_the_run_after(project):
    project.commit({PLAN: plan_text(3), "old.txt": "old\n", "tool": "x\n", "place/file": "y\n"})
    shell = "mv old.txt new.txt; chmod +x tool; rm -r place; echo z > place"
    project.agents(f"if [ $RALPHTERM_TASK_ID = 2 ]; then {shell}; fi; {WORK}", None)
    project.run("--task", "1")
    after_first = state(project)
    project.run()
    finished, listed = state(project), points(project)
    assert [each["title"] for each in listed] == [
        f"Before attempt 1 of task {n}: Thing {n}" for n in (3, 2, 1)
    ]
    assert listed[0]["files_changed"] == [PLAN, "task-3.txt"]

    outcome = rewind(project, listed[1]["ref"])
    assert state(project) == after_first and project.status() == ""
    assert len(outcome["commits_dropped"]) == 2 and outcome["tasks_opened"] == ["2", "3"]
    assert rewind(project, listed[1]["id"][:-2])["undo_id"] is None

    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    undone = rewind(project, outcome["undo_id"])
    assert state(project) == finished
    rewind(project, undone["undo_id"])
    project.run()
    assert project.task_commits() == [f"task: Thing {n}" for n in (1, 2, 3)]
    assert [call.split()[1] for call in project.calls] == list("12323")

    assert "fits several" in refused(project, listed[0]["id"][:3])
    assert "no restore point" in refused(project, "HEAD")


def test_work_that_was_accepted_without_commits(project):
    project.plan(3)
    project.agents(WORK, None)
    project.run("--no-commit")
    finished = state(project)
    outcome = rewind(project, point(project, "of task 2"))
    assert project.status().splitlines() == [f" M {PLAN}", "?? task-1.txt"]
    assert project.read(PLAN) == plan_text(3).replace("[ ]", "[x]", 1)
    rewind(project, outcome["undo_id"])
    assert state(project) == finished
    rewind(project, point(project, "of task 1"))
    assert project.status() == ""


def test_plans_that_git_does_not_track_lose_their_ticks_and_keep_their_words(project):
    first = "### Task 1: Half done\r\n- [x] One\r\n- [ ] Two\r\n\r\n### Task 2: No box\r\nJust do it.\r\n"
    project.commit({".gitignore": "ignored.md\n"})
    project.write({"ignored.md": first})
    project.agents("echo more >> README.md; echo COMPLETED", None)
    project.run(plan="ignored.md")
    project.write({"later.md": plan_text(), "ignored.md": "A new line\r\n\r\n" + project.read("ignored.md")})
    project.run(plan="later.md")
    finished = state(project)
    outcome = rewind(project, point(project, "Half done"))
    assert project.read("ignored.md") == "A new line\r\n\r\n" + first
    assert project.read("later.md") == plan_text() and project.status() == "?? later.md"
    rewind(project, outcome["undo_id"])
    assert state(project) == finished


@pytest.mark.parametrize("ignored", ["", "own.md"])
def test_an_archived_plan_comes_back(project, ignored):
    project.commit({".gitignore": ignored})
    project.write({"own.md": plan_text()})
    project.agents(WORK, None)
    start = state(project)
    project.run("--archive", plan="own.md")
    finished = state(project)
    undo = rewind(project, point(project, "of task 1"))["undo_id"]
    assert state(project) == start
    if not ignored:
        rewind(project, undo)
        assert state(project) == finished
        project.write({"own.md": "Another plan\n"})
        assert "completed/own.md" in refused(project, point(project, "of task 1"), "--force")


def test_what_ralphterm_undid_comes_back_but_not_an_agents_tick(project):
    project.commit({".ralphterm.toml": 'protect = ["README.md"]\n'})
    project.agents(
        f"echo new > README.md; sed 's/\\[ /[x/' {PLAN} > $OUT/p; cat $OUT/p > {PLAN}; {WORK}", None
    )
    project.run()
    rewind(project, point(project, "As the implementer"))
    assert project.task_commits() == [] and project.status().splitlines() == [" M README.md", "?? task-1.txt"]


@pytest.mark.slow
def test_after_several_jobs(project):
    project.plan(3)
    project.pipe("begun")
    # Task 2 begins on the work of task 1, before that has landed.
    project.agents(
        f'[ "$RALPHTERM_TASK_ID" = 2 ] && echo > "$OUT/begun"; {WORK}',
        f'case $RALPHTERM_TASK_ID in 1) cat "$OUT/begun";; 3) echo REVIEW_FAIL; exit;; esac; {PASS}',
    )
    project.run("--jobs", "2", "--max-review-retries", "0", expect=1)
    project.write({"task-3.txt": "my fix\n"})
    assert "task-3.txt" in refused(project, point(project, "of task 2"))

    outcome = rewind(project, point(project, "of task 2"), "--force")
    assert project.task_commits() == ["task: Thing 1"] and project.status() == ""
    assert outcome["tasks_opened"] == ["2"] and outcome["tasks_ticked"] == []
    rewind(project, outcome["undo_id"])
    project.agents("echo COMPLETED")
    project.run()
    assert project.task_commits() == [f"task: Thing {n}" for n in (1, 2, 3)]
    assert project.git("show", "HEAD:task-3.txt") == "my fix"


@pytest.mark.slow
def test_a_task_that_was_under_way_beside_the_point_keeps_its_work(project):
    project.commit({PLAN: plan_text(2).replace("- [ ]", "Depends on: none\n- [ ]")})
    project.agents("echo early > task-1.txt; echo BLOCKED: stuck", None)
    project.run(expect=1)
    first = point(project, "attempt 1")
    project.write({"task-1.txt": "mine\n"})
    project.pipe("begun")
    project.pipe("retried")
    # Task 1 is in its call when the second attempt of task 2 begins.
    project.agents(
        """case $RALPHTERM_TASK_ID$RALPHTERM_ATTEMPT in
        11) echo > "$OUT/begun"; cat "$OUT/retried";;
        21) cat "$OUT/begun"; exit 1;;
        22) echo > "$OUT/retried";;
        esac; echo COMPLETED"""
    )
    project.run("--jobs", "2")
    beside = point(project, "attempt 2 of task 2")
    assert "task-1.txt" in refused(project, beside)
    assert rewind(project, beside, "--force")["tasks_set_aside"] == ["1"]
    assert "task-1.txt" in refused(project, first)
    project.agents("echo COMPLETED")
    project.run("--task", "1")
    assert project.git("show", "HEAD:task-1.txt") == "mine" and len(project.task_commits()) == 1


def test_in_a_workspace(project):
    project.write({PLAN: plan_text(2)})
    project.agents(WORK, None)
    project.run("--workspace-id", "w")
    own, first = state(project), point(project, "of task 1")
    assert "--workspace-id w" in refused(project, first)
    rewind(project, first, "--workspace-id", "w")
    assert project.task_commits("ralphterm/w") == [] and state(project) == own
    assert state(project, project.root / ".ralphterm/workspaces/w") == own
    assert "no workspace" in refused(project, first, "--workspace-id", "other")
