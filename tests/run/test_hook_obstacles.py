"""A pre-commit hook that lacks a terminal or a program is not blamed on the implementer."""

import pytest

from tests.support.project import WORK

TERMINAL, PROGRAM = "needs a terminal", "needs `no-such-linter`"
ASK = "exec </dev/tty || exit 1; read answer"
NO_FRAMEWORK = "echo '`no-such-linter` not found.  Did you forget to activate your virtualenv?'; exit 1"


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (ASK, TERMINAL),
        (f"git diff --cached --quiet && exit 0; git diff --cached --stat; {ASK}", TERMINAL),
        ("python -c 'open(\"/dev/tty\")' || { echo failed in 0.$$s; exit 1; }", TERMINAL),
        ("no-such-linter .", PROGRAM),
        ("bash -c 'exec no-such-linter' $0", PROGRAM),
        (NO_FRAMEWORK, PROGRAM),
    ],
)
def test_the_run_stops_at_once_and_goes_on_when_the_hook_is_mended(project, hook, cause):
    project.plan(2)
    project.hook("pre-commit", hook)
    project.agents()

    result = project.run(expect=1)

    assert cause in result.output and "The work is kept" in result.output
    assert project.calls == ["implementer 1 1"] and project.task_commits() == []

    project.hook("pre-commit", "true")
    project.run()
    assert [call for call in project.calls if "implementer" in call] == ["implementer 1 1", "implementer 2 1"]


@pytest.mark.parametrize("warning", ["(echo linting >/dev/tty)", "no-such-linter"])
@pytest.mark.parametrize("was_clean", [True, False])
def test_a_real_fault_after_a_harmless_warning_goes_back_to_the_implementer(project, warning, was_clean):
    project.commit({"old.txt": "good\n" if was_clean else "bad\n"})
    project.hook("pre-commit", f"{warning}; ! grep -H bad *.txt")
    project.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] && echo bad > new.txt || rm old.txt new.txt; {WORK}")

    project.run()

    assert "implementer 1 2" in project.calls


def test_a_program_that_the_work_removed_goes_back_to_the_implementer(project):
    project.script(project.root / "lint", "true")
    project.git("add", "lint")
    project.git("commit", "-qm", "setup")
    project.hook("pre-commit", "./lint")
    project.agents(f'[ $RALPHTERM_ATTEMPT = 1 ] && mv lint "$OUT" || mv "$OUT/lint" .; {WORK}')

    project.run()

    assert "implementer 1 2" in project.calls
