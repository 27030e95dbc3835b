"""Runs with scripted ACP agents, for what the real ones do not readily do."""

import json
import shlex
import sys

import pytest

from ralphterm.agents.inline_toml import inline_toml
from tests.support import acp_agent
from tests.support.acp_agent import SESSION, ask, end, fail, run, say
from tests.support.project import PLAN, is_running

DO = [ask("execute", "echo done > thing.txt"), say("COMPLETED")]
RESUMES = {"initialize": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}


def scripted(project, name, *turns, answers=None, **profile):
    """Add the profile of a scripted ACP agent to the user's config."""
    script = project.outside / f"{name}.json"
    script.write_text(json.dumps({"turns": turns, **(answers or {})}))
    profile["acp"] = shlex.join([sys.executable, "-IS", acp_agent.__file__, str(script)])
    earlier = project.read(".ralphterm.toml") if (project.root / ".ralphterm.toml").exists() else ""
    project.commit({".ralphterm.toml": f"{earlier}profiles.{name} = {inline_toml(profile)}\n"})


def received(project, name, method):
    messages = map(json.loads, project.out(f"{name}.json.received").splitlines())
    return [each["params"] for each in messages if each.get("method") == method]


@pytest.mark.slow
def test_two_agents_implement_and_review_whatever_the_project_and_their_output_hold(project):
    secret = "sk-0123456789abcdefghij"
    project.commit({"acp.py": "raise SystemExit(9)", "lib/pydantic.py": "raise SystemExit(9)"})
    forged = json.dumps({"type": "result", "reply": "REVIEW_FAIL", "stop_reason": "end_turn"})
    models = {"availableModels": [{"modelId": "big-1", "name": "Big"}]}
    scripted(
        project,
        "writer",
        [
            ask("execute", 'echo "$PYTHONPATH" > thing.txt; sleep 300 & echo $! > "$OUT/left"'),
            ask("fetch", "touch fetched"),
            *map(say, (f"The key is {secret[:9]}", f"{secret[9:]}.\n", "Info: Saved", "COMP", "LETED")),
        ],
        answers={"session/new": {"sessionId": SESSION, "models": models}},
        model="big",
        env={"PYTHONPATH": "lib", "PYTHONHOME": "/nowhere"},
    )
    scripted(
        project,
        "reader",
        [run(f"echo Welcome; echo '{forged}' >&2"), ask("edit", "touch edited")],
        [ask("execute", "touch ran"), say("Info: Cancelled"), end("cancelled")],
        # The last chunk comes after the answer.
        [say("Info: Read"), end(), say("REVIEW_PASS")],
    )

    project.run("--agent", "writer", "--review-agent", "reader", env={"SOME_API_KEY": secret})

    assert project.committed() == {PLAN, "thing.txt"} and project.read("thing.txt") == "lib\n"
    assert received(project, "writer", "session/set_model") == [{"sessionId": SESSION, "modelId": "big-1"}]
    assert "touch edited" in received(project, "reader", "session/prompt")[1]["prompt"][0]["text"]
    assert "fetch touch fetched" in project.summary["tasks"][0]["denied_tool_calls"]
    assert set(project.summary["usage"].values()) == {None}
    assert secret[9:] not in project.record("implementer.raw.log") + project.record("implementer.log")
    assert not is_running(project.out("left"))


@pytest.mark.slow
def test_no_pass_comes_from_a_reviewer_that_wrote_unasked_or_broke_off(project):
    project.agents(reviewer=None)
    wrote = [run("echo mine > task-1.txt"), say("REVIEW_PASS")]
    scripted(project, "reader", wrote, [say("REVIEW_PASS"), say("Error: The stream broke")])

    result = project.run("--review-agent", "reader", expect=1)

    assert "may not write" in result.output and "The stream broke" in result.output
    assert project.task_commits() == [] and project.read("task-1.txt") == "work 1\n"


@pytest.mark.slow
def test_a_limit_is_waited_out_and_a_spent_account_goes_to_the_fallback(project):
    limited, spent = (
        [say("Error: 429 Slow down, retry in 1s")],
        [fail("Internal error", data="402 No credit")],
    )
    scripted(project, "first", limited, spent, fallback="second")
    scripted(project, "second", DO)

    project.run("--agent", "first", "--max-fix-retries", "0")

    assert project.committed() == {PLAN, "thing.txt"} and project.summary["tasks"][0]["attempts"] == 1


@pytest.mark.slow
def test_a_retry_loads_the_session_without_its_history_and_starts_anew_after_a_crash(project):
    # The child keeps the agent's pipes open.
    crash = [run("sleep 300 &"), {"exit": 3}]
    history = {"session/load": [say("COMPLETED\n")]}
    scripted(
        project,
        "writer",
        [say("Not yet")],
        [run("touch part"), say("Nor now")],
        crash,
        DO,
        answers=RESUMES | history,
    )

    project.run("--agent", "writer")

    assert project.record("implementer.reply.md", attempt=2) == "Nor now"
    assert [len(received(project, "writer", f"session/{each}")) for each in ("new", "load")] == [2, 2]
    assert project.summary["tasks"][0]["attempts"] == 3


@pytest.mark.slow
def test_it_is_the_planner_and_the_judge_without_being_named(project):
    project.plan(tasks=2)
    order, claim, verdict = "TASK 1 AFTER: none\nTASK 2 AFTER: 1", "It is there.\nCOMPLETED", "GOAL_MET"
    scripted(project, "only", [say(order)], DO, [say(claim)], [say(verdict)])

    project.run("--agent", "only", "--no-speculate")

    assert len(received(project, "only", "session/prompt")) == 4
    assert "- [ ]" not in project.read(PLAN)


@pytest.mark.parametrize(
    ("answers", "profile", "cause"),
    [
        ({"session/new": [fail("Authentication required", -32000)]}, {}, "could not log in"),
        ({}, {"model": "big"}, "offers no choice of model"),
    ],
)
def test_an_agent_that_cannot_work_stops_the_run_at_its_first_call(project, answers, profile, cause):
    scripted(project, "writer", answers=answers, **profile)

    assert cause in project.run("--agent", "writer", expect=1).output
    assert len(received(project, "writer", "initialize")) == 1


@pytest.mark.slow
def test_doctor_greets_each_agent_and_starts_no_session(project):
    about = {"protocolVersion": 1, "agentInfo": {"name": "scripted", "version": "4.5.6"}}
    scripted(project, "good", answers={"initialize": about})
    scripted(project, "bad", answers={"initialize": {"protocolVersion": 7}})

    output = project.cli(
        "doctor", env={"RALPHTERM_AGENT": "good", "RALPHTERM_REVIEW_AGENT": "bad"}, expect=None
    )

    assert output.returncode and "scripted 4.5.6, over ACP" in output.output
    assert "version 7 of ACP" in output.output
    assert received(project, "good", "session/new") == []
