import sys

import pytest

from tests.support.project import PLAN, wait_for
from tests.support.terminal import TAKE_TERMINAL

ENTER_FULL_SCREEN, LEAVE_FULL_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


@pytest.mark.parametrize(
    "command", [("review", PLAN), ("list",), ("new", "A plan")], ids=lambda command: command[0]
)
def test_sigterm_gives_the_terminal_back(project, terminal, command):
    project.env |= {
        "RALPHTERM_HOLD": "ask",
        "RALPHTERM_AGENT_COMMAND": project.agent("planner", f"cat {PLAN}"),
    }
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
    through = [sys.executable, "-c", TAKE_TERMINAL]
    terminal.process = project.start("plan", *command, through=through, **streams)
    wait_for(lambda: terminal.text and b"plan.md" in terminal.received.partition(ENTER_FULL_SCREEN)[2])

    terminal.process.terminate()

    assert terminal.exit_code() == 143
    assert "Traceback" not in terminal.text
    assert LEAVE_FULL_SCREEN in terminal.received
    assert terminal.settings == terminal.first_settings
