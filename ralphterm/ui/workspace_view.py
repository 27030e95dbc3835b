"""The list of workspaces."""

import time
from dataclasses import asdict

from ralphterm.engine.workspaces.listing import WorkspaceInfo
from ralphterm.ui.screen import Screen


def show_workspaces(workspaces: list[WorkspaceInfo], screen: Screen) -> None:
    if screen.as_json:
        screen.document([asdict(workspace) for workspace in workspaces])
        return
    if not workspaces:
        screen.say("There are no workspaces. `ralphterm run PLAN --workspace-id ID` makes one.")
        return
    rows = [("ID", "BRANCH", "STATE", "LAST USED", "PATH"), *map(_row, workspaces)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        screen.say(line.rstrip(), "heading" if row is rows[0] else "plain")


def _row(workspace: WorkspaceInfo) -> tuple[str, str, str, str, str]:
    states = ["in use"] * workspace.in_use + ["missing"] * (not workspace.exists)
    states.append("merged" if workspace.merged else "not merged")
    states += [f"task {task_id} unfinished" for task_id in workspace.unfinished_tasks if not workspace.in_use]
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(workspace.last_used))
    return workspace.id, workspace.branch or "(--jobs)", ", ".join(states), used, workspace.path
