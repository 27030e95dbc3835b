"""Promises 6 and 7: any moment is safe to die in, and nothing is left running."""

import json
import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.project import PASS, PLAN, WORK, is_running, wait_for
from tests.support.terminal import Terminal

# Each child says that it is ready, in the way that it is hardest to find or to stop.
CHILDREN = """
    child() { "$@" sh -c 'trap "" TERM HUP INT; echo $$ >> "$0"; exec sleep 600' "$OUT/pids" & }
    : > "$OUT/pids"
    child; child python -c 'import os, sys; os.setsid(); os.execvp("sh", sys.argv[1:])'
    child env -i "PATH=$PATH"
    until [ "$(wc -l < "$OUT/pids")" -ge 3 ]; do sleep 0.01; done
"""
HANG = CHILDREN + 'echo $$ >> $OUT/pids; echo half > half.txt; trap "" TERM; touch $OUT/hanging; sleep 600'


def survivors(project):
    return [pid for pid in project.out("pids").split() if is_running(pid)]


def test_children_neither_delay_the_run_nor_survive_their_call(project):
    project.plan(1, ["for pid in $(cat $OUT/pids); do ! kill -0 $pid; done"])
    project.agents(CHILDREN + WORK)
    with subprocess.Popen(["sleep", "600"], env=project.env) as bystander:
        project.run()
        assert bystander.poll() is None
        bystander.kill()
    assert survivors(project) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_daemon_with_no_trace_of_its_origin_is_ended_too(project):
    daemon = """env -i setsid -f /bin/sh -c 'echo $$ > "$0"; exec /bin/sleep 600' "$OUT/pids" """
    project.agents(f'{daemon}; until [ -s "$OUT/pids" ]; do sleep 0.01; done; {WORK}')
    project.run()
    assert survivors(project) == []


@pytest.mark.parametrize(
    ("flag", "behaviour"),
    [("--timeout", "while :; do echo busy; sleep 0.05; done"), ("--idle-timeout", "sleep 600")],
)
@pytest.mark.parametrize("where", ["agent", "validation"])
def test_time_outs_end_a_hung_call(project, flag, behaviour, where):
    hang = f"echo $$ > $OUT/pids; {behaviour}"
    project.plan(1, [hang])
    project.agents(f"{WORK}; {hang}" if where == "agent" else WORK)
    assert f"({flag})" in project.run(flag, "1s", "--max-fix-retries", "0", expect=1).stderr
    assert survivors(project) == []
    assert project.status() == "?? task-1.txt"


@pytest.mark.parametrize(
    "work",
    [
        "for n in 1 2 3 4 5 6; do mkdir -p deep/down; echo $n > deep/down/file; sleep 0.5; done",
        "python3 -c 'import time\nend = time.time() + 3\nwhile time.time() < end: pass'",
    ],
    ids=["changed files", "a busy child"],
)
def test_an_agent_that_works_in_silence_is_not_idle(project, work):
    project.agents(f"{work}; {WORK}")
    project.run("--idle-timeout", "2s", "--max-fix-retries", "0")


@pytest.mark.slow
def test_output_keeps_the_idle_time_out_away(project):
    project.agents(f"for n in $(seq 30); do echo $n; sleep 0.1; done; {WORK}")
    project.run("--idle-timeout", "2s", "--max-fix-retries", "0")


def test_a_built_in_agent_that_lingers_after_its_result_is_stopped_and_the_result_stands(project):
    result = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "COMPLETED"})
    project.script(
        project.outside / "bin/claude", f"touch made; echo $$ > $OUT/pids; echo '{result}'; sleep 600"
    )
    project.run("--agent", "claude", env={"PATH": f"{project.outside}/bin:{project.env['PATH']}"})
    assert project.committed() == {"made", PLAN}
    assert survivors(project) == []


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_everything_and_writes_the_records(project, number, code):
    project.agents(f"echo planted >> {PLAN}\n{HANG}")
    process = project.run_until("hanging")
    os.killpg(process.pid, number)

    assert process.wait() == code
    assert survivors(project) == []
    assert project.summary["result"] == "interrupted"
    assert "+half" in (project.records / "diff.patch").read_text()
    assert project.status() == "?? half.txt"


def test_a_closed_terminal_does_the_same(project):
    project.agents(HANG)
    terminal = Terminal(project)
    terminal.start()
    wait_for((project.outside / "hanging").exists)
    terminal.close()

    assert terminal.process.wait() == 143
    assert survivors(project) == []
    assert project.summary["result"] == "interrupted"


def test_after_a_kill_the_next_run_ends_the_leftovers_and_completes_the_records(project):
    project.agents(HANG)
    process = project.run_until("hanging")
    dead_run = project.records.resolve()
    process.kill()
    process.wait()
    wait_for(lambda: survivors(project))
    with (dead_run / "events.jsonl").open("a") as journal:
        journal.write('{"type": "gate_en')

    project.agents()
    project.run()
    assert survivors(project) == []
    assert project.committed() == {"half.txt", "task-1.txt", PLAN}
    assert json.loads((dead_run / "summary.json").read_text())["reason"] == "The run was killed."
    assert "+half" in (dead_run / "diff.patch").read_text()
    assert [json.loads(line) for line in (dead_run / "events.jsonl").read_text().splitlines()][-1][
        "type"
    ] == "run_ended"


KILL_ONCE = 'mkdir "$OUT/killed" 2>/dev/null && kill -9 "$(cat "$OUT/ralphterm")"; true'


@pytest.mark.parametrize(
    ("moment", "calls"),
    [
        ("validation", ["implementer", "validation", "validation", "reviewer"]),
        ("reviewer", ["implementer", "validation", "reviewer", "reviewer"]),
        ("commit-msg", ["implementer", "validation", "reviewer"]),
        ("post-commit", ["implementer", "validation", "reviewer"]),
        ("reference-transaction", ["implementer", "validation", "reviewer"]),
    ],
)
def test_after_a_kill_no_finished_call_is_repeated(project, moment, calls):
    kill = project.script(project.outside / "kill", KILL_ONCE)
    project.plan(1, ["echo validation >> $OUT/calls" + f"; {kill}" * (moment == "validation")])
    project.agents(
        f"echo $PPID > $OUT/ralphterm; {WORK}", f"{kill}; {PASS}" if moment == "reviewer" else PASS
    )
    if moment not in ("validation", "reviewer"):
        # A message hook also runs before any agent.
        project.hook(moment, f'[ ! -e "$OUT/calls" ] || {kill}')
    project.run(expect=-9)
    project.run()

    assert [call.split()[0] for call in project.calls] == calls
    assert project.task_commits() == ["task: Thing 1"]
    assert project.committed() == {"task-1.txt", PLAN}
    assert project.status() == ""


def test_a_commit_that_the_user_makes_after_a_kill_is_not_folded(project):
    project.agents(f"{WORK}; kill -9 $PPID")
    project.run(expect=-9)
    project.commit({"mine.txt": "mine\n"}, "my commit")
    project.agents()
    project.run()
    assert project.task_commits() == ["my commit", "task: Thing 1"]
    assert (project.committed(), project.status()) == ({"task-1.txt", PLAN}, "")


@pytest.mark.parametrize(("largest", "landed"), [(50_000, 0), (2_000_000, 1)], ids=["database", "transcript"])
def test_a_full_disk_ends_the_run_clearly_and_loses_nothing(project, largest, landed):
    project.plan(2)
    project.agents(f'[ "$RALPHTERM_TASK_ID" = 2 ] && seq 500000; {WORK}')
    limit = (
        f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, ({largest}, {largest})); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    assert "Free some disk space" in project.run(expect=1, through=[sys.executable, "-c", limit]).stderr
    assert len(project.task_commits()) == landed
    project.run()
    assert project.task_commits() == ["task: Thing 1", "task: Thing 2"]


@pytest.mark.slow
def test_invalid_bytes_and_200_mb_in_one_line_crash_nothing(project):
    flood = "head -c 200000000 /dev/zero | tr '\\0' x"
    project.agents(f"printf '\\377\\376\\303'; {flood}; echo; echo COMPLETED", f"printf '\\377\\n'; {PASS}")
    # A child's peak starts from its parent's size, so it is measured from a small parent.
    measure = (
        "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    )
    peak = int(project.run(through=[sys.executable, "-c", measure]).stdout.split()[-1])

    assert project.task_commits() == ["task: Thing 1"]
    assert peak * (1 if sys.platform == "darwin" else 1024) < 120e6
    for log in project.records.glob("tasks/1/attempt-1/implementer*.log"):
        assert log.stat().st_size <= 5e6 and log.read_bytes().endswith(b"x\nCOMPLETED\n")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_that_a_library_turns_into_its_own_error_is_no_crash(project, number, code):
    swallowing = f"""
import signal, sys
from ralphterm.cli.boundary import exit_code_of
def command():
    try:
        signal.raise_signal({int(number)})
    except BaseException:
        pass
    raise ValueError
sys.exit(exit_code_of(command))"""
    project.cli(program=(sys.executable, "-c", swallowing), expect=code)
