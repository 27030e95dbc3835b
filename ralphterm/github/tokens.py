"""Removes GitHub's tokens from an environment."""

import re
from collections.abc import Mapping

from ralphterm.git.logins import env_without_git_logins
from ralphterm.process.environment import GITHUB_TOKEN_NAMES

_TOKEN_NAME = re.compile(GITHUB_TOKEN_NAMES)
# A shorter value is no token, and may be part of anything.
_SHORTEST = 12


def without_github_tokens(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without GitHub's tokens, under whatever name.

    Copilot's own, COPILOT_GITHUB_TOKEN, stays.
    """
    tokens = [value for name, value in env.items() if _TOKEN_NAME.fullmatch(name) and len(value) >= _SHORTEST]

    def holds_token(name: str, value: str) -> bool:
        is_copy = name != "COPILOT_GITHUB_TOKEN" and any(token in value for token in tokens)
        # git fails if one of its numbered settings is missing.
        return bool(_TOKEN_NAME.fullmatch(name)) or (is_copy and not name.startswith("GIT_CONFIG_"))

    return {
        name: value for name, value in env_without_git_logins(env).items() if not holds_token(name, value)
    }
