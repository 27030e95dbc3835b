"""Updates the ticks in plan files after a rewind, and leaves their wording as it is now."""

import os
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.files import write_user_file
from ralphterm.model import is_label
from ralphterm.plan.load import archive_path
from ralphterm.plan.matching import has_new_step, match_task
from ralphterm.plan.model import Plan, Task, TasksBy
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.plan.ticks import tick_accepted, untick
from ralphterm.state.rewinds import AcceptedTask
from ralphterm.workspace.target import Target


def retick(target: Target, to_open: list[AcceptedTask], to_tick: list[AcceptedTask]) -> None:
    """Open the tasks whose work a rewind removed, and tick those whose work it brought back."""
    for name, tasks_by in dict.fromkeys((task.plan, task.tasks_by) for task in (*to_open, *to_tick)):
        if not is_label(name):
            opening = [task for task in to_open if (task.plan, task.tasks_by) == (name, tasks_by)]
            ticking = [task for task in to_tick if (task.plan, task.tasks_by) == (name, tasks_by)]
            _retick_plan(target, name, tasks_by, opening, ticking)


def _retick_plan(
    target: Target,
    name: str,
    tasks_by: TasksBy | None,
    to_open: list[AcceptedTask],
    to_tick: list[AcceptedTask],
) -> None:
    path = target.root / name
    try:
        if to_open and not os.path.lexists(path):
            _take_out_of_archive(target, path, to_open[0])
        elif not path.exists():
            return
        before = read_plan(path, tasks_by, name)
        # In reverse, so that a task that was done twice goes back to how it first was.
        earlier_texts = {task.id: each.text for task, each in _find_tasks(target, before, to_open[::-1])}
        opened = parse_plan(untick(before, earlier_texts.keys(), earlier_texts), tasks_by, name)
    except Refusal as refusal:
        target.warn(f"{refusal.cause} Its boxes were not updated, so check them yourself.")
        return
    # Of a task that was done twice, the later time counts.
    done = {
        task.id: (task, each.text, each.left_steps)
        for task, each in _find_tasks(target, opened, to_tick)
        if not has_new_step(task, each.text)
    }
    text = tick_accepted(opened, done.values())
    if text != before.text:
        write_user_file(path.resolve(), text.encode(), target.scratch)


def _take_out_of_archive(target: Target, path: Path, task: AcceptedTask) -> None:
    """Move a plan that git ignores back from the archive. No tree has it, so the rewind did not."""
    found = archive_path(path)
    if not found.is_file():
        return
    status = target.status()
    if target.inside(found) not in {*status.tracked, *status.untracked}:
        plan = read_plan(found, task.tasks_by)
        if match_task(plan, task.task_id, task.title, task.text):
            found.rename(path)


def _find_tasks(target: Target, plan: Plan, accepted: list[AcceptedTask]) -> list[tuple[Task, AcceptedTask]]:
    """Pair each accepted task with the plan's task, and warn of those that the plan no longer has."""
    pairs = []
    for each in accepted:
        if task := match_task(plan, each.task_id, each.title, each.text):
            pairs.append((task, each))
        else:
            target.warn(
                f"Task {each.task_id} ({each.title}) is no longer in {each.plan}, so check its boxes."
            )
    return pairs
