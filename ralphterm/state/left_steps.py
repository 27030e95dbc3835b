"""Reads which steps accepted tasks have left for a person, from their commits and the log of accepted tasks.

The plan cannot say: there, such a step is an open box like any other.
"""

import re
from collections.abc import Iterable

from ralphterm.git.checkout import Checkout
from ralphterm.plan.manual_steps import mark_left, step_key
from ralphterm.plan.matching import match_task
from ralphterm.plan.model import Plan, Task
from ralphterm.plan.ticks import steps_to_leave
from ralphterm.state.restore_points import now
from ralphterm.state.rewinds import AcceptedTaskLog
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState

_TRAILER = "Ralphterm-Manual"
# A squashed commit quotes the messages of its parts, indented.
_KEY = re.compile(rf"^[ \t]*{_TRAILER}: (\w+)", re.M)
_REVERTED = re.compile(r"^This reverts commit (\w+)", re.M)
# A task that was committed before these is only implemented again.
_COMMITS_READ = 2000


class LeftSteps:
    """The steps of one plan that were left for a person, by the work that some commits have."""

    def __init__(self, checkout: Checkout, store: Store, name: str, tips: Iterable[str] = ("HEAD",)) -> None:
        self._name = name
        commits = unreverted_commits(checkout, tips)
        self._keys = {key for message in commits.values() for key in _KEY.findall(message)}
        log = AcceptedTaskLog(store)
        self._accepted = [
            each
            for each in log.accepted
            if each.left_steps and each.plan == name
            if (each.commit in commits if each.commit else log.was_in_effect(each.at, now()))
        ]

    def mark(self, plan: Plan) -> Plan:
        """Return the plan with those steps marked."""
        tasks = {task.id: self._marked_by_trailers(task) if self._keys else task for task in plan.tasks}
        for each in self._accepted:
            if found := match_task(plan, each.task_id, each.title, each.text):
                task = tasks[found.id]
                tasks[task.id] = mark_left(task, steps_to_leave(task, each.text, each.left_steps))
        return plan._replace(tasks=tuple(tasks.values()))

    def _marked_by_trailers(self, task: Task) -> Task:
        steps = [step for step in task.steps if step_key(self._name, task.title, step.text) in self._keys]
        return mark_left(task, dict.fromkeys(steps, ""))


def unreverted_commits(checkout: Checkout, tips: Iterable[str] = ("HEAD",)) -> dict[str, str]:
    """Return the messages of the latest commits by their ids, without those that were reverted."""
    commits, reverted = {}, set()
    options = ["-z", "--no-show-signature", "--topo-order", "--format=%H%n%B", f"-n{_COMMITS_READ}"]
    # HEAD is missing before the first commit.
    for row in checkout.git.fields("log", *options, "--ignore-missing", *tips, "--"):
        commit, _, message = row.partition("\n")
        if commit not in reverted:
            commits[commit] = message
            reverted.update(_REVERTED.findall(message))
    return commits


def with_left_steps(plan: Plan, name: str, checkout: Checkout) -> Plan:
    """Return the plan with the steps marked that the work in this checkout has left for a person."""
    if not any(task.pending for task in plan.tasks):
        return plan
    return LeftSteps(checkout, Store.of(checkout, checkout.root), name).mark(plan)


def left_step_trailers(work: TaskState) -> list[str]:
    """Return the trailers by which the task's commit names the steps that it leaves for a person."""
    return [f"{_TRAILER}: {step_key(work.plan, work.title, step)}" for step in work.left_steps]
