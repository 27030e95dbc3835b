"""The user's edits and commits outlast a rewind."""

import pytest

from tests.rewind.looking import LINES, point, points, refused, rewind, state
from tests.support.project import PLAN, WORK, plan_text

EDIT = f"sed 's/line 10$/ten/' shared.txt > $OUT/new; cat $OUT/new > shared.txt; {WORK}"


def test_edits_from_before_and_after_the_run_stay_as_they_are(project):
    project.commit({"shared.txt": LINES})
    project.write({"shared.txt": LINES.replace("line 1\n", "before\n"), "notes": "mine\n"})
    project.agents(EDIT, None)
    project.run()
    project.write({"shared.txt": project.read("shared.txt").replace("line 20", "staged")})
    project.write({"README.md": "staged\n", PLAN: project.read(PLAN) + "My remark.\n"})
    project.git("add", "README.md")
    project.write({"README.md": "staged, and edited again\n"})
    staged = project.git("show", "HEAD:shared.txt").replace("line 20", "staged") + "\n"
    blob = project.git("hash-object", "-w", "--stdin", stdin=staged.encode())
    project.git("update-index", "--cacheinfo", f"100644,{blob},shared.txt")

    rewind(project, point(project, "of task 1"))
    assert project.read("shared.txt") == LINES.replace("line 1\n", "before\n").replace("line 20", "staged")
    assert project.git("show", ":shared.txt") + "\n" == LINES.replace("line 20", "staged")
    assert project.read(PLAN) == plan_text() + "My remark.\n"
    assert project.status().splitlines() == ["MM README.md", f" M {PLAN}", "MM shared.txt", "?? notes"]


def test_an_overlap_needs_force_and_undoing_brings_it_back(project):
    project.commit({"shared.txt": LINES})
    project.agents(EDIT, None)
    project.run()
    target = point(project, "of task 1")
    project.write({"task-1.txt": "only staged\n"})
    project.git("add", "task-1.txt")
    project.write(
        {"task-1.txt": "work 1\n", "shared.txt": LINES.replace("line 10", "mine"), "notes": "mine\n"}
    )
    (project.root / "shared.txt").chmod(0o600)
    edited = state(project)
    assert "shared.txt, task-1.txt" in refused(project, target)
    outcome = rewind(project, target, "--force")
    assert project.status() == "?? notes" and project.task_commits() == []
    redo = rewind(project, outcome["undo_id"])["undo_id"]
    assert state(project) == edited
    assert "shared.txt, task-1.txt" in refused(project, redo)


def test_edits_that_joined_a_task_are_still_the_users(project):
    project.commit({"shared.txt": LINES})
    project.agents(EDIT, "echo REVIEW_FAIL")
    project.run("--max-review-retries", "0", expect=1)
    target = point(project, "of task 1")
    project.write(
        {"shared.txt": project.read("shared.txt").replace("line 1\n", "mine\n"), "fix": "by hand\n"}
    )
    project.agents()
    project.run("--verify-only")
    assert project.status() == ""
    rewind(project, target)
    assert project.read("shared.txt") == LINES.replace("line 1\n", "mine\n")
    assert project.status().splitlines() == [" M shared.txt", "?? fix"] and project.task_commits() == []


def set_aside_with_an_edit(project, edited):
    """Task 1 fails and the user edits its work. That is set aside for task 2, and then comes back."""
    project.commit({"shared.txt": LINES, PLAN: plan_text(2).replace("- [ ]", "Depends on: none\n- [ ]")})
    project.agents(f"{EDIT}; echo BLOCKED: stuck", None)
    project.run(expect=1)
    first = point(project, "attempt 1 of task 1")
    project.agents(f"if [ $RALPHTERM_TASK_ID = 1 ]; then echo BLOCKED: stuck; else {WORK}; fi", None)
    project.write({edited: project.read(edited) + "mine\n"})
    project.run("--skip", "1")
    project.run("--task", "1", expect=1)
    assert project.read(edited).endswith("mine\n")
    return first


@pytest.mark.slow
def test_an_edit_stays_when_the_work_that_it_joined_is_set_aside(project):
    first = set_aside_with_an_edit(project, "shared.txt")
    second, together = (point(project, words) for words in ("of task 2", "as the run left it"))
    assert rewind(project, second)["tasks_set_aside"] == ["1"]
    assert project.read("shared.txt") == LINES + "mine\n" and project.status() == " M shared.txt"
    assert rewind(project, second)["undo_id"] is None
    project.agents("echo COMPLETED", None)
    project.run("--task", "1")
    assert project.git("show", "HEAD:shared.txt") + "\n" == LINES.replace("line 10", "ten")
    # The edit is the task's at one of these points, and the user's at the other.
    apart = point(project, "of task 1")
    for target in (together, apart):
        assert rewind(project, target)["tasks_set_aside"] == []
        assert project.read("shared.txt") == LINES.replace("line 10", "ten") + "mine\n"
    rewind(project, first)
    assert project.read("shared.txt") == LINES + "mine\n"


def test_an_edit_that_cannot_stay_without_the_work_needs_force_each_time(project):
    first = set_aside_with_an_edit(project, "task-1.txt")
    second = point(project, "of task 2")
    assert "task-1.txt" in refused(project, second)
    rewind(project, second, "--force")
    assert "task-1.txt" in refused(project, first)
    project.agents("echo COMPLETED", None)
    project.run("--task", "1")
    assert project.read("task-1.txt") == "work 1\nmine\n"


def test_what_landed_beside_unfinished_work_is_no_edit_of_the_users(project):
    project.commit({"shared.txt": LINES, PLAN: plan_text(2).replace("- [ ]", "Depends on: none\n- [ ]")})
    project.agents(f"{EDIT}; echo BLOCKED: stuck", None)
    project.run(expect=1)
    first = point(project, "of task 1")
    project.agents("echo more >> shared.txt; echo COMPLETED", None)
    project.run("--task", "2", "--jobs", "2")
    project.run("--verify-only")
    rewind(project, first)
    assert project.status() == "" and project.task_commits() == []


def test_an_ignored_file_is_never_overwritten(project):
    project.commit({"settings": "old\n"})
    project.agents("rm settings; echo settings > .gitignore; echo COMPLETED", None)
    project.run()
    project.write({"settings": "my only copy\n"})
    assert "settings" in refused(project, point(project, "of task 1"), "--force")


def test_no_commit_of_the_users_and_none_that_was_pushed_is_dropped(project):
    project.plan(2)
    project.agents(WORK, None)
    project.run("--task", "1")
    project.commit({"mine": "mine\n"}, "my commit")
    project.run()
    first, second, tip = point(project, "of task 1"), point(project, "of task 2"), state(project)[0]
    assert "my commit" in refused(project, first, "--force")

    project.git("update-ref", "refs/remotes/origin/main", tip)
    assert "pushed" in refused(project, second, "--force")
    project.git("update-ref", "refs/remotes/origin/main", f"{tip}~")

    project.write({"mine": "amended\n"})
    project.git("commit", "-qa", "--amend", "--no-edit")
    assert "did not make" in refused(project, second, "--force")

    project.git("reset", "-q", "--hard", tip)
    undo = rewind(project, second)["undo_id"]
    project.commit({"mine": "more\n"}, "my next commit")
    assert "my next commit" in refused(project, undo, "--force")


def test_a_commit_of_the_users_below_the_runs_stays(project):
    project.agents("echo half > task-1.txt; echo BLOCKED: stuck", None)
    project.run(expect=1)
    target = point(project, "of task 1")
    project.commit({"mine": "mine\n"}, "my commit")
    project.agents(WORK, None)
    project.run()
    rewind(project, target)
    assert project.task_commits() == ["my commit"] and project.status() == ""


def test_the_list_does_not_say_that_the_users_files_changed_since_a_point_of_several_jobs(project):
    project.plan()
    project.agents()
    project.write({"README.md": "mine\n", "notes.txt": "mine\n"})
    project.run("--jobs", "2")

    assert points(project)[0]["files_changed"] == [PLAN, "task-1.txt"]
