"""Plans as other planners and editors write them: each is read as its author meant, or refused."""

import pytest

from ralphterm.errors import Refusal
from ralphterm.plan.compare import fingerprint
from ralphterm.plan.manual_steps import manual_steps, steps_left_by
from ralphterm.plan.matching import match_task
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, tick, tick_accepted, untick, untick_all
from tests.support.project import PLAN


def read(text, tasks_by=None):
    """Return the titles, with "+" before those that are done, and check that each can be ticked alone."""
    plan = parse_plan(text, tasks_by)
    for task in (task for task in plan.tasks if task.pending):
        after = parse_plan(tick(plan, [task.id]), tasks_by)
        assert [(t.id, t.title, t.pending) for t in after.tasks] == [
            (t.id, t.title, t.pending and t is not task) for t in plan.tasks
        ]
        assert fingerprint(after.text) == fingerprint(text)
        assert match_task(after, task.id, task.title, task.text).id == task.id
        assert carry_ticks(after, plan) == after.text
        assert untick(after, [task.id], {task.id: task.text}) == text
    assert all(task.pending for task in parse_plan(untick_all(plan), tasks_by).tasks)
    return [task.title if task.pending else f"+{task.title}" for task in plan.tasks]


def refusal_of(text, tasks_by=None):
    with pytest.raises(Refusal) as refusal:
        parse_plan(text, tasks_by, "my plan.md")
    return f"{refusal.value.cause} {refusal.value.remedy}"


IMPORT = "`ralphterm plan import 'my plan.md'`"
CHECKLIST = "## Verification Checklist\n- [ ] It rises\n- [ ] It browns\n"


@pytest.mark.parametrize(
    ("box", "ticked"),
    [
        ("- [/]", "- [x]"),
        ("- [?]", "- [x]"),
        ("1. [o]", "1. [x]"),
        ("- [🔄]", "- [x]"),
        ("- []", "- [x]"),
        ("- [  ]", "- [x]"),
        ("-[ ]", "-[x]"),
        ("[ ]", "[x]"),
        ("- \\[ \\]", "- \\[x\\]"),
        ("\\- \\[ \\]", "\\- \\[x\\]"),
        ("• [ ]", "• [x]"),
        ("•\t[ ]", "•\t[x]"),
        ("- **[ ]**", "- **[x]**"),
        ("- ☐", "- ☑"),
        ("☐", "☑"),
        ("- ⬜\ufe0f", "- ☑\ufe0f"),
    ],
)
def test_odd_boxes_are_open_and_keep_their_form(box, ticked):
    text = f"- [x] Mix\n{box} Bake\n"

    assert read(text) == ["+Mix", "Bake"]
    assert read(f"## Task 1: Bread\n{text}") == ["Bread"]
    assert tick(parse_plan(text), ["2"]) == f"- [x] Mix\n{ticked} Bake\n"


@pytest.mark.parametrize("box", ["[✓]", "[✔\ufe0f]", "[✅]", "[ x]", "☑", "☒", "\\[x\\]", "**[X]**"])
def test_odd_ticks(box):
    assert read(f"- {box} Mix\n- [ ] Bake\n") == ["+Mix", "Bake"]


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("- ✅ Mix\n- 🔄 Rest\n- ⬜ Bake\n", ["+Mix", "Rest", "Bake"]),
        ("- [ ] Mix\n## Notes\n- ✅ It is quick\n", ["Mix"]),
        ("- **[ ] Mix** well\n", ["Mix well"]),
        ("## [x] Mix\n## [/] Bake\n## [A] Notes\n", ["+Mix", "Bake"]),
        ("Legend:\n- [ ] Not started\n- [/] In progress\n\n## Work\n- [ ] Mix\n", ["Mix"]),
        ("- [ ] Mix\n## References\n- [1] A book\n- [2](https://example.com)\n", ["Mix"]),
    ],
)
def test_what_is_a_box(text, titles):
    assert read(text) == titles


@pytest.mark.parametrize(
    "heading",
    [
        *["Task 1: Mix ✅", "✅ Task 1: Mix", "Task 1: ✅ Mix", "Task 1: Mix DONE", "Task 1: Mix (done)"],
        *["[DONE] Task 1: Mix", "Task 1 [DONE]: Mix", "DONE: Task 1: Mix", "Task 1: Mix - Completed"],
        *["Task 1: Mix ✅ **COMPLETE** (2026-01-12)", "~~Task 1: Mix~~", "Task 1: Mix — DONE 2026-01-12"],
        *["Task 1: Mix\n**Status:** Complete", "Task 1: Mix\n\n- **Status**: ✅ Done (in a1b2c3)"],
        *["Task 1: Mix\nSize: S | Status: completed", "Task 1: Mix\n| TASK-001 | Sift | ✅ | |"],
        "Phase 1: Dough ✅\n### Task 1: Mix",
    ],
)
def test_marked_done(heading):
    text = f"## {heading}\nText\n\n## Task 2: Bake\nText\n"

    assert [title.startswith("+") for title in read(text)] == [True, False]
    assert "marked so" in parse_plan(text).notices[0]


@pytest.mark.parametrize(
    "heading",
    [
        *[
            "Mark orders as DONE",
            "Print DONE",
            "Complete the form",
            "Show a ✅",
            "Mix (not done)",
            "Get it done",
        ],
        *["Mix (NOT DONE)", "Mix NOT DONE", "Mix ✅ (partial)", "Parse `DONE`", "Add a DONE column"],
        *[
            "Mix 80% COMPLETE",
            "Mix PARTIALLY COMPLETE",
            "Mix DONE\n- [ ] Sift",
            "Mix ✅\nStatus: In progress",
        ],
        *[
            "Mix\nStatus: Incomplete",
            "Mix\nStatus: [ ] Complete",
            "Mix\nStatus: ✅ Ready",
            "Mix\nSet status: done",
        ],
        *["Mix\n**Status**: [Not Started|In Progress|Complete]", "Mix\nStatus: Done, except the tests"],
        *["Mix\n```yaml\nstatus: done\n```", "Mix\n### Research\nStatus: done", "Mix\n- `status: done`"],
        "Mix\nThe reply has:\n- status: completed",
        "Mix\n| TASK-001 | Sift | ✅ |\n| TASK-002 | Stir | |",
    ],
)
def test_not_marked_done(heading):
    assert parse_plan(f"## Task 1: {heading}\n").tasks[0].pending


def test_a_tick_among_other_symbols_is_decoration():
    assert read("## 🚀 Phase 1: Mix\n## ✅ Phase 2: Taste\n") == ["Mix", "Taste"]
    assert read("## ✅ Phase 1: Mix\n## 🔄 Phase 2: Taste\n") == ["+Mix", "Taste"]


def test_a_list_of_progress_says_which_headings_are_done():
    assert read("- [x] Task 1: Mix\n- [ ] Task 2: Bake\n## Task 1: Mix\n## Task 2: Bake\n") == [
        "+Mix",
        "Bake",
    ]


def test_a_status_of_the_whole_plan_is_only_pointed_out():
    plan = parse_plan("# Bread\n**Status:** Shipped\n## Phase 1: Mix\n## Phase 2: Bake\n")

    assert all(task.pending for task in plan.tasks)
    assert "Line 2 says that the plan is done" in plan.notices[0]


@pytest.mark.parametrize("title", ["Phase 4: Undo", "Milestone 2 - Undo", "004. Undo", "Iteration 3: Undo"])
def test_a_title_is_not_the_task_over_its_milestones(title):
    text = f"# {title}\n## Progress\n- [x] Store\n- [ ] Keys\n## Plan of Work\n### Milestone 1: Store\nText\n"

    assert read(text) == ["+Store", "Keys"]


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("## [WIP] Task 1: Mix\n## TODO: Task 2: Bake\n", ["Mix", "Bake"]),
        ("# Phase 4: Undo\nText\n## Files\nText\n", ["Undo"]),
        (f"# Phase 4: Undo\n## Backend\nText\n{CHECKLIST}", ["Undo"]),
        ("# Phase 4: Undo\n- [x] Done (ralphterm)\n## Steps\n1. Mix\n2. Bake\n", ["+Undo"]),
        ("# Phase 1: Mix\n- [ ] a\n- [ ] b\n# Phase 2: Bake\n- [ ] c\n", ["Mix", "Bake"]),
        ("## Phase 1: A\n- [ ] Task: Mix\n  - [ ] Sift\n- [ ] Task: Bake\n", ["Task: Mix", "Task: Bake"]),
        ("## 1. Overview\nText\n## 2. Tasks\n- [ ] Mix\n- [ ] Bake\n", ["Mix", "Bake"]),
        ("## Phase 1: A\nText\n## Phase 2: B\nText\n### To-dos\n- [x] Mix\n- [x] Bake\n", ["+Mix", "+Bake"]),
        ("## Future Ideas\nText\n### To-dos\n- [ ] Mix\n", ["Mix"]),
        ("## Steps\n1. [x] Mix\n2. Rest\n   - [ ] Cover\n3. Bake\n", ["+Mix", "Rest", "Bake"]),
        ("## Build\n- [ ] Mix\n## Testing\n- [ ] Taste\n", ["Mix", "Taste"]),
        ("# Coverage\nIt is low.\n## Tests\n- [ ] Add one\n- [ ] Fix two\n", ["Add one", "Fix two"]),
    ],
)
def test_titles_and_lists_of_boxes(text, titles):
    assert read(text) == titles


@pytest.mark.parametrize(
    "work",
    [
        "## 1. No Additional Migration\nText\n## 2. Mix\n**Modify:** `a.py`\n## 3. Bake\nAdd an oven.\n",
        "## Phase 1: Mix\nText\n## Phase 2: Bake\nText\n",
        "**Step 1: Mix**\nText\n\n**Step 2: Bake**\nText\n",
        "## Context\nText\n## Changes\n### 1. Mix\nText\n### 2. Bake\nText\n## Files to Modify\n- `a.py`\n",
        "## Implementation Steps\n### Mix\n1. Sift\n### Bake\n1. Heat\n",
        "## Steps\n1. Mix\n2. Bake\n",
        "## Steps\n\n- Mix\n\n- Bake",
        "## Plan\n1. Mix\n   it well\n    - flour\n2. Bake\n   ```sh\n   oven\n   ```\n",
        "## Design\nText\n## Implementation Order\n1) **Mix**\n2) **Bake**\n",
        "**Steps**\n1. Mix\n\n**Files:**\n- `a.py`\n\n2. Bake\n\n**Decisions**\n1. Rye\n2. Salt\n3. Time\n",
        "[Overview]\nText\n\n[Implementation Order]\nIn this order.\n1. Mix\n2. Bake\n",
        "## Tasks\n**First**\n1. Mix\n\n**Then**\n2. Bake\n",
    ],
)
@pytest.mark.parametrize("beside", ["", f"\n{CHECKLIST}", "\n## Prerequisites\n- [ ] An oven\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_steps_and_sections_are_the_tasks_and_a_checklist_is_not(work, beside, line_end):
    assert read(f"# Bread\n{work}{beside}".replace("\n", line_end)) == ["Mix", "Bake"]


@pytest.mark.parametrize(
    "text",
    [
        "## Steps\n- [x] Mix\n- Rest\n- Bake\n",
        "## Steps\n- Mix\n  - [x] Sift\n- Rest\n- Bake\n",
        "## Steps\n- [x] Step 1: Mix\n- Step 2: Rest\n- Step 3: Bake\n",
        "## Steps\n- [x] Mix\n- **Files:** `a.py`\n- Rest\n## Oven\n- [ ] Bake\n",
        "## Steps\n### Mix\n- [x] Sift\n### Rest\nText\n### Bake\nText\n",
        "## Steps\n### 1. Mix\n- [x] Sift\n### 2. Rest\nText\n### 3. Bake\nText\n",
        "## [x] Phase 1: Mix\n## Phase 2: Rest\n## Phase 3: Bake\n",
        "1. [x] Mix\n2. Rest\n3. Bake\n",
    ],
)
def test_a_box_on_one_step_leaves_the_others_pending(text):
    assert read(f"# Bread\n{text}") == ["+Mix", "Rest", "Bake"]


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("- [x] Mix\n- It takes long\n- Add salt\n", ["+Mix", "Add salt"]),
        ("## Tasks\n- [ ] 1. Mix\n- Add salt\n- [ ] 2. Bake\n", ["Mix", "Bake"]),
        ("## Phase 1: Mix\n- [ ] Sift\n- Add salt\n", ["Mix"]),
        ("## Completed\n- [x] Mix\n- [x] Rest\n- [x] Fold\n## Remaining\n- Bake\n", ["Bake"]),
        ("## Done\n- [x] Mix\n## Next Steps\n- Rest\n- Bake\n", ["Rest", "Bake"]),
        ("## Steps\n1. **Dependencies:** flour\n2. Bake\n", ["Dependencies: flour", "Bake"]),
        ("## Steps\n- Bake\n- **Tests:** add one\n", ["Bake", "Tests: add one"]),
        ("## Phase 1: Mix (COMPLETED - Feb 2026)\n", ["+Mix (COMPLETED - Feb 2026)"]),
        (
            "## Implementation Plan\n### Phase 1: All\nText\n"
            "## Step by Step Tasks\n### 1. Mix\n- Sift\n### 2. Bake\n- Heat\n",
            ["Mix", "Bake"],
        ),
    ],
)
def test_steps_beside_notes_outlines_and_done_work(text, titles):
    assert read(f"# Bread\n{text}") == titles


PHASES = [
    "## Phase 1: Dough\n### Task 1: Mix\n- [x] a\n{}\n## Phase 3: Oven\n### Task 2: Bake\n",
    "## Phase 1: Dough\n- [x] T1 Mix\n{}\n## Phase 3: Oven\n- [ ] T2 Bake\n",
]


@pytest.mark.parametrize("text", PHASES)
@pytest.mark.parametrize(
    ("phase", "titles"),
    [
        ("Rest\nAn hour, covered.", ["Rest"]),
        ("Rest\n**Dependencies:** None\n\nAn hour.", ["Rest"]),
        ("Rest\nAdd a cloth. No work is needed on the oven.", ["Rest"]),
        ("Rest\nAn hour. No oven needed.", ["Rest"]),
        ("Rest\n**Status:** Complete", ["+Rest"]),
        ("Rest (None Required)\nIt is a quick bread.", []),
        ("Rest\n**Purpose**: Let it rise\n\n_No resting tasks are needed._", []),
        ("Rest\nDeferred to the next plan.", []),
        ("Future ideas\nAdd seeds.", []),
    ],
)
def test_a_phase_with_no_task_is_one_unless_it_says_that_it_is_empty(text, phase, titles):
    assert read(text.format(f"## Phase 2: {phase}")) == ["+Mix", *titles, "Bake"]


@pytest.mark.parametrize("work", ["- [ ] Do it", "- [ ] T{0} {1}", "### Task {0}: {1}", "Do it."])
def test_a_deferred_phase_is_no_task_however_the_others_are_written(work):
    mix, bake = work.format(1, "Mix"), work.format(2, "Bake")
    text = f"## Phase 1: Mix\n{mix}\n## Phase 2: Rest (deferred)\nAdd a cloth.\n## Phase 3: Bake\n{bake}\n"

    assert read(text) == ["Mix", "Bake"]


def test_such_a_phase_owns_its_boxes_and_takes_no_id_from_a_task():
    text = PHASES[0].format("## Phase 2: Rest\n- [ ] Cover") + "Depends on: Phase 2\n## Phase 3 notes\nText\n"
    tasks = parse_plan(text).tasks

    assert [(task.id, task.depends_on) for task in tasks] == [
        ("1", ()),
        ("phase-2", ("1",)),
        ("2", ("phase-2",)),
    ]
    assert [step.text for step in tasks[1].steps] == ["Cover"]


def test_a_numbered_section_with_no_box_is_a_task_if_it_asks_for_work():
    text = "## 1. A\n- [x] 1.1 Mix\n## 2. Rest\n{}\n## 3. B\n- [ ] 3.1 Bake\n"

    assert read(text.format("- Add a cloth")) == ["+Mix", "Rest", "Bake"]
    assert read(text.format("It rises by itself.")) == ["+Mix", "Bake"]


@pytest.mark.parametrize("title", ["## Next Steps", "**Next steps:**", "## Remaining"])
def test_steps_outside_the_tasks_are_pointed_out(title):
    plan = parse_plan(f"## Progress\n- [x] Mix\n\n{title}\n- Rest\n- Bake\n- Shop ✅\n")

    assert plan.notices == ("These steps are in no task, and are not run: lines 5, 6.",)
    assert plan.next_steps == (5, 6)
    assert parse_plan(f"**Status:** All tasks complete\n{plan.text}").next_steps == ()


def test_a_plan_with_only_such_steps_left_is_refused_unless_a_run_has_finished_it(project):
    text = "### Task 1: Mix\n- [{}] Mix\n## Next Steps\n- Rest\n"
    project.agents()
    project.commit({PLAN: text.format("x")})
    assert "in no task: line 4" in project.run(expect=2).stderr
    project.commit({PLAN: text.format(" ")})
    project.run()
    project.run()
    project.write({PLAN: project.read(PLAN) + "- [ ] Bake\n"})
    assert "in no task: line 5" in project.run(expect=2).stderr


def test_a_step_is_ticked_below_its_text():
    plan = parse_plan("## Steps\n1. Mix\n   well\n2. ~~Rest~~\n10. Bake\n")

    assert tick(plan, ["1", "2", "3"]) == (
        "## Steps\n1. Mix\n   well\n   - [x] Done (ralphterm)\n"
        "2. ~~Rest~~\n10. Bake\n    - [x] Done (ralphterm)\n"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Bread\nBake some.\n", "no tasks"),
        ("# Bread\n## Steps to Reproduce\n1. Mix\n## Next Steps\n1. Bake\n", "no tasks"),
        ("# Bread\n## Dough\n### Steps\n1. Mix\n## Oven\nHeat it.\n", "no tasks"),
        ("# Bread\n## Changes\n1. Mix\n2. Rest\n## Oven\nHeat it.\n", "no tasks"),
        (f"# Bread\n## Dough\nMix it.\n## Oven\nHeat it.\n{CHECKLIST}", "are a checklist, from line 7"),
        ("# Bread\nBake some.\n\n**Acceptance criteria:**\n- [ ] It rises\n", "are a checklist"),
        ("## Phase 1: Mix\nText\n## Phase 2: Bake\nText\n## Papers\n- [x] A recipe\n", "no task.*lines 1, 3"),
        ("## 1. Add flour\nText\n## 2. Add salt\nText\n## 3. Papers\n- [ ] A recipe\n", "lines 1, 3"),
        ("## Dough\nAdd salt.\n## Oven\nFix it.\n## Checklist\n" + "- [ ] It rises\n" * 9, "lines 1, 3"),
        ("## Steps\n1. Mix\n2. Bake\n## Papers\n- [ ] A recipe\n", "no task.*line 1"),
        ("## Steps\n1. Mix\n## Papers\n" + "- [x] A recipe\n" * 5, "no task.*line 1"),
        ("## Dough\n### Step 1: Sift\n### Step 2: Mix\n## Oven\nAdd a fan.\n", "no task.*line 4"),
        ("- [x] Read\n## Work\n| Mix | ☐ |\n| Rest | [ ] |\n| Bake | ☐ |\n", "lines 3, 4, 5"),
        ("## Progress\n- [x] Drafted\n## Milestone 1: Mix\nText\n## Milestone 2: Bake\n", "lines 3, 5"),
        ("## Task 1: Read\n- [x] a\n## Work\n- [ ] b\n- [ ] c\n- [ ] d\n", "lines 4, 5, 6"),
        ("- [x] Read\n## Work\n| T1 | Mix |\n| T2 | Rest |\n| T3 | Bake |\n", "lines 3, 4, 5"),
    ],
)
def test_a_reading_that_leaves_the_work_out_is_refused(text, cause):
    with pytest.raises(Refusal, match=cause):
        parse_plan(text)

    assert "--tasks-by file" in refusal_of(text)
    assert IMPORT in refusal_of(text)
    assert [title.startswith("+") for title in read(text, "file")] == [False]


def test_a_reading_that_was_asked_for_is_not_refused():
    assert read(f"## Dough\nMix it.\n{CHECKLIST}", "box") == ["It rises", "It browns"]


GSD = """\
---
phase: 02
---
<objective>
Bake bread.
</objective>

<task type="auto">
  <name>Task 1: Mix</name>
</task>

<output>
Write a summary:

# Phase 2 Plan 2: Summary
</output>
"""
BACKLOG = (
    "---\nid: B-1\ntitle: Bake\nstatus: To Do\ncreated_date: x\n---\n## Implementation Plan\n1. a\n2. b\n"
)


def cursor(*statuses, body="## Step 1: Sift\n## Step 2: Heat\n"):
    todos = zip(("Mix", "Bake"), statuses, strict=True)
    entries = "".join(f"  - id: t\n    content: {text}\n    status: {status}\n" for text, status in todos)
    return f"---\nname: Bread\ntodos:\n{entries}isProject: false\n---\n{body}"


@pytest.mark.parametrize(
    ("text", "cause", "title"),
    [
        (GSD, "as GSD writes them", "Bake bread."),
        (GSD.replace("task", "feature"), "as GSD writes them", "Bake bread."),
        (BACKLOG, "a Backlog.md task", "Bake"),
        (cursor("pending", "in_progress"), "2 todos, 0 finished", "Bread"),
        (cursor("completed", "pending"), "2 todos, 1 finished", None),
        (cursor("completed", "cancelled"), "is finished", None),
        (cursor("completed", '"completed"', body="- [ ] Mix\n- [ ] Bake\n"), "is finished", None),
        ("\n---\ntodos: [{id: a, status: completed}]\n---\n## Step 1: Mix\n", "is finished", None),
        ('\ufeff{\n  "userStories": []\n}', "is JSON", None),
        ('{"id":"a"}\n{"id":"b"}\n', "is JSON", None),
        ('[\n  {"id": 1}\n]', "is JSON", None),
    ],
)
def test_a_file_that_keeps_its_tasks_elsewhere_names_the_import(text, cause, title):
    assert cause in refusal_of(text)
    assert IMPORT in refusal_of(text)
    if title:
        assert read(text, "file") == [title]
    else:
        assert cause in refusal_of(text, "file")


@pytest.mark.parametrize(
    "text",
    [
        cursor("pending", "pending", body="- [ ] **Mix**\n- [ ] Bake\n"),
        "---\ntodos: []\n---\n- [ ] Mix\n- [ ] Bake\n",
        "<task>\n\n## Task 1: Mix\n\n</task>\n\n## Task 2: Bake\n```xml\n<task>\n</task>\n```\n",
    ],
)
def test_markdown_tasks_are_read_beside_todos_and_elements_that_repeat_them(text):
    assert read(text) == ["Mix", "Bake"]


@pytest.mark.parametrize(
    "end", ["", "\n", "\n\n", "\n```\ncode\n", "\n## Notes", "\n<div>\n", "\n- [ ] Sift\n"]
)
def test_the_whole_file_as_one_task(end):
    text = (
        f"# Bread\n## Validation Commands\n- `make`\n## Acceptance Criteria\nIt rises.\n## How\nBake it.{end}"
    )
    plan = parse_plan(text, "file")

    finished = parse_plan(tick(plan, ["1"]))

    assert read(text, "file") == ["Bread"]
    assert plan.tasks[0].text == text.rstrip()
    assert (finished.tasks_by, finished.tasks[0].pending, finished.unowned_boxes) == ("file", False, ())
    assert (finished.validation_commands, finished.criteria) == (("make",), ("It rises.",))


def test_the_whole_file_is_pending_again_when_it_goes_on():
    finished = tick(parse_plan("Bake bread.\n", "file"), ["1"])

    assert not parse_plan(finished, "file").tasks[0].pending
    assert parse_plan(f"{finished}\nAnd a cake.\n", "file").tasks[0].pending


def test_the_whole_file_is_done_if_its_tasks_are_and_keeps_their_checkpoints():
    assert read("# Bread\n## Step 1: Mix ✅\n## Step 2: Bake ✅\n", "file") == ["+Bread"]
    assert parse_plan("# Bread\n1. Mix\n2. Deploy to production\n", "file").tasks[0].checkpoint
    assert parse_plan("# Bread\nBake it. [checkpoint]\n", "file").tasks[0].is_marked


@pytest.mark.parametrize(
    ("text", "tasks_by"),
    [("## Steps\n1. Bake\n", None), ("Bake.\n", "file"), ("Bake.\n## Testing\n- [x] Hot\n", "file")],
)
def test_what_an_implementer_leaves_for_a_person_keeps_the_added_box_open(text, tasks_by):
    plan = parse_plan(text, tasks_by)
    (task,) = plan.tasks

    after = parse_plan(
        tick_accepted(plan, [(task, task.text, steps_left_by(task, ["Someone must taste it"]))])
    )

    assert task.needs_agent and after.tasks[0].pending
    assert "- [ ] Done (ralphterm)" in after.text
    assert not parse_plan(tick(after, ["1"])).tasks[0].pending


def test_a_task_that_is_marked_done_waits_for_no_person():
    text = "## Task 1: Manually test on a phone{}\n"

    assert [len(manual_steps(parse_plan(text.format(mark)))) for mark in ("", " ✅")] == [1, 0]
