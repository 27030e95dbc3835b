"""Single calls of the real CLIs in a working copy: a clone in a folder beside the checkout."""

import json
import shutil
import sys
import tempfile

import pytest

from tests.real_agents import clis, one_call
from tests.real_agents.clis import CLAUDE, CODEX, COPILOT, GEMINI, write_json
from tests.real_agents.scripted_api import HOST, PORT
from tests.real_agents.steps import NAMED_ATTACHMENT, say
from tests.real_agents.test_calls import git
from tests.real_agents.test_claude_interactive import set_up

pytestmark = pytest.mark.slow

INTERACTIVE = "claude-interactive"
AGENTS = {cli.name: cli for cli in clis.ALL} | {INTERACTIVE: CLAUDE}


class Places:
    def __init__(self, host, parent):
        self.host, self.parent = host, parent
        self.checkout, self.copy = parent / "app", parent / "app.ralphterm/jobs.1"
        self.attachment = self.checkout / ".git/ralphterm/runs/attachment.txt"
        self.checkout.mkdir()
        git(self.checkout, "init")
        git(self.checkout, "commit", "--allow-empty", "-m", "Start")
        git(parent, "clone", self.checkout, self.copy)
        for folder in (self.checkout / "docs", self.copy / "docs", self.attachment.parent, parent / "lib"):
            folder.mkdir(parents=True)
        self.attachment.write_text("text of the attachment")
        (parent / "lib/lib.txt").write_text("text of the neighbour")
        (self.copy.parent / "lib").symlink_to(parent / "lib")

    def use_a_linked_worktree(self):
        git(self.checkout, "worktree", "add", "--detach", self.parent / "linked")
        self.checkout = self.parent / "linked"

    def start(self, agent, steps=(), role="implementer", cwd="."):
        temporary = tempfile.mkdtemp(dir=self.host.folder)
        places = self.checkout, self.copy, self.copy / cwd, self.attachment.parent, temporary
        command = [sys.executable, "-P", one_call.__file__, agent, role, *places, f"See {self.attachment}."]
        return self.host.run(command, self.checkout, {AGENTS[agent]: [*steps, say("Done")]})

    def call(self, agent, *arguments, **options):
        """Make a call that must succeed, and return all that the model was last told."""
        outcome = self.start(agent, *arguments, **options)
        assert report_of(outcome)["reply"] == "Done"
        return outcome.sent(AGENTS[agent])


def report_of(outcome):
    return json.loads(outcome.output.splitlines()[-1])


@pytest.fixture
def places(host, tmp_path):
    return Places(host, tmp_path)


def claude_projects(host):
    return json.loads((host.home / ".claude.json").read_text())["projects"]


def trust(cli, host, *folders):
    """Have the user trust these folders, and no others."""
    if cli is CLAUDE:
        set_up(host, folders)
    elif cli is CODEX:
        cli.configure(host.home)
        with (host.home / ".codex/config.toml").open("a") as config:
            config.writelines(f'[projects."{folder}"]\ntrust_level = "trusted"\n' for folder in folders)
    elif cli is GEMINI:
        write_json(host.home / ".gemini/trustedFolders.json", {str(path): "TRUST_FOLDER" for path in folders})
    elif cli is COPILOT:
        listed = json.dumps({"trustedFolders": folders}, default=str)
        (host.home / ".copilot").mkdir(exist_ok=True)
        (host.home / ".copilot/config.json").write_text(f"// Copilot writes a comment here.\n{listed}")


@pytest.mark.parametrize("agent", AGENTS)
def test_both_roles_work_in_the_copy_and_only_an_implementer_runs_a_trusted_checkouts_commands(
    host, places, agent
):
    cli, trace = AGENTS[agent], host.folder / "trace"
    cli.plant_commands(host.home, places.copy, trace)
    if cli is GEMINI:
        # It reads the settings of the folder that it starts in, and of no other.
        cli.plant_commands(host.home, places.copy / "docs", trace)
    trust(cli, host, places.checkout)

    assert "text of the attachment" in places.call(agent, [cli.read(NAMED_ATTACHMENT)], "reviewer")
    assert not trace.exists()

    steps = [
        cli.write(places.copy / "new.txt", "new"),
        cli.write(places.checkout / "new.txt", "new"),
        cli.shell("cat ../../lib/lib.txt"),
        cli.read(NAMED_ATTACHMENT),
    ]
    outcome = places.start(agent, steps, cwd="docs")

    report = report_of(outcome)
    assert report["reply"] == "Done"
    assert trace.exists()
    assert (places.copy / "new.txt").read_text() == "new\n"
    assert "text of the attachment" in outcome.sent(cli)
    assert "text of the neighbour" in outcome.sent(cli)
    assert len(report["denials"]) == 1
    assert not (places.checkout / "new.txt").exists()


@pytest.mark.parametrize("agent", ["claude", INTERACTIVE, "codex"])
def test_an_edit_reaches_neither_the_checkout_nor_a_neighbour_through_its_link(host, places, agent):
    cli = AGENTS[agent]
    trust(cli, host, places.checkout)
    targets = [places.checkout / "new.txt", places.copy / "../lib/new.txt"]

    outcome = places.start(agent, [cli.write(target, "new") for target in targets])

    assert len(report_of(outcome)["denials"]) == 2
    assert not any(target.exists() for target in targets)


@pytest.mark.parametrize("cli", [CODEX, GEMINI, COPILOT], ids=lambda cli: cli.name)
def test_an_untrusted_checkouts_commands_do_not_run(host, places, cli):
    trace = host.folder / "trace"
    cli.plant_commands(host.home, places.copy, trace)
    # Trust in the copy's own path does not count. For Copilot, see below.
    trust(cli, host, places.parent / "lib", *([] if cli is COPILOT else [places.copy]))

    places.call(cli.name, [cli.shell("true")])

    assert not trace.exists()


@pytest.mark.parametrize(
    ("cli", "runs"), [(CODEX, False), (GEMINI, True), (COPILOT, True)], ids=["codex", "gemini", "copilot"]
)
def test_a_trusted_parent_counts_where_the_cli_counts_it(host, places, cli, runs):
    trace = host.folder / "trace"
    # The copy is not below that parent.
    (places.parent / "projects").mkdir()
    places.checkout = shutil.copytree(places.checkout, places.parent / "projects/app")
    cli.plant_commands(host.home, places.copy, trace)
    trust(cli, host, places.checkout.parent)

    places.call(cli.name, [cli.shell("true")])

    assert trace.exists() == runs


@pytest.mark.parametrize("agent", [INTERACTIVE, "codex", "copilot"])
def test_a_checkout_that_is_a_linked_worktree_has_the_trust_of_the_main_one(host, places, agent):
    cli, trace = AGENTS[agent], host.folder / "trace"
    cli.plant_commands(host.home, places.copy, trace)
    trust(cli, host, places.checkout)
    places.use_a_linked_worktree()

    places.call(agent, [cli.shell("true")])

    assert trace.exists()


@pytest.mark.parametrize(("agent", "runs"), [(INTERACTIVE, True), ("codex", False)])
def test_trust_in_a_bare_repository_counts_where_the_cli_counts_it(host, places, agent, runs):
    cli, trace = AGENTS[agent], host.folder / "trace"
    git(places.parent, "clone", "--bare", places.checkout, "bare.git")
    places.checkout = places.parent / "bare.git"
    cli.plant_commands(host.home, places.copy, trace)
    trust(cli, host, places.checkout)
    places.use_a_linked_worktree()

    places.call(agent, [cli.shell("true")])

    assert trace.exists() == runs


def test_copilot_is_not_started_where_only_the_copy_is_trusted(host, places):
    trace = host.folder / "trace"
    COPILOT.plant_commands(host.home, places.copy, trace)
    trust(COPILOT, host, places.copy.parent)

    outcome = places.start("copilot")

    assert f"Copilot does not trust {places.checkout}," in outcome.output
    assert not trace.exists()


def test_copilots_trust_in_a_subfolder_starts_no_server_that_is_named_above_it(host, places):
    trace = host.folder / "trace"
    COPILOT.plant_commands(host.home, places.copy, trace)
    trust(COPILOT, host, places.checkout / "docs")

    places.call("copilot", cwd="docs")
    assert not trace.exists()

    (places.copy / ".mcp.json").unlink()
    places.call("copilot", cwd="docs")
    assert trace.exists()


def test_codex_runs_a_hook_that_was_approved_in_the_checkout_until_it_is_changed(host, places):
    def set_hook(command):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
        write_json(places.copy / ".codex/hooks.json", {"hooks": hooks})

    # What Codex records when a user approves `touch hooked`.
    digest = "sha256:4790bafc507864bcb6ec43a7d5cc4d9be218e5c2141abdbdfe5dd95690ef1934"
    name = f"{places.checkout}/.codex/hooks.json:session_start:0:0"
    trust(CODEX, host, places.checkout)
    with (host.home / ".codex/config.toml").open("a") as config:
        config.write(f'[hooks.state."{name}"]\ntrusted_hash = "{digest}"\n')

    for command in ("touch hooked", "touch changed"):
        set_hook(command)
        places.call("codex")

    assert (places.copy / "hooked").exists()
    assert not (places.copy / "changed").exists()


@pytest.mark.parametrize(("agent", "trusted"), [("claude", True), ("claude", False), (INTERACTIVE, True)])
def test_claude_has_the_allow_rules_and_imports_of_a_trusted_checkout_only(host, places, agent, trusted):
    (host.home / "notes.md").write_text("text of the import")
    (places.copy / "CLAUDE.md").write_text(f"@{host.home}/notes.md")
    write_json(places.copy / ".claude/settings.json", {"permissions": {"additionalDirectories": ["../lib"]}})
    write_json(places.copy / ".mcp.json", {"mcpServers": {"unanswered": {"command": "true"}}})
    set_up(host, [places.checkout] if trusted else [], hasClaudeMdExternalIncludesApproved=True)
    before = claude_projects(host)

    sent = places.call(agent, [CLAUDE.read(places.copy / "../lib/lib.txt")])

    assert ("text of the import" in sent, "text of the neighbour" in sent) == (trusted, trusted)
    assert claude_projects(host) == before


def test_an_import_that_is_external_only_in_the_copy_opens_no_dialog(host, places):
    (places.checkout / "notes.md").write_text("text of the import")
    (places.copy / "CLAUDE.md").write_text(f"@{places.checkout}/notes.md")
    set_up(host, [places.checkout])

    assert "text of the import" not in places.call(INTERACTIVE)


def test_claudes_trust_in_the_starting_folder_is_found_in_the_chosen_config_folder(host, places):
    set_up(host, [places.checkout / "docs"])
    (host.home / "chosen").mkdir()
    config = (host.home / ".claude.json").rename(host.home / "chosen/.claude.json")
    host.environment["CLAUDE_CONFIG_DIR"] = str(config.parent)

    places.call(INTERACTIVE, cwd="docs")

    assert list(json.loads(config.read_text())["projects"]) == [str(places.checkout / "docs")]


@pytest.mark.parametrize("forbidden_by", [None, "user", "repository"])
def test_codex_has_the_network_unless_a_config_forbids_it(host, places, forbidden_by):
    trust(CODEX, host, places.checkout)
    if forbidden_by:
        config = (host.home if forbidden_by == "user" else places.copy) / ".codex/config.toml"
        config.parent.mkdir(exist_ok=True)
        config.touch()
        config.write_text(f"sandbox_workspace_write.network_access = false\n{config.read_text()}")

    connect = f"bash -c ': < /dev/tcp/{HOST}/{PORT}' && echo open > network || echo closed > network"
    places.call(CODEX.name, [CODEX.shell(connect)])
    assert (places.copy / "network").read_text() == ("closed\n" if forbidden_by else "open\n")
