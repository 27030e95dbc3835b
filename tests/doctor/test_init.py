"""`init`, with stand-ins for the agents on an otherwise emptied PATH."""

import tomllib

import pytest

from ralphterm.config import load_settings
from tests.support.project import PLAN


def init(project, *agents):
    for name in agents:
        project.script(project.outside / "bin" / name, 'touch "$OUT/started"')
    result = project.cli(
        "init", env={"PATH": f"{project.outside}/bin:{project.env['PATH']}"}, cwd=project.root / "docs"
    )
    load_settings({}, project.env, project.root)
    assert not (project.outside / "started").exists()
    config = tomllib.loads(project.read(".ralphterm.toml"))
    assert ("warning: No reviewer is set" in result.output) == ("review_agent" not in config)
    return config


def test_two_agents_and_a_test_command_and_nothing_for_copies(project):
    project.write({"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": "{}", ".env": "A=1"})
    assert init(project, "claude", "codex") == {
        "agent": "claude",
        "review_agent": ["codex"],
        "require_review": True,
        "max_review_retries": 3,
        "validate": ["npm test"],
    }


@pytest.mark.parametrize(
    ("agent", "settings", "models"),
    [
        ("claude", {}, ("opus", "sonnet")),
        ("claude", {".claude/settings.json": '{"model": "claude-sonnet-5"}'}, ("claude-sonnet-5", "opus")),
        ("codex", {".codex/config.toml": 'model = "gpt-6.3-astra"'}, ("gpt-6.3-astra", "gpt-6.2-sol")),
        ("gemini", {".gemini/settings.json": '{"model": {"name": "auto"}}'}, ("pro", "flash")),
        ("copilot", {".copilot/settings.json": '{"model": "gpt-5.5"}'}, ("gpt-5.5", "claude-sonnet-5.5")),
        (
            "opencode",
            {".config/opencode/opencode.json": '{"model": "p/b", "small_model": "p/c"}'},
            ("p/b", "p/c"),
        ),
        ("opencode", {}, (None, None)),
    ],
)
def test_one_agent_is_reviewed_by_another_of_its_models(project, agent, settings, models):
    project.write({f"{project.env['HOME']}/{name}": text for name, text in settings.items()})
    config = init(project, agent)
    assert (config["agent"], config.get("model"), config.get("review_model")) == (agent, *models)
    assert config.get("review_agent") == ([agent] if models[1] else None)


def test_nothing_is_guessed_and_nothing_overwritten(project):
    assert init(project) == {"max_review_retries": 3}
    project.write({".ralphterm.toml": "mine"})
    assert "exists already" in project.cli("init", expect=2).stderr
    assert project.read(".ralphterm.toml") == "mine"


def test_a_test_program_in_an_inactive_environment_is_found_and_runs_in_a_copy(project):
    project.commit({"pyproject.toml": "", ".gitignore": ".venv\n"})
    project.script(project.root / ".venv/bin/pytest", "exit 0")
    doctor = project.cli("doctor", PLAN, env={"RALPHTERM_VALIDATE": "pytest -q"}, expect=1)
    assert "The program is .venv/bin/pytest" in doctor.stdout

    assert init(project)["validate"] == [".venv/bin/pytest"]
    assert "`.venv/bin/pytest` passes" in project.cli("doctor", PLAN, expect=None).stdout
