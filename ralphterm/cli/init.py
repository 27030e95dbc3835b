"""`ralphterm init`."""

import tomllib

from ralphterm.cli.invocation import Invocation
from ralphterm.events import Notice
from ralphterm.features.init import write_first_config
from ralphterm.git.checkout import Checkout


def init() -> None:
    """Write a .ralphterm.toml from the agents on PATH and the repository's files."""
    invocation = Invocation.current()
    # Not `open_checkout`, which refuses a repository that has no commit yet.
    path, text = write_first_config(Checkout.around(invocation.cwd, {}), invocation.env)
    screen = invocation.screen()
    screen.say(f"Wrote {path}:\n\n{text}")
    if "review_agent" not in tomllib.loads(text):
        remedy = "Fill in the lines that the file has for one."
        screen.notice(
            Notice(text=f"No reviewer is set, so work will be committed without a review. {remedy}")
        )
    screen.say("Read it, then check it with `ralphterm doctor --tests`.")
