"""Tests and hooks that meet other work on a resource which the untouched code does not use."""

import socket
import sys

import pytest

from tests.run.test_jobs import ME, TRY, agents, await_wait, plan, statuses
from tests.run.test_side_by_side import said
from tests.support.project import PASS, PLAN, WORK

# Only a tree with the file `db` uses the database.
NEEDS_FREE_DATABASE = "test ! -e db -o ! -e $OUT/in-use"


def check_with(project, gate, command):
    plan(project, ["none"] * 2, command if gate == "validation" else "true")
    if gate == "pre-commit":
        project.hook("pre-commit", command)


def implementer_calls(project):
    return sorted(call.removeprefix("implementer ") for call in project.calls if "implementer" in call)


@pytest.mark.parametrize(("gate", "retries"), [("validation", "0"), ("validation", "3"), ("pre-commit", "0")])
def test_a_new_test_that_meets_an_implementer_costs_no_call(project, gate, retries):
    check_with(project, gate, NEEDS_FREE_DATABASE)
    uses_it = f"touch $OUT/in-use; {await_wait(project, 'validation_slot')}; rm $OUT/in-use"
    agents(project, f"if [ {ME} = 1 ]; then await in-use; touch db; else {uses_it}; fi; {WORK}")
    project.run("--jobs", "2", "--max-fix-retries", retries)
    assert implementer_calls(project) == ["1 1", "2 1"]


@pytest.mark.slow
def test_a_failure_beside_a_long_call_goes_back_for_free_and_the_next_is_seen_alone(project):
    project.pipe("go")
    check_with(project, "validation", "test ! -s bad")
    agents(
        project,
        f"""case {TRY} in
          1.1) await started; echo one > bad;;
          1.2) echo > $OUT/go;;
          1.3) echo three > bad;;
          2.1) touch $OUT/started; cat $OUT/go;;
        esac; {WORK}""",
    )
    project.run("--jobs", "2", "--max-fix-retries", "1", expect=1)
    assert implementer_calls(project) == ["1 1", "1 2", "1 3", "2 1"]
    hinted = ["may have run the tests" in project.record("implementer.prompt.md", "1", n) for n in (2, 3)]
    assert hinted == [True, False]


@pytest.mark.slow
def test_a_time_out_beside_another_validation_is_repeated_and_remembered(project):
    first = "until [ -e $OUT/met ]; do sleep 0.01; done"
    second = "[ -e $OUT/met ] || { touch $OUT/met; sleep 60; }"
    check_with(
        project, "validation", f"if [ -e db ]; then if mkdir $OUT/db; then {first}; else {second}; fi; fi"
    )
    agents(project, f"touch db; {WORK}")
    project.run("--jobs", "2", "--max-fix-retries", "0", "--timeout", "4s")
    assert "cannot run twice at once" in said(project)


def test_old_tests_that_meet_other_work_are_not_held_against_the_task(project):
    project.commit({"test_it.sh": "old\n", "lib.sh": "old\n"})
    check_with(
        project, "validation", "! grep -q old test_it.sh || grep -q old lib.sh || test ! -e $OUT/in-use"
    )
    uses_it = f"touch $OUT/in-use; {await_wait(project, 'validation_slot')}; rm $OUT/in-use"
    changes = "await in-use; echo new | tee test_it.sh lib.sh"
    agents(project, f"if [ {ME} = 1 ]; then {changes}; else {uses_it}; fi; {WORK}")
    project.run("--jobs", "2")
    assert project.summary["tasks"][0]["evidence"]["old_tests"] == "passed"


@pytest.mark.slow
def test_old_tests_that_meet_a_long_call_are_not_held_against_the_task(project):
    project.commit({"test_it.sh": "old\n", "lib.sh": "old\n"})
    # The other call uses the database from the task's validation on, until the old code has met it too.
    new_tests = "touch $OUT/validated; until [ -e $OUT/in-use -o -e $OUT/go ]; do sleep 0.01; done"
    old_tests = "test ! -e $OUT/in-use || { grep -q new lib.sh || touch $OUT/go; false; }"
    check_with(project, "validation", f"if grep -q new test_it.sh; then {new_tests}; else {old_tests}; fi")
    uses_it = "await validated; touch $OUT/in-use; until [ -e $OUT/go ]; do sleep 0.05; done; rm $OUT/in-use"
    changes = "echo new | tee test_it.sh lib.sh"
    agents(project, f"if [ {ME} = 1 ]; then {changes}; else {uses_it}; fi; {WORK}", f"touch $OUT/go; {PASS}")
    project.run("--jobs", "2")
    assert project.summary["tasks"][0]["evidence"]["old_tests"] == "passed"


def test_a_hook_never_passes_against_another_calls_server(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = project.outside / "serve.py"
    serve.write_text(f"""
import os, socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
open(os.environ["OUT"] + "/serving", "w")
journal = "{project.records}/events.jsonl"
while not any(word in open(journal).read() for word in ("validation_slot", "task_ended")):
    time.sleep(0.02)
""")
    reaches = f"{sys.executable} -S -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"
    check_with(project, "pre-commit", f"test ! -e broken || {reaches}")
    serves = f"{sys.executable} -S {serve} {port}"
    agents(project, f"if [ {ME} = 1 ]; then await serving; touch broken; else {serves}; fi; {WORK}")
    project.run("--jobs", "2", "--max-fix-retries", "0", expect=1)
    assert statuses(project) == ["failed", "accepted"]


@pytest.mark.parametrize("can_overlap", [True, False])
def test_tests_that_fail_at_first_are_tried_on_the_first_tree_that_passes(project, can_overlap):
    # The first run on work is alone. The next two are the trial, and wait for each other.
    count = "echo >> $OUT/runs; while [ $(wc -l < $OUT/runs) = 2 ]; do sleep 0.01; done"
    is_alone = "{ [ $(wc -l < $OUT/runs) != 3 ] || mkdir $OUT/lock; }"
    plan(
        project,
        ["none"] * 2,
        f"ls task-* && {{ {count}; }} && {'mkdir -p $OUT/a' if can_overlap else is_alone}",
    )
    agents(project)
    project.run("--jobs", "2", "--max-fix-retries", "0")
    assert ("cannot run twice at once" in said(project)) != can_overlap
    runs = (project.outside / "runs").read_text().count("\n")
    # A pass from before the answer is repeated if the tests cannot overlap.
    assert runs == (4 if can_overlap else 5)

    project.git("reset", "--hard", "HEAD~2")
    project.run("--jobs", "2")
    assert (project.outside / "runs").read_text().count("\n") == runs + 2


@pytest.mark.parametrize("has_placeholder", [False, True])
def test_a_projects_first_tests_are_tried_side_by_side(project, has_placeholder):
    if has_placeholder:
        project.commit({"Makefile": "test:\n\techo no tests yet; exit 1\n"})
    project.script(project.outside / "bin/make", "test -e lib.sh -a ! -s lib.sh")
    project.env["PATH"] = f"{project.outside}/bin:{project.env['PATH']}"
    project.commit({PLAN: "## Task 1: A\n- [ ] Add tests\n## Task 2: B\n- [ ] Add more\n"})
    agents(project, f"printf 'test:\\n\\tpytest\\n' > Makefile; touch lib.sh; {WORK}")
    project.run("--jobs", "2")
    assert len(list(project.records.glob("tasks/*/*/second.log"))) == 1
