"""How many jobs run by default, and whether tests run beside themselves and beside implementers."""

import json
import socket
import sys
from types import SimpleNamespace

import pytest

from ralphterm.agents.limits import Budget
from ralphterm.config import Settings
from ralphterm.events import AgentCalled, Usage, Waiting
from ralphterm.run import job_count
from ralphterm.run.scheduling import job_limits
from tests.run.test_jobs import ME, agents, await_wait, plan, statuses
from tests.support.project import WORK


def said(project):
    return (project.records / "progress.log").read_text()


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [
        ([], 4),
        (["--no-commit"], 1),
        (["--agent-command", "true"], 1),
        (["--agent-command", "true", "--jobs", "3"], 3),
    ],
)
def test_the_default_number_of_jobs(project, flags, jobs):
    shown = json.loads(project.run("--dry-run", "--json", *flags).stdout)
    fitting = max(1, job_count.free_memory() // 10**9)
    assert shown["jobs"] == (min(jobs, fitting) if not flags else jobs)
    assert bool(shown["jobs_reason"]) == ("--jobs" not in flags)


@pytest.mark.parametrize(("free", "jobs"), [(2_500_000_000, 2), (500_000_000, 1)])
def test_little_memory_means_fewer_jobs_but_no_earlier_end(monkeypatch, free, jobs):
    monkeypatch.setattr(job_count, "free_memory", lambda: free)
    built_in = SimpleNamespace(with_substitutes=lambda: [SimpleNamespace(adapter=object())])
    count = job_count.choose_jobs(Settings(), built_in)
    assert count.jobs == jobs and "memory" in count.reason and not count.ends_at_first_stop
    assert job_count.choose_jobs(Settings(jobs=1), built_in).ends_at_first_stop


def limits_for(**settings):
    config = SimpleNamespace(settings=Settings(**settings), jobs=4)
    budget = Budget(config.settings)
    return job_limits.JobLimits(config, budget, lambda event: None), budget


def test_a_rate_limit_halves_the_calls_for_a_while(monkeypatch):
    limits, _ = limits_for()
    monkeypatch.setattr(job_limits.time, "time", lambda: now)
    seen = []
    for now, is_limited in ((1000, True), (1001, True), (1100, True), (1400, False), (1500, False)):
        if is_limited:
            limits.note(Waiting(at=now, task_id="1", gate="completion", agent="a", until=now + 60, reason=""))
        seen.append(limits.agent_calls())
    assert seen == [2, 2, 1, 1, 4]


def test_no_more_calls_start_than_the_budget_covers():
    limits, budget = limits_for(max_cost=10)
    seen = [limits.agent_calls()]
    for _ in range(4):
        budget.count(usage := Usage(cost_usd=2))
        limits.note(
            AgentCalled(task_id="1", role="implementer", agent="a", duration_s=1, usage=usage, denials=[])
        )
        seen.append(limits.agent_calls())
    assert seen == [1, 4, 3, 2, 1]


def test_tests_that_can_overlap_are_tried_once_and_then_run_side_by_side(project):
    meet = "touch $OUT/v-$$; until [ $(ls $OUT | grep -c ^v-) -ge 2 ]; do sleep 0.01; done"
    plan(
        project,
        ["none"] * 2,
        f"if [ -e task-1.txt -o -e task-2.txt ]; then {meet}; else echo >> $OUT/trials; fi",
    )
    agents(project)
    project.run("--jobs", "2")
    project.git("reset", "--hard", "HEAD~2")
    project.run("--jobs", "2")
    assert (project.outside / "trials").read_text().count("\n") == 3


def test_validation_jobs_caps_every_run_of_the_tests(project):
    project.commit({".ralphterm.toml": "validation_jobs = 1\n", "lib.sh": ""})
    plan(project, ["none"] * 3, "mkdir $OUT/busy || touch $OUT/overlap; sleep 0.05; rm -rf $OUT/busy")
    agents(project, f"touch lib-{ME}.sh test_{ME}.sh; echo COMPLETED")
    project.run("--jobs", "3")
    assert not (project.outside / "overlap").exists()


def test_tests_with_a_fixed_port_never_pass_against_another_tasks_server(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.commit(
        {
            "serve.py": f"""
import contextlib, os, socket, sys, threading, time
with contextlib.suppress(OSError):
    server = socket.create_server(("127.0.0.1", {port}))
    def serve():
        while True:
            server.accept()[0].sendall(b"no" if os.path.exists("broken") else b"ok")
    threading.Thread(target=serve, daemon=True).start()
answer = socket.create_connection(("127.0.0.1", {port})).recv(2)
time.sleep(0.5)
sys.exit(answer != b"ok")
"""
        }
    )
    plan(project, ["none"] * 2, f"{sys.executable} -S serve.py")
    agents(project, f"[ {ME} = 2 ] && touch broken; {WORK}")
    project.run("--jobs", "2", "--max-fix-retries", "0", expect=1)
    assert project.task_commits() == ["task: Thing 1"] and f"listen on port {port}" in said(project)

    project.flags = {}
    assert f"port {port}" in json.loads(project.run("--dry-run", "--json").stdout)["jobs_reason"]


def test_tests_that_fail_beside_themselves_never_run_beside_an_implementer(project):
    lock = "mkdir $OUT/lock; sleep 0.3; rmdir $OUT/lock"
    tried = f"until grep -q 'cannot run twice' {project.records}/events.jsonl; do sleep 0.01; done"
    plan(project, ["none"] * 3, lock)
    agents(
        project,
        f"{tried}; [ {ME} = 3 ] && "
        f" {{ mkdir $OUT/lock || touch $OUT/collided; sleep 0.3; rmdir $OUT/lock; }}; {WORK}",
    )
    project.run("--jobs", "2", "--max-fix-retries", "0")
    assert not (project.outside / "collided").exists() and project.summary["warnings"] == []


def test_a_collision_with_an_implementer_spends_no_retry(project):
    plan(project, ["none"] * 2, "test ! -e $OUT/database-in-use")
    waited = f"until grep -q validation_slot {project.records}/events.jsonl; do sleep 0.01; done"
    agents(
        project,
        f"if [ {ME} = 1 ]; then await database-in-use; "
        f"else touch $OUT/database-in-use; {waited}; rm $OUT/database-in-use; fi; {WORK}",
    )
    project.run("--jobs", "2", "--max-fix-retries", "0")
    assert "failed beside other work" in said(project)


def test_tests_in_docker_are_not_tried_beside_themselves(project):
    project.script(project.outside / "bin/docker", '[ "$1" = run ] && echo >> $OUT/runs; true')
    project.env["PATH"] = f"{project.outside}/bin:{project.env['PATH']}"
    plan(project, ["none"] * 2, "docker run app")
    agents(project)
    project.run("--jobs", "2")
    assert "Docker" in said(project) and (project.outside / "runs").read_text().count("\n") == 2


def test_tests_that_cannot_overlap_go_before_the_next_implementer(project):
    project.script(project.outside / "bin/docker", '[ "$1" = run ] && echo tests >> $OUT/order; true')
    project.env["PATH"] = f"{project.outside}/bin:{project.env['PATH']}"
    plan(project, ["none", "none", "none", "1"], "docker run app")
    # Task 2 ends only once task 1 waits for its tests, so that task 3 could have taken task 1's slot.
    waited = await_wait(project, "validation_slot")
    agents(project, f"echo {ME} >> $OUT/order; if [ {ME} = 2 ]; then {waited}; fi; {WORK}")
    project.run("--jobs", "2")
    order = project.out("order").split()
    assert sorted(order[:2]) == ["1", "2"] and order[2:4] == ["tests", "tests"]


def test_a_collision_in_the_pre_commit_hook_spends_no_retry(project):
    plan(project, ["none"] * 2)
    project.hook("pre-commit", "test ! -e $OUT/database-in-use")
    waited = await_wait(project, "validation_slot")
    agents(
        project,
        f"if [ {ME} = 1 ]; then await database-in-use; "
        f"else touch $OUT/database-in-use; {waited}; rm $OUT/database-in-use; fi; {WORK}",
    )
    project.run("--jobs", "2", "--max-fix-retries", "0")
    assert "The pre-commit hook failed beside other work" in said(project)


@pytest.mark.parametrize("has_built", [True, False])
def test_tests_that_need_a_build_are_tried_with_it(project, has_built):
    project.commit({".gitignore": "dist/\n", "build.sh": "mkdir -p dist; echo built > dist/app.js\n"})
    if has_built:
        project.write({"dist/app.js": "built\n"})
    plan(project, ["none"] * 2, "bash -c 'cat dist/app.js'")
    agents(project, f"bash build.sh; {WORK}")
    project.run("--jobs", "2", "--max-fix-retries", "0")
    assert "The tests now pass" not in said(project)
    pairs = list(project.records.glob("**/second.log"))
    assert len(pairs) == 1 and "built" in pairs[0].read_text()


def test_one_job_for_want_of_memory_goes_on_past_a_blocked_task(project):
    lowered = "c.choose_jobs = lambda *_: j.JobCount(1, 'little memory', is_lowered=True)"
    start = "import runpy, ralphterm.run.config as c, ralphterm.run.job_count as j"
    program = sys.executable, "-c", f"{start}; {lowered}; runpy.run_module('ralphterm', run_name='__main__')"
    plan(project, ["none", "1", "none", "none"], marks={3: " [checkpoint]"})
    agents(project, f"[ {ME} = 1 ] && echo half > half.txt && exec echo BLOCKED: no key; {WORK}")
    project.run(program=program, expect=1)
    assert statuses(project) == ["blocked", "pending", "held", "accepted"]
    assert project.status() == "?? half.txt"
