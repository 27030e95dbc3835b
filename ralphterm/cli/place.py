"""Where a command was typed."""

import os
from pathlib import Path

from ralphterm.process.environment import GIT_LOCATION_VARIABLES
from ralphterm.process.tags import git_tag
from ralphterm.vcs.checkout import Checkout


def callers_checkout(token: str) -> Checkout:
    # GitPython hands this process's own environment to git.
    for name in GIT_LOCATION_VARIABLES:
        os.environ.pop(name, None)
    checkout = Checkout.around(Path.cwd(), {git_tag(token): "1", "GIT_TERMINAL_PROMPT": "0"})
    checkout.require_usable()
    return checkout
