"""A plan is known by its path. `plan move` takes its state along, and a move by hand gets past nothing."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.project import PASS, PLAN, RALPHTERM, WORK, plan_text, wait_for

NEW = "docs/plans/new.md"
WORKSPACE = ".ralphterm/workspaces/w"
REVIEWED = ("--edits", "review")
HALF = "echo half > half.txt; echo BLOCKED: stuck"


def move_by_hand(project):
    project.git("mv", PLAN, NEW)
    project.git("commit", "-qm", "setup")


def gone(project):
    return [each["plan"] for each in json.loads(project.cli("status", "--json").stdout)["gone_plans"]]


def leave_hold(project):
    project.run("--hold", "always", expect=3)


def leave_policy(project):
    project.cli("plan", "approve", PLAN, *REVIEWED)


def leave_work(project):
    project.agents(HALF)
    project.run(expect=1)
    project.agents()


def leave_failed_review(project):
    project.agents(reviewer=f"[ $RALPHTERM_TASK_ID = 1 ] && exec {PASS}; echo REVIEW_FAIL")
    project.run()
    project.run("--final-review", "--verify-only", expect=1)


LEFT = pytest.mark.parametrize("leave", [leave_hold, leave_policy, leave_work, leave_failed_review])


@LEFT
def test_a_plan_that_was_moved_by_hand_is_held_until_its_state_follows(project, leave):
    leave(project)
    move_by_hand(project)
    calls = project.calls

    assert gone(project) == [PLAN] and "plan move" in project.cli("status").stdout
    assert f"plan move {PLAN} {NEW}" in project.run("--archive", plan=NEW, expect=3).stderr
    assert project.calls == calls

    project.cli("plan", "move", PLAN, NEW)
    assert gone(project) == []
    code = {leave_policy: 3, leave_failed_review: 1}.get(leave, 0)
    assert "plan move" not in project.run("--archive", plan=NEW, expect=code).stderr


@LEFT
@pytest.mark.parametrize("answer", [("approve", NEW), ("forget", PLAN)], ids=["approve", "forget"])
def test_another_plan_runs_once_it_is_approved_or_the_old_one_is_forgotten(project, leave, answer):
    leave(project)
    project.git("rm", "-q", PLAN)
    project.git("commit", "-qm", "setup")
    project.commit({NEW: plan_text().replace("Thing 1", "Other")})
    project.agents("echo other > other.txt; echo COMPLETED")
    project.run(plan=NEW, expect=3)

    project.cli("plan", *answer)
    project.run(plan=NEW)

    assert project.committed() == {NEW, "other.txt"}
    assert gone(project) == ([PLAN] if answer[0] == "approve" else [])


def test_the_remedy_gives_the_path_of_a_plan_that_was_run_by_its_short_name(project):
    leave_work(project)
    move_by_hand(project)
    assert f"plan move {PLAN} {NEW}`" in project.run(plan="new", expect=3).stderr


def test_forgetting_a_plan_saves_its_work_and_leaves_the_files(project):
    leave_work(project)
    assert "still there" in project.cli("plan", "forget", PLAN, expect=2).stderr
    (project.root / PLAN).unlink()
    project.cli("plan", "forget", PLAN)
    assert project.read("half.txt") == "half\n" and project.saved("half") and not project.stored("task")


def test_the_approval_its_notes_and_a_waiting_diff_move_with_the_file(project):
    project.cli("plan", "approve", PLAN, "--note", "Mind the gap", *REVIEWED)
    project.run(expect=3)

    project.cli("plan", "move", "plan", NEW)

    assert project.status().startswith(f"R  {PLAN} -> {NEW}")
    (hold,) = json.loads(project.cli("status", "--json").stdout)["holds"]
    assert hold["plan"] == NEW and f"plan approve {NEW} --task 1" in hold["remedy"]
    project.git("commit", "-qm", "setup")
    project.cli("plan", "approve", NEW, "--task", "1")
    project.run("--hold", "always", plan=NEW)
    assert project.calls == ["implementer 1 1", "reviewer 1 1"] and not project.stored("task")


def committed_plans(project, commit="HEAD"):
    return project.git("ls-tree", "-r", "--name-only", commit, "docs/plans").split()


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("is_moved_by_hand", [False, True])
def test_the_first_commit_with_the_new_name_removes_the_old_and_nothing_else(project, is_moved_by_hand, jobs):
    project.commit({PLAN: plan_text(2).replace("Thing 2\n", "Thing 2\nDepends on: none\n", 1)})
    project.commit({"staged.txt": "", "deleted.txt": ""})
    project.cli("plan", "approve", PLAN)
    if is_moved_by_hand:
        (project.root / PLAN).rename(project.root / NEW)
    project.cli("plan", "move", PLAN, NEW)
    project.write({"staged.txt": "mine\n"})
    project.git("add", "staged.txt")
    project.git("rm", "-q", "deleted.txt")

    result = project.run("--hold", "off", "--jobs", jobs, plan=NEW)

    assert committed_plans(project, "HEAD~") == committed_plans(project) == [NEW]
    assert project.status().splitlines() == ["D  deleted.txt", "M  staged.txt"]
    assert "removal" not in result.output and PLAN not in result.output
    assert len(project.calls) == 4


def test_a_move_is_committed_with_work_that_was_accepted_without_a_commit(project):
    project.plan(2)
    project.cli("plan", "move", PLAN, NEW)
    project.run("--task", "1", "--no-commit", plan=NEW)
    assert committed_plans(project) == [PLAN]
    project.run(plan=NEW)
    assert committed_plans(project) == [NEW] and project.status() == ""


@pytest.mark.parametrize("command", [("ralphterm", "plan", "move"), ("git", "mv")])
def test_a_workspace_commits_the_move_and_can_be_merged(project, command):
    (project.git if command[0] == "git" else project.cli)(*command[1:], PLAN, NEW)

    said = project.run("--workspace-id", "w", plan=NEW).stdout

    assert committed_plans(project, "ralphterm/w") == [NEW]
    assert project.git("-C", WORKSPACE, "status", "--porcelain") == ""
    merge = re.search("To take the work: (.*)", said)[1]
    subprocess.run(merge, shell=True, cwd=project.root, env=project.env, check=True)
    assert committed_plans(project) == [NEW] and project.status() == ""


def test_a_workspace_keeps_the_old_name_if_it_has_ticks_that_were_not_moved(project):
    project.plan(2)
    project.run("--workspace-id", "w", "--task", "1")
    project.git("mv", PLAN, NEW)
    project.run("--workspace-id", "w", plan=NEW)
    assert committed_plans(project, "ralphterm/w") == [NEW, PLAN]


def test_a_workspace_archives_a_moved_plan_under_one_name(project):
    project.run()
    project.cli("plan", "move", PLAN, NEW)
    project.run("--workspace-id", "w", "--archive", plan=NEW)
    assert committed_plans(project, "ralphterm/w") == ["docs/plans/completed/new.md"]
    assert project.git("-C", WORKSPACE, "status", "--porcelain") == ""


def test_a_plan_runs_after_git_mv_alone(project):
    project.git("mv", PLAN, NEW)
    project.run("--hold", "ask", plan=NEW)
    assert committed_plans(project) == [NEW] and project.status() == ""


@pytest.mark.parametrize("is_staged", [False, True])
def test_a_plan_that_never_ran_is_moved_after_its_file_and_keeps_its_new_approval(project, is_staged):
    (project.root / PLAN).rename(project.root / NEW)
    if is_staged:
        project.git("add", "docs")
    project.cli("plan", "approve", NEW)
    assert "Nothing is stored" in project.cli("plan", "move", "typo.md", NEW, expect=2).stderr

    project.cli("plan", "move", PLAN, NEW)

    project.run("--hold", "always", plan=NEW)
    assert committed_plans(project) == [NEW] and project.status() == ""


def test_archiving_a_moved_plan_removes_its_old_name(project):
    project.run()
    project.cli("plan", "move", PLAN, NEW)
    project.run("--archive", plan=NEW)
    assert committed_plans(project) == ["docs/plans/completed/new.md"] and project.status() == ""


def test_a_file_that_the_user_puts_at_the_old_path_during_the_run_is_left_alone(project):
    project.cli("plan", "move", PLAN, NEW)
    project.agents(f"echo mine > {project.root / PLAN}; {WORK}")
    project.run(plan=NEW)
    assert project.read(PLAN) == "mine\n" and committed_plans(project) == [NEW, PLAN]


def test_the_removal_of_a_later_file_at_the_old_path_stays_uncommitted(project):
    project.cli("plan", "move", PLAN, NEW)
    project.git("commit", "-qm", "setup")
    project.commit({PLAN: "Other notes\n"})
    project.git("rm", "-q", PLAN)
    project.run(plan=NEW)
    assert project.status() == f"D  {PLAN}"


def test_the_old_name_stays_committed_if_git_ignores_the_new_one(project):
    project.commit({".gitignore": "new.md\n"})
    project.cli("plan", "approve", PLAN)
    (project.root / PLAN).rename(project.root / NEW)
    project.cli("plan", "move", PLAN, NEW)
    assert "its removal" in project.run(plan=NEW).output
    assert committed_plans(project) == [PLAN]


def test_an_untracked_plan_moves_into_a_folder_with_the_ignored_files_of_its_agents(project):
    project.commit({".gitignore": "result\n"})
    project.write({"todo.md": plan_text(2)})
    project.agents(f"cat result >> $OUT/seen; echo 42 > result; {WORK}")
    project.run("--task", "1", "--no-commit", plan="todo.md")
    project.cli("plan", "move", "todo.md", "docs/plans")
    project.run("--no-commit", plan="todo")
    assert project.out("seen").strip() == "42" and "[ ]" not in project.read("docs/plans/todo.md")


@pytest.mark.parametrize("is_original_kept", [True, False])
def test_a_plan_at_a_new_path_has_no_approval(project, is_original_kept):
    project.cli("plan", "approve", PLAN, "--note", "For the original")
    if is_original_kept:
        project.commit({NEW: project.read(PLAN)})
    else:
        move_by_hand(project)
    project.run("--hold", "always", plan=NEW, expect=3)
    project.run(plan=NEW)
    assert "For the original" not in project.record("implementer.prompt.md")


def test_a_plan_on_another_branch_is_not_gone(project):
    project.git("switch", "-qc", "feature")
    project.commit({"docs/plans/feature.md": plan_text()})
    project.cli("plan", "approve", "feature", *REVIEWED)
    project.git("switch", "-q", "main")
    assert gone(project) == []
    project.run()


def test_an_archived_plan_holds_no_other(project):
    project.cli("plan", "approve", PLAN, *REVIEWED)
    project.run(expect=3)
    project.cli("plan", "approve", PLAN, "--task", "1")
    project.run("--archive")
    project.commit({NEW: plan_text()})
    assert gone(project) == []
    project.run(plan=NEW)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(PLAN, "README.md", "exists already"), (PLAN, PLAN, "Both paths"), ("a.md", "b.md", "Neither")],
)
def test_a_move_that_makes_no_sense_changes_nothing(project, old, new, cause):
    assert cause in project.cli("plan", "move", old, new, expect=2).stderr
    assert project.status() == ""


def test_a_plan_is_not_moved_during_its_run(project):
    project.pipe("never")
    project.agents('touch "$OUT/waits"; cat "$OUT/never"')
    project.run_until("waits")
    project.cli("plan", "move", PLAN, NEW, expect=2)
    assert (project.root / PLAN).exists()


@pytest.mark.parametrize("place", ["branch", "worktree"])
def test_a_move_by_hand_on_a_new_branch_does_not_get_past_sign_off(project, place):
    project.run(*REVIEWED, expect=3)
    if place == "branch":
        project.git("switch", "-qc", "feature")
    else:
        project.git("worktree", "add", "-q", project.outside / "other")
        project.root = project.outside / "other"
    move_by_hand(project)

    project.run(plan=NEW, expect=3)
    assert gone(project) == [PLAN] and project.task_commits() == []


def test_the_old_path_on_another_branch_does_not_get_past_sign_off(project):
    leave_policy(project)
    project.git("switch", "-qc", "feature")
    project.cli("plan", "move", PLAN, NEW)
    project.git("commit", "-qm", "setup")
    project.cli("plan", "approve", NEW)
    project.git("switch", "-q", "main")

    project.run(expect=3)
    assert project.calls == []
    project.cli("plan", "move", NEW, PLAN)
    project.run(expect=3)
    assert project.calls == ["implementer 1 1", "reviewer 1 1"] and project.task_commits() == []


def test_a_move_into_the_archive_does_not_get_past_a_failed_final_review(project):
    leave_failed_review(project)
    archived = "docs/plans/completed/plan.md"
    project.cli("plan", "move", PLAN, archived)
    project.git("commit", "-qm", "setup")
    project.run("--final-review", "--archive", "--verify-only", plan=archived, expect=1)


def test_the_sign_off_policy_and_the_comments_given_at_the_new_path_are_kept(project):
    project.cli("plan", "comment", PLAN, "1", "From before")
    move_by_hand(project)
    project.cli("plan", "approve", NEW, *REVIEWED)
    project.write({NEW: "A first line.\n\n" + project.read(NEW)})
    project.cli("plan", "comment", NEW, "1", "From after")

    project.cli("plan", "move", PLAN, NEW)

    project.cli("plan", "approve", NEW, "--comments", "notes")
    project.run(plan=NEW, expect=3)
    prompt = project.record("implementer.prompt.md")
    assert '"# A plan": From before' in prompt and '"A first line.": From after' in prompt


def test_the_ignored_files_of_an_earlier_plan_at_the_new_path_stop_no_move_and_are_kept(project):
    project.commit({".gitignore": "result\n", NEW: "### Task 7: Earlier\n- [ ] Earlier\n"})
    project.agents(f"echo result-$RALPHTERM_TASK_ID > result; {WORK}")
    project.run(plan=NEW)
    project.run()
    project.git("rm", "-q", NEW)

    project.cli("plan", "move", PLAN, NEW)

    saved = project.root.glob(".git/ralphterm/ignored/*/result")
    assert sorted(path.read_text() for path in saved) == ["result-1\n", "result-7\n"]


def test_a_file_at_the_new_path_in_a_workspace_is_not_overwritten(project):
    project.run("--workspace-id", "w")
    project.write({f"{WORKSPACE}/{NEW}": "mine\n"})
    project.cli("plan", "move", PLAN, NEW, expect=2)
    assert project.read(f"{WORKSPACE}/{NEW}") == "mine\n" and project.status() == ""


@pytest.mark.slow
def test_a_workspace_keeps_its_ticks_when_a_held_run_has_copied_the_moved_plan_in(project):
    project.plan(2)
    project.run("--workspace-id", "w", "--task", "1")
    leave_policy(project)
    move_by_hand(project)
    project.run("--workspace-id", "w", plan=NEW, expect=3)

    project.cli("plan", "move", PLAN, NEW)

    project.run("--workspace-id", "w", plan=NEW, expect=3)
    assert [call for call in project.calls if "implementer" in call] == ["implementer 1 1", "implementer 2 1"]


# Another command moves the plan just before this one takes the checkout's lock.
OVERTAKEN = f"""
import subprocess
from ralphterm.cli.main import main
from ralphterm.features import plan_move

def hold(*arguments, hold=plan_move.lock_and_recover):
    subprocess.check_output([*{RALPHTERM}, "plan", "move", "{PLAN}", "{NEW}"])
    return hold(*arguments)

plan_move.lock_and_recover = hold
main()
"""


@pytest.mark.slow
def test_the_second_of_two_moves_at_once_is_refused_and_drops_nothing(project):
    leave_policy(project)
    project.cli("plan", "move", PLAN, NEW, program=(sys.executable, "-c", OVERTAKEN), expect=2)
    project.run(plan=NEW, expect=3)
    assert project.calls == ["implementer 1 1", "reviewer 1 1"]


def test_a_planner_that_ends_after_a_move_does_not_bring_the_old_path_back(project):
    project.pipe("go")
    planner = project.agent("planner", f'touch "$OUT/waits"; cat "$OUT/go" {PLAN}')
    revising = project.start("plan", "revise", PLAN, "More", "--agent-command", planner)
    wait_for((project.outside / "waits").exists)
    project.cli("plan", "move", PLAN, NEW)
    (project.outside / "go").write_text("\n")
    assert revising.wait() == 2 and not (project.root / PLAN).exists()


def test_a_plan_whose_run_was_killed_can_be_forgotten(project):
    project.pipe("never")
    project.agents('echo half > half.txt; touch "$OUT/waits"; cat "$OUT/never"')
    run = project.run_until("waits")
    run.kill()
    run.wait()
    (project.root / PLAN).unlink()

    project.cli("plan", "forget", PLAN)

    assert project.saved("half") and gone(project) == []


def test_a_plan_with_unfinished_work_in_another_worktree_is_not_forgotten(project):
    other = project.outside / "other"
    project.git("worktree", "add", "-q", other)
    project.run(*REVIEWED, cwd=other, expect=3)
    (project.root / PLAN).unlink()

    assert str(other) in project.cli("plan", "forget", PLAN, expect=2).stderr

    project.run(cwd=other, expect=3)


@pytest.mark.parametrize("verb", ["move", "forget"])
@pytest.mark.parametrize("source", ["hold", "status", "root"])
def test_a_remedy_works_in_a_subfolder(project, verb, source):
    leave_work(project)
    move_by_hand(project)
    project.write({"src/a.txt": ""})
    folder = project.root / "src"
    texts = {
        "hold": lambda: project.run(plan="new", cwd=folder, expect=3).stderr,
        "status": lambda: project.cli("status", cwd=folder).stdout,
        "root": lambda: project.cli("status").stdout,
    }
    command = re.search(rf"`ralphterm (plan {verb} .*?)`", texts[source]())[1]

    project.cli(*shlex.split(command.replace(" NEW", " new")), cwd=folder)

    assert gone(project) == []
    assert bool(project.stored("task")) == (verb == "move")


@pytest.mark.parametrize(
    ("new", "path"),
    [("q", "docs/plans/q.md"), ("v1.2", "docs/plans/v1.2.md"), ("q.md", "q.md"), ("later/", "later/plan.md")],
)
def test_a_bare_word_is_a_name_beside_the_old_plan(project, new, path):
    project.cli("plan", "move", "plan", new)
    assert project.status() == f"R  {PLAN} -> {path}"


def test_short_names_work_after_a_move_by_hand_and_never_take_another_plan(project):
    project.commit({"docs/plans/plan-b.md": plan_text()})
    leave_work(project)
    move_by_hand(project)
    assert f"{PLAN} is now {NEW}" in project.cli("plan", "move", "plan", "new").stdout


def test_status_offers_no_command_that_names_a_plan_which_is_gone(project):
    leave_work(project)
    move_by_hand(project)
    assert "To continue" not in project.cli("status").stdout
    project.cli("plan", "move", PLAN, NEW)
    shown = project.cli("status").stdout
    assert "To continue" not in shown and f"moved to {NEW}" in shown
