"""The well-known agents that speak the protocol: their commands, and what each needs besides."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from ralphterm.agents.acp.adapter import Acp
from ralphterm.agents.copilot import Copilot
from ralphterm.agents.event_stream import as_object, parse_object
from ralphterm.agents.opencode import OpenCode
from ralphterm.agents.read_rules import PathTest
from ralphterm.process.access import AgentFolder, Credential
from ralphterm.process.environment import user_folder


class Auggie(Acp):
    program = "auggie"
    protocol_arguments = ("--acp",)
    install_hint = "Install it with `npm install -g @augmentcode/auggie`."
    login_hint = "Run `auggie login`."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [AgentFolder(user_folder(env, ".augment"), ("sessions/",), ("session.json",))]


class Cline(Acp):
    program = "cline"
    protocol_arguments = ("--acp",)
    install_hint = "Install it with `npm install -g cline`."
    login_hint = "Run `cline auth`."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        state = ("sessions/", "tasks/", "state/", "db/", "logs/")
        return [AgentFolder(user_folder(env, ".cline", "CLINE_DIR") / "data", state, ("secrets.json",))]


class Cursor(Acp):
    # It is also installed as `agent`, but so are other programs.
    program = "cursor-agent"
    protocol_arguments = ("acp",)
    install_hint = "Install it from https://cursor.com/cli. The npm package of that name is not Cursor's."
    login_hint = "Run `cursor-agent login`, or check CURSOR_API_KEY."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        # `projects` also says which folders and MCP servers the user trusts.
        return [
            AgentFolder(folder, ("acp-sessions/", "chats/"), ("auth.json",), ("projects",))
            for folder in (
                user_folder(env, ".cursor"),
                user_folder(env, ".config", "XDG_CONFIG_HOME") / "cursor",
            )
        ]


class Droid(Acp):
    program = "droid"
    protocol_arguments = ("exec", "--output-format", "acp")
    install_hint = "Install it with `npm install -g droid`."
    login_hint = "Start `droid` and log in, or check FACTORY_API_KEY."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        logins = ("auth.json", "auth.encrypted", "auth.v2.file", "auth.v2.key")
        return [AgentFolder(user_folder(env, ".factory"), ("sessions/", "logs/"), logins)]


class Goose(Acp):
    program = "goose"
    protocol_arguments = ("acp",)
    install_hint = "Install it from https://block.github.io/goose."
    login_hint = "Run `goose configure`."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return [
            AgentFolder(user_folder(env, ".config", "XDG_CONFIG_HOME") / "goose", logins=("secrets.yaml",)),
            AgentFolder(user_folder(env, ".local/share", "XDG_DATA_HOME") / "goose", ("sessions/",)),
            AgentFolder(user_folder(env, ".local/state", "XDG_STATE_HOME") / "goose", ("logs/",)),
        ]


class Kimi(Acp):
    program = "kimi"
    protocol_arguments = ("acp",)
    install_hint = "Install it with `npm install -g @moonshot-ai/kimi-code`."
    login_hint = "Start `kimi` and type /login."

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        state = ("sessions/", "logs/", "user-history/", "session_index.jsonl")
        return [AgentFolder(user_folder(env, ".kimi-code", "KIMI_CODE_HOME"), state, ("credentials",))]


class Qwen(Acp):
    program = "qwen"
    protocol_arguments = ("--acp",)
    install_hint = "Install it with `npm install -g @qwen-code/qwen-code`."
    login_hint = "Start `qwen` and type /auth, or check its provider's key."
    model_flag = "--model"
    reports_tokens = True

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        state, private = ("projects/", "tmp/", "debug/", "todos/"), ("installation_id", "oauth_creds.lock")
        logins = ("oauth_creds.json", "mcp-oauth-tokens.json", "mcp-oauth-tokens-v2.json")
        moved = [AgentFolder(Path(name), state) for name in [env.get("QWEN_RUNTIME_DIR")] if name]
        return [AgentFolder(user_folder(env, ".qwen", "QWEN_HOME"), state, logins, private), *moved]


class CopilotOverAcp(Acp):
    program, install_hint, login_hint = Copilot.program, Copilot.install_hint, Copilot.login_hint
    billed_keys = Copilot.billed_keys
    model_flag = "--model"
    reports_tokens = True

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return Copilot.own_folders(env)

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        return Copilot.login_credentials(model, env)

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        # With it, Copilot would not ask.
        return {} if self.invocation.may_write else {"COPILOT_ALLOW_ALL": "false"}


class OpenCodeOverAcp(Acp):
    program, install_hint, login_hint = OpenCode.program, OpenCode.install_hint, OpenCode.login_hint
    # It gives that of its last request.
    has_session_usage = False

    @classmethod
    def read_rules(cls, root: Path, cwd: Path, env: Mapping[str, str]) -> list[PathTest]:
        return OpenCode.read_rules(root, cwd, env)

    @classmethod
    def own_folders(cls, env: Mapping[str, str]) -> list[AgentFolder]:
        return OpenCode.own_folders(env)

    @classmethod
    def login_credentials(cls, model: str | None, env: Mapping[str, str]) -> list[Credential]:
        return OpenCode.login_credentials(model, env)

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        if self.invocation.may_write:
            return {}
        # By default it never asks.
        users = as_object(parse_object(inherited.get("OPENCODE_PERMISSION", "")))
        return {"OPENCODE_PERMISSION": json.dumps(users | {"edit": "ask", "bash": "ask"})}


PRESETS: dict[str, type[Acp]] = {
    "auggie": Auggie,
    "cline": Cline,
    "cursor": Cursor,
    "droid": Droid,
    "goose": Goose,
    "kimi": Kimi,
    "qwen": Qwen,
}


def adapter_for(program: str) -> type[Acp]:
    """Return the adapter for the program that a profile's `acp` starts."""
    known: list[type[Acp]] = [*PRESETS.values(), CopilotOverAcp, OpenCodeOverAcp]
    return next((each for each in known if each.program == os.path.basename(program)), Acp)
