"""What people do to the plan and the branch before they go on with a stopped run."""

import pytest

from tests.rewind.looking import point, rewind
from tests.support.project import PLAN, WORK, plan_text

RENAMED = "docs/plans/renamed.md"
HALF = "echo half > half.txt; echo BLOCKED: stuck"


def second_task_does(project, behaviour):
    project.plan(2)
    project.agents(f"[ $RALPHTERM_TASK_ID = 2 ] && {{ {behaviour}; exit; }}; {WORK}")


def kill_in_second_task(project):
    second_task_does(project, "touch $OUT/waiting; sleep 600")
    process = project.run_until("waiting")
    process.kill()
    process.wait()
    project.agents()


def rename_plan(project):
    project.cli("plan", "move", PLAN, RENAMED)
    project.git("commit", "-qm", "setup")


@pytest.mark.parametrize("command", ["reset --hard HEAD~1", "switch -c other HEAD~1"])
def test_a_kill_does_not_bring_back_the_tick_of_a_commit_that_was_left_behind(project, command):
    kill_in_second_task(project)
    project.git(*command.split())
    project.run()
    assert project.task_commits() == ["task: Thing 1", "task: Thing 2"]
    assert project.git("show", "HEAD:task-1.txt") == "work 1"


def test_a_criterion_that_is_added_after_a_kill_in_the_judges_call_is_judged(project):
    project.commit({PLAN: plan_text() + "## Acceptance Criteria\n- It works\n"})
    verdicts = "echo CRITERION 1 MET: task-1.txt; echo CRITERION 2 UNMET: slow"
    judge = f"[ -e $OUT/began ] || {{ touch $OUT/began; sleep 600; }}; {verdicts}"
    project.agents(reviewer=f"[ $RALPHTERM_ROLE = judge ] || {{ echo REVIEW_PASS; exit; }}; {judge}")
    process = project.run_until("began")
    process.kill()
    process.wait()
    project.write({PLAN: project.read(PLAN) + "- It is quick\n"})
    project.run(expect=4)
    assert project.read(PLAN).endswith("- It is quick\n")


def test_a_plan_and_config_that_were_committed_after_a_kill_stay(project):
    kill_in_second_task(project)
    project.commit(
        {PLAN: project.read(PLAN) + "### Task 3: More\n- [ ] More\n", ".ralphterm.toml": "jobs = 1\n"}
    )
    project.run()
    assert project.task_commits()[-1] == "task: More" and project.status() == ""


def test_a_plan_that_was_written_after_a_kill_is_not_set_aside_when_it_is_run(project):
    kill_in_second_task(project)
    project.write({"docs/plans/other.md": "### Task 7: Other\n- [ ] Other\n", "notes.txt": "mine\n"})
    assert "warning" not in project.run("--validate", "true", plan="other").stdout
    assert project.committed() == {"docs/plans/other.md", "task-7.txt"}
    assert project.read("notes.txt") == "mine\n"
    project.run()
    assert project.read("docs/plans/other.md") == "### Task 7: Other\n- [x] Other\n"


def test_a_task_that_stopped_with_no_work_goes_on_after_another_has_landed(project):
    second_task_does(project, "echo BLOCKED: needs more")
    project.run(expect=1)
    project.write(
        {PLAN: project.read(PLAN).replace("### Task 2", "### Task 9: First\n- [ ] It\n\n### Task 2")}
    )
    project.agents()
    assert "warning" not in project.run().stdout
    assert project.task_commits() == ["task: Thing 1", "task: First", "task: Thing 2"]


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_unfinished_work_follows_a_plan_that_is_renamed(project, jobs):
    second_task_does(project, HALF)
    project.run("--jobs", jobs, expect=1)
    rename_plan(project)
    project.agents()
    project.run("--jobs", jobs, plan=RENAMED)
    assert project.committed() == {RENAMED, "half.txt", "task-2.txt"}


def test_an_uncommitted_rename_of_the_plan_is_no_hold_and_is_committed_with_the_task(project):
    project.plan(2)
    project.agents()
    project.run("--task", "1")
    project.cli("plan", "move", PLAN, RENAMED)
    project.run("--hold", "ask", plan=RENAMED)
    assert project.git("ls-tree", "-r", "--name-only", "HEAD", "docs") == RENAMED
    assert project.status() == ""


def test_the_uncommitted_removal_of_another_plan_is_a_hold(project):
    project.agents()
    project.git("rm", "-q", PLAN)
    project.write({RENAMED: plan_text().replace("# A plan", "# Another")})
    assert f"changes to {PLAN}" in project.run("--hold", "ask", plan=RENAMED, expect=3).stderr


def test_the_hold_of_a_plan_that_was_renamed_goes_with_the_next_run(project):
    project.agents()
    project.run("--hold", "always", expect=3)
    rename_plan(project)
    project.run(plan=RENAMED)
    assert "Held" not in project.cli("status").stdout


def test_a_workspace_does_not_repeat_the_tasks_of_a_plan_that_is_renamed(project):
    second_task_does(project, HALF)
    project.run("--workspace-id", "w", expect=1)
    rename_plan(project)
    project.agents()
    project.run("--workspace-id", "w", plan=RENAMED)
    assert project.task_commits("ralphterm/w") == [
        "task: Thing 1",
        f"Move the plan to {RENAMED}",
        "task: Thing 2",
    ]
    assert "half.txt" in project.committed("ralphterm/w")
    project.git("merge", "-q", "--no-edit", "ralphterm/w")


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_the_work_of_a_task_that_left_the_plan_passes_no_validation_and_is_then_the_users(project, jobs):
    project.agents(HALF)
    project.run(expect=1)
    project.write({PLAN: plan_text(0, ["test ! -e half.txt"]) + "### Task 1: Other\n- [ ] Do else\n"})
    project.agents()
    assert "stays in the working tree" in project.run("--jobs", jobs).stdout
    assert project.status() == "?? half.txt"
    assert "unfinished" not in project.run().stdout


@pytest.mark.parametrize(("name", "status"), [("better.txt", ""), ("half.txt.bak", "?? half.txt.bak")])
def test_a_file_of_the_task_that_the_user_renames_stays_the_tasks_unless_it_is_a_backup(
    project, name, status
):
    project.agents(HALF)
    project.run(expect=1)
    (project.root / "half.txt").rename(project.root / name)
    project.agents()
    project.run()
    assert project.status() == status and (name in project.committed()) != bool(status)


def test_an_agents_tick_does_not_count_though_the_user_commits_it_after_a_kill(project):
    project.agents(f"sed s/'\\[ ]/[x]/' {PLAN} > $OUT/new; cp $OUT/new {PLAN}; touch $OUT/waiting; sleep 600")
    process = project.run_until("waiting")
    process.kill()
    process.wait()
    project.git("switch", "-qc", "wip")
    project.git("commit", "-qam", "setup", "--allow-empty")
    project.agents()
    project.run()
    assert project.task_commits() == ["task: Thing 1"]


def test_work_that_comes_back_from_a_stash_is_the_tasks_again(project):
    project.agents(HALF)
    project.run(expect=1)
    project.git("stash", "-uq")
    project.agents("echo BLOCKED: stuck")
    project.run(expect=1)
    project.git("stash", "pop", "-q")
    project.agents()
    project.run()
    assert project.committed() == {PLAN, "half.txt", "task-1.txt"}


@pytest.mark.parametrize("is_edited", [False, True])
def test_work_that_comes_back_from_a_stash_holds_the_plan_only_if_it_was_edited(project, is_edited):
    project.agents("echo half >> README.md; echo BLOCKED: stuck")
    project.run(expect=1)
    project.git("stash", "-q")
    project.agents("echo BLOCKED: stuck")
    project.run(expect=1)
    project.agents()
    project.git("stash", "pop", "-q")
    if is_edited:
        project.write({"README.md": "mine\n"})
    project.run("--hold", "ask", expect=3 if is_edited else 0)
    assert ("README.md" in project.committed()) != is_edited


def test_the_work_of_a_deleted_task_comes_back_once_a_held_task_is_through(project):
    project.agents(HALF)
    project.run(expect=1)
    project.write({PLAN: "### Task 1: Other\n- [ ] Do else\n"})
    project.agents()
    project.run("--edits", "review", expect=3)
    project.run("--edits", "auto")
    assert project.status() == "?? half.txt"


def test_the_point_named_for_a_deleted_task_has_the_edits_made_in_its_workspace(project):
    second_task_does(project, HALF)
    project.write({"half.txt": "in the way\n"})
    project.run("--jobs", "2", expect=1)
    (kept,) = project.copies.glob("jobs.*/half.txt")
    kept.write_text("half\nmine\n")
    project.write({PLAN: project.read(PLAN).partition("### Task 2")[0]})
    said = project.run("--jobs", "2").stdout
    command = said.partition("Your edits to half.txt were part of it")[2].split("`")[1]
    project.git(*command.replace("PATH", "half.txt").split()[1:])
    assert project.read("half.txt") == "half\nmine\n"


@pytest.fixture
def ignored(project):
    second_task_does(project, HALF)
    project.commit({".gitignore": "docs/\n"})
    project.git("rm", "-q", "--cached", PLAN)
    project.git("commit", "-qm", "setup")
    return project


def test_a_workspace_follows_the_rename_of_an_ignored_plan(ignored):
    ignored.run("--workspace-id", "w", expect=1)
    ignored.cli("plan", "move", PLAN, RENAMED)
    ignored.agents()
    ignored.run("--workspace-id", "w", plan=RENAMED)
    assert ignored.task_commits("ralphterm/w") == ["task: Thing 1", "task: Thing 2"]
    assert "half.txt" in ignored.committed("ralphterm/w")


def test_a_rewind_opens_the_task_in_an_ignored_plan_that_was_renamed(ignored):
    ignored.run(expect=1)
    ignored.cli("plan", "move", PLAN, RENAMED)
    rewind(ignored, point(ignored, "of task 1"))
    assert ignored.read(RENAMED) == plan_text(2)


def test_a_rewind_does_not_open_the_tasks_of_a_copy_of_a_deleted_plan(ignored):
    ignored.write({RENAMED: plan_text(2)})
    ignored.agents("echo more >> work.txt; echo COMPLETED")
    ignored.run(plan=RENAMED)
    ignored.run()
    (ignored.root / PLAN).unlink()
    rewind(ignored, point(ignored, "of task 1"))
    assert "[ ]" not in ignored.read(RENAMED)


def test_a_plan_that_was_merged_and_then_renamed_is_not_done_again_in_its_workspace(project):
    project.agents()
    project.plan(1)
    project.run("--workspace-id", "w")
    project.git("merge", "ralphterm/w")
    project.cli("plan", "move", PLAN, "docs/plans/new.md")
    project.git("commit", "-qm", "setup")
    calls = project.calls
    project.run("--workspace-id", "w", plan="new")
    project.git("merge", "--no-edit", "ralphterm/w")
    assert project.calls == calls


@pytest.mark.parametrize("name", [RENAMED, "docs/plans/completed/plan.md"])
def test_cleanup_ticks_an_ignored_plan_that_was_renamed_after_the_merge(ignored, name):
    ignored.agents()
    ignored.run("--workspace-id", "w")
    ignored.git("merge", "-q", "ralphterm/w")
    (ignored.root / name).parent.mkdir(exist_ok=True)
    ignored.cli("plan", "move", PLAN, name)
    assert f"Ticked task 1, 2 in your {name}" in ignored.cli("workspace", "cleanup", "w").stdout
    assert ignored.read(name) == plan_text(2).replace("[ ]", "[x]")


def test_cleanup_brings_the_ticks_from_before_and_after_a_rename(ignored):
    ignored.run("--workspace-id", "w", expect=1)
    ignored.cli("plan", "move", PLAN, RENAMED)
    ignored.agents()
    ignored.run("--workspace-id", "w", plan=RENAMED)
    ignored.git("merge", "-q", "ralphterm/w")
    ignored.cli("workspace", "cleanup", "w")
    assert "[ ]" not in ignored.read(RENAMED)


def test_cleanup_says_that_a_plan_is_gone_and_ticks_neither_its_template_nor_a_new_copy(ignored):
    ignored.write({"docs/plans/template.md": plan_text(2)})
    ignored.agents()
    ignored.run("--workspace-id", "w")
    ignored.git("merge", "-q", "ralphterm/w")
    (ignored.root / PLAN).unlink()
    ignored.write({RENAMED: plan_text(2)})
    assert f"Your {PLAN} is gone, so task 1, 2 " in ignored.cli("workspace", "cleanup", "w").stdout
    assert ignored.read(RENAMED) == ignored.read("docs/plans/template.md") == plan_text(2)


def test_cleanup_does_not_tick_a_task_that_was_merged_and_reverted(ignored):
    ignored.agents()
    ignored.run("--workspace-id", "w")
    ignored.git("merge", "-q", "ralphterm/w")
    ignored.git("revert", "--no-edit", "HEAD")
    ignored.cli("workspace", "cleanup", "w")
    assert ignored.read(PLAN) == plan_text(2).replace("[ ]", "[x]", 1)
