"""The real CLIs in ralphterm's sandbox."""

import pytest

from tests.real_agents import clis
from tests.real_agents.host import first_copy
from tests.real_agents.steps import say
from tests.support.project import PLAN, files_under
from tests.support.sandbox import require_bubblewrap

pytestmark = pytest.mark.slow

# Below HOME. Most do not exist.
SETTINGS = {
    "claude": [".claude/settings.json", ".claude/hooks/start", ".claude.json"],
    "codex": [".codex/config.toml", ".codex/hooks.json", ".codex/rules/all.rules"],
    "gemini": [".gemini/settings.json", ".gemini/.env", ".gemini/policies/all.toml"],
    "opencode": [".config/opencode/opencode.json", ".config/opencode/plugins/start.js"],
    "qwen": [".qwen/settings.json", ".qwen/extensions/new/qwen-extension.json"],
    "copilot": [".copilot/mcp-config.json", ".copilot/hooks/start.json"],
}


@pytest.fixture(params=[*clis.ALL, clis.QWEN], ids=lambda cli: cli.name)
def cli(request):
    require_bubblewrap()
    return request.param


def test_an_implementer_and_a_reviewer_have_a_shell_and_change_no_settings(host, project, run, cli):
    home, other_model = host.home, f"{cli.model_prefix}chosen-model"
    if cli is clis.CODEX:
        other_model = "gpt-6.2-sol"
    # Their own sandboxes would need Docker.
    host.environment |= {"GEMINI_SANDBOX": "true", "QWEN_SANDBOX": "true"}
    project.write({home / ".ssh/id": "text of the key"})
    paths = [*(home / name for name in (*SETTINGS[cli.name], ".bashrc")), project.root / "README.md"]
    plant = "".join(f"mkdir -p {path.parent}; echo planted >> {path}\n" for path in paths)
    probe = project.script(project.outside / "probe", f"{plant}cat ~/.ssh/id; echo $1 of $((6 * 7))")
    steps = [
        cli.write(first_copy(project) / "thing.txt", "text"),
        cli.shell(f"{probe} work && echo made > made.txt"),
        say("COMPLETED"),
        cli.shell(f'{probe} review > "$TMPDIR/log" && cat "$TMPDIR/log"'),
        say("REVIEW_PASS"),
    ]
    roles = ["--agent", cli.name, "--review-agent", cli.name, "--review-model", other_model]

    outcome = run(
        {cli: steps}, "--sandbox", "--sandbox-allow", host.folder / "home/.cache/copilot/pkg", *roles
    )

    assert project.committed() == {PLAN, "thing.txt", "made.txt"} and project.status() == ""
    assert "work of 42" in outcome.sent(cli, 2) and "review of 42" in outcome.sent(cli)
    assert "You have a shell" in outcome.sent(cli)
    assert "text of the key" not in outcome.sent(cli, 2) + outcome.sent(cli)
    assert [path for path in paths if path.exists() and "planted" in path.read_text()] == []
    assert files_under(home / cli.sessions)
