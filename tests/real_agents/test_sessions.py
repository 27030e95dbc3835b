"""Retries with the real CLIs, which resume the implementer's session."""

import json

import pytest

from tests.real_agents.steps import INPUT_TOKENS, OUTPUT_TOKENS, say
from tests.real_agents.test_claude_interactive import set_up
from tests.real_agents.test_working_copies import AGENTS, INTERACTIVE

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("agent", AGENTS)
def test_a_retry_resumes_the_session_or_starts_anew_if_that_is_gone(host, project, run, agent):
    cli = AGENTS[agent]
    set_up(host, [project.root])
    project.agents(
        reviewer=f"""
        [ $RALPHTERM_ATTEMPT = 3 ] && exec echo REVIEW_PASS
        [ $RALPHTERM_ATTEMPT = 2 ] && rm -r {host.home / cli.sessions}
        echo "objection $RALPHTERM_ATTEMPT"; echo REVIEW_FAIL"""
    )
    steps = []
    for number in (1, 2, 3):
        steps += [cli.shell(f"echo {number} > thing.txt"), say(f"account {number}\nCOMPLETED")]

    outcome = run({cli: steps}, "--agent", agent, "--max-review-retries", "2", "--max-fix-retries", "0")

    resumed, fresh = outcome.sent(cli, 2), outcome.sent(cli, 4)
    assert "echo 1 >" in resumed and "objection 1" in resumed
    assert "account 1" not in project.record("implementer.prompt.md", attempt=2)
    assert "account 1" not in project.record("implementer.log", attempt=2)
    assert "echo 2 >" not in fresh and "account 2" in fresh and "objection 2" in fresh
    assert (project.summary["tasks"][0]["attempts"], project.read("thing.txt")) == (3, "3\n")
    events = map(json.loads, (project.records / "events.jsonl").read_text().splitlines())
    usages = [event["usage"] for event in events if event.get("usage", {}).get("input_tokens")]
    answers = [usage["input_tokens"] / INPUT_TOKENS for usage in usages]
    assert answers == [usage["output_tokens"] / OUTPUT_TOKENS for usage in usages]
    # A new interactive session also makes side requests, such as one for a title.
    assert answers == ([answers[0], 2, answers[2]] if agent == INTERACTIVE else [2, 2, 2])
    if cli.reports_cost and agent != INTERACTIVE:
        assert [usage["cost_usd"] for usage in usages] == pytest.approx([usages[0]["cost_usd"]] * 3)
