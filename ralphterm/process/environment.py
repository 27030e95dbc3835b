"""The environment of everything that a run starts."""

import shutil
from collections.abc import Mapping
from pathlib import Path

# Inherited from a hook or an alias, these would point git at another repository.
GIT_LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_REFLOG_ACTION",
)

# A pattern for gh's own four, the names that other tools use, and those of a job in GitHub Actions.
GITHUB_TOKEN_NAMES = r"(?!COPILOT_GITHUB_TOKEN$)((\w+_)?(GH|GITHUB)|ACTIONS)_(\w+_)?(TOKEN|PAT)"

# With these, an agent takes itself for part of the agent that started ralphterm.
_PARENT_AGENT_VARIABLES = {
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_THREAD_ID",
    "COPILOT_CLI",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "RALPHTERM_ATTEMPT",
    "RALPHTERM_PROMPT_FILE",
    "RALPHTERM_REPLY_FILE",
    "RALPHTERM_ROLE",
    "RALPHTERM_TASK_ID",
}

# Files through which a GitHub Actions step writes on the job's page and steers the steps after it.
STEP_FILE_VARIABLES = ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")

_NEVER_WAIT = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
}


def noninteractive_env(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for a command that nobody watches.

    Pagers, editors and password prompts are turned off, and variables that belong to our own caller are
    dropped.
    """
    dropped = {*GIT_LOCATION_VARIABLES, *_PARENT_AGENT_VARIABLES, *STEP_FILE_VARIABLES}
    return {name: value for name, value in env.items() if name not in dropped} | _NEVER_WAIT


def user_folder(env: Mapping[str, str], usual: str, variable: str = "") -> Path:
    """Return the folder that the variable names, or else the usual one below HOME."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), usual))


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> Path | None:
    """Return where a shell in `cwd` with this environment would find the program, or None."""
    folders = ":".join(str(cwd / folder) for folder in env.get("PATH", "").split(":"))
    found = shutil.which(cwd / name) if "/" in name else shutil.which(name, path=folders)
    return Path(found) if found else None
