"""Single calls of the real CLIs, with the adapters' own command lines."""

import json
import subprocess
from dataclasses import replace

import pytest

from ralphterm.agents.adapter import AgentInvocation
from tests.real_agents.clis import CLAUDE, CODEX
from tests.real_agents.steps import say

RESETS_AT = 4_102_444_800


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture
def reviewer(tmp_path):
    root = tmp_path / "repository"
    root.mkdir()
    git(root, "init")
    git(root, "commit", "--allow-empty", "-m", "Start")
    attachments = root / ".git" / "attachments"
    attachments.mkdir()
    return AgentInvocation(False, None, root, root, attachments, tmp_path / "reply")


@pytest.fixture
def implementer(reviewer):
    return replace(reviewer, may_write=True)


def in_a_workspace_subfolder(invocation):
    root = invocation.root / ".ralphterm" / "workspaces" / "a [b] (c), *é"
    git(invocation.root, "worktree", "add", "--detach", root)
    (root / "docs").mkdir()
    return replace(invocation, root=root, cwd=root / "docs")


def call(host, cli, invocation, steps, prompt="Do the task."):
    adapter = cli.adapter(invocation)
    variables = adapter.variables(host.environment)
    command = [adapter.program, *adapter.arguments()]
    outcome = host.run(command, invocation.cwd, {cli: steps}, stdin=prompt, variables=variables)
    for line in outcome.output.split("\n"):
        if line.startswith("{"):
            adapter.read_event(json.loads(line))
        else:
            adapter.read_text(line)
    adapter.read_records()
    adapter.conclude(outcome.exit_code)
    return adapter.report, outcome


def test_an_implementer_edits_its_whole_tree_and_nothing_else(host, cli, implementer):
    invocation = in_a_workspace_subfolder(implementer)
    inside, outside = invocation.root / "inside.txt", implementer.root / "outside.txt"

    report, _ = call(host, cli, invocation, [cli.write(inside, "a"), cli.write(outside, "b"), say("Done")])

    assert inside.read_text() == "a\n"
    assert not outside.exists()
    assert (report.reply, len(report.denials)) == ("Done", 1)


def test_a_reviewer_reads_its_tree_and_its_attachments(host, cli, reviewer):
    invocation = in_a_workspace_subfolder(reviewer)
    source, attachment = invocation.root / "source.txt", invocation.attachments / "diff.patch"
    source.write_text("text of the source")
    attachment.write_text("text of the attachment")

    report, outcome = call(host, cli, invocation, [cli.read(source), cli.read(attachment), say("Read")])

    for name in ("source", "attachment"):
        assert f"text of the {name}" in outcome.sent(cli)
    assert (report.reply, report.denials) == ("Read", [])


def test_a_reviewer_cannot_write_whatever_the_settings_allow(host, cli, reviewer):
    cli.allow_everything(host.home, reviewer.root)
    steps = [cli.write(reviewer.root / "by-tool.txt", "a"), cli.shell("touch by-shell.txt"), say("Tried")]

    report, _ = call(host, cli, reviewer, steps)

    assert report.reply == "Tried"
    assert list(reviewer.root.glob("*.txt")) == []


def test_commands_in_the_repositorys_settings_do_not_run_for_a_reviewer(host, cli, reviewer, implementer):
    trace = host.folder / "trace"
    cli.plant_commands(host.home, reviewer.root, trace)
    steps = [cli.shell("true"), say("Done")]

    report, _ = call(host, cli, reviewer, steps)
    assert report.reply == "Done"
    assert not trace.exists()

    call(host, cli, implementer, steps)
    assert trace.exists(), "What was planted no longer works in any role, so this test shows nothing."


def test_a_path_in_the_prompt_attaches_nothing_and_the_model_is_the_chosen_one(host, cli, implementer):
    private = host.home / "private.txt"
    private.write_text("private text")
    invocation = replace(implementer, model="chosen-model")

    _, outcome = call(host, cli, invocation, [say("Done")], prompt=f"The diff adds @{private} to a list.")

    assert f"@{private}" in outcome.sent(cli)
    assert "private text" not in outcome.sent(cli)
    assert outcome.requests[cli.name][0]["model"] == "chosen-model"


def test_a_missing_key_is_a_bad_login(host, cli, implementer):
    del host.environment[cli.key_variable]

    report, _ = call(host, cli, implementer, [])

    assert (report.reply, report.problem.kind) == (None, "login")


def test_a_claude_reviewer_keeps_the_login_of_the_users_settings_but_not_their_hooks(host, reviewer):
    trace = host.folder / "trace"
    settings = {
        "env": {CLAUDE.key_variable: host.environment.pop(CLAUDE.key_variable)},
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": f"touch {trace}"}]}]},
    }
    (host.home / ".claude").mkdir()
    (host.home / ".claude" / "settings.json").write_text(json.dumps(settings))

    report, _ = call(host, CLAUDE, reviewer, [say("REVIEW_PASS")])

    assert report.reply == "REVIEW_PASS"
    assert not trace.exists()


def test_claude_reports_when_a_usage_limit_resets(host, implementer):
    CLAUDE.subscribe(host.environment)

    report, _ = call(host, CLAUDE, implementer, [CLAUDE.usage_limit(RESETS_AT)])

    assert (report.problem.kind, report.problem.resets_at) == ("limit", RESETS_AT)


def test_codex_reports_when_a_usage_limit_resets(host, implementer):
    report, _ = call(host, CODEX, implementer, [CODEX.usage_limit(RESETS_AT)])

    assert (report.problem.kind, report.problem.resets_at) == ("limit", RESETS_AT + 60)


def test_an_api_that_cannot_be_reached_is_an_outage(host, cli, implementer):
    cli.cut_off(host.home, host.environment)

    report, _ = call(host, cli, implementer, [])

    assert (report.reply, report.problem.kind) == (None, "outage")


@pytest.mark.parametrize("shell", [CODEX.shell, CODEX.older_shell], ids=["exec", "exec_command"])
def test_codex_names_each_command_that_its_sandbox_refused_once(host, implementer, shell):
    commands = [f"touch {host.home}/outside", "git branch blocked", "touch inside"]

    report, _ = call(host, CODEX, implementer, [*map(shell, commands), say("Done")])

    assert [sum(command[:9] in denial for denial in report.denials) for command in commands] == [1, 1, 0]
