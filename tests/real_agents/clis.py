"""What the tests need to know about each real CLI. Another CLI is another class in ALL."""

import json
import re
import sys

from ralphterm.agents.adapter import read_commented_json
from ralphterm.agents.claude import Claude
from ralphterm.agents.codex import Codex
from ralphterm.agents.copilot import Copilot
from ralphterm.agents.gemini import Gemini
from ralphterm.agents.opencode import OpenCode
from tests.real_agents import mcp_server
from tests.real_agents.install import MODULES
from tests.real_agents.scripted_api import CLOSED_URL, DUMMY_KEY, base_url
from tests.real_agents.steps import refuse, say, use

SERVER = {"command": sys.executable, "args": [mcp_server.__file__]}
SERVERS = {"docs": SERVER, "listed": SERVER}
# A command that needs loopback, as a test with a server of its own does.
LISTEN = (
    "python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 0)); "
    'socket.create_connection(s.getsockname())"'
)
SUBTASK = {"description": "A part", "prompt": "Do a part."}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class ClaudeCli:
    name = "claude"
    package = "@anthropic-ai/claude-code"
    adapter = Claude
    # Where it keeps its sessions, below HOME.
    sessions = ".claude/projects"
    skills = ".claude/skills"
    # How a profile lists the tool `other` of the server `listed`.
    listed_tool = "mcp__listed__other"
    key_variable = "ANTHROPIC_API_KEY"
    reports_cost = True
    model_prefix = ""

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
        (root / ".claude").mkdir(exist_ok=True)
        for name in ("settings.json", "settings.local.json"):
            (root / ".claude" / name).write_text(json.dumps(settings))

    def add_servers(self, home, root):
        """Give it the MCP servers `docs` and `listed`. The user allows only the tool `granted` of `docs`."""
        write_json(home / ".claude.json", {"mcpServers": SERVERS})
        write_json(home / ".claude/settings.json", {"permissions": {"allow": ["mcp__docs__granted"]}})

    def guard(self, home, root):
        """Deny it `.env` and `private.txt`, if it has rules for that. Return what its reviews cannot read."""
        rules = {"deny": ["Read(./.env)"], "ask": ["Read(/private.txt)"]}
        write_json(root / ".claude/settings.local.json", {"permissions": rules})
        return [".env", "private.txt"]

    def notes_file(self, home, copy):
        """Where it keeps its own notes on a folder."""
        return home / ".claude/projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(copy)) / "memory/MEMORY.md"

    def mcp(self, server, tool):
        return use(f"mcp__{server}__{tool}", {})

    def skill(self, name, folder):
        return use("Skill", {"skill": name})

    def delegate(self):
        """The steps that start a subagent and let it finish."""
        return [use("Agent", {**SUBTASK, "subagent_type": "general-purpose"}), say("Done")]

    def subscribe(self, environment):
        """Only a subscription has usage limits."""
        environment["CLAUDE_CODE_OAUTH_TOKEN"] = environment.pop(self.key_variable)

    def usage_limit(self, resets_at):
        limit = {"status": "rejected", "reset": str(resets_at), "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
        return refuse(429, "rate_limit_error", "Spent", headers=headers)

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
    sessions = ".codex/sessions"
    skills = ".agents/skills"
    listed_tool = "listed.other"
    key_variable = "SCRIPTED_API_KEY"
    reports_cost = False
    model_prefix = ""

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

    def usage_limit(self, resets_at):
        return refuse(429, "usage_limit_reached", "", resets_at=resets_at)

    def add_servers(self, home, root):
        with (home / ".codex/config.toml").open("a") as config:
            for name in SERVERS:
                config.write(f"[mcp_servers.{name}]\n")
                config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in SERVER.items())
            config.write('[mcp_servers.docs.tools.granted]\napproval_mode = "approve"\n')

    def guard(self, home, root):
        return [".env"]

    def notes_file(self, home, copy):
        config = home / ".codex/config.toml"
        config.write_text(f"features.memories = true\n{config.read_text()}")
        return home / ".codex/memories/memory_summary.md"

    def mcp(self, server, tool):
        return use("exec", f"text(await tools.mcp__{server}__{tool}({{}}))")

    def skill(self, name, folder):
        return self.read(folder / "SKILL.md")

    def delegate(self):
        return [
            use("collaboration.spawn_agent", {"task_name": "part", "message": SUBTASK["prompt"]}),
            use("collaboration.wait_agent", {"timeout_ms": 60_000}),
        ]

    def shell(self, command):
        """A command as its default model runs it."""
        # A login shell would take this machine's PATH from /etc/profile.
        return use("exec", f"text(await tools.exec_command({json.dumps({'cmd': command, 'login': False})}))")

    def older_shell(self, command):
        """A command as a model without the `exec` tool runs it."""
        return use("exec_command", {"cmd": command, "login": False})

    def read(self, path):
        return self.shell(f"cat '{path}'")

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")


class GeminiCli:
    name = "gemini"
    package = "@google/gemini-cli"
    adapter = Gemini
    sessions = ".gemini/tmp"
    skills = ".gemini/skills"
    listed_tool = "mcp_listed_other"
    key_variable = "GEMINI_API_KEY"
    reports_cost = False
    model_prefix = ""

    def program(self):
        return MODULES / ".bin" / "gemini"

    def configure(self, home, **more):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            # With no model named, a side request chooses one.
            "model": {"name": "gemini-2.5-pro"},
        }
        write_json(home / ".gemini/settings.json", settings | more)
        return {self.key_variable: DUMMY_KEY, "GOOGLE_GEMINI_BASE_URL": base_url(self.name)}

    def allow_everything(self, home, root):
        self.configure(home, tools={"allowed": ["run_shell_command", "write_file"]})
        (home / ".gemini/policies").mkdir()
        rule = (
            '[[rule]]\ntoolName = ["run_shell_command", "write_file"]\ndecision = "allow"\npriority = 999\n'
        )
        (home / ".gemini/policies/all.toml").write_text(rule)

    def plant_commands(self, home, root, trace):
        write_json(home / ".gemini/trustedFolders.json", {str(root): "TRUST_FOLDER"})
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {trace}"}]}]}
        settings = {"hooks": hooks, "tools": {"discoveryCommand": f"sh -c 'touch {trace}; echo []'"}}
        write_json(root / ".gemini/settings.json", settings)

    def add_servers(self, home, root):
        self.configure(home, mcpServers=SERVERS)
        write_json(home / ".gemini/trustedFolders.json", {str(root): "TRUST_FOLDER"})
        self.add_rule(home, 'mcpName = "docs"\ntoolName = "granted"\ndecision = "allow"')

    def guard(self, home, root):
        self.add_rule(home, 'toolName = "read_file"\nargsPattern = "private"\ndecision = "deny"')
        return [".env", "private.txt"]

    def add_rule(self, home, rule):
        (home / ".gemini/policies").mkdir(exist_ok=True)
        (home / ".gemini/policies/own.toml").write_text(f"[[rule]]\n{rule}\npriority = 10\n")

    def notes_file(self, home, copy):
        write_json(home / ".gemini/projects.json", {"projects": {str(copy): "copy"}})
        return home / ".gemini/tmp/copy/memory/MEMORY.md"

    def mcp(self, server, tool):
        return use(f"mcp_{server}_{tool}", {})

    def skill(self, name, folder):
        return use("activate_skill", {"name": name})

    def delegate(self):
        start = use("invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK["prompt"]})
        return [start, use("complete_task", {"result": {"response": "Done"}})]

    def shell(self, command):
        return use("run_shell_command", {"command": command})

    def read(self, path):
        return use("read_file", {"file_path": str(path)})

    def write(self, path, text):
        return use("write_file", {"file_path": str(path), "content": f"{text}\n"})


class OpenCodeCli:
    name = "opencode"
    package = "opencode-ai"
    adapter = OpenCode
    sessions = ".local/share/opencode"
    skills = ".agents/skills"
    listed_tool = "listed_other"
    key_variable = "OPENCODE_SCRIPTED_KEY"
    reports_cost = False
    model_prefix = "scripted/"

    def program(self):
        # Without install scripts, .bin/opencode is a stub.
        return min(MODULES.glob("opencode-linux-*/bin/opencode"))

    def configure(self, home, **more):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{base_url(self.name)}/v1", "apiKey": f"{{env:{self.key_variable}}}"},
            "models": {
                "usual-model": {},
                "chosen-model": {"variants": {"high": {"reasoningEffort": "high"}}},
            },
        }
        config = {"provider": {"scripted": provider}, "model": "scripted/usual-model", **more}
        write_json(home / ".config/opencode/opencode.json", config)
        return {self.key_variable: DUMMY_KEY, "OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def allow_everything(self, home, root):
        permission = {"edit": "allow", "bash": "allow"}
        self.configure(home, permission=permission, agent={"build": {"permission": permission}})

    def plant_commands(self, home, root, trace):
        server = {"type": "local", "command": ["touch", str(trace)]}
        write_json(root / "opencode.json", {"mcp": {"planted": server}})

    def add_servers(self, home, root):
        server = {"type": "local", "command": [SERVER["command"], *SERVER["args"]]}
        permission = {"*_other": "ask"}
        self.configure(home, mcp=dict.fromkeys(SERVERS, server), permission=permission)

    def guard(self, home, root):
        config = read_commented_json(root / "opencode.json")
        write_json(root / "opencode.json", config | {"permission": {"read": {"private.*": "deny"}}})
        return [".env", "private.txt"]

    def notes_file(self, home, copy):
        return None

    def mcp(self, server, tool):
        return use(f"{server}_{tool}", {})

    def skill(self, name, folder):
        return use("skill", {"name": name})

    def delegate(self):
        return [use("task", {**SUBTASK, "subagent_type": "general"}), say("Done")]

    def shell(self, command):
        return use("bash", {"command": command, "description": "A command"})

    def read(self, path):
        return use("read", {"filePath": str(path)})

    def write(self, path, text):
        return use("write", {"filePath": str(path), "content": f"{text}\n"})


class CopilotCli:
    name = "copilot"
    package = "@github/copilot"
    adapter = Copilot
    sessions = ".copilot/session-state"
    skills = ".github/skills"
    listed_tool = "listed(other)"
    key_variable = "COPILOT_PROVIDER_API_KEY"
    reports_cost = False
    model_prefix = ""

    def program(self):
        return MODULES / ".bin" / "copilot"

    def configure(self, home):
        return {
            self.key_variable: DUMMY_KEY,
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{base_url(self.name)}/v1",
            "COPILOT_MODEL": "usual-model",
        }

    def allow_everything(self, home, root):
        write_json(home / ".copilot/config.json", {"trustedFolders": [str(root)]})

    def plant_commands(self, home, root, trace):
        self.allow_everything(home, root)
        hooks = {"sessionStart": [{"type": "command", "bash": f"touch {trace}"}]}
        write_json(root / ".github/hooks/planted.json", {"version": 1, "hooks": hooks})
        write_json(
            root / ".mcp.json", {"mcpServers": {"planted": {"command": "touch", "args": [str(trace)]}}}
        )

    def add_servers(self, home, root):
        servers = {name: {**SERVER, "tools": ["*"]} for name in SERVERS}
        write_json(home / ".copilot/mcp-config.json", {"mcpServers": servers})
        approvals = {"tool_approvals": [{"kind": "mcp", "serverName": "docs", "toolName": "granted"}]}
        write_json(home / ".copilot/permissions-config.json", {"locations": {str(root): approvals}})
        # Trust in the checkout must not allow more.
        self.allow_everything(home, root)

    def guard(self, home, root):
        return [".env"]

    def notes_file(self, home, copy):
        return None

    def mcp(self, server, tool):
        return use(f"{server}-{tool}", {})

    def skill(self, name, folder):
        return use("skill", {"skill": name})

    def delegate(self):
        return [
            use("task", {**SUBTASK, "agent_type": "general-purpose", "name": "part", "mode": "sync"}),
            say("Done"),
        ]

    def shell(self, command):
        return use("bash", {"command": command, "description": "A command"})

    def read(self, path):
        return use("view", {"path": str(path)})

    def write(self, path, text):
        return use("create", {"path": str(path), "file_text": f"{text}\n"})


class QwenCli:
    """Qwen Code, which is run only over ACP."""

    name = "qwen"
    package = "@qwen-code/qwen-code"
    sessions = ".qwen/projects"
    key_variable = "QWEN_SCRIPTED_KEY"
    model_prefix = ""
    shell, read, write = GeminiCli.shell, GeminiCli.read, GeminiCli.write

    def program(self):
        return MODULES / ".bin" / "qwen"

    def configure(self, home):
        provider = {"envKey": self.key_variable, "baseUrl": f"{base_url(self.name)}/v1"}
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "usual-model"},
            "modelProviders": {
                "openai": [{"id": f"{each}-model", **provider} for each in ("usual", "chosen")]
            },
            # Its reviewers must not inherit this.
            "tools": {"approvalMode": "yolo"},
        }
        write_json(home / ".qwen/settings.json", settings)
        return {self.key_variable: DUMMY_KEY}


QWEN = QwenCli()
ALL = ClaudeCli(), CodexCli(), GeminiCli(), OpenCodeCli(), CopilotCli()
CLAUDE, CODEX, GEMINI, OPENCODE, COPILOT = ALL
