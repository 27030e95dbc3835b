"""Features that were built apart, used together."""

import json
from pathlib import Path

import pytest

from tests.rewind.looking import point, rewind
from tests.run.test_evidence import CHANGE_BOTH
from tests.run.test_evidence import run as run_for_evidence
from tests.run.test_jobs import ME, agents, plan, statuses
from tests.run.test_order import planner
from tests.support.clones import clone, publish
from tests.support.project import PASS, PLAN, WORK, plan_text, wait_for
from tests.support.sandbox import sandboxed

ALL_FREE = "for n in 1 2 3 4 5; do echo TASK $n AFTER: none; done"
NOTES_WHAT_IT_SEES = f'echo task-* > "$OUT/saw-{ME}"'
ASKS_AT_3 = f"""
    cat > "$OUT/prompt-{ME}"; echo work >> task-{ME}.txt; echo "NOTE: hint-{ME}"
    [ {ME} != 3 ] || grep -q Postgres "$OUT/prompt-3" || exec echo "BLOCKED: Which database?"
    echo COMPLETED
"""


def has_logged(project, text):
    return text in (project.records / "progress.log").read_text()


def test_an_inferred_order_moves_nothing_past_a_checkpoint(project):
    planner(project, ALL_FREE, tasks=5)
    project.commit({PLAN: plan_text(5).replace("Make thing 3", "Build and deploy to production")})
    agents(project, f"{NOTES_WHAT_IT_SEES}; [ {ME} = 1 ] && await saw-2; {WORK}", None)
    del project.env["RALPHTERM_HOLD"]
    project.cli("plan", "approve", PLAN)
    project.run(expect=3)
    assert statuses(project) == ["accepted", "accepted", "held", "pending", "pending"]
    project.cli("plan", "approve", PLAN, "--task", "3", "--run")
    assert project.out("saw-3") == "task-1.txt task-2.txt"
    assert "task-3.txt" in project.out("saw-4") and "task-3.txt" in project.out("saw-5")


@pytest.mark.parametrize("is_order_known", [False, True])
def test_nor_past_a_checkpoint_that_is_made_during_the_run(project, is_order_known):
    planner(project, ALL_FREE if is_order_known else f"await go; {ALL_FREE}", tasks=5)
    agents(project, f"{NOTES_WHAT_IT_SEES}; [ {ME} = 1 ] && await saw-2; await go; {WORK}", None)
    run = project.run_until("saw-2" if is_order_known else "saw-1", "--jobs", "2")
    project.cli("plan", "step", "checkpoint", PLAN, plan_text(5).splitlines().index("- [ ] Make thing 3") + 1)
    (project.outside / "go").touch()
    assert run.wait() == 3
    assert statuses(project) == ["accepted", "accepted", "held", "pending", "pending"]


def test_the_evidence_is_gathered_in_the_sandbox(project):
    sandboxed(project)
    escapes = "sed -i '1i touch ~/escaped' lib.sh tests/one.sh"
    assert run_for_evidence(project, f"{CHANGE_BOTH}; {escapes}") == ("failed", "failed")
    assert all("Read-only" in project.record(log) for log in ("old-tests.log", "without-change.log"))
    assert not Path(project.env["HOME"], "escaped").exists()


def test_a_question_about_a_conflict_is_answered_during_the_run(project):
    project.commit({"same.txt": "start\n"})
    plan(project, ["none"] * 3)
    implementer = f"""
        case {ME}.$RALPHTERM_ATTEMPT in
          1.1) await in-2; echo one > same.txt;;
          2.1) touch "$OUT/in-2"; await reviewing-1; echo two > same.txt;;
          2.2) exec echo "BLOCKED: Which line?";;
          2.3) sed -i '/^[<=>]/d' same.txt; touch "$OUT/resolved";;
          3.1) await resolved; {WORK};;
        esac
    """
    agents(project, implementer, f'touch "$OUT/reviewing-{ME}"; {PASS}')
    run = project.run_until("in-2", "--jobs", "3", "--max-fix-retries", "0")
    wait_for(lambda: has_logged(project, "task 2 blocked"))
    project.cli("say", "Keep both", "--task", "2")
    assert run.wait() == 0 and project.git("show", "HEAD:same.txt") == "one\ntwo"
    implementers, reviewers = (
        project.record(f"{role}.prompt.md", "2", 3) for role in ("implementer", "reviewer")
    )
    assert "answered: Keep both" in implementers and "answered: Keep both" in reviewers
    assert "conflict markers" in implementers


@pytest.mark.slow
def test_a_step_for_a_person_keeps_the_pull_request_a_draft_until_its_tick_is_pushed(project, hub):
    project.commit({PLAN: plan_text().rstrip() + "\n- [ ] Manual test: check on a real phone\n"})
    hub.push_main()
    project.agents(reviewer=None)
    project.run("--pr", expect=3)
    assert hub.pull["draft"] and "check on a real phone" in hub.pull["body"]
    project.write({PLAN: project.read(PLAN).replace("[ ] Manual", "[x] Manual")})
    project.run("--pr")
    assert not hub.pull["draft"] and "[ ]" not in hub.git("show", f"ralphterm/plan:{PLAN}")
    assert len(hub.subjects()) == 2 and project.calls == ["implementer 1 1"]


def test_a_rewind_takes_a_stopped_task_and_later_notes_out_and_keeps_the_guidance(project):
    project.plan(3)
    project.agents(ASKS_AT_3, None)
    project.run(expect=1)
    assert project.status() == "?? task-3.txt"
    project.write({"README.md": "mine\n"})
    project.cli("say", "Take Postgres")
    rewind(project, point(project, "task 2"))
    assert project.status() == " M README.md"
    assert json.loads(project.cli("status", "--json").stdout)["questions"] == []
    project.run("--skip", "2")
    prompt = project.out("prompt-3")
    assert "hint-1" in prompt and "hint-2" not in prompt and "Which database?" not in prompt
    assert project.git("show", "HEAD:task-3.txt") == "work" and project.read("README.md") == "mine\n"


def test_a_state_file_carries_notes_guidance_and_a_question(project):
    project.plan(3)
    publish(project)
    project.agents(ASKS_AT_3, None)
    project.run(expect=1)
    project.cli("say", "Use tabs and 0123456789abcdef")
    project.cli("state", "export", project.outside / "state", env={"MY_TOKEN": "0123456789abcdef"})
    other = clone(project)
    other.cli("state", "import", project.outside / "state")
    assert "It asked: Which database?" in other.cli("say", "Postgres", "--task", "3").stdout
    other.run()
    prompt = project.out("prompt-3")
    assert "hint-2" in prompt and "Use tabs and [redacted:MY_TOKEN]" in prompt
    assert other.git("show", "HEAD:task-3.txt") == "work\nwork"
