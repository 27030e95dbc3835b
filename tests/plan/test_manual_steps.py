import pytest

from ralphterm.plan.manual_steps import manual_steps, says_nothing_is_left, steps_left_by
from ralphterm.plan.manual_wording import read_manual
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, tick_accepted, untick

WORDINGS = {
    "wholly": """\
Manual test: check on a real phone
Task: Conductor - User Manual Verification 'Phase 1: Research & Scaffolding' (Protocol in workflow.md)
Task: Manually verify LXC creation on an aarch64 node (if available).
T017 [P] Manual smoke test: add a server to the config and verify that it starts
**Step 3: Manual verification — read both skills**
Manually test completion in Zsh (install, test, uninstall)
Manual QA on iOS and Android
Perform manual testing of the checkout
Verify in the TUI manually
Test manually with simulated output
Visually inspect the dashboard
Check the layout on a real phone
Ask the user to verify the new layout
Get sign-off from the designer
User acceptance testing (internal dogfooding)
Rotate the keys (manual)
Add the DNS record [manual]
Push to origin
Push the branch
Commit and push
Commit and push to main
Run `git push --force`
Run `git add -A && git commit -m x && git push`
Call it from .git/hooks/pre-commit
Create `.git/hooks/pre-commit` that runs the linter
Update .git/hooks/pre-push to run the tests
Install the hook into `.git/hooks/`
Add a hook that runs the linter to .git/hooks
Symlink .git/hooks/pre-commit to scripts/lint.sh
Run `cp scripts/install .git/hooks/pre-commit`
Make `.git/hooks/pre-commit` executable
""",
    "partly": """\
Add the button and verify it manually
Run the tests, then manually check the page
Manually test the form and fix any bugs
Manual testing and documentation
Integration & Manual Verification
Bump the version, commit and push
Push the fixes and monitor CI
Write lint.sh and call it from .git/hooks/pre-commit
""",
    "no": """\
Create a manual test procedure
Create manual test procedure in tests/manual/a.md (steps to test scrolling, verify memory)
Manual test plan for the release
Write the user manual
Document unit tests and manual testing
Automate the manual verification
Replace manual expansion with a helper
Manual override for the thermostat
Manual review queue for flagged posts
Add a sync mode (manual)
Resume by itself (no manual intervention)
Verify that users can refresh manually
Test that the job can be started manually
Test manually entered values
Verify the manual override works
Ask the user to confirm before deleting
Add visual regression tests
Start the server manually
Parse `[manual]` tags
Commit
Push notifications
Push the image to the registry
Push the item onto the stack
Document how to commit and push
Do not push
Write scripts/setup.sh, which copies the hooks into .git/hooks
Write a script that installs the hook in `.git/hooks/pre-commit`
Add a `hooks` target to build the hook and copy it to .git/hooks
Add an installer for the hook in .git/hooks
Make `init` write to .git/hooks
In `install()`, write the hook to .git/hooks
Implement `init`: copy the hooks to .git/hooks
Document how to install it in .git/hooks
Add a README section on the hook in .git/hooks
Add a test for the hook in .git/hooks
Add .git/hooks to the ignore list
Copy .git/hooks/pre-commit to scripts/
Move the hook from .git/hooks to .githooks
Do not write to .git/hooks
""",
}


@pytest.mark.parametrize(
    ("step", "kind"), [(step, kind) for kind, steps in WORDINGS.items() for step in steps.splitlines()]
)
def test_wording(step, kind):
    assert read_manual(step) == kind


@pytest.mark.parametrize(
    ("text", "lines", "needs_agent"),
    [
        ("## Task 1: A\n- [ ] Add it\n- [ ] Manual test\n  - [ ] iOS\n- [ ] Add more\n", [3, 4], True),
        ("## Task 1: A\n- [x] Add it\n- [ ] Check it\n  by hand\n", [3], False),
        ("## Task 1: Manual testing\n- [ ] Open the app\n- [x] Log in\n", [2], False),
        ("## Task 1: Manual smoke test\nOpen the app.\n", [1], False),
        ("## Task 1: Phones\nDepends on: none\n- [ ] Manual test\n", [3], False),
        ("## Task 1: Add a login page\n- [ ] Manual test\n", [2], True),
        ("## Task 1: Login\nIt needs a form.\n- [ ] Manual test\n", [3], True),
        ("- [ ] 1. Login\n  - [ ] 1.1 Manual test\n", [2], True),
        ("- [ ] 1. Manual test\n- [ ] 1.1 iOS\n", [1, 2], False),
    ],
)
def test_steps_of_a_task(text, lines, needs_agent):
    plan = parse_plan(text)

    assert [step.line for step in manual_steps(plan)] == lines
    assert plan.tasks[0].pending and plan.tasks[0].needs_agent == needs_agent


TASK = parse_plan(
    "## Task 1: Printer\n- [ ] Test\n- [ ] **Step 2: Print a page on the `LX-80`**\n  - [ ] In colour\n"
    "- [ ] T017 Register the app with the vendor\n- [x] Buy paper\n"
).tasks[0]


@pytest.mark.parametrize(
    ("remark", "lines"),
    [
        ("Print a page on the LX-80", [3, 4]),
        ("- [ ] **Step 2: Print a page on the `LX-80`**", [3, 4]),
        ('"register the app with the vendor." (I have no account to test with)', [5]),
        ("Register the app", [5]),
        ("T017 needs an account", [5]),
        ("Step 2", [3, 4]),
        ("registering the app with its vendor needs an account", [5]),
        ("Test - there is no printer", [2]),
        ("Buy paper", []),
        ("Someone must test the cable", [2, 3, 4, 5]),
        ("", [2, 3, 4, 5]),
    ],
)
def test_a_remark_leaves_the_steps_that_it_names_or_else_all(remark, lines):
    left = steps_left_by(TASK, [remark])

    assert [step.line for step in TASK.steps if step.text in left] == lines


def test_a_remark_of_none_leaves_nothing():
    assert all(map(says_nothing_is_left, ["none", "None.", "n/a", "(none needed)"]))
    assert not any(map(says_nothing_is_left, ["None of the phones is here", "Nothing prints: check it"]))


def test_a_left_step_stays_open_after_it_was_shortened():
    earlier = "## Task 1: A\n- [ ] Print\n- [ ] Print a page twice\n"
    plan = parse_plan(earlier.replace(" twice", ""))

    ticked = tick_accepted(plan, [(plan.tasks[0], earlier, {"Print a page twice": ""})])

    assert ticked == "## Task 1: A\n- [x] Print\n- [ ] Print a page\n"


def test_a_task_with_no_box_gets_an_open_one_once():
    text = "## Task 1: A\r\nPrint.\r\n"
    plan = parse_plan(text)
    left = steps_left_by(plan.tasks[0], ["Print"])

    once = parse_plan(tick_accepted(plan, [(plan.tasks[0], text, left)]))

    assert once.text == "## Task 1: A\r\n- [ ] Done (ralphterm)\r\nPrint.\r\n"
    assert tick_accepted(once, [(once.tasks[0], text, left)]) == once.text
    assert untick(once, {"1"}) == text


def test_only_ticks_are_carried_from_a_task_that_waits():
    template = "## Task 1: A\n- [{}] Add it\n- [{}] Manual test\n"
    target = parse_plan(template.format(" ", " "))

    for marks in ("x ", "xx"):
        assert carry_ticks(parse_plan(template.format(*marks)), target) == template.format(*marks)
