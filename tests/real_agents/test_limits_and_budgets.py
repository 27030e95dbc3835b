"""Usage limits, budgets and billed keys, from end to end with the real Claude Code and Codex."""

import json
import time

import pytest

from tests.real_agents.clis import CLAUDE, CODEX
from tests.real_agents.host import first_copy
from tests.real_agents.scripted_api import DUMMY_KEY
from tests.real_agents.steps import INPUT_TOKENS, OUTPUT_TOKENS, SOON, refuse, say

pytestmark = pytest.mark.slow

NO_RETRIES = ("--max-fix-retries", "0", "--max-review-retries", "0")


def waits(project):
    events = map(json.loads, (project.records / "events.jsonl").read_text().splitlines())
    return [event for event in events if event["type"] == "waiting"]


def work(project, cli, name):
    return [cli.write(first_copy(project) / name, "text"), say("COMPLETED")]


def test_a_usage_limit_of_claude_is_waited_out_and_spends_no_retry(host, project, run):
    CLAUDE.subscribe(host.environment)

    steps = [CLAUDE.usage_limit(SOON), *work(project, CLAUDE, "a.txt")]

    outcome = run({CLAUDE: steps}, "--agent", "claude", *NO_RETRIES)

    refused, answered, _ = outcome.requests[CLAUDE.name]
    assert answered["received_at"] >= refused[SOON]
    assert (project.task_commits(), project.summary["tasks"][0]["attempts"]) == (["task: Thing 1"], 1)


def test_a_usage_limit_of_codex_is_waited_out_and_spends_no_retry(host, project, run):
    resets_at = int(time.time()) + 5
    # Codex states a reset to the minute. This time zone puts it at the end of one, to keep the wait short.
    offset = time.gmtime((12 * 3600 - 1 - resets_at) % 86400)
    host.environment["TZ"] = time.strftime("TEST-%H:%M:%S", offset)

    steps = [CODEX.usage_limit(resets_at), *work(project, CODEX, "a.txt")]

    outcome = run({CODEX: steps}, "--agent", "codex", *NO_RETRIES)

    assert outcome.requests[CODEX.name][1]["received_at"] >= resets_at
    assert ["usage limit" in wait["reason"] for wait in waits(project)] == [True]
    assert (project.task_commits(), project.summary["tasks"][0]["attempts"]) == (["task: Thing 1"], 1)


def test_a_reset_beyond_the_longest_wait_holds_the_run_and_is_named(host, run, cli):
    CLAUDE.subscribe(host.environment)
    noon_in_2100 = 4_102_488_000

    outcome = run({cli: [cli.usage_limit(noon_in_2100)]}, "--agent", cli.name, expect=3)

    assert "after 2100-01-01" in " ".join(outcome.output.split())


def test_claude_leaves_a_lasting_outage_to_ralphterm(host, run):
    host.environment["CLAUDE_CODE_MAX_RETRIES"] = "1"
    outage = refuse(503, "api_error", "Down", headers={"retry-after": "0"})

    outcome = run({CLAUDE: [outage]}, "--agent", "claude", "--max-wait", "1s", expect=3)

    assert len(outcome.requests[CLAUDE.name]) == 2


def test_spent_tokens_hold_the_run_and_the_same_command_continues(project, run, cli):
    project.plan(tasks=2)
    flags = ("--agent", cli.name, "--max-tokens", str(2 * (INPUT_TOKENS + OUTPUT_TOKENS)))

    outcome = run({cli: work(project, cli, "one.txt")}, *flags, expect=3)

    assert "(--max-tokens) is spent" in " ".join(outcome.output.split())
    assert project.task_commits() == ["task: Thing 1"]

    run({cli: work(project, cli, "two.txt")}, *flags)

    assert project.task_commits() == ["task: Thing 1", "task: Thing 2"]


def test_claude_stops_within_a_call_at_the_cost_and_the_same_command_continues(project, run):
    # An answer costs $0.000312 at the default model's prices.
    flags = ("--agent", "claude", "--max-cost", "0.0005", *NO_RETRIES)
    steps = [CLAUDE.write(first_copy(project) / f"{name}.txt", "text") for name in ("a", "b", "c", "d")]

    outcome = run({CLAUDE: steps}, *flags, expect=3)

    assert "(--max-cost) is spent" in " ".join(outcome.output.split())
    assert len(outcome.requests[CLAUDE.name]) == 2
    assert project.summary["usage"]["cost_usd"] >= 0.0005
    assert project.summary["usage"]["input_tokens"] == 2 * INPUT_TOKENS

    run({CLAUDE: [say("COMPLETED")]}, *flags)

    assert "a.txt" in project.committed()


def test_a_cost_budget_is_refused_for_codex(run):
    outcome = run({CODEX: []}, "--agent", "codex", "--max-cost", "5", expect=2)

    assert "codex reports no cost" in outcome.output
    assert outcome.requests[CODEX.name] == []


@pytest.mark.parametrize(
    ("cli", "key"), [(CLAUDE, "ANTHROPIC_API_KEY"), (CODEX, "CODEX_API_KEY")], ids=["claude", "codex"]
)
def test_the_start_names_a_billed_key(host, project, run, cli, key):
    host.environment[key] = DUMMY_KEY

    outcome = run({cli: work(project, cli, "a.txt")}, "--agent", cli.name)

    assert f"{key} is set, so {cli.name} will bill that key" in outcome.output
    assert DUMMY_KEY not in outcome.output
