"""What waits for a person, and what releases it."""

import json
import sys

import pytest

from tests.support.project import PASS, PLAN, WORK, plan_text


def approve(project, *flags, **options):
    return project.cli("plan", "approve", PLAN, *flags, **options)


def test_always_holds_until_approval_which_is_bound_to_the_wording_and_not_the_ticks(project):
    project.plan(2)
    assert f"ralphterm plan approve {PLAN}" in project.run("--hold", "always", expect=3).stderr
    assert (project.calls, project.summary["result"]) == ([], "held")

    approve(project)
    project.run("--hold", "always", "--task", "1")
    project.write({PLAN: project.read(PLAN) + "More words.\n"})
    assert "edited since its approval" in project.run(expect=3).stderr
    project.run("--hold", "off")
    project.run("--hold", "always")


@pytest.mark.slow
def test_changes_to_tracked_files_hold_the_run_but_not_those_of_the_plan_or_an_attempt(project):
    project.write({PLAN: plan_text(2), "untracked.txt": "x\n"})
    project.agents("echo more >> README.md", "echo REVIEW_FAIL")
    project.run("--max-review-retries", "0", expect=1)
    project.agents()
    project.run("--task", "1")

    project.write({"README.md": "mine\n"})
    assert "uncommitted changes to README.md" in project.run(expect=3).stderr
    project.run("--workspace-id", "w")
    approve(project)
    project.run()


def test_a_profile_can_set_the_hold_and_a_flag_outranks_it(project):
    worker = project.flags.pop("--agent-command")
    project.commit(
        {
            ".ralphterm.toml": f'agent = "p"\nhold = "off"\n'
            f'[profiles.p]\ncommand = "{worker}"\nhold = "always"\n'
        }
    )
    project.run(expect=3)
    project.run("--hold", "ask")


def test_approving_the_plan_does_not_release_its_checkpoints(project):
    project.commit(
        {PLAN: plan_text(3).replace("Make thing 2", "Deploy it").replace("Thing 3", "Thing 3 [checkpoint]")}
    )
    assert "Checkpoint: task 2" in project.run(expect=3).stdout
    assert project.calls == []
    approve(project)
    assert f"plan approve {PLAN} --task 2" in project.run(expect=3).stderr
    assert [task["status"] for task in project.summary["tasks"]] == ["accepted", "held", "pending"]

    approve(project, "--task", "2", "--task", "1", expect=2)
    project.run(expect=3)
    approve(project, "--task", "2", "--task", "3", "--note", "Use staging.")
    project.run()
    assert "For task 3: Use staging." in project.record("implementer.prompt.md", task="3")


def test_off_skips_inferred_checkpoints_only_and_a_release_is_for_that_wording(project):
    text = plan_text(2).replace("Make thing 1", "Delete it").replace("Thing 2", "Thing 2 [checkpoint]")
    project.commit({PLAN: text})
    approve(project, "--task", "2")
    project.commit({PLAN: text.replace("thing 2", "thing two")})
    assert "Task 2 is a checkpoint" in project.run("--hold", "off", expect=3).stderr
    assert project.task_commits() == ["task: Thing 1"]


def test_a_plan_that_is_rejected_during_the_run_gets_no_further_implementer(project):
    project.plan(2)
    project.agents(WORK, f'touch "$OUT/waiting"; until [ -e "$OUT/go" ]; do sleep 0.01; done; {PASS}')
    run = project.run_until("waiting")
    assert "approval is withdrawn" in project.cli("plan", "reject", PLAN, "--reason", "Too big").stdout
    (project.outside / "go").touch()
    assert run.wait() == 3 and "it was rejected" in project.cli("status").stdout
    assert project.calls == ["implementer 1 1", "reviewer 1 1"]
    planner = project.agent("planner", f'cat > "$OUT/prompt"; cat {PLAN}')
    project.cli("plan", "revise", PLAN, "--agent-command", planner)
    assert "Too big" in project.out("prompt")


def test_an_agent_cannot_approve(project):
    project.commit({PLAN: plan_text(2).replace("Thing 2", "Thing 2 [checkpoint]")})
    project.agents(f"{sys.executable} -m ralphterm plan approve {PLAN} --task 2; {WORK}")
    project.run("--hold", "off", expect=3)
    assert "cannot answer for a person" in project.record("implementer.log")


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_each_diff_waits_for_sign_off_and_no_call_is_repeated(project, jobs):
    project.plan(2)
    assert "`review`" in approve(project, "--edits", "review").stdout
    flags = "--jobs", jobs, "--hold", "off"
    assert "Task 1 has passed its gates, and waits for sign-off" in project.run(*flags, expect=3).stderr
    assert (project.task_commits(), project.calls) == ([], ["implementer 1 1", "reviewer 1 1"])

    approve(project, "--task", "1")
    project.run(*flags, expect=3)
    assert "`review`" in approve(project).stdout
    approve(project, "--task", "2", "--run", *project.run_arguments(*flags)[2:])
    assert project.task_commits() == ["task: Thing 1", "task: Thing 2"]
    assert len(project.calls) == 4


def test_a_sign_off_is_for_the_diff_that_was_shown(project):
    project.run("--edits", "review", expect=3)
    approve(project, "--task", "1")
    project.write({"task-1.txt": "something else\n"})
    assert "changed since it was approved" in project.run(expect=3).stderr
    assert project.task_commits() == []


def test_a_rejected_diff_goes_back_with_the_reason(project):
    project.cli("plan", "reject", PLAN, "--task", "1", "--reason", "x", expect=2)
    project.run("--edits", "review", expect=3)
    project.cli("plan", "reject", PLAN, "--task", "1", "--reason", "Name it better.")
    project.run("--edits", "review", "--max-review-retries", "0", expect=3)
    assert "Name it better." in project.record("implementer.prompt.md")
    assert len(project.calls) == 4


def test_in_a_terminal_a_hold_asks_and_an_answer_resumes_at_once(project, terminal):
    project.commit({PLAN: plan_text(2).replace("Thing 2", "Thing 2 [checkpoint]")})
    terminal.start("--hold", "off", "--edits", "review")
    assert "+work 1" in terminal.answer("[l]ater: ", "r")
    terminal.answer("change? ", "Shorter.")
    terminal.answer("[l]ater: ", "a")
    terminal.answer("Go ahead? [y]es, [n]o: ", "y")
    terminal.answer("[l]ater: ", "")
    assert terminal.exit_code() == 3
    assert project.task_commits() == ["task: Thing 1"]
    assert [call for call in project.calls if "implementer" in call] == [f"implementer {n} 1" for n in "112"]


def test_a_key_switches_the_mode_that_the_view_and_status_show(project, terminal):
    def status():
        return json.loads(project.cli("status", "--json").stdout)

    project.plan(2)
    project.run("--hold", "always", expect=3)
    assert [hold["mode"] for hold in status()["holds"]] == ["Plan"]
    approve(project)
    assert status()["holds"] == []

    project.agents(f'until [ -e "$OUT/go" ]; do sleep 0.01; done; {WORK}')
    terminal.start("--edits", "auto")
    terminal.see("Auto", "m mode")
    terminal.press("m")
    terminal.see("Review")
    assert [run["mode"] for run in status()["running"]] == ["Review"]
    (project.outside / "go").touch()
    terminal.answer("[l]ater: ", "a")
    terminal.see("+work 2")
    terminal.answer("[l]ater: ", "l")
    assert (terminal.exit_code(), project.task_commits()) == (3, ["task: Thing 1"])


def test_a_diff_still_waits_when_the_plan_is_run_from_inside_its_workspace(project):
    approve(project, "--edits", "review")
    project.run("--workspace-id", "w", expect=3)
    inside = project.root / ".ralphterm/workspaces/w"
    project.run(cwd=inside, expect=3)
    approve(project, "--task", "1", cwd=inside)
    project.run(cwd=inside)
    assert (project.task_commits("ralphterm/w"), len(project.calls)) == (["task: Thing 1"], 2)


def test_a_sign_off_is_for_one_workspace_and_the_other_stays_in_status(project):
    project.plan(2)
    for name in "ab":
        assert (
            f"--task 1 --workspace-id {name}"
            in project.run("--workspace-id", name, "--edits", "review", expect=3).stderr
        )
    assert "several places: a, b" in approve(project, "--task", "1", expect=2).stderr
    project.cli("plan", "reject", PLAN, "--task", "1", "--workspace-id", "b", "--reason", "no")
    assert [hold["workspace_id"] for hold in json.loads(project.cli("status", "--json").stdout)["holds"]] == [
        "a"
    ]

    project.cli("workspace", "cleanup", "b", "--force")
    approve(project, "--task", "1", "--run", *project.run_arguments()[2:], expect=3)
    assert (project.task_commits(), project.task_commits("ralphterm/a")) == ([], ["task: Thing 1"])


def test_a_released_checkpoint_goes_ahead_once(project):
    project.commit({PLAN: plan_text().replace("Thing 1", "Thing 1 [checkpoint]")})
    approve(project, "--task", "1")
    project.run("--hold", "off", "--workspace-id", "w")
    project.run("--hold", "off", expect=3)


def test_steps_cannot_be_changed_under_a_run_that_would_not_follow(project):
    project.agents(f'touch $OUT/started; until [ -e "$OUT/go" ]; do sleep 0.01; done; {WORK}')
    project.run_until("started", "--workspace-id", "w")
    assert "has started" in project.cli("plan", "step", "checkpoint", PLAN, "7", expect=2).stderr
