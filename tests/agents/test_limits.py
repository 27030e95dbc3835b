"""Rate limits, outages and budgets."""

import json
import time
from unittest import mock

import pytest

from ralphterm.agents.adapter import ServiceProblem
from ralphterm.agents.agent import Agent
from ralphterm.agents.limits import Availability
from ralphterm.errors import Held
from tests.support.project import PASS, PLAN, WORK, is_running, wait_for

AGENT = Agent("a", ("a",), None)
LIMITED = ServiceProblem("limit", "slow down")


@pytest.fixture
def clock():
    with mock.patch.object(time, "time", return_value=1000.0) as now:
        yield now


def test_the_pause_doubles_up_to_five_minutes_and_a_success_resets_it(clock):
    availability, pauses = Availability(max_wait=3600), []
    for _ in range(10):
        availability.note_problem(AGENT, LIMITED, clock())
        # A second call that was under way meets the same limit.
        availability.note_problem(AGENT, LIMITED, clock())
        assert availability.usable(AGENT) is None
        pauses.append(availability.next_chance(AGENT).until - clock())
        clock.return_value += pauses[-1]
    assert pauses == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    availability.note_success(AGENT, clock())
    availability.note_problem(AGENT, LIMITED, clock())
    assert availability.next_chance(AGENT).until == clock() + 2


def test_a_stated_reset_is_waited_for_unless_it_is_past_max_wait(clock):
    availability = Availability(max_wait=600)
    availability.note_problem(AGENT, ServiceProblem("limit", "later", resets_at=1500), clock())
    assert availability.next_chance(AGENT).until == 1501
    clock.return_value = 1501
    availability.note_problem(AGENT, ServiceProblem("limit", "later", resets_at=1700), clock())
    with pytest.raises(Held, match="--max-wait"):
        availability.next_chance(AGENT)


def test_exit_75_is_waited_out_with_the_work_kept_and_no_retry_or_time_out_spent(project):
    project.agents(f"[ -f half ] || {{ touch half; exit 75; }}; {WORK}")
    assert (
        "unavailable (it exited with 75): waiting"
        in project.run("--max-fix-retries", "0", "--timeout", "1900ms").stdout
    )
    assert project.calls == ["implementer 1 1", "implementer 1 1", "reviewer 1 1"]
    assert project.committed() == {"half", "task-1.txt", PLAN}


def test_words_in_the_work_are_no_limit(project):
    project.agents("echo '429 rate limit exceeded, usage limit reached'; exit 1")
    assert "unavailable" not in project.run(expect=1).output


def test_all_calls_to_one_agent_wait_together(project):
    project.commit({PLAN: "".join(f"## Task {n}: T\nDepends on: none\n- [ ] x\n" for n in (1, 2))})
    journal = project.root / ".git/ralphterm/runs/latest/events.jsonl"
    late = f"""[ $RALPHTERM_TASK_ID = 1 ] || until grep -q '"waiting"' {journal}; do sleep 0.01; done"""
    project.agents(f"{late}; {WORK}", f"mkdir $OUT/limited 2>/dev/null && exit 75; {PASS}")
    project.run("--jobs", "2")

    events = [json.loads(line) for line in journal.read_text().splitlines()]
    until = next(event["until"] for event in events if event["type"] == "waiting")
    _, *later = (
        event["at"] for event in events if event["type"] == "gate_started" and event["gate"] == "review"
    )
    assert len(later) == 2 and min(later) >= until


@pytest.mark.slow
def test_max_time_holds_the_run_and_the_same_command_continues(project):
    project.agents(f"[ -f half ] || {{ touch half; echo $$ > $OUT/pid; sleep 600; }}; {WORK}")
    assert "(--max-time) is spent" in project.run("--max-time", "4s", expect=3).stderr
    assert (project.summary["result"], project.summary["tasks"][0]["status"]) == ("held", "held")
    assert not is_running(project.out("pid"))
    project.run("--max-time", "1h")
    assert project.committed() == {"half", "task-1.txt", PLAN}


def test_waiting_counts_toward_max_time(project):
    project.agents("exit 75")
    assert "--max-time" in project.run("--max-time", "1500ms", expect=3).stderr


@pytest.mark.parametrize("budget", [("--max-cost", "1.2"), ("--max-tokens", "300")])
def test_a_spent_budget_holds_before_the_next_call(project, budget):
    usage = {"input_tokens": 100, "output_tokens": 50}
    result = json.dumps(
        {"type": "result", "is_error": False, "result": "COMPLETED", "usage": usage, "total_cost_usd": 0.6}
    )
    project.script(project.outside / "bin/claude", f"touch $RALPHTERM_TASK_ID.txt; echo '{result}'")
    project.plan(3)
    env = {"PATH": f"{project.outside}/bin:{project.env['PATH']}"}
    assert budget[0] in project.run(*budget, env=env, expect=3).stderr

    assert len(project.task_commits()) == 2
    role = project.summary["tasks"][0]["roles"]["implementer"]
    assert (role["calls"], role["usage"]) == (1, usage | {"cost_usd": 0.6})
    assert project.summary["roles"]["implementer"]["usage"]["cost_usd"] == 1.2
    project.run(*budget, env=env)


def test_a_reply_without_its_tokens_holds_a_run_that_has_a_budget_of_them(project):
    result = json.dumps({"type": "result", "is_error": False, "result": "COMPLETED"})
    project.script(project.outside / "bin/claude", f"touch $RALPHTERM_TASK_ID.txt; echo '{result}'")
    project.plan(2)
    env = {"PATH": f"{project.outside}/bin:{project.env['PATH']}"}
    assert "without reporting" in " ".join(project.run("--max-tokens", "9", env=env, expect=3).stderr.split())
    assert len(project.task_commits()) == 1


@pytest.mark.parametrize("flag", ["--max-cost", "--max-tokens"])
def test_a_budget_that_cannot_be_enforced_is_refused(project, flag):
    project.agents()
    assert "cannot be enforced" in project.run(flag, "5", expect=2).stderr
    assert project.calls == []


def test_pause_holds_after_the_current_attempt(project):
    project.cli("pause", expect=2)
    project.plan(2)
    project.agents(f'touch $OUT/started; until [ -e "$OUT/go" ]; do sleep 0.01; done; {WORK}')
    process = project.run_until("started")
    assert "will hold after its current attempt" in project.cli("pause").stdout
    (project.outside / "go").touch()

    wait_for(lambda: process.poll() is not None)
    assert (process.returncode, project.task_commits()) == (3, ["task: Thing 1"])
    project.run()
    assert len(project.calls) == 4


def test_pause_ends_a_wait_at_once(project):
    project.agents("touch $OUT/started; exit 75")
    process = project.run_until("started")
    project.cli("pause")
    assert (process.wait(), project.summary["result"]) == (3, "held")
