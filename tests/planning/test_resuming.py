"""An answer starts the run again with the gates and in the place that it had."""

from tests.support.project import PLAN, WORK, files_under, plan_text

SECRET = "hunter2-hunter2-hunter2"


def approve(project, *flags, **options):
    return project.cli("plan", "approve", PLAN, *flags, **options)


def test_the_held_runs_gates_outlast_an_approval_and_new_options_go_on_top(project):
    project.run("--hold", "always", "--validate", "false", "--max-fix-retries", "0", expect=3)
    assert "--validate false" in approve(project).stdout
    said = approve(project, "--run", expect=1).stdout
    assert "Continuing with the options" in said and "Start it" not in said
    assert project.task_commits() == []

    approve(project, "--run", "--validate", "test -e task-1.txt")
    assert project.summary["tasks"][0]["gates"]["review"] == "passed"
    assert "Continuing with" not in approve(project, "--run", *project.agent_flags).stdout


def test_the_workspace_folder_and_variables_are_those_of_the_held_run(project):
    project.commit({"sub/file": "x\n"})
    reviewer = {"RALPHTERM_REVIEW_COMMAND": project.flags.pop("--review-command")}
    flags = "--hold", "always", "--workspace-id", "w"
    project.run(*flags, plan="plan", cwd=project.root / "sub", env=reviewer, expect=3)
    approve(project, "--run")
    assert (project.task_commits(), project.calls) == ([], ["implementer 1 1", "reviewer 1 1"])
    assert "sub/task-1.txt" in project.committed("ralphterm/w")


def test_execute_in_the_reader_keeps_them_too(project, terminal):
    project.run("--hold", "always", "--validate", "false", "--max-fix-retries", "0", expect=3)
    terminal.start_command("plan", "review", PLAN, env={"TERM": "xterm"})
    terminal.see("Thing 1")
    terminal.press("\x05")
    terminal.see("Note")
    terminal.press("\r")
    assert (terminal.exit_code(), project.calls, project.task_commits()) == (1, ["implementer 1 1"], [])


def test_a_sign_off_goes_on_with_only_the_task_that_was_asked_for(project):
    project.plan(2)
    project.run("--edits", "review", "--task", "1", "--validate", "test -e task-1.txt", expect=3)
    approve(project, "--task", "1", "--run")
    assert project.task_commits() == ["task: Thing 1"]
    assert "test -e task-1.txt" in project.summary["validation_commands"]


def test_sign_off_that_was_asked_for_since_is_not_switched_off(project):
    project.run("--hold", "always", "--edits", "auto", expect=3)
    approve(project, "--edits", "review")
    assert "sign-off" in approve(project, "--run", expect=3).stderr


def test_the_options_of_a_draft_reach_its_first_run(project):
    (project.outside / "draft").write_text(plan_text())
    project.agents(f'if [ $RALPHTERM_ROLE = planner ]; then cat "$OUT/draft"; else {WORK}; fi')
    project.cli("plan", "new", "thing", *project.agent_flags)
    project.cli("plan", "approve", "thing", "--run")
    assert project.calls[-1] == "reviewer 1 1"


def test_of_several_held_runs_one_must_be_named(project):
    for name in "ab":
        project.run("--hold", "always", "--workspace-id", name, "--validate", f"echo {name}", expect=3)
    assert "--workspace-id" in approve(project, "--run", expect=2).stderr
    approve(project, "--run", "--workspace-id", "a")
    assert project.summary["validation_commands"] == ["true", "echo a"]
    assert (project.task_commits(), project.task_commits("ralphterm/b")) == ([], [])


def test_an_option_with_a_secret_is_not_stored_and_must_be_given_again(project):
    project.env["API_TOKEN"] = SECRET
    check = "--validate", f"test -n {SECRET}"
    project.run("--hold", "always", *check, expect=3)
    assert not any(SECRET.encode() in data for data in files_under(project.root / ".git/ralphterm").values())
    assert "--validate held a secret" in approve(project, "--run", expect=2).stderr
    approve(project, "--run", *check)


def test_an_imported_run_brings_no_command_and_does_not_go_on_without_them(project, tmp_path):
    project.run("--hold", "always", "--require-review", expect=3)
    project.cli("state", "export", tmp_path / "state.zip")
    clone = tmp_path / "clone"
    project.git("clone", "-q", "-c", "user.name=T", "-c", "user.email=t@example.com", ".", clone)
    project.cli("state", "import", tmp_path / "state.zip", cwd=clone)
    assert "--agent-command, --review-command" in approve(project, "--run", cwd=clone, expect=2).stderr
    assert project.calls == []
    assert "--require-review" in approve(project, "--run", *project.agent_flags, cwd=clone).stdout


def test_the_question_is_asked_again_if_another_diff_waits_by_then(project, terminal):
    terminal.start("--edits", "review")
    terminal.see("+work 1", "[l]ater: ")
    project.cli("plan", "reject", PLAN, "--task", "1", "--reason", "No.")
    project.agents("echo unseen > task-1.txt; echo COMPLETED")
    project.run("--edits", "review", expect=3)
    terminal.answer("[l]ater: ", "a")
    terminal.see("does not count", "+unseen")
    terminal.answer("[l]ater: ", "what")
    assert project.task_commits() == []
    assert "Type a, r or l." in terminal.answer("[l]ater: ", "y")
    assert (terminal.exit_code(), project.task_commits()) == (0, ["task: Thing 1"])
