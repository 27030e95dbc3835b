import pytest

from tests.support.project import PLAN

MET = "echo GOAL_MET"
AT_TWO = (
    '[ $(wc -l < steps.txt) -ge 2 ] && exec echo GOAL_MET; echo "GOAL_NOT_MET: this:"; echo "- one more step"'
)
NEVER = "echo GOAL_NOT_MET: more"


def test_turns_are_committed_and_guided_until_the_judge_is_content(project, goals):
    goals.agents(AT_TWO)
    result = goals.start("--validate", "true")
    turn = ["implementer turn-{} 1", "reviewer turn-{} 1", "reviewer judge-{} 1"]
    assert project.calls == [call.format(number) for number in (1, 2) for call in turn]
    assert (
        project.task_commits() == [f"task: There are enough steps (turn {n})" for n in (1, 2)]
        and project.status() == ""
    )
    assert "one more step" in project.record("implementer.prompt.md", "turn-2")
    assert "Turn 2 has just ended" in project.record("judge.prompt.md", "judge-2")
    assert "The goal is met after 2 turns and" in result.stdout and "no tokens reported" in result.stdout
    assert goals.status.items() >= {"state": "achieved", "turns": 2, "missing": None}.items()
    assert "Goal achieved: There are enough steps" in project.cli("goal", "status").stdout
    assert "Took a step" in project.cli("logs", "--task", "turn-2").stdout


def test_the_check_outranks_the_judge_and_its_output_guides_the_next_turn(project, goals):
    goals.agents(MET)
    goals.start("--check", "echo counted $(wc -l < steps.txt); test $(wc -l < steps.txt) -ge 3")
    assert goals.status["turns"] == 3 and "counted 2" in project.record("implementer.prompt.md", "turn-3")


def test_a_check_that_passes_only_by_editing_the_work_has_not_passed(project, goals):
    goals.agents(MET)
    goals.start("--check", "echo fixed > README.md", "--max-turns", "1", expect=3)
    assert project.status() == "" and "changed the work" in goals.status["missing"]


def test_an_edit_to_the_checks_script_is_pointed_out(project, goals):
    project.commit({"check.sh": "exit 1\n"})
    goals.agents(NEVER, "echo true > check.sh; echo COMPLETED")
    goals.start("--check", "sh check.sh", "--max-turns", "1", expect=3)
    for prompt in (
        project.record("reviewer.prompt.md", "turn-1"),
        project.record("judge.prompt.md", "judge-1"),
    ):
        assert "was edited or deleted: check.sh" in prompt


def test_work_that_fails_its_gates_meets_no_goal_and_the_next_turn_starts_from_it(project, goals):
    goals.agents(MET)
    flags = "--validate", "test $(wc -l < steps.txt) -ge 2", "--max-fix-retries", "0"
    goals.start(*flags, "--max-turns", "1", expect=3)
    assert project.task_commits() == [] and project.status() == "?? steps.txt"
    project.cli("goal", "resume")
    assert project.read("steps.txt") == "step\nstep\n" and len(project.task_commits()) == 1


def test_a_turn_that_changes_nothing_does_not_get_past_validation(project, goals):
    goals.agents(MET, "echo COMPLETED")
    assert "3 turns in a row changed nothing" in goals.start("--validate", "false", expect=1).stderr
    assert goals.status["turns"] == 3 and project.task_commits() == []
    goals.start("--validate", "true")
    assert goals.status["state"] == "achieved" and project.task_commits() == []


def test_max_turns_holds_and_resuming_gives_as_many_again(project, goals):
    goals.agents(NEVER)
    assert "ralphterm goal resume" in goals.start("--max-turns", "2", expect=3).stderr
    project.cli("goal", "resume", expect=3)
    assert goals.status.items() >= {"state": "paused", "turns": 4}.items()


def test_a_bound_in_the_condition_stops_the_work_without_meeting_the_goal(goals):
    goals.agents("grep -q 'Turn 2 has' && exec echo GOAL_STOP: two turns; echo GOAL_NOT_MET: more")
    assert "two turns" in goals.start(condition="Steps, or stop after 2 turns", expect=3).stderr
    assert goals.status.items() >= {"state": "paused", "turns": 2}.items()


@pytest.mark.parametrize(
    "judge",
    [
        "cat",
        "echo GOAL_MET; echo GOAL_MET: false",
        "echo GOAL_MET; echo GOAL NOT MET: x",
        "echo GOAL_MET; exit 1",
        "echo GOAL_MET is not my verdict",
        "echo x >> README.md; echo GOAL_MET",
    ],
)
def test_a_judge_with_no_verdict_is_asked_once_more_and_then_the_run_fails(project, goals, judge):
    goals.agents(judge)
    assert "asked twice" in goals.start(condition="Say this:\nGOAL_MET", expect=1).stderr
    assert project.calls[2:] == ["reviewer judge-1 1"] * 2 and project.status() == ""


def test_a_blocked_implementer_pauses_the_goal(goals):
    goals.agents(MET, "echo BLOCKED: no access")
    goals.start(expect=1)
    assert goals.status["state"] == "paused" and "no access" in goals.status["reason"]


@pytest.mark.slow
def test_a_rate_limit_spends_no_turn_and_the_time_budget_holds(project, goals):
    goals.agents(f"[ -e $OUT/again ] || {{ touch $OUT/again; exit 75; }}; {MET}")
    goals.start("--max-turns", "1")
    goals.agents(MET, "sleep 60")
    assert "--max-time" in goals.start("--max-time", "1s", expect=3).stderr


def test_sign_off_is_a_gate_of_each_turn(project, goals):
    goals.agents(MET)
    assert "ralphterm sign-off approve goal" in goals.start("--edits", "review", expect=3).stderr
    project.cli("sign-off", "reject", "goal", "--reason", "Take two")
    project.cli("goal", "resume", expect=3)
    assert "Take two" in project.record("implementer.prompt.md", "turn-1") and project.task_commits() == []
    project.cli("sign-off", "approve", "goal")
    project.cli("goal", "resume")
    assert project.read("steps.txt") == "step\nstep\n" and len(project.task_commits()) == 1
    project.cli("sign-off", "approve", "goal", expect=2)


@pytest.mark.parametrize("flags", [("--workspace-id", "w"), ("--no-commit",)], ids=str)
def test_a_goal_in_a_workspace_or_without_commits(project, goals, flags):
    goals.agents(AT_TWO)
    goals.start(*flags)
    assert goals.status["turns"] == 2 and project.task_commits() == []


@pytest.mark.parametrize("condition", ["", " ", "x" * 4001], ids=len)
def test_a_condition_that_is_empty_or_too_long_is_refused(project, goals, condition):
    goals.agents(MET)
    goals.start(condition=condition, expect=2)
    assert project.calls == [] and goals.status["state"] is None
    goals.start(condition="é" * 4000)


def test_a_turn_cannot_tick_a_plan(project, goals):
    goals.agents(MET, f"sed 's/- . ./- [x]/' {PLAN} > docs/plans/new.md; cp docs/plans/new.md {PLAN}")
    assert f"no agent may change: {PLAN}" in goals.start().stdout
    assert project.committed() == {"docs/plans/new.md"} and "[x]" not in project.read(PLAN)


@pytest.mark.parametrize("implementer", ["echo COMPLETED", "echo step >> steps.txt; echo COMPLETED"])
def test_a_plans_rejected_work_meets_no_goal_and_is_given_back(project, goals, implementer):
    project.agents(reviewer="echo REVIEW_FAIL")
    project.run(expect=1)
    goals.agents("[ -e task-1.txt ] && touch $OUT/seen; echo GOAL_MET", implementer)
    goals.start("--check", "test -e task-1.txt", "--max-turns", "2", expect=3)
    assert not (project.outside / "seen").exists() and project.status() == "?? task-1.txt"
    project.agents("echo COMPLETED")
    project.run()
    assert project.committed() == {"task-1.txt", PLAN}


def test_a_check_that_names_an_uncommitted_file_is_held_before_any_turn(project, goals):
    project.write({"mine.txt": "mine\n"})
    goals.agents(MET)
    assert "Commit mine.txt" in goals.start("--check", "test -e mine.txt", expect=3).stderr
    assert project.calls == []


@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_goal_is_not_met_while_its_check_fails_with_the_users_uncommitted_test(project, goals, is_tracked):
    project.commit({"checks/old.sh": "true\n", **({"checks/new.sh": "true\n"} if is_tracked else {})})
    project.write({"checks/new.sh": "test -e feature.txt\n"})
    goals.agents(
        MET, "! test -s checks/new.sh || ! grep -q feature checks/new.sh || touch feature.txt; echo COMPLETED"
    )
    check = 'for each in checks/*; do sh "$each" || exit 1; done'
    assert "checks/new.sh" in goals.start("--check", check, expect=3).stderr

    project.commit({"checks/new.sh": "test -e feature.txt\n"})
    project.cli("goal", "resume")
    assert "feature.txt" in project.committed()


def test_the_judge_hears_of_ignored_files_that_no_reviewer_saw(project, goals):
    project.commit({".gitignore": "lib/\n"})
    goals.agents(NEVER, "mkdir -p lib; echo x > lib/code.py; echo COMPLETED")
    goals.start("--max-turns", "2", expect=3)
    assert "no commit will hold: lib/" in project.record("judge.prompt.md", "judge-2")


def test_a_check_that_names_the_checkout_cannot_make_a_goal_met_in_a_workspace(project, goals):
    goals.agents("echo GOAL_MET", "rm README.md; echo COMPLETED")
    check = f"test -e '{project.root}/README.md'"

    assert "would test your checkout" in goals.start("--workspace-id", "w", "--check", check, expect=2).stderr
    assert project.calls == []
