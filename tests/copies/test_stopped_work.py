"""A stopped task's work is left where the user can follow it up, and losing a copy loses nothing."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.project import PASS, PLAN, WORK, plan_text

LINES = "".join(f"line {number}\n" for number in range(30))
FAIL = "echo REVIEW_FAIL"
NO_RETRY = ("--max-review-retries", "0")


def independent(project, tasks):
    project.commit({PLAN: plan_text(tasks).replace("- [ ]", "Depends on: none\n- [ ]")})


def kept(project):
    return [task["workspace"] and Path(task["workspace"]) for task in project.summary["tasks"]]


def test_the_first_stopped_task_goes_to_the_checkout_and_the_others_stay_in_copies(project):
    independent(project, 3)
    project.agents(WORK, FAIL)
    said = project.run("--jobs", "3", *NO_RETRY, expect=1).stdout

    assert project.status() == "?? task-1.txt" and kept(project)[0] is None
    for number, copy in enumerate(kept(project)[1:], 2):
        assert str(copy) in said and project.git("status", "-s", cwd=copy) == f"?? task-{number}.txt"
    assert sorted(project.copies.glob("jobs.*")) == sorted(kept(project)[1:])

    project.write({"task-1.txt": "mended here\n"})
    (kept(project)[1] / "task-2.txt").write_text("mended there\n")
    project.agents("echo COMPLETED")
    project.run()
    assert [project.git("show", f"HEAD:task-{n}.txt") for n in (1, 2, 3)] == [
        "mended here",
        "mended there",
        "work 3",
    ]
    assert project.status() == "" and not project.copies.exists()


@pytest.mark.parametrize("how", ["edited", "staged", "deleted"])
def test_it_stays_in_its_copy_if_one_of_its_files_has_a_change_of_the_users(project, how):
    project.commit({"shared.txt": LINES})
    project.write({"shared.txt": "mine\n" + LINES})
    if how == "staged":
        project.git("add", "shared.txt")
        project.write({"shared.txt": LINES})
    elif how == "deleted":
        (project.root / "shared.txt").unlink()
    before = project.status()
    project.agents(f"echo task >> shared.txt; {WORK}", FAIL)
    project.run(*NO_RETRY, expect=1)
    assert project.status() == before and (kept(project)[0] / "shared.txt").read_text() == LINES + "task\n"


def test_it_stays_in_the_checkout_while_it_is_worked_on_and_is_then_replaced(project):
    project.agents("echo first > a.txt; echo first > b.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    project.agents(f"cat {project.root}/[ab].txt > $OUT/seen; echo second > a.txt; rm b.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    assert project.out("seen").split() == ["first", "first"]
    assert project.status() == "?? a.txt" and project.read("a.txt") == "second\n"


def test_it_stays_through_a_run_of_another_plan_which_does_not_see_it(project):
    project.commit({"other.md": plan_text(1, ["test ! -e draft.txt"]).replace("hing", "rinket")})
    project.agents("echo draft > draft.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    project.agents()
    project.run("--hold", "ask", plan="other.md")
    assert project.status() == "?? draft.txt"


def test_another_plan_does_not_overwrite_it(project):
    project.commit({"other.md": plan_text().replace("hing", "rinket")})
    project.agents("echo draft > task-1.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    project.agents()
    assert f"unfinished work of task 1 of {PLAN}" in project.run(plan="other.md", expect=1).stderr
    assert project.read("task-1.txt") == "draft\n"


def test_it_gives_way_to_a_task_of_the_same_run_that_lands_first(project):
    independent(project, 2)
    project.agents("echo one > both.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    wait = f"until git -C {project.root} log -1 | grep -q 'Thing 2'; do sleep 0.02; done"
    project.agents(
        f"[ $RALPHTERM_TASK_ID = 2 ] && echo two > both.txt || {{ {wait}; echo mended > both.txt; }}"
    )
    project.run("--jobs", "2")
    assert project.read("both.txt") == "mended\n" and project.status() == ""


@pytest.mark.parametrize(("edited", "code"), [("shared.txt", 0), ("both.txt", 1)])
def test_it_gives_way_if_an_edit_during_that_run_can_stay_without_it(project, edited, code):
    project.commit({"shared.txt": LINES})
    independent(project, 2)
    project.agents("echo one > both.txt; [ $RALPHTERM_TASK_ID = 2 ] || echo task >> shared.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    file = project.root / edited
    edit = f"{{ echo mine; cat {file}; }} > $OUT/new; cat $OUT/new > {file}"
    wait = f"until grep -q '\"task_ended\"' {project.records}/events.jsonl; do sleep 0.02; done"
    project.agents(
        f"if [ $RALPHTERM_TASK_ID = 2 ]; then echo two > both.txt; {edit}; "
        f"else {wait}; echo mended > both.txt; fi"
    )
    project.run("--jobs", "2", expect=code)

    assert project.read(edited).startswith("mine\n") and "mine" not in project.git("log", "-p")
    assert ("task: Thing 2" in project.task_commits()) == (code == 0)
    assert project.read("shared.txt").endswith(f"{LINES}task\n")


@pytest.mark.parametrize("ends", [PASS, FAIL])
def test_an_edit_to_it_during_the_next_run_is_not_lost(project, ends):
    project.commit({"shared.txt": LINES})
    project.agents("echo task >> shared.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    edit = f"cd {project.root}; {{ echo mine; cat shared.txt; }} > $OUT/new; cat $OUT/new > shared.txt"
    project.agents(f"echo more >> shared.txt; {edit}", ends)
    project.run(*NO_RETRY, expect=0 if ends == PASS else 1)
    assert project.read("shared.txt") == f"mine\n{LINES}task\nmore\n"


def test_an_edit_anywhere_in_one_of_its_files_joins_it(project):
    project.commit({"shared.txt": LINES})
    project.agents("echo task >> shared.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    project.write({"shared.txt": f"mine\n{LINES}task\n"})
    project.agents("echo COMPLETED")
    project.run()
    assert project.git("show", "HEAD:shared.txt") == f"mine\n{LINES}task" and project.status() == ""


def test_a_file_is_the_users_again_once_they_have_committed_it(project):
    project.agents("echo draft > draft.txt", FAIL)
    project.run(*NO_RETRY, expect=1)
    project.commit({"draft.txt": "draft\n"})
    project.write({"draft.txt": "draft\nmine\n"})
    project.agents()
    project.run()
    assert project.status() == " M draft.txt"


@pytest.mark.parametrize("during", ["validation", "reviewer"])
def test_losing_every_copy_after_a_kill_repeats_no_implementer(project, during):
    project.commit({".gitignore": "*.state\n"})
    wait = "[ -e $OUT/waiting ] || { touch $OUT/waiting; sleep 600; }"
    project.plan(1, [wait if during == "validation" else "true"])
    project.agents(f"echo result > run.state; {WORK}", f"{wait}; {PASS}")
    process = project.run_until("waiting")
    process.kill()
    process.wait()
    shutil.rmtree(project.copies)
    project.git("gc", "-q", "--prune=now")

    assert "run.state" in project.run().stdout
    assert project.calls.count("implementer 1 1") == 1 and project.read("task-1.txt") == "work 1\n"


def test_files_of_a_call_that_was_killed_are_kept(project):
    project.commit({".gitignore": "*.state\n"})
    project.agents("echo half > half.txt; echo result > run.state; touch $OUT/waiting; sleep 600")
    process = project.run_until("waiting")
    process.kill()
    process.wait()
    project.agents(f"cat half.txt run.state > $OUT/seen; {WORK}")
    project.run()
    assert project.out("seen").split() == ["half", "result"] and not project.copies.exists()


def test_a_killed_calls_new_file_among_the_users_packages_is_kept_and_theirs_stay_out(project):
    project.commit({".gitignore": "vendor\n"})
    project.write({"vendor/bundle/gem.rb": "mine\n"})
    project.agents(": > .gitignore; echo half > vendor/own.rb; touch $OUT/waiting; sleep 600")
    process = project.run_until("waiting")
    process.kill()
    process.wait()
    project.agents()
    project.run()
    assert project.git("ls-files", "vendor").split() == ["vendor/own.rb"]


@pytest.mark.parametrize("who", ["implementer", "reviewer"])
def test_a_copy_that_vanishes_during_a_call_is_made_again(project, who):
    vanish = 'mkdir $OUT/once 2>/dev/null && rm -rf "$PWD"; true'
    project.agents(*((f"{WORK}; {vanish}", PASS) if who == "implementer" else (WORK, f"{vanish}; {PASS}")))
    project.run()
    assert project.committed() == {"task-1.txt", PLAN}


def test_the_user_is_told_where_their_edits_are_that_an_agent_may_undo(project):
    project.agents("echo half > work.txt; echo BLOCKED: stuck")
    project.run(expect=1)
    project.write({"work.txt": "half\nmine\n"})
    project.agents("cat > $OUT/prompt; echo anew > work.txt; echo COMPLETED")
    result = project.run()

    point = re.search(r"part of task 1\. .*`git show (\S+):PATH`", result.stdout)[1]
    assert project.git("show", f"{point}:work.txt") == "half\nmine"
    assert "Keep their changes, or say why you could not: work.txt" in project.out("prompt")
