"""What the tests need to know about each real CLI. Another CLI is another class in ALL."""

from tests.real_agents.install import MODULES
from tests.real_agents.scripted_api import DUMMY_KEY, base_url
from tests.real_agents.steps import use


class ClaudeCli:
    name = "claude"
    key_variable = "ANTHROPIC_API_KEY"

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

    def shell(self, command):
        return use("Bash", {"command": command})

    def read(self, path):
        return use("Read", {"file_path": str(path)})

    def write(self, path, text):
        return use("Write", {"file_path": str(path), "content": f"{text}\n"})


class CodexCli:
    name = "codex"
    key_variable = "SCRIPTED_API_KEY"

    def program(self):
        return MODULES / ".bin" / "codex"

    def configure(self, home):
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex" / "config.toml").write_text(f"""
model_provider = "scripted"
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{base_url(self.name)}/v1"
env_key = "{self.key_variable}"
wire_api = "responses"
""")
        return {self.key_variable: DUMMY_KEY}

    def shell(self, command):
        # A login shell would take this machine's PATH from /etc/profile.
        return use("exec_command", {"cmd": command, "login": False})

    def read(self, path):
        return self.shell(f"cat '{path}'")

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")


CLAUDE, CODEX = ALL = ClaudeCli(), CodexCli()
