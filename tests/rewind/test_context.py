"""What later prompts carry goes back with the code, or without it."""

import subprocess

import pytest

from tests.rewind.looking import goal, point, rewind
from tests.support.project import PASS, PLAN, RALPHTERM

COUNTING = 'echo "version $RALPHTERM_ATTEMPT" >> work.txt; echo COMPLETED'
OBJECTING = 'echo "objection $RALPHTERM_ATTEMPT"; echo REVIEW_FAIL'


def fail_twice(project):
    project.agents(COUNTING, OBJECTING)
    project.run("--task", "1", expect=1)
    project.agents("echo COMPLETED", PASS)


@pytest.mark.slow
def test_the_prompt_is_shown_and_can_be_edited_and_sent_again(project):
    fail_twice(project)
    shown = project.cli("rewind", point(project, "attempt 2")).stdout
    assert "  | objection 1" in shown and project.read("work.txt") == "version 1\n"
    (copy,) = (project.root / ".ralphterm/prompts").iterdir()
    assert copy.read_text() == project.record("implementer.prompt.md", attempt=2)
    copy.write_text("Use a $table instead.\n")
    command = shown.partition(" and run: ralphterm ")[2].splitlines()[0]
    assert command.count("--task") == 1 and shown.splitlines()[-1].startswith("To undo this: ")
    script = ["sh", "-c", f'"$@" {command}', "sh", *RALPHTERM]
    subprocess.run(script, cwd=project.root, env=project.env, check=True, capture_output=True)
    prompt = project.record("implementer.prompt.md")
    assert "Use a $table instead." in prompt and "objection 1" in prompt and "objection 2" not in prompt
    assert project.committed() == {PLAN, "work.txt"}


def test_only_the_context(project):
    fail_twice(project)
    rewind(project, point(project, "attempt 1"), "--only", "context")
    assert project.read("work.txt") == "version 1\nversion 2\n"
    project.run()
    assert "objection" not in project.record("implementer.prompt.md") + project.record("reviewer.prompt.md")
    assert project.committed() == {PLAN, "work.txt"}


def test_only_the_code(project):
    fail_twice(project)
    assert rewind(project, point(project, "attempt 1"), "--only", "code")["prompt"] is None
    assert project.status() == ""
    project.run()
    assert "objection 2" in project.record("implementer.prompt.md")


def test_no_verdict_or_approval_comes_back(project):
    project.agents()
    project.run("--edits", "review", expect=3)
    project.cli("plan", "approve", PLAN, "--task", "1")
    undo = rewind(project, point(project, "attempt 1"))["undo_id"]
    rewind(project, undo)
    project.run(expect=3)
    assert project.calls == ["implementer 1 1", "reviewer 1 1"] * 2 and project.task_commits() == []


@pytest.mark.slow
def test_a_goal_goes_on_with_the_history_of_the_point(project):
    project.agents(
        COUNTING, f'[ $RALPHTERM_ROLE = judge ] && echo "GOAL_NOT_MET: gap $RALPHTERM_TASK_ID" || {PASS}'
    )
    project.cli("goal", "start", "It is done", *project.agent_flags, "--max-turns", "2", expect=3)
    outcome = rewind(project, point(project, "turn-2"))
    assert len(project.task_commits()) == 1 and "goal resume" in outcome["send_again"]
    project.cli("goal", "resume", "--max-turns", "1", expect=3)
    prompt = project.record("implementer.prompt.md", "turn-3")
    assert "gap judge-1" in prompt and "gap judge-2" not in prompt
    first = point(project, "turn-1")
    undo = rewind(project, first, "--only", "context")["undo_id"]
    assert goal(project)["missing"] is None
    rewind(project, undo)
    assert goal(project)["missing"] == "After turn 3: gap judge-3"
    rewind(project, first, "--only", "context")
    project.cli("goal", "resume", "--max-turns", "1", expect=3)
    assert "gap" not in project.record("implementer.prompt.md", "turn-4") and len(project.task_commits()) == 3


def test_a_loop_does_a_rewound_pass_again_with_its_history(project):
    project.agents('echo $RALPHTERM_TASK_ID >> log; echo "I did $RALPHTERM_TASK_ID"; echo COMPLETED', None)
    start = ("loop", "start", "Tidy up", *project.agent_flags, "--every", "1s", "--max-passes")
    project.cli(*start, "2")
    rewind(project, point(project, "pass-2"))
    assert project.read("log") == "pass-1\n" and len(project.task_commits()) == 1 and project.status() == ""
    project.cli(*start, "1")
    prompt = project.record("implementer.prompt.md", "pass-1")
    assert "I did pass-1" in prompt and "I did pass-2" not in prompt and len(project.task_commits()) == 2
