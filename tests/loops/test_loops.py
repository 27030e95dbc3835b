import json
import os
import signal
import sys

import pytest

from ralphterm.features.loop import chosen_delay
from ralphterm.git.checkout import Checkout
from ralphterm.state.loops import LIFETIME, Loop, LoopStore, new_key
from ralphterm.state.task import Reply
from tests.support.project import PLAN, WORK, is_running, wait_for

KEEP_PROMPT = 'cat > "$OUT/prompt"; echo COMPLETED'


def loop(project, *flags, **options):
    return project.cli("loop", "start", *project.agent_flags, *flags, **options)


def listed(project):
    return json.loads(project.cli("loop", "list", "--json").stdout)


def asleep(project):
    return wait_for(lambda: next((each for each in listed(project) if each["state"] == "sleeping"), None))


@pytest.fixture
def detached(project):
    """Starts a loop with no terminal, and ends whatever is left of it."""

    def start(*flags):
        return json.loads(loop(project, *flags, "--detach", "--json").stdout)

    yield start
    for each in listed(project):
        project.cli("loop", "cancel", each["id"])


def test_passes_go_through_the_gates_and_never_overlap(project):
    project.agents(
        f"mkdir $OUT/busy || exit 1; sleep 0.2; rmdir $OUT/busy; echo Did $RALPHTERM_TASK_ID; {WORK}"
    )
    loop(project, "Tidy up", "--every", "50ms", "--max-passes", "3", "--validate", "true")
    assert project.calls == [f"{role} pass-{n} 1" for n in (1, 2, 3) for role in ("implementer", "reviewer")]
    assert (
        project.task_commits() == [f"task: Tidy up (pass {n})" for n in (1, 2, 3)] and listed(project) == []
    )
    assert "Did pass-2" in project.record("implementer.prompt.md", "pass-3")


def test_a_pass_that_changes_nothing_is_fine_and_its_reply_is_recorded(project):
    project.agents("echo All is quiet")
    loop(project, "Look", "--every", "1s", "--max-passes", "1", "--validate", "false")
    assert project.task_commits() == [] and project.calls == ["implementer pass-1 1"]
    assert "All is quiet" in (project.records / "progress.log").read_text()
    assert project.summary["tasks"][0]["gates"]["validation"] == "not_run"


def test_a_failed_pass_does_not_end_the_loop_and_the_last_decides_the_exit_code(project):
    project.agents("echo x >> x.txt; echo COMPLETED")
    flags = "Add", "--every", "10ms", "--max-fix-retries", "0", "--validate", "test $(wc -l < x.txt) -ge 3"
    loop(project, *flags, "--max-passes", "1", expect=1)
    loop(project, *flags, "--max-passes", "2")
    assert project.git("show", "HEAD:x.txt") == "x\nx\nx" and len(project.task_commits()) == 1


def test_the_agent_ends_a_loop_that_it_paces_but_not_by_echoing_the_prompt(project, detached):
    project.agents("echo LOOP_DONE; echo COMPLETED")
    assert "is done" in loop(project, "Watch").stdout
    project.agents("cat; echo '**NEXT_PASS:** 5 minutes'; echo COMPLETED; cat $RALPHTERM_PROMPT_FILE")
    started = detached("Say this:\nLOOP_DONE")
    assert 300 < asleep(project)["next_pass_at"] - started["started_at"] < 360


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("15m", 900),
        ("15", 900),
        ("`90s`", 90),
        ("2 min, as CI runs", 120),
        ("5s", 60),
        ("0", 60),
        ("3h", 3600),
        ("soon", 600),
    ],
)
def test_the_delay_is_from_1_to_60_minutes(said, seconds):
    assert chosen_delay(Reply(failure=None, transcript="", asides=[("NEXT_PASS", said)])) == seconds


def test_a_sleeping_loop_leaves_the_checkout_to_a_run_and_cancel_ends_it(project, detached):
    project.agents(f"case $RALPHTERM_TASK_ID in pass-*) exit;; esac; {WORK}")
    started = detached("Look", "--every", "1h")
    assert os.getsid(started["pid"]) == started["pid"] and asleep(project)["alive"]
    assert f"Live loops: {started['id']}" in project.cli("status").stdout
    project.run()
    project.cli("loop", "cancel", started["id"][:4])
    wait_for(lambda: not is_running(started["pid"]))
    assert listed(project) == [] and project.task_commits() == ["task: Thing 1"]
    project.cli("loop", "cancel", started["id"], expect=2)


def test_a_pass_waits_for_a_run_that_has_the_checkout(project):
    project.pipe("go")
    project.agents(f"[ $RALPHTERM_TASK_ID = 1 ] && {{ touch $OUT/began; read _ < $OUT/go; }}; {WORK}")
    run = project.run_until("began")
    looping = project.start(
        "loop", "start", "Add", "--every", "100ms", "--max-passes", "1", *project.agent_flags
    )
    wait_for(lambda: [each for each in listed(project) if each["state"] == "waiting"])
    (project.outside / "go").write_text("\n")
    assert (run.wait(), looping.wait()) == (0, 0) and project.task_commits() == [
        "task: Thing 1",
        "task: Add (pass 1)",
    ]


def test_cancel_ends_a_pass_at_once(project, detached):
    project.agents("echo $$ > $OUT/new; mv $OUT/new $OUT/pid; sleep 60")
    started = detached("Look", "--every", "1s")
    wait_for((project.outside / "pid").exists)
    project.cli("loop", "cancel", started["id"])
    assert not is_running(project.out("pid")) and project.summary["result"] == "interrupted"


def test_a_dead_loop_is_told_from_a_live_one(project, detached):
    project.agents("true")
    started = detached("Look", "--every", "1h")
    os.kill(asleep(project)["pid"], signal.SIGKILL)
    wait_for(lambda: not is_running(started["pid"]))
    assert listed(project)[0].items() >= {"state": "dead", "alive": False}.items()
    assert " dead " in project.cli("loop", "list").stdout


def test_one_budget_covers_all_passes(project):
    project.agents("true")
    assert "--max-time" in loop(project, "Look", "--every", "1h", "--max-time", "2s", expect=3).stderr


def test_at_most_50_exist_and_each_expires(project):
    project.agents("true")
    loops = LoopStore(Checkout.around(project.root, project.env))
    made = [
        Loop(key=new_key("x"), prompt="x", every_s=1, max_passes=None, directory="", is_detached=True)
        for _ in range(50)
    ]
    for each in made:
        loops.register(each).close()
    assert "50 loops" in loop(project, "Look", "--max-passes", "1", expect=2).stderr
    made[0].started_at -= LIFETIME
    loops.update(made[0])
    loop(project, "Look", "--max-passes", "1")
    assert len(listed(project)) == 49


@pytest.mark.slow
def test_a_loop_ends_when_it_expires(project):
    project.agents("true")
    short_lived = "import ralphterm.state.loops as l, ralphterm.cli.main as m; l.LIFETIME = 3; m.main()"
    result = loop(project, "Look", program=(sys.executable, "-c", short_lived))
    assert "has expired, after 1 pass" in result.stdout


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        (["x"], {"RALPHTERM_DISABLE_LOOPS": "1"}),
        (["x", "--every", "10"], {}),
        (["x", "--every", "8d"], {}),
        ([" "], {}),
        (["x", "--judge", "nobody", "--detach"], {}),
    ],
    ids=str,
)
def test_what_is_refused_starts_no_loop(project, flags, env):
    project.agents()
    loop(project, *flags, env=env, expect=2)
    assert project.calls == [] and listed(project) == []


def test_maintenance_continues_a_begun_plan_with_its_own_gates_and_then_looks_after_the_branch(project):
    project.plan(2)
    project.agents(f'cat > "$OUT/prompt"; {WORK}')
    loop(project, "--max-passes", "1")
    assert "pull request" in project.out("prompt") and "[x]" not in project.read(PLAN)
    project.run("--task", "1")
    loop(project, "--every", "10ms", "--max-passes", "2")
    assert project.task_commits() == [
        "task: Maintenance (pass 1)",
        "task: Thing 1",
        "task: Thing 2",
        "task: Maintenance (pass 2)",
    ]
    assert "[ ]" not in project.read(PLAN)


def test_a_prompt_file_replaces_maintenance(project):
    project.agents(KEEP_PROMPT)
    project.script(project.root.parent / "home/.config/ralphterm/loop.md", "The user's {{ own")
    loop(project, "--max-passes", "1")
    assert "The user's {{ own" in project.out("prompt") and "pull request" not in project.out("prompt")
    project.commit({".ralphterm-prompts/loop.md": "\ufeffThe repository's\r\n"})
    assert "are prompts" not in loop(project, "--max-passes", "1").stdout
    assert "The repository's" in project.out("prompt") and "The user's" not in project.out("prompt")


def test_a_pass_waits_for_sign_off_and_calls_no_agent_meanwhile(project):
    project.agents()
    flags = "Add", "--every", "10ms", "--edits", "review"
    held = loop(project, *flags, "--max-passes", "2", expect=3).stderr
    assert len(project.calls) == 2 and project.task_commits() == []
    project.cli(*held.split("`ralphterm ")[1].split("`")[0].split())
    loop(project, *flags, "--max-passes", "1")
    assert len(project.calls) == 2 and project.task_commits() == ["task: Add (pass 1)"]


def test_pause_ends_a_sleeping_loop_but_not_one_in_another_workspace(project):
    project.agents("true")
    looping = project.start(
        "loop", "start", "Look", "--every", "1h", "--workspace-id", "w", *project.agent_flags
    )
    key = asleep(project)["id"]
    assert "Last run passed: Loop " in project.cli("status").stdout
    project.cli("pause", "--workspace-id", "other", expect=2)
    assert f"Loop {key}" in project.cli("pause", "--workspace-id", "w").stdout
    assert "To continue: ralphterm loop start" in looping.communicate()[1]
    assert (looping.returncode, listed(project), len(project.calls)) == (3, [], 1)


@pytest.mark.parametrize("how", ["ctrl-c", "pause"])
def test_a_loop_can_be_stopped_during_on_finish(project, how):
    project.pipe("go")
    command = "[ -e $OUT/finishing ] || { touch $OUT/finishing; read _ < $OUT/go; }"
    project.commit({".ralphterm.toml": f"on_finish = '{command}'\n"})
    project.agents("true")
    looping = project.start(
        "loop", "start", "Look", "--every", "1ms", "--max-passes", "2", *project.agent_flags
    )
    wait_for((project.outside / "finishing").exists)
    if how == "pause":
        project.cli("pause")
        (project.outside / "go").write_text("\n")
    else:
        looping.send_signal(signal.SIGINT)
    assert (looping.wait(), len(project.calls)) == (3 if how == "pause" else 130, 1)


def test_the_command_of_a_hold_does_not_sign_off_a_later_diff(project):
    flags = "Add", "--edits", "review", "--max-passes", "1"
    project.agents("echo first > added.txt; echo COMPLETED")
    held = loop(project, *flags, expect=3).stderr
    project.git("stash", "-uq")
    project.agents("echo second > added.txt; echo COMPLETED")
    loop(project, *flags, expect=3)
    command = held.split("`ralphterm ")[1].split("`")[0].split()
    assert "Another diff has taken the place" in project.cli(*command, expect=2).stderr


@pytest.mark.parametrize(
    ("work", "code"),
    [("echo COMPLETED", 0), (WORK, 0), ("echo 'BLOCKED: no key'", 1)],
    ids=["no change", "a commit", "blocked"],
)
def test_the_reply_is_in_the_summary(project, work, code):
    project.agents(f"printf 'Two checks are red:\\n```\\n<b>lint</b> %s\\n' $API_TOKEN; {work}")
    secret = {"API_TOKEN": "a-secret-of-some-length"}
    project.cli("loop", "10m", "Watch CI", "--max-passes", "1", *project.agent_flags, env=secret, expect=code)

    assert project.summary["reply"].startswith("Two checks are red:\n```\n<b>lint</b> ")
    assert secret["API_TOKEN"] not in project.summary["reply"]
    assert "## Reply\n\n````\nTwo checks are red:" in (project.records / "summary.md").read_text()


def test_dry_run_in_the_settings_refuses_a_loop_before_it_starts(project):
    project.plan(2)
    project.agents()
    project.write({PLAN: project.read(PLAN).replace("[ ]", "[x]", 1)})
    refused = loop(project, "--max-passes", "1", env={"RALPHTERM_DRY_RUN": "1"}, expect=2)
    assert "`dry_run` is set" in refused.stderr and "has started" not in refused.stdout
    assert project.calls == [] and listed(project) == []
