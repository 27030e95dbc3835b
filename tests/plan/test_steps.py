"""Checkpoints by their verb, edits to single steps, and lines that move."""

import pytest

from ralphterm.errors import Refusal
from ralphterm.plan import edit_steps
from ralphterm.plan.compare import changed_lines, follow_lines, wording
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import tick

TEXT = (
    "\ufeff## Task 1: "
    "A ##\r\n* [x] one\r\n  more\r\n\r\n  * [ ] inner\r\n* [ ] two\r\n\r\n## Task 2: B\r\nProse."
)
PLAN = parse_plan(TEXT)


@pytest.mark.parametrize(
    "step",
    [
        "Delete the old table",
        "**Step 1: Deploy**",
        "T003 [P] [US1] Drop it",
        "🚀 push to origin",
        "Force-push",
        "force update",
        "Cleanup: *reset* the db",
        "1.2 DEPLOY.",
        "__Delete__ it",
    ],
)
def test_a_leading_verb_makes_a_checkpoint(step):
    assert parse_plan(f"## Task 1: A\n- [ ] {step}\n").tasks[0].checkpoint
    assert parse_plan(f"## Task 1: {step}\n").tasks[0].checkpoint
    assert not parse_plan(f"## Task 1: A\n- [x] {step}\n- [ ] b\n").tasks[0].checkpoint


@pytest.mark.parametrize(
    "step",
    [
        "Write a guide on how to deploy",
        "Deployment notes",
        "Drop-down menu",
        "`delete` returns 204",
        "reset_token is hashed",
        "deploy.sh gets a flag",
        "Enforce limits",
    ],
)
def test_other_uses_of_the_word_do_not(step):
    assert not parse_plan(f"## Task 1: A\n- [ ] {step}\n").tasks[0].checkpoint


@pytest.mark.parametrize(
    ("edited", "old", "new"),
    [
        (edit_steps.add_step(PLAN, 2, "new\nstep"), "inner\r\n", "inner\r\n* [ ] new step\r\n"),
        (edit_steps.add_step(PLAN, 1, "last"), "two\r\n", "two\r\n* [ ] last\r\n"),
        (edit_steps.add_step(PLAN, 8, "first"), "Prose.", "Prose.\r\n- [ ] first"),
        (edit_steps.edit_step(PLAN, 2, "other"), "[x] one", "[ ] other"),
        (edit_steps.drop_step(PLAN, 2), "* [x] one\r\n  more\r\n\r\n  * [ ] inner\r\n", ""),
        (edit_steps.mark_checkpoint(PLAN, 6), "A ##", "A [checkpoint] ##"),
    ],
)
def test_an_edit_changes_nothing_else(edited, old, new):
    assert edited == TEXT.replace(old, new)


@pytest.mark.parametrize("line", [0, 1, 3, 99])
def test_a_line_that_is_not_a_step_is_refused(line):
    with pytest.raises(Refusal, match="not a step"):
        edit_steps.drop_step(PLAN, line)


def test_ticks_and_line_ends_are_no_change_of_wording():
    assert (
        wording(tick(PLAN, ["1", "2"]).replace("\r", ""))
        == wording(TEXT)
        != wording(TEXT.replace("two", "2"))
    )


def test_lines_are_followed_through_an_edit():
    old, new = "a\n- [ ] b\nc\nd\ne\n", "new\na\n- [x] b\nC\nd\n"
    assert follow_lines(old, new) == {1: 2, 2: 3, 3: 4, 4: 5, 5: 5}
    assert changed_lines(old, new) == [1, 4]
