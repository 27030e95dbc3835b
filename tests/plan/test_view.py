import json

from ralphterm.plan.parse import parse_plan
from ralphterm.ui.plans import plan_json, plan_lines

TEXT = """\
## Validation Commands
- `make`
## Task 1: Mix [bold]\x1b[2J
- [x] a
## Task 2: Bake [checkpoint]
- [ ] b
- [x] c
## Acceptance Criteria
- [ ] It rises
"""


def test_json():
    document = json.loads(json.dumps(plan_json(parse_plan(TEXT))))

    assert document["validation_commands"] == ["make"]
    assert (document["criteria"], document["unowned_boxes"]) == (["It rises"], [9])
    assert document["tasks"][1] == {
        "id": "2",
        "title": "Bake",
        "line": 5,
        "pending": True,
        "depends_on": ["1"],
        "checkpoint": True,
        "boxes": [6, 7],
        "checks": [],
    }


def test_lines_for_people():
    lines = ["".join(text for text, _ in line) for line in plan_lines(parse_plan(TEXT), "p.md")]

    assert [line for line in lines if line] == [
        "p.md: 2 tasks, 1 pending",
        "Read with each Task heading as a task (--tasks-by heading).",
        "  done     1  Mix [bold]  (line 3)",
        "  pending  2  Bake [checkpoint]  (line 5; 1 of 2 boxes ticked; after 1)",
        "Validation",
        "  $ make",
        "Acceptance criteria",
        "  1. It rises",
        "Open boxes that belong to no task, and are not run",
        "  line 9",
    ]


def test_checks_are_pointed_out():
    plan = parse_plan("## Steps\n1. Mix\n   - Verify: no lumps\n2. Bake\n## Test Plan\nTaste it.\n")

    lines = ["".join(text for text, _ in line) for line in plan_lines(plan, "p.md")]

    assert lines[1] == "Read with each item in the list of steps as a task."
    assert {"  Test Plan (line 5)", "  Task 1: Verify (line 3)"} <= set(lines)
    assert plan_json(plan)["checks"] == [{"line": 5, "title": "Test Plan", "text": "Taste it."}]
