"""Steps that only a person can do, in runs with scripted agents."""

import json
import sys

import pytest

from tests.rewind.looking import point, rewind
from tests.support.project import PASS, PLAN, WORK

PHONE = "Manual test: check on a real phone"
PRINT = "Print a page"
LEAVES = f'[ "$RALPHTERM_TASK_ID" = 1 ] && echo "MANUAL: {PRINT} (there is no printer)"; {WORK}'
DIES_BEFORE_THE_TICK = """
import os
from ralphterm.cli.main import main
from ralphterm.run import landing
landing.write_files = lambda *_: os.kill(os.getpid(), 9)
main()
"""


def plan(step, marks="   "):
    template = "### Task 1: One\n- [{}] Make one\n- [{}] STEP\n\n### Task 2: Two\n- [{}] Make two\n"
    return template.format(*marks).replace("STEP", step)


def implemented(project):
    return [call.split()[1] for call in project.calls if call.startswith("implementer")]


def waiting(document):
    return [(step["task_id"], step["line"], step["text"]) for step in document["manual_steps"]]


@pytest.mark.parametrize(
    ("step", "implementer", "flags"),
    [(PHONE, WORK, []), (PRINT, LEAVES, ["--jobs", "2"])],
    ids=["words", "said"],
)
def test_the_step_stays_open_until_the_person_ticks_it(project, step, implementer, flags):
    project.commit({PLAN: plan(step)})
    project.agents(implementer)

    held = project.run("--archive", "--final-review", *flags, expect=3)

    assert project.read(PLAN) == plan(step, "x x") and project.status() == ""
    assert len(project.task_commits()) == 2 and f"{PLAN}:3: {step}" in held.stderr
    assert waiting(project.summary) == [("1", 3, step)] and project.summary["stages"]
    assert "for a person" in (told := project.record("reviewer.prompt.md")) or f"MANUAL: {step}" in told
    assert f"{PLAN}:3: {step}" in project.cli("status").stdout

    clone = project.clone()
    project.run(cwd=clone, expect=3)
    assert waiting(json.loads(project.cli("plan", "show", PLAN, "--json", cwd=clone).stdout)) == [
        ("1", 3, step)
    ]

    project.write({PLAN: plan(step, "xxx")})
    project.run("--archive")
    assert implemented(project) == ["1", "2"] and not (project.root / PLAN).exists()


def test_a_task_of_only_such_steps_needs_no_agent_and_blocks_nothing(project):
    text = "- [ ] Commit and push\n- [ ] Task: Conductor - User Manual Verification 'One'\n- [{}] Make it\n"
    project.commit({PLAN: text.format(" ")})
    project.agents()

    project.run("--task", "3", expect=3)

    assert implemented(project) == ["3"] and len(project.task_commits()) == 1
    assert project.read(PLAN) == text.format("x")
    assert [task["status"] for task in project.summary["tasks"]] == ["held", "held", "accepted"]


def test_it_is_implemented_again_only_when_named_or_given_a_new_step(project):
    project.commit({PLAN: plan(PRINT, "  x")})
    project.agents(LEAVES)
    project.run(expect=3)
    project.run("--verify-only", expect=3)
    assert implemented(project) == ["1"]

    project.agents()
    project.commit({PLAN: plan(f"{PRINT}\n- [ ] Make more", "x x")})
    project.run(expect=3)
    assert project.read(PLAN) == plan(f"{PRINT}\n- [x] Make more", "x x")

    project.run("--task", "1")
    assert implemented(project) == ["1"] * 3 and "[ ]" not in project.read(PLAN)
    assert f"check that it was done: {PRINT}" in project.record("reviewer.prompt.md")


def test_a_reviewer_who_disagrees_has_the_step_done(project):
    project.commit({PLAN: plan(PRINT, "  x")})
    first = '[ "$RALPHTERM_ATTEMPT" = 1 ]'
    project.agents(f"{first} && echo 'MANUAL: {PRINT}'; {WORK}", f"{first} && echo REVIEW_FAIL || {PASS}")

    project.run()

    assert project.read(PLAN) == plan(PRINT, "xxx") and implemented(project) == ["1", "1"]


def test_neither_a_retry_nor_verify_only_forgets_the_step(project):
    project.commit({PLAN: plan(PRINT, "  x")})
    project.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] && echo 'MANUAL: {PRINT}'; {WORK}")
    flags = ["--validate", 'test -e "$OUT/mended"', "--max-fix-retries", "1"]
    project.run(*flags, expect=1)
    (project.outside / "mended").touch()

    project.run(*flags, "--verify-only", expect=3)

    assert project.read(PLAN) == plan(PRINT, "x x")


def test_a_remark_that_fits_no_step_ticks_nothing_even_with_no_reviewer(project):
    project.commit({PLAN: plan(PRINT, "  x") + "\n### Task 3: Three\nNo box.\n"})
    project.agents(f"echo 'MANUAL: Ring the vendor'; {WORK}", None)

    project.run("--no-commit", expect=3)
    assert any("No reviewer" in warning for warning in project.summary["warnings"])
    again = project.run("--no-commit", expect=3)

    assert project.read(PLAN) == plan(PRINT, "  x") + "\n### Task 3: Three\n- [ ] Done (ralphterm)\nNo box.\n"
    assert implemented(project) == ["1", "3"] and "Ring the vendor" in again.stderr
    assert [line for _, line, _ in waiting(project.summary)] == [2, 3, 9]


def test_a_kill_at_landing_and_a_rewind_leave_it_open(project):
    project.commit({PLAN: plan(PRINT, "  x")})
    project.agents(LEAVES)
    project.run(program=(sys.executable, "-c", DIES_BEFORE_THE_TICK), expect=-9)

    project.run(expect=3)
    assert project.read(PLAN) == plan(PRINT, "x x") and implemented(project) == ["1"]

    undo = rewind(project, point(project, "attempt 1"))["undo_id"]
    assert project.read(PLAN) == plan(PRINT, "  x")
    assert not waiting(json.loads(project.cli("plan", "show", PLAN, "--json").stdout))
    rewind(project, undo)
    assert project.read(PLAN) == plan(PRINT, "x x")


def test_a_workspace_takes_the_persons_ticks_from_the_checkout(project):
    last = "\n### Task 3: Phones\n- [{}] Manual test\n"
    project.commit({PLAN: plan(PRINT) + last.format(" ")})
    project.agents(LEAVES)
    project.run("--workspace-id", "w", expect=3)

    project.commit({PLAN: plan(PRINT) + last.format("x")})
    project.run("--workspace-id", "w", expect=3)
    assert waiting(project.summary) == [("1", 3, PRINT)]

    project.write({PLAN: plan(PRINT, " x ") + last.format("x")})
    project.run("--workspace-id", "w")
    assert implemented(project) == ["1", "2"]


def test_the_step_is_shown_once_at_the_end_also_if_a_later_task_fails(project):
    project.commit({PLAN: plan(PHONE)})
    project.agents(f'[ "$RALPHTERM_TASK_ID" = 2 ] && echo "BLOCKED: no key" && exit; {WORK}')
    assert project.run(expect=1).output.partition("Result:")[2].count(PHONE) == 1
    assert PHONE in (project.records / "summary.md").read_text()
    project.agents()
    assert project.run(expect=3).output.partition("Result:")[2].count(PHONE) == 1
