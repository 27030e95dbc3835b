"""An environment with nothing of this machine's in it: no agent CLI, no credentials, no git config."""

import shutil
import sys
from pathlib import Path

# Only these are on a test's PATH, so an agent CLI that is installed on the machine cannot be reached.
TOOLS = """
    awk basename bash bwrap cat chmod cmp cp cut date diff dirname echo env false find git git-lfs grep head
    id ln ls mkdir mktemp mv nohup od printf ps readlink rm rmdir sed seq setsid sh sleep sort ssh-keygen stat
    tail tee test touch tr true tty uname wc xargs yes
""".split()  # noqa: SIM905

MACHINE_PATHS = {name: shutil.which(name) for name in [*TOOLS, "node", "npm", "unshare", "ip"]}


def link_tools(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in TOOLS:
        if found := MACHINE_PATHS[name]:
            (folder / name).symlink_to(found)
    for name in ("python", "python3"):
        (folder / name).symlink_to(Path(sys.executable).resolve())
    return folder


def bare_environment(home, tools):
    home.mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "PATH": str(tools),
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
