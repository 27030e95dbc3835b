import pytest

from ralphterm.errors import Refusal
from ralphterm.plan.parse import parse_plan

TASK = "### Task 1: A\n- [ ] Edit `a.py`\n```sh\nrm -r build\n```\n"


def read(section, heading="## Validation Commands", tasks=TASK):
    return parse_plan(f"{heading}\n{section}\n\n{tasks}")


@pytest.mark.parametrize(
    "heading",
    [
        "# VALIDATION COMMANDS",
        "#### validation commands:",
        "## ✅ **Validation Commands**",
        "## 3. Validation Command (from the root)",
        "Validation Commands\n---",
    ],
)
def test_headings(heading):
    assert read("- `make`", heading).validation_commands == ("make",)


@pytest.mark.parametrize(
    ("section", "commands"),
    [
        ("- `a` runs what is in `tests/`\n* `b`", ["a", "b"]),
        ("1. Lint: `a`\n2. In `web/`, run `b`", ["a", "b"]),
        ("- `a` and `b`", ["a", "b"]),
        ("- `` echo `date` ``", ["echo `date`"]),
        ("- `a  'b   *c*'`", ["a  'b   *c*'"]),
        ("- `a\n  --long`", ["a --long"]),
        ("- [ ] `a`\n- [x] Lint: `b`", ["a", "b"]),
        ("- Server:\n  - `a`\n    - needs `docker`", ["a"]),
        ("- pytest -q", ["pytest -q"]),
        ("- go vet ./...", ["go vet ./..."]),
        ("`a`\n\nThen run `b`.", ["a", "b"]),
        ("| What | How |\n|---|---|\n| Tests | `a \\| b` |", ["a | b"]),
        ("From `web/`:\n```bash\ncd web\n\n# why\na \\\n  b\n```", ["cd web\n\n# why\na \\\n  b"]),
        ("1. In `web/`:\n   ```\n   if a; then\n     b\n   fi\n   ```", ["if a; then\n  b\nfi"]),
        ("```sh\r\na\r\nb\r\n```\r\n- `c`", ["a\nb", "c"]),
        ("```\n:\n```", [":"]),
        ("\n    a\n    b", ["a\nb"]),
        ("```console\n$ a\nok\n```", ["$ a\nok"]),
        ("```sh\na\n```\nExpected output:\n```\nok\n```\n```json\n{}\n```", ["a"]),
        ("### Server\n- `a`\n### Step 2: Web\n- `b`\n### Manual checks\n- `c`", ["a", "b"]),
        ("- `a`\n<!--\n- `b`\n-->", ["a"]),
    ],
)
def test_commands(section, commands):
    plan = read(section)

    assert list(plan.validation_commands) == commands
    assert (len(plan.tasks), plan.unowned_boxes) == (1, ())


@pytest.mark.parametrize(
    "tasks",
    ["- [ ] Edit `a.py`\n", "### 1. A\n- Edit: `a.py`\n- [ ] a\n", "### Step 1: A\n```sh\nrm a\n```\n"],
)
def test_the_section_ends_where_tasks_begin(tasks):
    plan = read("- `make`", tasks=tasks)

    assert (plan.validation_commands, len(plan.tasks)) == (("make",), 1)


@pytest.mark.parametrize(
    "section", ["Run the usual tests.", "- All tests pass", "```powershell\nGet-Item x\n```"]
)
def test_a_section_that_cannot_be_read_is_refused(section):
    with pytest.raises(Refusal, match="Line 2 of the plan is under Validation Commands"):
        read(section)


@pytest.mark.parametrize("section", ["", "None.", "- none", "N/A"])
def test_a_section_with_no_commands_is_pointed_out(section):
    plan = read(section)

    assert plan.validation_commands == ()
    assert plan.notices == ("Line 1: the Validation Commands section has no commands.",)


def test_an_item_that_is_not_run_is_pointed_out():
    assert read("- `a`\n- All tests pass").notices == ("Line 3 is not read as a validation command.",)


@pytest.mark.parametrize("heading", ["## Verification Commands", "## Validation", "## Test commands"])
def test_similar_sections_are_pointed_out_and_not_run(heading):
    plan = read("- `make deploy`", heading)

    assert plan.validation_commands == ()
    assert "is not run" in plan.notices[0]
