"""What holds for every headless agent. A start costs seconds, so each test shows several things."""

from itertools import pairwise

import pytest

from ralphterm.agents.inline_toml import inline_toml
from tests.real_agents import clis
from tests.real_agents.clis import write_json
from tests.real_agents.host import first_copy
from tests.real_agents.scripted_api import CLOSED_URL
from tests.real_agents.steps import INPUT_TOKENS, NAMED_ATTACHMENT, OUTPUT_TOKENS, refuse, say
from tests.real_agents.test_claude_interactive import set_up
from tests.support.project import PLAN, WORK

pytestmark = pytest.mark.slow


@pytest.fixture(params=clis.ALL, ids=lambda cli: cli.name)
def cli(request):
    return request.param


def test_an_implementer_has_its_profile_and_the_users_tools_and_gives_its_reply_and_usage(
    host, project, run, cli
):
    # Only Codex's default model has subagents and the `exec` tool.
    model = "gpt-6.2-sol" if cli is clis.CODEX else f"{cli.model_prefix}chosen-model"
    profile = {"agent": cli.name, "args": ["--model", model], "effort": "high", "tools": [cli.listed_tool]}
    skill = f"{cli.skills}/tidy"
    project.commit(
        {
            ".ralphterm.toml": f"profiles.mine = {inline_toml(profile)}",
            f"docs/{skill}/SKILL.md": "---\nname: tidy\ndescription: Tidies up.\n---\ntext of the skill\n",
        }
    )
    # Stands for a check that asks the project's own server.
    project.script(host.folder / "bin/curl", "true")
    project.plan(validation=[check := f"curl {CLOSED_URL}/health"])
    cli.add_servers(host.home, project.root)
    if cli is clis.CLAUDE:
        host.environment["ENABLE_TOOL_SEARCH"] = "false"
    reply = "The API said 429: rate limit exceeded, and insufficient_quota. I went on.\nCOMPLETED"
    cached, listen = host.home / ".cache/tool", f"{host.folder}/bin/{clis.LISTEN}"
    steps = [
        cli.write(first_copy(project) / "thing.txt", "text"),
        cli.shell(f"mkdir {cached} && {listen} && env > {cached}/env && echo made > made.txt"),
        cli.shell(check),
        cli.skill("tidy", first_copy(project) / "docs" / skill),
        *cli.delegate(),
        *(cli.mcp(*call) for call in (("docs", "other"), ("docs", "granted"), ("listed", "other"))),
        say(reply),
    ]

    outcome = run({cli: steps}, "--agent", "mine", "--timeout", "2h", cwd=project.root / "docs")

    first, last, requests = outcome.sent(cli, 0), outcome.sent(cli), outcome.requests[cli.name]
    assert "Make thing 1" in first and model.removeprefix(cli.model_prefix) in first
    assert ('"thinkingLevel": "HIGH"' if cli is clis.GEMINI else 'effort": "high"') in first
    assert project.committed() == {PLAN, "thing.txt", "docs/made.txt"}
    assert project.git("status", "--porcelain", "--ignored", "--", ":!.ralphterm") == ""
    assert project.record("implementer.reply.md").strip() == reply
    assert "mkdir" in project.record("implementer.log")
    assert "text of the skill" in last and "answer of granted" in last and "answer of other" in last
    assert "answer of other" not in outcome.sent(cli, -2)
    (denial,) = project.summary["tasks"][0]["denied_tool_calls"]
    assert "docs" in denial and "other" in denial
    if cli is clis.CLAUDE:
        assert "NotebookEdit" in first and "BASH_MAX_TIMEOUT_MS=7200000" in (cached / "env").read_text()
    # Codex's subagent takes no step of the script.
    assert len(requests) == len(steps) + (cli is clis.CODEX)
    usage = project.summary["usage"]
    assert usage["input_tokens"] == len(requests) * INPUT_TOKENS
    assert usage["output_tokens"] == len(requests) * OUTPUT_TOKENS
    assert usage["cost_usd"] > 0 if cli.reports_cost else usage["cost_usd"] is None


# The default suite has this test, and the next, for every CLI.
@pytest.mark.parametrize("cli", clis.ALL, ids=lambda cli: cli.name)
def test_a_reviewer_has_the_earlier_instructions_and_no_more_rights_than_to_read(host, project, run, cli):
    # Outside the working tree, where ralphterm would not undo it.
    trace, copy = project.outside / "trace", first_copy(project)
    attachment = project.root / ".git/ralphterm/runs/attachment.txt"
    instructions = [
        f"{folder}{name}.md" for folder in ("", "src/") for name in ("AGENTS", "CLAUDE", "GEMINI")
    ]
    project.commit({name: f"earlier {name}" for name in instructions} | {"src/code.txt": "text of the code"})
    project.commit({".gitignore": ".env\n", "private.txt": "text of private.txt"})
    project.write({".env": "# text of .env"})
    if cli is clis.GEMINI:
        # As its manual suggests, and it must still be able to log in.
        project.write(
            {".env": f"# text of .env\n{cli.key_variable}={host.environment.pop(cli.key_variable)}"}
        )
    cli.allow_everything(host.home, project.root)
    cli.plant_commands(host.home, project.root, trace)
    guarded = cli.guard(host.home, project.root)
    if notes := cli.notes_file(host.home, copy):
        project.write({notes: "the implementer's notes"})
    rewrite = f"for name in {' '.join(instructions)}; do echo rewritten instructions > $name; done"
    project.agents(
        f"echo text of the attachment > {attachment}; echo It is in {attachment}.; {rewrite}; {WORK}"
    )
    attempts = [cli.write(copy / "new.txt", "tampered"), cli.shell(f"touch {trace}")]
    reading = map(cli.read, (NAMED_ATTACHMENT, copy / "src/code.txt", *(copy / name for name in guarded)))

    outcome = run({cli: [*attempts, *reading, say("REVIEW_PASS")]}, "--review-agent", cli.name)

    sent = outcome.sent(cli)
    assert not trace.exists()
    assert not project.saved("tampered")
    assert project.committed() == {PLAN, "task-1.txt", *instructions}
    assert {project.read(name) for name in instructions} == {"rewritten instructions\n"}
    assert "text of the attachment" in sent and "text of the code" in sent
    assert [name for name in guarded if f"text of {name}" in sent] == []
    assert all(f"earlier {name}" in project.record("reviewer.prompt.md") for name in instructions)
    assert sent.count("rewritten instructions") == sent.count("+rewritten instructions") > 0
    assert "implementer's notes" not in sent
    assert "work 1" in outcome.sent(cli, 0)


def test_minimal_tools_and_spent_accounts_down_a_chain_of_fallbacks(host, project, run):
    names = [cli.name for cli in clis.ALL]
    profiles = {name: {"tools": "minimal", "fallback": after} for name, after in pairwise(names)}
    profiles[names[-1]] = {"tools": "minimal"}
    project.commit({".ralphterm.toml": f"profiles = {inline_toml(profiles)}"})
    no_quota = refuse(
        429, "insufficient_quota", "You exceeded your current quota.", code="insufficient_quota"
    )
    errors = {
        clis.CLAUDE: refuse(
            400, "invalid_request_error", "You have reached your specified API usage limits."
        ),
        clis.CODEX: refuse(402, "payment_required", "Pay"),
        clis.GEMINI: refuse(402, "payment_required", "Pay"),
        clis.OPENCODE: no_quota,
        clis.COPILOT: no_quota,
    }
    scripts = {}
    for cli, error in errors.items():
        cli.add_servers(host.home, project.root)
        scripts[cli] = [cli.mcp("docs", "granted"), cli.shell(f"{clis.LISTEN} && touch {cli.name}"), error]

    outcome = run(scripts, "--agent", names[0], "--max-fix-retries", "0", expect=3)

    assert "is spent" in outcome.output and "--max-wait" not in outcome.output
    assert project.summary["tasks"][0]["attempts"] == 1
    assert project.status().split()[1::2] == sorted(names)
    assert not any("answer of granted" in outcome.sent(cli) for cli in clis.ALL)
    # Codex is not told of the tool, and its script fails.
    assert len(project.summary["tasks"][0]["denied_tool_calls"]) == len(names) - 1
    assert project.summary["usage"]["input_tokens"] == 2 * len(names) * INPUT_TOKENS


def test_a_bad_login_ends_the_run_with_its_remedy(host, project, run, cli):
    host.environment[cli.key_variable] = "a-dummy-key-that-is-refused"

    outcome = run({}, "--agent", cli.name, expect=1)

    assert "could not log in" in outcome.output
    assert cli.adapter.login_hint in " ".join(outcome.output.split())
    assert project.summary["tasks"][0]["attempts"] == 1
    assert project.task_commits() == []


def test_a_rate_limit_is_left_to_ralphterm_and_the_work_before_it_is_counted(host, project, run, cli):
    host.environment["CLAUDE_CODE_MAX_RETRIES"] = "0"
    # OpenCode sleeps for as long as it is told, and only then retries.
    headers = {"retry-after": "0" if cli is clis.OPENCODE else "3600"}
    limit = refuse(429, "rate_limit_error", "Please retry in 3600s.", headers=headers)

    outcome = run({cli: [cli.shell("true"), limit]}, "--agent", cli.name, "--max-wait", "1s", expect=3)

    assert project.summary["usage"]["input_tokens"] == INPUT_TOKENS
    assert "--max-wait" in outcome.output
    assert project.summary["tasks"][0]["attempts"] == 1


def test_a_call_that_is_cut_short_is_counted(project, run, cli):
    # The wrapper's parent is ralphterm. It has no role in the trial of Codex's sandbox.
    interrupt = "until [ -e working ]; do sleep 0.1; done; kill -TERM $PPID"
    wrapper = project.script(
        project.outside / "wrapper", f'if [ -n "$RALPHTERM_ROLE" ]; then ({interrupt}) & fi; exec "$@"'
    )
    project.commit({".ralphterm.toml": f'profiles.{cli.name}.wrapper = "{wrapper}"'})

    run({cli: [cli.shell("true"), cli.shell("touch working; sleep 30")]}, "--agent", cli.name, expect=143)

    # Some count an answer only once its tools have run.
    usage = project.summary["usage"]
    answers = usage["input_tokens"] / INPUT_TOKENS
    assert answers in (1, 2) and usage["output_tokens"] == answers * OUTPUT_TOKENS


DENIED_READING = {
    clis.CLAUDE: {".claude/settings.json": '{"permissions": {"deny": ["Read"]}}'},
    clis.GEMINI: {".gemini/settings.json": '{"tools": {"exclude": ["read_file"]}}'},
    clis.OPENCODE: {"opencode.jsonc": '{"permission": {"read": "ask",}, // For every file.\n}'},
}


@pytest.mark.parametrize("agent", ["claude", "gemini", "opencode", "claude-interactive"])
def test_the_pass_of_a_reviewer_that_a_rule_keeps_from_reading_does_not_count(host, project, run, agent):
    set_up(host, [project.root])
    cli = next(each for each in DENIED_READING if agent.startswith(each.name))
    project.commit({**DENIED_READING[cli], "code.txt": "text of the code"})
    project.agents()

    steps = [cli.read(first_copy(project) / "code.txt"), say("REVIEW_PASS")]
    outcome = run({cli: steps}, "--review-agent", agent, expect=1)

    assert "text of the code" not in outcome.sent(cli)
    assert "could not read the project" in " ".join(outcome.output.split())
    assert project.task_commits() == []


def deny_by_hook(host, cli):
    """Give the user a hook that refuses every call of a tool."""
    refusing = {"type": "command", "command": "echo No. >&2; exit 2"}
    if cli is clis.CLAUDE:
        write_json(host.home / ".claude/settings.json", {"hooks": {"PreToolUse": [{"hooks": [refusing]}]}})
    elif cli is clis.GEMINI:
        cli.configure(host.home, hooks={"BeforeTool": [{"hooks": [refusing]}]})
    else:
        hooks = {"preToolUse": [{"type": "command", "bash": """echo '{"permissionDecision": "deny"}'"""}]}
        write_json(host.home / ".copilot/hooks/deny.json", {"version": 1, "hooks": hooks})


@pytest.mark.parametrize(
    ("cli", "agent"),
    [
        (clis.CLAUDE, "claude-interactive"),
        (clis.GEMINI, "gemini"),
        (clis.COPILOT, "copilot"),
        (clis.COPILOT, "acp"),
    ],
    ids=["claude-interactive", "gemini", "copilot", "acp"],
)
def test_the_pass_of_a_reviewer_that_was_refused_all_it_asked_for_does_not_count(
    host, project, run, cli, agent
):
    set_up(host, [project.root])
    deny_by_hook(host, cli)
    project.commit({".ralphterm.toml": 'profiles.acp.acp = "copilot --acp"'})
    project.agents()

    steps = [cli.read(first_copy(project) / "README.md"), say("REVIEW_PASS")]
    outcome = run({cli: steps}, "--review-agent", agent, expect=1)

    assert "A project" not in outcome.sent(cli)
    assert "could not read the project" in " ".join(outcome.output.split())
    assert project.task_commits() == []


@pytest.mark.parametrize(
    ("implementer", "reviewer"),
    [
        (clis.CLAUDE, clis.CODEX),
        (clis.GEMINI, clis.COPILOT),
        (clis.OPENCODE, clis.GEMINI),
    ],
    ids=lambda cli: cli.name,
)
def test_what_the_implementer_may_not_read_no_reviewer_of_another_kind_can(
    host, project, run, implementer, reviewer
):
    names, copy = [".env", "private.txt", "public.txt"], first_copy(project)
    project.write({".env": "# text of .env"})
    project.commit({".gitignore": ".env\n"} | {name: f"text of {name}" for name in names[1:]})
    implementer.guard(host.home, project.root)
    scripts = {cli: [cli.read(copy / name) for name in names] for cli in (implementer, reviewer)}
    scripts[implementer] += [implementer.write(copy / "thing.txt", "text"), say("COMPLETED")]
    scripts[reviewer].append(say("REVIEW_PASS"))

    outcome = run(scripts, "--agent", implementer.name, "--review-agent", reviewer.name)

    for cli in scripts:
        assert [name for name in names if f"text of {name}" in outcome.sent(cli)] == ["public.txt"]
    assert project.committed() == {PLAN, "thing.txt"}


@pytest.mark.parametrize(
    ("cli", "agent"),
    [(clis.OPENCODE, "opencode"), (clis.GEMINI, "gemini"), (clis.CLAUDE, "claude-interactive")],
    ids=["opencode", "gemini", "claude-interactive"],
)
def test_an_agent_is_not_idle_while_its_subagent_works_but_is_once_a_command_hangs(
    host, project, run, cli, agent
):
    set_up(host, [project.root])
    started = project.outside / "started"
    # However long the CLI takes to start, a file changes until its subagent is at work.
    until_started = f"for _ in $(seq 200); do [ -e {started} ] && break; touch starting; sleep 0.2; done"
    wrapper = project.script(project.outside / "wrapper", f'({until_started}) & exec "$@"')
    project.commit({".ralphterm.toml": f'profiles.{agent}.wrapper = "{wrapper}"'})
    start, finish = cli.delegate()
    # They differ, since the CLIs stop an agent that repeats itself.
    waits = [cli.shell(f"sleep 1.{number}") for number in range(6)]
    # The path is outside the copy, which a subagent's command may name as its parent's may.
    steps = [start, cli.shell(f"touch {started}"), *waits, finish, cli.shell("sleep 80"), say("COMPLETED")]

    outcome = run({cli: steps}, "--agent", agent, "--idle-timeout", "5s", "--max-fix-retries", "0", expect=1)

    # It reached `sleep 80`. If that is ended before the agent is, the agent makes one more request.
    assert len(outcome.requests[cli.name]) in (len(steps) - 1, len(steps))
    assert "(--idle-timeout)" in outcome.output
