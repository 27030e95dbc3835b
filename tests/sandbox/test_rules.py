"""Which credentials are taken away, and the text of the profile for macOS, which is never run here."""

from pathlib import Path

import pytest

from ralphterm.agents.acp.presets import PRESETS
from ralphterm.agents.built_in import ADAPTERS
from ralphterm.agents.confinement import access_of
from ralphterm.agents.roles import AgentResolver
from ralphterm.config import Settings
from ralphterm.process.access import DEFAULT_ACCESS, FOR_INSTALLS, Access, AgentFolder
from ralphterm.process.sandbox import credentials, seatbelt
from ralphterm.process.sandbox.layout import Layout

HIDDEN = """SSH_AUTH_SOCK DOCKER_HOST AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN AWS_PROFILE AZURE_CLIENT_SECRET
    GOOGLE_APPLICATION_CREDENTIALS CLOUDFLARE_API_TOKEN GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN CI_JOB_TOKEN
    ACTIONS_ID_TOKEN_REQUEST_TOKEN"""
OF_REGISTRIES = """NPM_TOKEN NODE_AUTH_TOKEN npm_config_//npm.example/:_authToken YARN_NPM_AUTH_TOKEN
    CARGO_REGISTRY_TOKEN CARGO_REGISTRIES_OWN_TOKEN TWINE_PASSWORD UV_INDEX_OWN_PASSWORD
    POETRY_PYPI_TOKEN_PYPI"""
KEPT = """ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN OPENAI_API_KEY GEMINI_API_KEY GOOGLE_API_KEY AWS_REGION
    COPILOT_GITHUB_TOKEN AZURE_OPENAI_API_KEY DATABASE_URL GITHUB_ACTIONS npm_config_registry PATH"""


@pytest.mark.parametrize(
    ("access", "kept"),
    [
        (DEFAULT_ACCESS, KEPT),
        (FOR_INSTALLS, f"{KEPT} {OF_REGISTRIES}"),
        (Access(variables=["GH_TOKEN"]), f"{KEPT} GH_TOKEN"),
        (Access(credentials=("aws",)), f"{KEPT} AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN AWS_PROFILE"),
    ],
    ids=["default", "install", "profile", "login"],
)
def test_the_variables_that_a_command_keeps(access, kept):
    env = dict.fromkeys(f"{HIDDEN} {OF_REGISTRIES} {KEPT}".split(), "value")
    assert credentials.without_credentials(env, access, ()).keys() == set(kept.split())


def test_a_variable_that_a_registrys_settings_name_is_its_login(tmp_path):
    (file := tmp_path / ".npmrc").write_text("cache=${HOME}/npm\n//npm.example/:_authToken=${GITHUB_TOKEN}\n")
    env = {"HOME": "/home", "GITHUB_TOKEN": "token", "PIP_INDEX_URL": "https://me:word@pypi.example/"}
    names = credentials.login_variables([file])

    assert credentials.without_credentials(env, FOR_INSTALLS, names) == env
    others = credentials.without_credentials(env, DEFAULT_ACCESS, names)
    assert others == {"HOME": "/home", "GITHUB_TOKEN": "", "PIP_INDEX_URL": "https://pypi.example/"}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("registry=https://a/\n//a/:_authToken=x\n_auth = y", b"registry=https://a/\n"),
        ('npmScopes:\n  own:\n    npmAuthToken: "x"\n', b"npmScopes:\n  own:\n"),
        ("[global]\nindex-url = https://me:x@a/simple\n", b"[global]\nindex-url = https://a/simple\n"),
        ("<server>\n  <password>x</password>\n</server>\n", b"<server>\n</server>\n"),
        ('[user]\n\temail = me@example.com\n[url "ssh://git@a/"]\n', None),
    ],
)
def test_a_settings_file_loses_only_its_logins(tmp_path, text, left):
    (tmp_path / "settings").write_text(text)
    assert credentials.without_logins(tmp_path / "settings") == left


@pytest.mark.parametrize(
    ("agent", "model", "env", "kinds"),
    [
        ("claude", None, {}, []),
        ("claude", None, {"CLAUDE_CODE_USE_BEDROCK": "1"}, ["aws"]),
        ("gemini", None, {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, ["google"]),
        ("opencode", "google-vertex/model", {}, ["google"]),
        ("copilot", None, {}, ["github"]),
        ("copilot", None, {"COPILOT_GITHUB_TOKEN": "token"}, []),
    ],
)
def test_an_agent_keeps_the_credentials_that_are_its_login(tmp_path, agent, model, env, kinds):
    assert ADAPTERS[agent].login_credentials(model, {"HOME": str(tmp_path), **env}) == kinds


@pytest.mark.parametrize(
    ("profile", "folder"),
    [
        ({"acp": "gemini --acp"}, ".gemini"),
        ({"acp": "npx -y @qwen-code/qwen-code@latest --acp"}, "moved"),
        ({"acp": "/opt/claude-agent-acp"}, ".claude"),
        ({"agent": "droid"}, ".factory"),
        ({"command": "qwen --yolo"}, "moved"),
        ({"command": "npx @openai/codex@0.1 exec"}, ".codex"),
        ({"command": "claudette --like"}, None),
        ({"acp": "own-agent serve claude"}, None),
    ],
)
def test_a_known_agent_gets_its_folder_however_it_is_started(tmp_path, profile, folder):
    env = {"HOME": str(tmp_path), "QWEN_HOME": str(tmp_path / "moved")}
    agent = AgentResolver(Settings(profiles={"it": profile}), tmp_path, env).named("it", None)

    found = [each.path.name for each in access_of(agent, env, tmp_path).agent_folders]

    assert found == ([folder] if folder else [])


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_has_a_place_for_its_sessions_and_its_login(preset):
    folders = PRESETS[preset].own_folders({"HOME": "/home/me"})
    assert any(each.state for each in folders) and any(each.logins for each in folders)
    assert all(each.path.is_relative_to("/home/me") for each in folders)


def test_the_profile_for_macos_puts_each_rule_after_those_that_it_overrules():
    rules = {
        Path('/u/.cache/deep/copies/jobs "1"'): "write",
        Path("/u/.cache/deep/copies"): "read",
        Path("/u/.cache"): "write",
        Path("/u/.ssh"): "hide",
        Path("/u/.agent"): "read",
    }
    own = AgentFolder(Path("/u/.agent"), logins=("auth.json",))

    text = seatbelt.profile(Layout(rules, {Path("/u/.npmrc"): b""}, [own]), {"TMPDIR": "/v/folders/T"})

    in_order = [
        "(version 1)\n(allow default)\n(deny file-write* ",
        '(allow file-read* file-write* file-link (subpath "/u/.cache"))',
        '(deny file-read* file-write* file-link (subpath "/u/.ssh"))',
        '(deny network-outbound (remote unix-socket (subpath "/u/.ssh")))',
        '(deny file-write* file-link (subpath "/u/.agent"))',
        '(deny file-read* file-write* file-link (subpath "/u/.npmrc"))',
        '(allow file-write* (prefix "/u/.agent/auth.json"))',
        '(allow file-read* file-write* file-link (subpath "/v/folders/T"))',
        '(deny file-write* file-link (prefix "/v/folders/T/ralphterm-")',
        '(deny file-write* file-link (subpath "/u/.cache/deep/copies"))',
        r'(allow file-read* file-write* file-link (subpath "/u/.cache/deep/copies/jobs \"1\""))',
        '(deny file-write-unlink (literal "/u/.cache/deep"))',
    ]
    assert sorted(in_order, key=text.index) == in_order
    assert text.count("(") == text.count(")")
