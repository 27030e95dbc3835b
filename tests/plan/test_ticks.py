import pytest

from ralphterm.features.transfer.checkout_import import merge_exported_ticks
from ralphterm.plan.compare import fingerprint
from ralphterm.plan.matching import match_task
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, count_ticks, tick, untick, untick_all


def states(text, tasks_by=None):
    return [(task.id, task.pending) for task in parse_plan(text, tasks_by).tasks]


def carried(source, target):
    plan = parse_plan(carry_ticks(parse_plan(source), parse_plan(target)))
    return [task.title for task in plan.tasks if not task.pending]


def test_changes_only_the_tasks_open_boxes():
    template = "\ufeff## Task 1: é🙂\r\n- [{}] a [ ] b\n\t* [X] c\r+ [{}]* d\r\n## Task 2: B\r\n- [ ] e"

    assert tick(parse_plan(template.format(" ", "-")), {"1"}) == template.format("x", "x")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("## Task 1: A\r\nText\r\n", "## Task 1: A\r\n- [x] Done (ralphterm)\r\nText\r\n"),
        ("x\r\n\r\n## Task 1: A", "x\r\n\r\n## Task 1: A\r\n- [x] Done (ralphterm)"),
        ("Task 1: A\n===\n", "Task 1: A\n===\n- [x] Done (ralphterm)\n"),
        ("**Task 1: A**\nText\n", "**Task 1: A**\n- [x] Done (ralphterm)\nText\n"),
    ],
)
def test_a_task_with_no_box_gets_one(before, after):
    assert tick(parse_plan(before), {"1"}) == after
    assert states(after) == [("1", False)]


@pytest.mark.parametrize("gap", ["", "\n"], ids=["as added", "after a formatter"])
def test_the_added_box_does_not_change_the_reading(gap):
    text = "## Phase 1: G\n### Step 1: A\n## Phase 2: G\n### Step 2: B\n## Success Criteria\n- [ ] c\n"

    ticked = tick(parse_plan(text), {"1"}).replace("- [x] Done", f"{gap}- [x] Done")

    assert states(ticked) == [("1", False), ("2", True)]


def test_the_added_box_does_not_expose_an_example():
    assert states(tick(parse_plan("## Task 1: A\n    - [ ] example\n"), {"1"})) == [("1", False)]


@pytest.mark.parametrize(
    ("edited", "found"),
    [
        ("## Task 1: New\n## Task 2: Add login page\n", "2"),
        ("## Task 1: add **login** page.\n", "1"),
        ("## Task 1: Add a login page with tests\n", "1"),
        ("## Task 1: Add logout page\n", None),
        ("## Task 2: Add a login page with tests\n", None),
        ("## Task 2: Add login page\n## Task 3: Add login page\n", None),
    ],
)
def test_match_task(edited, found):
    task = match_task(parse_plan(edited), "1", "Add login page")

    assert (task and task.id) == found


DONE = "## Task 1: Mix dough\n- [x] Weigh the rye flour\n- [x] Add water\n## Task 2: Bake\n- [ ] Heat\n"


@pytest.mark.parametrize(
    ("target", "done"),
    [
        ("## Task 1: Shop\n- [ ] Go\n## Task 2: Mix dough\n- [ ] Add water\n", ["Mix dough"]),
        ("## Task 1: Mix the dough well\n- [ ] Add warm water\n", ["Mix the dough well"]),
        ("## Task 1: Begin\n- [ ] Weigh the rye flour\n- [ ] Add water\n", ["Begin"]),
        ("## Task 1: Mix dough\n", ["Mix dough"]),
        ("## Task 1: Bake\n- [ ] Heat\n", []),
        ("## Task 1: Mix icing\n- [ ] Add water\n", []),
        ("## Task 1: Mix dough\n- [ ] Add water\n- [ ] Add salt\n", []),
        ("## Task 1: Mix dough\n- [ ] Add water\n- [ ] Add water again\n", []),
        ("## Task 1: Mix dough\n- [ ] Knead\n## Task 2: Bake\n- [x] Heat\n", ["Bake"]),
    ],
)
def test_carry_ticks(target, done):
    assert carried(DONE, target) == done


def test_a_reworded_task_is_not_one_that_the_source_has_open():
    assert carried("- [x] Add tests\n- [ ] Add tests for ovens\n", "- [ ] Add tests for ovens\n") == []


def test_tasks_with_the_same_title_are_carried_only_when_they_can_be_told_apart():
    source = "- [x] Stir\n- [ ] Rest\n- [ ] Stir\n"
    same, shortened = source.replace("[x]", "[ ]"), "- [ ] Stir\n"

    assert carry_ticks(parse_plan(source), parse_plan(same)) == source
    assert carried(source, shortened) == []
    assert carried("- [x] Stir\n", "- [ ] Stir\n- [ ] Rest\n- [ ] Stir\n") == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("## Task 1: A\r\n- [X] a [x]\r\n- [~] b\r\n", "## Task 1: A\r\n- [ ] a [x]\r\n- [~] b\r\n"),
        ("## [x] Task 1: A\n", "## [ ] Task 1: A\n"),
        ("## Task 1: A\n- [x] Done (ralphterm)\nText", "## Task 1: A\nText"),
        ("## Task 1: A\n- [x] Done (ralphterm)\n- [x] a\n", "## Task 1: A\n- [ ] a\n"),
        ("## Task 1: A\n\n- [x] Done (ralphterm)\n", "## Task 1: A\n\n- [ ] Done (ralphterm)\n"),
        ("- [x] a\n- [x] Done (ralphterm)\n", "- [ ] a\n"),
    ],
)
def test_untick_opens_the_task_and_removes_the_added_box(before, after):
    plan = parse_plan(before)

    assert untick(plan, {"1"}) == untick_all(plan) == after
    assert states(after) == [("1", True)]


def test_untick_keeps_a_note_that_was_written_after_the_added_box():
    plan = parse_plan("## Task 1: A\n- [x] Done (ralphterm), but slow\n")

    assert untick(plan, {"1"}) == "## Task 1: A\n- [ ] Done (ralphterm), but slow\n"


def test_untick_gives_each_box_its_earlier_mark():
    earlier = "## Task 1: A\n- [X] stir\n- [~]* rest\n- [ ] stir\n"
    plan = parse_plan(tick(parse_plan(earlier), {"1"}) + "- [x] new\n")

    assert untick(plan, {"1"}, {"1": earlier}) == earlier + "- [ ] new\n"


def test_untick_opens_a_task_whose_only_open_step_was_deleted():
    plan = parse_plan("## Task 1: A\n- [x] a\n")

    assert untick(plan, {"1"}, {"1": "## Task 1: A\n- [x] a\n- [ ] b"}) == "## Task 1: A\n- [ ] a\n"


def test_copies_that_differ_only_in_ticks_are_merged_box_by_box():
    template = "## Task 1: A\n- [{}] a\n- [{}] b\n- [{}] c\n- [{}] d\n"

    merged = merge_exported_ticks(template.format(*"Xx  "), template.format(*" ~x-"), "p.md")

    assert merged == template.format(*"Xxx-")


def test_copies_with_other_wording_are_merged_task_by_task():
    assert (
        merge_exported_ticks("- [x] a\n- [ ] b\n", "- [ ] new\n- [ ] a\n", "p.md") == "- [ ] new\n- [x] a\n"
    )


def test_count_ticks():
    assert count_ticks(b"- [x] a\xff\n- [X] b\n- [ ] c\n- [~] d\n") == 2


def test_the_fingerprint_is_the_one_that_released_versions_stored():
    text = "\ufeff## Task 1: A\r\n- [x] Done (ralphterm)\r\n"
    text += "## Task 2: B\n- [X] a[x]\n* [~] b\n- [-] [x](./c.md)\n- d[/] a[i]\n- ✅ e\n"

    assert fingerprint(text) == "8a094a02f591b5fdd7ec"


def test_the_added_box_is_one_step_even_below_a_stray_fence():
    template = "> ~~~\n### Step 1: A\n- [{}] Done (ralphterm)\n\n> ~~~\n"

    assert tick(parse_plan(template.format(" ")), {"1"}) == template.format("x")
