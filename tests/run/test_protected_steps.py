"""Steps that ask for a change to a file that no agent may change."""

import re
import subprocess

import pytest

from tests.support.project import PASS, PLAN, WORK

HOOK = ".husky/pre-commit"
OLD = "#!/bin/sh\ntrue\n"
STEP = f"Add a lint step to `{HOOK}`."
EDITS = f"echo ': lint' >> {HOOK}"


def plan(step=STEP, marks="  ", title="One"):
    return f"### Task 1: {title}\n- [{marks[0]}] Make one\n- [{marks[1]}] {step}\n"


@pytest.fixture
def hooked(project):
    (project.root / ".husky").mkdir()
    (project.root / HOOK).touch(0o755)
    config = 'protect = ["spec/**", "src/fixed.py"]\n'
    project.commit({HOOK: OLD, ".ralphterm.toml": config, PLAN: plan()})
    project.git("config", "core.hooksPath", ".husky")
    project.agents(f"{EDITS}; {WORK}")
    return project


def test_the_step_stays_open_and_the_command_takes_the_agents_version(hooked):
    is_told = f"grep -q 'not missing.*{HOOK}' \"$RALPHTERM_PROMPT_FILE\""
    hooked.agents(f"{EDITS}; {WORK}", f"{is_told} && {PASS} || echo REVIEW_FAIL")

    held = hooked.run(expect=3)

    assert hooked.read(PLAN) == plan(marks="x ") and hooked.committed() == {PLAN, "task-1.txt"}
    assert hooked.read(HOOK) == OLD and f"{PLAN}:3: Add a lint step" in held.stderr
    command = re.search(r"`(git restore .*?)`", hooked.run(expect=3).stderr)[1]
    assert command in held.stderr and len(hooked.calls) == 2

    subprocess.run(command, shell=True, cwd=hooked.root / "docs", env=hooked.env, check=True)
    assert hooked.read(HOOK) == f"{OLD}: lint\n" and hooked.status() == f" M {HOOK}"
    hooked.write({PLAN: plan(marks="xx")})
    hooked.run()


@pytest.mark.parametrize(
    ("step", "file", "is_named"),
    [
        ("Lint in the pre-commit hook", HOOK, True),
        ("Add a hook to .husky", ".husky/pre-push", True),
        ("Set the jobs\n  in ./.ralphterm.toml", ".ralphterm.toml", True),
        ("Write the rules in spec/", "spec/rules.txt", True),
        ("Run the linter in the Husky hook", HOOK, True),
        ("Check the message in a git hook", ".husky/commit-msg", True),
        ("Test in the pre-push hook", ".husky/common.sh", True),
        ("Lint before each commit", HOOK, True),
        ("Add a React hook and a GitHub webhook", HOOK, False),
        ("Describe the git hooks", ".ralphterm.toml", False),
        ("Make two", HOOK, False),
        ("Describe .husky/pre-push in docs/pre-commit and pre-commit.md", HOOK, False),
        ("Follow the spec", "spec/rules.txt", False),
        ("Tidy src/", "src/fixed.py", False),
        (f"Tick this in {PLAN}", PLAN, False),
    ],
)
def test_only_a_step_that_names_the_file_stays_open(hooked, step, file, is_named):
    hooked.commit({PLAN: plan(step)})
    hooked.agents(f"mkdir -p spec src; echo '# more' >> {file}; {WORK}")

    said = hooked.run(expect=3 if is_named else 0).stdout

    assert hooked.read(PLAN) == plan(step, "x " if is_named else "xx") and "no agent may change" in said


def test_a_step_that_names_a_file_which_nobody_changed_is_ticked(hooked):
    hooked.agents()
    hooked.run()
    assert hooked.read(PLAN) == plan(marks="xx")


@pytest.mark.parametrize("text", [plan("Make two", title=f"Lint in {HOOK}"), f"### Task 1: One\n{STEP}\n"])
def test_nothing_is_ticked_if_the_task_names_the_file_in_no_step(hooked, text):
    hooked.commit({PLAN: text})
    hooked.run(expect=3)
    assert "[x]" not in hooked.read(PLAN) and "task-1.txt" in hooked.committed()


def test_a_retry_that_leaves_the_file_alone_does_not_tick_the_step(hooked):
    first = '[ "$RALPHTERM_ATTEMPT" = 1 ]'
    hooked.agents(f"{first} && {EDITS}; {WORK}", f"{first} && echo REVIEW_FAIL || {PASS}")

    hooked.run(expect=3)

    assert hooked.read(PLAN) == plan(marks="x ")
    assert STEP in hooked.record("implementer.prompt.md", attempt=2).partition("are left for a person")[2]


def test_the_step_stays_open_after_a_kill(hooked):
    hooked.agents(f"{EDITS}; kill -9 $PPID")
    hooked.run(expect=-9)
    hooked.agents()
    hooked.run(expect=3)
    assert hooked.read(PLAN) == plan(marks="x ")


@pytest.mark.parametrize("reviewer", [PASS, None])
def test_a_task_with_nothing_else_to_do_spends_no_retry(hooked, reviewer):
    hooked.commit({PLAN: plan(marks="x ")})
    hooked.agents(EDITS, reviewer)

    held = hooked.run(expect=3)

    assert "git restore" in held.stderr and hooked.read(PLAN) == plan(marks="x ")
    assert [call for call in hooked.calls if "implementer" in call] == ["implementer 1 1"]


@pytest.mark.parametrize(
    ("step", "title", "marks"),
    [
        ("Call it from .git/hooks/pre-commit", "One", "x "),
        ("Call it", "Install a hook in `.git/hooks`", "  "),
        ("Copy it to .git/hooks", "Install a hook in `.git/hooks`", "x "),
        ("Write a script that copies it to .git/hooks", "One", "xx"),
    ],
)
def test_a_step_that_writes_in_gits_own_hooks_folder_stays_open(project, step, title, marks):
    project.commit({PLAN: plan(step, title=title)})
    project.agents(f"mkdir -p .git/hooks; echo true >> .git/hooks/pre-commit; {WORK}")

    project.run(expect=0 if marks == "xx" else 3)

    assert project.read(PLAN) == plan(step, marks, title) and "task-1.txt" in project.committed()
