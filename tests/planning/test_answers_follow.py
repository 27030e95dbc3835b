"""An answer or a hold stays with what it was given for, and counts for nothing else."""

import pytest

from tests.support.clones import clone, publish
from tests.support.project import PASS, PLAN, WORK, plan_text

RENAMED = "docs/plans/renamed.md"
REVIEWED = ("--edits", "review")


def answer(project, verb, task="1", **options):
    reason = ["--reason", "Not like that"] if verb == "reject" else []
    return project.cli("plan", verb, PLAN, "--task", task, *reason, **options)


def rename(project):
    project.cli("plan", "move", PLAN, RENAMED)
    project.git("commit", "-qm", "setup")


@pytest.mark.parametrize("change", ["rename", "renumber"])
def test_a_rejection_follows_its_work(project, change):
    project.run(*REVIEWED, expect=3)
    answer(project, "reject")
    if change == "rename":
        rename(project)
        project.run(plan=RENAMED, expect=3)
    else:
        project.commit(
            {PLAN: plan_text().replace("### Task 1", "### Task 1: Other\n- [ ] Else\n\n### Task 2")}
        )
        project.agents("echo work > work-$RALPHTERM_TASK_ID.txt; echo COMPLETED")
        project.run(expect=3)
        assert "Not like that" not in project.record("implementer.prompt.md", "1")

    assert "Not like that" in project.record("implementer.prompt.md", "1" if change == "rename" else "2")
    assert "task: Thing 1" not in project.task_commits()


def test_a_hold_and_the_edit_policy_follow_a_plan_that_was_edited_and_then_renamed(project):
    project.cli("plan", "approve", PLAN, *REVIEWED)
    project.cli("plan", "step", "add", PLAN, "7", "One more")
    rename(project)
    assert "edited since its approval" in project.run(plan=RENAMED, expect=3).stderr
    assert "waits for sign-off" in project.run("--hold", "off", plan=RENAMED, expect=3).stderr


@pytest.mark.parametrize("is_archive_renamed", [False, True])
@pytest.mark.parametrize("text", [plan_text(), "### Task 1: New\n- [ ] New\n"], ids=["alike", "other"])
def test_a_new_plan_inherits_nothing_from_the_archived_one_of_its_name(project, text, is_archive_renamed):
    project.cli("plan", "approve", PLAN, "--note", "An old note", "--edits", "auto")
    project.run("--archive")
    if is_archive_renamed:
        (old,) = project.root.glob("docs/plans/completed/*")
        project.git("mv", old, old.with_name("older.md"))
        project.git("commit", "-qm", "setup")
    project.commit({PLAN: text, ".ralphterm.toml": 'edits = "review"\n'})
    project.agents("echo again > again.txt; echo COMPLETED")
    assert "waits for sign-off" in project.run(expect=3).stderr
    assert "An old note" not in project.record("implementer.prompt.md")


@pytest.mark.parametrize("is_original_deleted", [False, True])
def test_a_copy_gets_no_approval_note_or_freedom_from_its_original(project, is_original_deleted):
    project.commit({".ralphterm.toml": 'edits = "review"\nhold = "always"\n'})
    project.cli("plan", "approve", PLAN, "--note", "For the original", "--edits", "auto")
    text = project.read(PLAN)
    if is_original_deleted:
        project.run()
        project.git("rm", "-q", PLAN, "task-1.txt")
        project.git("commit", "-qm", "setup")
    project.commit({RENAMED: text})
    assert "the hold is `always`" in project.run(plan=RENAMED, expect=3).stderr
    project.cli("plan", "approve", RENAMED)
    assert "waits for sign-off" in project.run(plan=RENAMED, expect=3).stderr
    assert "For the original" not in project.record("implementer.prompt.md")


def test_a_note_follows_a_renamed_plan_whose_old_name_is_taken(project):
    project.cli("plan", "approve", PLAN, "--note", "Mind the gap")
    rename(project)
    project.commit({PLAN: plan_text(2)})
    project.run(plan=RENAMED)
    assert "Mind the gap" in project.record("implementer.prompt.md")


def test_a_plan_that_is_renamed_back_keeps_what_was_decided_meanwhile(project):
    project.cli("plan", "approve", PLAN)
    rename(project)
    project.cli("plan", "approve", RENAMED, *REVIEWED)
    project.cli("plan", "move", RENAMED, PLAN)
    project.git("commit", "-qm", "setup")
    assert "waits for sign-off" in project.run(expect=3).stderr


def test_an_approval_under_the_new_name_ends_the_hold_of_the_old(project):
    project.run("--hold", "always", expect=3)
    rename(project)
    project.cli("plan", "approve", RENAMED)
    assert "Held" not in project.cli("status").stdout


def test_only_the_hold_of_a_plan_that_is_gone_is_pruned(project):
    other = project.outside / "other"
    project.git("worktree", "add", "-q", other)
    project.run("--hold", "always", cwd=other, expect=3)
    project.run("--hold", "always", expect=3)
    project.git("switch", "-qc", "without")
    project.git("rm", "-q", PLAN)
    project.git("commit", "-qm", "setup")
    assert "Nothing is removed" in project.cli("prune", "--older-than", "30d").stdout
    project.git("branch", "-f", "main")
    assert "Nothing is removed" in project.cli("prune", "--older-than", "30d").stdout
    (other / PLAN).unlink()
    assert "plan forget" in project.cli("status").stdout

    project.cli("prune", "--older-than", "30d", "--dry-run")
    assert project.cli("status").stdout.count("Held") == 2
    assert f"Removed the hold of {PLAN}" in project.cli("prune", "--older-than", "30d").stdout
    assert "Held" not in project.cli("status").stdout


def test_a_plan_that_was_archived_has_no_approval(project):
    project.cli("plan", "approve", PLAN)
    project.run("--archive")
    project.commit({PLAN: plan_text()})
    project.run("--hold", "always", expect=3)


@pytest.mark.slow
def test_an_import_brings_an_answer_but_no_approval_that_is_older_than_a_rejection(project):
    project.run(*REVIEWED, expect=3)
    publish(project)
    other, file = clone(project), project.outside / "state.zip"
    planner = "--agent-command", project.agent("planner", f"cat {PLAN}")
    project.cli("plan", "reject", PLAN, "--reason", "No", *planner)
    project.cli("state", "export", file)
    other.cli("state", "import", file)
    other.cli("plan", "approve", PLAN)
    answer(other, "approve")
    other.cli("state", "export", file)
    project.cli("plan", "reject", PLAN, "--reason", "Still no", *planner)
    project.cli("state", "import", file)

    assert "Held" not in project.cli("status").stdout
    assert "it is a draft" in project.run(expect=3).stderr


def test_releasing_a_reworded_checkpoint_does_not_sign_off_its_rejected_diff(project):
    project.commit({PLAN: plan_text().replace("Thing 1", "Thing 1 [checkpoint]")})
    flags = (*REVIEWED, "--hold", "off")
    answer(project, "approve")
    project.run(*flags, expect=3)
    answer(project, "reject")
    project.write({PLAN: project.read(PLAN).replace("Make thing 1", "Make thing 1 well")})
    project.run(*flags, expect=3)
    assert "may go ahead" in answer(project, "approve").stdout
    assert "waits for sign-off" in project.run(*flags, expect=3).stderr


def test_a_diff_is_not_answered_from_another_worktree(project):
    other = project.outside / "other"
    project.git("worktree", "add", "-q", other)
    project.run(*REVIEWED, expect=3)
    answer(project, "approve", cwd=other, expect=2)
    project.run(*REVIEWED, cwd=other, expect=3)
    answer(project, "approve", cwd=other)

    assert "Held" in project.cli("status").stdout
    project.run(expect=3)


def test_a_hold_outlasts_a_run_on_a_branch_without_its_plan(project):
    project.run("--hold", "always", expect=3)
    project.git("rm", "-q", PLAN)
    project.commit({"docs/plans/other.md": "### Task 1: Other\n- [ ] Other\n"})
    project.cli("plan", "approve", "other")
    project.run(plan="other")
    assert "Held" in project.cli("status").stdout


@pytest.mark.slow
def test_an_import_joins_what_each_side_has_decided(project):
    project.agents(WORK, PASS)
    publish(project)
    other, file = clone(project), project.outside / "state.zip"
    other.run(*REVIEWED, expect=3)
    other.cli("plan", "comment", PLAN, "1", "From there")
    other.cli("state", "export", file)
    project.write({PLAN: "A first line.\n\n" + project.read(PLAN)})
    project.cli("plan", "comment", PLAN, "1", "From here")
    project.cli("state", "import", file)

    assert "waits for sign-off" in project.run(expect=3).stderr
    project.cli("plan", "approve", PLAN, "--comments", "notes")
    answer(project, "reject")
    project.run(expect=3)
    prompt = project.record("implementer.prompt.md")
    assert '"# A plan": From there' in prompt and '"A first line.": From here' in prompt
