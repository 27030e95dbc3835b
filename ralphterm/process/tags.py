"""Variables that all of a run's processes inherit, by which they are told from everyone else's."""

import os

TAG_PREFIX = "RALPHTERM_CALL_"


def new_token() -> str:
    return os.urandom(8).hex().upper()


def run_prefix(token: str) -> str:
    return f"{TAG_PREFIX}{token}_"


def git_tag(token: str) -> str:
    """Marks the run's own git commands, which belong to no call."""
    return f"{run_prefix(token)}GIT"
