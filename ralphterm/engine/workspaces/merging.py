"""Says how to bring a workspace's commits into the caller's checkout."""

import os
import shlex
from pathlib import Path

from ralphterm.engine.workspaces.workspace import Workspace


def way_to_merge(workspace: Workspace, plan: str, cwd: Path) -> str:
    merge, caller = f"git merge {workspace.branch}", workspace.caller
    if not caller.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=all", "--", plan):
        return f"To take the work: {merge}"
    path = shlex.quote(os.path.relpath(caller.root / plan, cwd))
    return (
        "Your uncommitted copy of the plan is in the way of the ticked one. "
        f"To take the work: git stash push -u -- {path} && {merge}"
    )
