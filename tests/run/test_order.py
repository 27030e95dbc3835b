"""The order that a planner works out, and starting on work that is not validated yet."""

import json

import pytest

from ralphterm.plan.parse import parse_plan
from ralphterm.run.scheduling.inferred_order import inferred_dependencies, read_answer
from tests.run.test_jobs import ME, TRY, WAIT, agents, assert_tidy, plan
from tests.support.project import PASS, PLAN, WORK, plan_text

ALL_FREE = "for n in 1 2 3 4; do echo TASK $n AFTER: none; done"


def planner(project, body, tasks=4, validation=("true",)):
    project.plan(tasks, validation)
    command = project.agent("planner", f'{WAIT}[ "$RALPHTERM_ROLE" = planner ] || exit 1\n{body}')
    project.commit(
        {".ralphterm.toml": f'planner = "mine"\njobs = 4\n[profiles.mine]\ncommand = "{command}"\n'}
    )


def planner_calls(project):
    return [call for call in project.calls if call.startswith("planner")]


def test_the_planner_runs_beside_the_first_task_and_frees_the_others(project):
    planner(project, f"await in-1; echo junk > README.txt; {ALL_FREE}")
    agents(project, f'touch "$OUT/in-{ME}"; await in-1 in-2 in-3 in-4; {WORK}')
    assert "2 after none" in project.run().stdout
    assert planner_calls(project) == ["planner order 1"]
    assert project.read(PLAN) == plan_text(4).replace("[ ]", "[x]")
    assert_tidy(project)


@pytest.mark.slow
def test_the_answer_is_kept_for_that_wording(project):
    planner(project, ALL_FREE, tasks=5)
    agents(
        project,
        f'[ {ME} = 1 ] && await in-2; touch "$OUT/in-{ME}"; [ {ME} = 5 ] && echo BLOCKED: no && exit; {WORK}',
    )
    project.run(expect=1)
    project.commit({PLAN: plan_text(5)})

    def needs_of_4(*flags):
        return json.loads(project.run("--dry-run", "--json", *flags).stdout)["tasks"][3]["waits_for"]

    assert needs_of_4() == [] and needs_of_4("--order", "written") == ["3"]
    assert "4 after none" in project.run(expect=1).stdout.partition("Task 1:")[0]
    assert len(planner_calls(project)) == 1
    project.commit({PLAN: plan_text(5).replace("Make thing 4", "Use thing 3")})
    assert needs_of_4() == ["3"]


@pytest.mark.parametrize(("tasks", "flags"), [(3, []), (4, ["--jobs", "1"]), (4, ["--order", "written"])])
def test_no_planner_is_asked(project, tasks, flags):
    planner(project, ALL_FREE, tasks)
    agents(project)
    project.run(*flags)
    assert planner_calls(project) == []


def test_a_custom_implementer_is_not_asked_as_the_planner(project):
    project.plan(4)
    agents(project)
    project.run("--jobs", "4")
    assert len(project.calls) == 8


@pytest.mark.parametrize("body", [f"{ALL_FREE}; exit 1", "cat", "sleep 600"])
def test_the_written_order_holds_if_the_planner_fails_or_is_slow(project, body):
    planner(project, body)
    agents(project, f"[ {ME} = 1 ] || test -e task-$(({ME} - 1)).txt || exit 1; {WORK}")
    project.run("--max-fix-retries", "0")
    assert project.task_commits() == [f"task: Thing {n}" for n in (1, 2, 3, 4)]
    assert_tidy(project)


@pytest.mark.parametrize(
    "without_it", ["echo COMPLETED", "echo BLOCKED: no thing 1", "touch broken; echo COMPLETED"]
)
def test_a_task_that_was_moved_too_far_gets_a_free_go_in_its_place(project, without_it):
    planner(project, ALL_FREE, validation=["test ! -e broken"])
    wait = f"until grep -q task_put_back {project.records}/events.jsonl; do sleep 0.01; done"
    agents(
        project,
        f"[ {ME} = 1 ] && {wait}\n"
        f"if [ {ME} = 3 -a ! -e task-1.txt ]; then {without_it}; else rm -f broken; {WORK}; fi",
    )
    project.run("--max-fix-retries", "0")
    assert project.task_commits().index("task: Thing 3") > project.task_commits().index("task: Thing 1")
    assert project.summary["thrown_away"]["calls"] == 1
    assert_tidy(project)


def test_a_failed_review_of_such_a_task_counts(project):
    planner(project, ALL_FREE)
    agents(
        project,
        f"[ {ME} = 1 ] && await failed; {WORK}",
        f"[ {ME} = 3 ] && touch $OUT/failed && echo REVIEW_FAIL || {PASS}",
    )
    project.run("--max-review-retries", "0", expect=1)
    assert project.calls.count("implementer 3 1") == 1 and "implementer 3 2" not in project.calls


def dependencies(titles, reply):
    text = "".join(f"## Task {n}: {title}\n- [ ] Make it\n\n" for n, title in enumerate(titles, 1))
    tasks = parse_plan(text, None, "plan").tasks
    return [",".join(each) for each in inferred_dependencies(tasks, read_answer(reply, tasks)).values()]


@pytest.mark.parametrize(
    ("line", "needs"),
    [
        ("TASK 4 AFTER: 1, 2", "1,2"),
        ("`TASK 4 AFTER: none`", ""),
        ("- **TASK 4 AFTER:** Task 1 and 3. (shared types)", "1,3"),
        ("TASK 4 AFTER: none\nTASK 4 AFTER: 2", "2"),
        *(
            (bad, "1,2,3")
            for bad in (
                "",
                "TASK 4 AFTER:",
                "TASK 4 AFTER: 1, 9",
                "TASK 4 AFTER: 4",
                "TASK 4 AFTER: 5",
                "TASK 4 AFTER: none, or 2",
            )
        ),
    ],
)
def test_a_task_with_no_valid_line_waits_for_all_before_it(line, needs):
    assert dependencies("ABCDE", f"TASK 2 AFTER: none\nTASK 3 AFTER: none\n{line}")[3] == needs


@pytest.mark.parametrize(
    ("title", "needs"),
    [
        ("Add the parser", ["", ""]),
        ("Validate email addresses", ["", ""]),
        ("Clean up temp files on exit", ["", ""]),
        ("Verify acceptance criteria", ["1,2", ""]),
        ("Update documentation", ["1,2", ""]),
        ("Final cleanup", ["1,2", ""]),
        ("C\nDepends on: 1", ["1", ""]),
        ("Migrate [checkpoint]", ["1,2", "3"]),
    ],
)
def test_some_tasks_keep_their_place_whatever_the_planner_says(title, needs):
    reply = "".join(f"TASK {n} AFTER: none\n" for n in (1, 2, 3, 4))
    assert dependencies(["A", "B", title, "D"], reply)[2:] == needs


def test_a_task_starts_before_its_dependency_is_validated_and_is_carried_along(project):
    plan(
        project,
        ["none", "1"],
        "until [ ! -e task-1.txt -o -e $OUT/in-2 ]; do sleep 0.01; done\ntest ! -e broken",
    )
    agents(
        project,
        f'touch "$OUT/in-{ME}"; [ {TRY} = 1.1 ] && touch broken; [ {TRY} = 1.2 ] && rm broken; {WORK}',
    )
    project.run("--jobs", "2")
    assert [call for call in project.calls if call.startswith("implementer 2")] == ["implementer 2 1"]
    assert (
        project.task_commits() == ["task: Thing 1", "task: Thing 2"]
        and not (project.root / "broken").exists()
    )


def test_nothing_is_built_on_a_task_that_keeps_failing(project):
    plan(project, ["none", "1"])
    agents(
        project,
        f"echo {TRY} > {ME}.txt; [ {TRY} = 1.1 -o {TRY} = 1.2 ] && exit 1; "
        f"git log -1 --format=%s > $OUT/base-{ME}",
    )
    project.run("--jobs", "2")
    assert project.out("base-2") == "task: Thing 1"


def test_six_tasks_that_append_to_one_file_resolve_each_conflict_once(project):
    project.commit({"CHANGES": "start\n"})
    plan(project, ["none"] * 6)
    everyone = " ".join(f"in-{n}" for n in range(1, 7))
    agents(
        project,
        f"""
        touch "$OUT/in-{ME}"; await {everyone}
        [ "$RALPHTERM_ATTEMPT" = 1 ] && echo "line {ME}" >> CHANGES && exit
        sed -i '/^[<=>]/d' CHANGES
        """,
    )
    project.run("--jobs", "6", "--max-fix-retries", "0")
    assert sorted(project.read("CHANGES").splitlines()) == [*(f"line {n}" for n in range(1, 7)), "start"]
    assert sum(call.startswith("implementer") for call in project.calls) == 11


@pytest.mark.slow
def test_the_conflict_prompt_repeats_no_failure_that_was_mended(project):
    plan(project, ["none"] * 2, "! grep -q broken same.txt || { echo it-was-$((6*7)); false; }")
    agents(
        project,
        f"""
        case {TRY} in
          1.1) await mending; echo one > same.txt;;
          2.1) echo broken > same.txt;;
          2.2) touch $OUT/mending; await reviewing-1; echo two > same.txt;;
          2.3) sed -i '/^[<=>]/d' same.txt;;
        esac
        """,
        f"touch $OUT/reviewing-{ME}; {PASS}",
    )
    project.run("--jobs", "2")
    prompt = project.record("implementer.prompt.md", task="2", attempt=3)
    assert "conflict" in prompt and "it-was-42" not in prompt


def test_a_task_that_loses_the_earlier_work_it_began_on_gets_a_free_go_too(project):
    answer = "echo TASK 2 AFTER: none; echo TASK 3 AFTER: 2"
    planner(project, answer, validation=["test ! -e task-3.txt -o -e task-1.txt"])
    ended = f"until grep -q '3. *task 3 ' {project.records}/progress.log"
    agents(
        project,
        f"""
        touch $OUT/in-{TRY}
        case {TRY} in
          1.1) await in-2.1;;
          1.2) {ended}; do sleep 0.01; done;;
          2.1) await reviewing-1;;
        esac
        {WORK}""",
        f"touch $OUT/reviewing-{ME}; [ {TRY} = 1.1 ] && await in-3.1 && echo REVIEW_FAIL || {PASS}",
    )
    project.run("--max-fix-retries", "0")
    assert len(project.task_commits()) == 4


def test_a_review_is_repeated_if_a_dependency_starts_again_for_new_guidance(project):
    plan(project, ["none", "1"])
    passed = f"until grep -q 'gate_ended.*\"review\"' {project.records}/events.jsonl; do sleep 0.01; done"
    agents(project, reviewer=f"[ {ME} = 1 ] && {passed} && touch $OUT/waiting && await go; {PASS}")
    run = project.run_until("waiting", "--jobs", "2")
    run.terminate()
    run.wait()
    project.cli("say", "Use the other library", "--task", "1")
    agents(project, f"echo other > library.txt; {WORK}")
    project.run("--jobs", "2")
    assert (project.calls.count("implementer 2 1"), project.calls.count("reviewer 2 1")) == (1, 2)
