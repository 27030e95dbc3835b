"""A review that is required must take place, and be independent."""

import pytest

from tests.support.project import PLAN, plan_text


@pytest.fixture(params=["run", "dry run", "nothing pending"])
def run(request, project):
    if request.param == "nothing pending":
        project.write({PLAN: plan_text().replace("[ ]", "[x]")})
    return ["run", PLAN, *["--dry-run"] * (request.param == "dry run")]


def test_a_required_review_needs_a_reviewer(project, refused, run):
    run += ["--agent-command", project.agent("agent", "")]
    assert "there is no reviewer" in refused(*run, "--require-review")
    assert "there is no reviewer" in refused(*run, env={"RALPHTERM_REQUIRE_REVIEW": "1"})
    project.write({".ralphterm.toml": "require_review = true\n"})
    assert "there is no reviewer" in refused(*run)


def test_the_implementers_command_cannot_review_however_it_is_written(project, refused, run):
    agent = project.agent("agent", "")
    (project.root / "link").symlink_to(project.outside / "agent")
    run += ["--agent-command", f"{agent} --go README.md", "--review-command", "true"]
    for same in (
        f"{agent} --go README.md",
        f"  {agent}   '--go' \"README\".md",
        "../outside/agent --go ./README.md",
        "./link --go README.md",
    ):
        assert "same command as the implementer" in refused(*run, "--review-command", same)


def test_one_built_in_agent_with_one_model_is_one_command(refused, run):
    for models in ([], ["--model", "big", "--review-model", "big"]):
        assert "--review-model" in refused(*run, "--review-agent", "claude", *models)


def test_another_model_or_argument_makes_another_reviewer(ralphterm):
    run = ["run", PLAN, "--dry-run", "--require-review"]
    built_in = ralphterm(*run, "--review-agent", "claude", "--review-model", "big")
    assert "Reviewer: claude (big)" in built_in.stdout
    custom = ralphterm(*run, "--agent-command", "true write", "--review-command", "true review")
    assert "Reviewer: true review" in custom.stdout
