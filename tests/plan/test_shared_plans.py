"""Real plans from other projects, with the model-labelled tasks that a user would expect of each."""

import json
from pathlib import Path

import pytest

from ralphterm.errors import Refusal
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.plan.ticks import carry_ticks, tick

PLANS = Path(__file__).resolve().parents[3] / "shared" / "plans"
MANIFEST = PLANS / "manifest.json"
ENTRIES = json.loads(MANIFEST.read_text(encoding="utf-8")) if MANIFEST.exists() else []

MORE = PLANS.parent / "more-plans"
MORE_ENTRIES = json.loads((MORE / "manifest.json").read_text(encoding="utf-8")) if MORE.exists() else []
# These keep their tasks outside Markdown lists and headings, or are prose.
TO_IMPORT = {"gsd", "backlog", "ralph", "taskmaster", "beads"}
PROSE = {"claude-wgpu27.md", "claude-pdf-upload.md"}

pytestmark = pytest.mark.skipif(not ENTRIES, reason="the real plans are not in ../shared/plans")


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=[entry["path"] for entry in entries])


@each([entry for entry in ENTRIES if not entry["ambiguous"]])
def test_gives_the_labelled_tasks(entry):
    plan = read_plan(PLANS / entry["path"])

    assert [(task.line, task.pending) for task in plan.tasks] == [
        (task["line"], task["pending"]) for task in entry["tasks"]
    ]
    seen = set()
    for task, labelled in zip(plan.tasks, entry["tasks"], strict=True):
        assert task.id == (f"{labelled['id']}-2" if labelled["id"] in seen else labelled["id"])
        steps = [step.line for step in task.steps]
        # The labels leave out the real steps that CommonMark hides behind a nested fence.
        if "hides" in entry.get("note", ""):
            steps = steps[: len(labelled["boxes"])]
        assert steps == labelled["boxes"]
        seen.add(labelled["id"])
    assert set(plan.unowned_boxes) <= set(entry["boxes_outside_tasks"])


@each(ENTRIES)
def test_loses_no_open_box(entry):
    plan = read_plan(PLANS / entry["path"])
    lines = plan.text.split("\n")
    labelled = entry["boxes_outside_tasks"] + [line for task in entry["tasks"] for line in task["boxes"]]

    accounted = {step.line for task in plan.tasks for step in task.steps} | set(plan.unowned_boxes)

    assert {line for line in labelled if lines[line - 1].lstrip().startswith("- [ ]")} <= accounted


@each(ENTRIES)
def test_reads_the_same_after_half_is_ticked(entry):
    plan = read_plan(PLANS / entry["path"])
    ticked = {task.id for task in plan.tasks[::2]}

    after = parse_plan(tick(plan, ticked))

    assert [(t.id, t.title, t.depends_on, t.pending) for t in after.tasks] == [
        (t.id, t.title, t.depends_on, t.pending and t.id not in ticked) for t in plan.tasks
    ]
    assert carry_ticks(after, plan) == after.text


@each(ENTRIES)
def test_runs_only_a_validation_commands_section(entry):
    plan = read_plan(PLANS / entry["path"])
    lines = [line for command in plan.validation_commands for line in command.split("\n")]
    commands = [line for line in lines if line and not line.startswith("#")]

    if "Verification Commands" in entry.get("note", ""):
        assert not commands
        assert any("Verification Commands" in notice for notice in plan.notices)
    else:
        assert commands == entry["validation_commands"]


@pytest.mark.parametrize("entry", MORE_ENTRIES, ids=[entry["file"] for entry in MORE_ENTRIES])
def test_a_file_of_another_planner_is_read_as_labelled_or_refused_with_a_remedy(entry):
    path, tasks_by = MORE / entry["file"], None
    if entry["kind"] in TO_IMPORT or entry["file"] in PROSE:
        with pytest.raises(Refusal) as refusal:
            read_plan(path)
        assert "ralphterm plan import" in refusal.value.remedy
        if entry["expected_tasks"] > 1:
            return
        assert "--tasks-by file" in refusal.value.remedy
        tasks_by = "file"

    plan = read_plan(path, tasks_by)
    finished = parse_plan(tick(plan, [task.id for task in plan.tasks]))

    assert len(plan.tasks) == entry["expected_tasks"]
    assert sum(task.pending for task in plan.tasks) == entry["expected_pending"]
    assert [(task.id, task.pending) for task in finished.tasks] == [(task.id, False) for task in plan.tasks]
