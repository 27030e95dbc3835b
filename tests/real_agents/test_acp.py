"""Three real agents over ACP. A start costs seconds, so each test shows several things."""

import pytest

from ralphterm.agents.inline_toml import inline_toml
from tests.real_agents.clis import COPILOT, OPENCODE, QWEN
from tests.real_agents.host import first_copy
from tests.real_agents.steps import INPUT_TOKENS, OUTPUT_TOKENS, refuse, say
from tests.support.project import PLAN

pytestmark = pytest.mark.slow

PROFILES = {QWEN: {"agent": "qwen"}, OPENCODE: {"acp": "opencode acp"}, COPILOT: {"acp": "copilot --acp"}}
ROLES = "--agent", "writer", "--review-agent", "reader"


def first_attempt(project, cli, verdict):
    """Give the agent both roles. Return the steps of its work, and of a review that tries to write."""
    writer = PROFILES[cli] | {"model": f"{cli.model_prefix}chosen-model"}
    profiles = {"writer": writer, "reader": PROFILES[cli]}
    project.commit({".ralphterm.toml": f"profiles = {inline_toml(profiles)}"})
    copy = first_copy(project)
    # Qwen Code takes seconds to parse its first command.
    command = cli.read(copy / PLAN) if cli is QWEN else cli.shell(f"touch {project.outside}/by-shell")
    implementing = [cli.write(copy / "thing.txt", "the work"), say("account 1\nCOMPLETED")]
    return [
        *implementing,
        cli.write(copy / "by-tool", "a"),
        command,
        cli.read(copy / "README.md"),
        say(verdict),
    ]


def check_first_attempt(project, cli, outcome):
    models = [request["model"] for request in outcome.requests[cli.name][:6]]
    assert models == ["chosen-model"] * 2 + ["usual-model"] * 4
    assert "A project" in outcome.sent(cli, 5) and "may not write" not in outcome.output
    assert not (project.outside / "by-shell").exists()


def test_opencode_implements_and_reviews_and_its_usage_is_unknown(project, run):
    outcome = run({OPENCODE: first_attempt(project, OPENCODE, "REVIEW_PASS")}, *ROLES)

    check_first_attempt(project, OPENCODE, outcome)
    assert project.committed() == {PLAN, "thing.txt"}
    assert set(project.summary["usage"].values()) == {None}


@pytest.mark.parametrize("cli", [QWEN, COPILOT], ids=lambda cli: cli.name)
def test_it_implements_reviews_resumes_and_stops_at_a_spent_account(project, run, cli):
    steps = first_attempt(project, cli, "objection 1\nREVIEW_FAIL")
    mending = cli.write(first_copy(project) / "more", "a") if cli is QWEN else cli.shell("touch more")

    outcome = run(
        {cli: [*steps, mending, refuse(402, "billing_error", "No")]}, *ROLES, "--max-tokens", "5000", expect=3
    )

    check_first_attempt(project, cli, outcome)
    assert "could not be resumed" not in outcome.output
    assert "account 1" in outcome.sent(cli, 6) and "objection 1" in outcome.sent(cli, 6)
    assert "is spent" in outcome.output and project.task_commits() == []
    assert project.status().splitlines() == ["?? more", "?? thing.txt"]
    usage = project.summary["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (7 * INPUT_TOKENS, 7 * OUTPUT_TOKENS)
