"""Where a command was typed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ralphterm.config.places import may_set
from ralphterm.process.environment import GIT_LOCATION_VARIABLES
from ralphterm.process.tags import git_tag, new_token
from ralphterm.vcs.checkout import WORKSPACES, Checkout

if TYPE_CHECKING:
    from ralphterm.ui.screen import Screen


def callers_checkout(token: str | None = None) -> Checkout:
    # GitPython hands this process's own environment to git.
    for name in GIT_LOCATION_VARIABLES:
        os.environ.pop(name, None)
    env = {git_tag(token or new_token()): "1", "GIT_TERMINAL_PROMPT": "0"}
    caller = Checkout.usable_around(Path.cwd(), env)
    if (folder := caller.root / WORKSPACES).is_dir():
        from ralphterm.vcs.worktrees import relink

        for path in folder.resolve().iterdir():
            # It may be half made, half removed, or no worktree of this repository.
            with suppress(OSError):
                relink(caller, path)
    return caller


def screen_for_showing(json: bool | None) -> "Screen":
    from ralphterm.ui.screen import Screen

    if json is not None or not may_set("json", os.environ):
        return Screen(os.environ, bool(json))
    from ralphterm.config.load import load_settings

    # Not the repository's config: during a call, or after a kill, it may hold an agent's edits.
    return Screen(os.environ, load_settings({"json": json}, os.environ, None).as_json)
