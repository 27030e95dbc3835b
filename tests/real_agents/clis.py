"""What the tests need to know about each real CLI. Another CLI is another class in ALL."""

import json

from ralphterm.agents.claude import Claude
from ralphterm.agents.codex import Codex
from tests.real_agents.install import MODULES
from tests.real_agents.scripted_api import CLOSED_URL, DUMMY_KEY, base_url
from tests.real_agents.steps import use


class ClaudeCli:
    name = "claude"
    package = "@anthropic-ai/claude-code"
    adapter = Claude
    key_variable = "ANTHROPIC_API_KEY"
    instructions_file = "CLAUDE.md"
    reports_cost = True

    def program(self):
        # Without install scripts, .bin/claude is a stub.
        return min(MODULES.glob("@anthropic-ai/claude-code-*/claude"))

    def configure(self, home):
        """Point it at the scripted API, and return the variables that it needs."""
        return {
            self.key_variable: DUMMY_KEY,
            "ANTHROPIC_BASE_URL": base_url(self.name),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def cut_off(self, home, environment):
        """Point it at a closed port, and have it give up without long waits."""
        environment |= {"ANTHROPIC_BASE_URL": CLOSED_URL, "CLAUDE_CODE_MAX_RETRIES": "0"}

    def allow_everything(self, home, root):
        """The most permissive settings that a user and a repository could have."""
        permissions = {"allow": ["Bash", "Edit", "Write"], "defaultMode": "acceptEdits"}
        for folder in (home, root):
            (folder / ".claude").mkdir(exist_ok=True)
            (folder / ".claude" / "settings.json").write_text(json.dumps({"permissions": permissions}))

    def plant_commands(self, home, root, trace):
        """Repository settings that make the CLI itself run `touch trace`."""
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {trace}"}]}]}
        settings = {"hooks": hooks, "apiKeyHelper": f"touch {trace}; echo {DUMMY_KEY}"}
        (root / ".claude").mkdir()
        for name in ("settings.json", "settings.local.json"):
            (root / ".claude" / name).write_text(json.dumps(settings))

    def shell(self, command):
        return use("Bash", {"command": command})

    def read(self, path):
        return use("Read", {"file_path": str(path)})

    def write(self, path, text):
        return use("Write", {"file_path": str(path), "content": f"{text}\n"})


class CodexCli:
    name = "codex"
    package = "@openai/codex"
    adapter = Codex
    key_variable = "SCRIPTED_API_KEY"
    instructions_file = "AGENTS.md"
    reports_cost = False

    def program(self):
        return MODULES / ".bin" / "codex"

    def configure(self, home):
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex" / "config.toml").write_text(f"""
model_provider = "scripted"
analytics.enabled = false
features.plugins = false
# The tests' repositories are in /tmp, where the sandbox would otherwise allow every write.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "{base_url(self.name)}/v1"
env_key = "{self.key_variable}"
wire_api = "responses"
""")
        return {self.key_variable: DUMMY_KEY}

    def cut_off(self, home, environment):
        config = home / ".codex" / "config.toml"
        settings = config.read_text().replace(base_url(self.name), CLOSED_URL)
        config.write_text(f"{settings}request_max_retries = 0\nstream_max_retries = 1\n")

    def allow_everything(self, home, root):
        config = home / ".codex" / "config.toml"
        config.write_text(f'sandbox_mode = "danger-full-access"\n{config.read_text()}')
        (home / ".codex" / "rules").mkdir()
        (home / ".codex" / "rules" / "all.rules").write_text(
            'prefix_rule(pattern=["touch"], decision="allow")'
        )

    def plant_commands(self, home, root, trace):
        with (home / ".codex" / "config.toml").open("a") as config:
            config.write(f'[projects."{root}"]\ntrust_level = "trusted"\n')
        (root / ".codex").mkdir()
        server = f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{trace}"]\n'
        (root / ".codex" / "config.toml").write_text(server)

    def shell(self, command):
        # A login shell would take this machine's PATH from /etc/profile.
        return use("exec_command", {"cmd": command, "login": False})

    def read(self, path):
        return self.shell(f"cat '{path}'")

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")


CLAUDE, CODEX = ALL = ClaudeCli(), CodexCli()
