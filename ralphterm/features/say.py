"""Stores a person's guidance for a plan, a goal or a loop, and works out which of them is meant."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralphterm.errors import Refusal
from ralphterm.events import RunStarted
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.model import GOAL, display_name, is_label, word_for
from ralphterm.plan.load import find_plan
from ralphterm.plan.model import Task
from ralphterm.plan.parse import read_plan
from ralphterm.reports.journal import RunReader, latest_run
from ralphterm.run.approvals import PendingApprovals
from ralphterm.run.guidance import guidance_for
from ralphterm.run.task_source import FIXES
from ralphterm.secrets import Secrets
from ralphterm.state.holds import checkout_states
from ralphterm.state.loops import LoopStore, label_of
from ralphterm.state.plan import Guidance
from ralphterm.state.plan_store import PlanStore, plan_paths
from ralphterm.state.store import Store
from ralphterm.state.task import TaskState
from ralphterm.text import listing, one_line
from ralphterm.workspace.named.workspace import Workspace

# In characters. All of it goes into prompts.
_MOST_GUIDANCE = 40_000


class Recipient(NamedTuple):
    """The plan, goal, loop or review that guidance is for."""

    # A plan's path, or a label.
    name: str
    is_running: bool


def find_recipient(caller: Checkout, cwd: Path, word: str | None, workspace_id: str | None) -> Recipient:
    """Return what `word` names, else what is running, else what is likely to run next."""
    running = _running(caller, workspace_id)
    if word:
        name = _named(caller, cwd, word)
        return Recipient(name, name in running)
    if len(running) > 1:
        raise Refusal(
            f"Several runs are going on: {listing(map(word_for, running))}.",
            "Name one with --to NAME or --workspace-id ID.",
        )
    if running:
        return Recipient(running.pop(), is_running=True)
    if not (likely := _likely_next(caller, workspace_id)):
        raise Refusal(
            "It is not clear who this is for: no run is going on or has stopped here, "
            "and several plans or none have open tasks.",
            "Name the plan that the guidance is for, with --to PLAN.",
        )
    return Recipient(likely, is_running=False)


def give_guidance(
    approvals: PendingApprovals, secrets: Secrets, text: str, task_id: str | None, workspace_id: str | None
) -> Guidance:
    """Store the guidance, and signal the runs that it is for. For a blocked task, it is the answer."""
    if not (text := secrets.redact(text.strip())):
        raise Refusal("The guidance has no text.", "Say what the agents should know or do.")
    plan_store = approvals.plan_store
    # In one step, so that a question which is asked just now is not missed.
    with Store.shared(approvals.caller).opened().transaction():
        if len(text) + sum(len(each.text) for each in plan_store.read().guidance.values()) > _MOST_GUIDANCE:
            raise Refusal(
                f"With this, the guidance would have over {_MOST_GUIDANCE:,} characters.",
                "Put long text in the plan, or withdraw earlier guidance with `ralphterm say --clear`.",
            )
        guidance = _addressed(approvals, text, task_id, workspace_id)
        guidance.title, guidance.workspace_id = secrets.redact(guidance.title), workspace_id
        plan_store.add_guidance(guidance)
    approvals.signal_runs()
    return guidance


def _addressed(
    approvals: PendingApprovals, text: str, task_id: str | None, workspace_id: str | None
) -> Guidance:
    name = approvals.name
    works = sorted(_unfinished(approvals.caller, workspace_id), key=lambda work: not work.question)
    if is_label(name):
        # It has one task at a time, and each takes over the work of the one before.
        blocked = next((work for work in works if work.plan == name and work.question), None)
        return guidance_for(blocked, text) if blocked else Guidance(text=text)
    if task_id is None:
        return Guidance(text=text)
    begun = next((work for work in works if work.plan in (name, FIXES) and work.task_id == task_id), None)
    if begun:
        return guidance_for(begun, text)
    return Guidance(text=text, task_id=task_id, title=_open_task(approvals, task_id).title)


def _open_task(approvals: PendingApprovals, task_id: str) -> Task:
    name = approvals.name
    tasks = read_plan(approvals.caller.root / name, approvals.settings.tasks_by, name).tasks
    task = next((task for task in tasks if task.id == task_id), None)
    if not task:
        raise Refusal(f"{name} has no task `{one_line(task_id)}`.", "`ralphterm plan show` lists its tasks.")
    if not task.pending:
        raise Refusal(
            f"Task {task_id} of {name} is done, so no agent would get this.",
            "Leave out --task, or add a task to the plan.",
        )
    return task


def _unfinished(caller: Checkout, workspace_id: str | None) -> Iterator[TaskState]:
    for store in [Workspace.for_user(caller, workspace_id).store] if workspace_id else Store.all_of(caller):
        yield from store.unfinished()


def _running(caller: Checkout, workspace_id: str | None) -> set[str]:
    """Return the names of the runs that are going on, and of the loops that are between two passes."""
    marks = [state.mark for state in checkout_states(caller) if state.mark and state.is_running]
    loops = LoopStore(caller)
    resting = [loop for loop in loops.all() if loop.state != "running" and loops.process_lock(loop).is_alive]
    found = [(mark.plan, mark.workspace_id) for mark in marks]
    found += [(label_of(loop), loop.workspace_id) for loop in resting]
    return {name for name, place in found if workspace_id in (None, place)}


def _named(caller: Checkout, cwd: Path, word: str) -> str:
    labels = {word_for(name): name for name in (GOAL, FIXES)}
    labels |= {word_for(w.plan): w.plan for w in _unfinished(caller, None) if is_label(w.plan)}
    for loop in LoopStore(caller).all():
        labels |= dict.fromkeys((loop.key, word_for(label_of(loop))), label_of(loop))
    return labels.get(word) or shown(find_plan(word, cwd, caller.root).resolve(), caller.root)


def _likely_next(caller: Checkout, workspace_id: str | None) -> str | None:
    """Return what stopped last, else the only plan that has open tasks, else what ran last."""
    if (
        workspace_id
        and len(begun := {work.plan for work in _unfinished(caller, workspace_id)} - {FIXES}) == 1
    ):
        return begun.pop()
    last = _last_run(caller)
    if last and (is_label(last) or not PlanStore(caller, last).read().is_finished):
        return last
    with_work = [path for path in plan_paths(caller) if _has_open_tasks(path)]
    return shown(with_work[0], caller.root) if len(with_work) == 1 else last


def _last_run(caller: Checkout) -> str | None:
    """Return the name of what ran last, unless it is a plan that is gone."""
    run_id = latest_run(caller)
    first = next(RunReader(caller, run_id).new_events(), None) if run_id else None
    if not isinstance(first, RunStarted):
        return None
    if is_label(first.plan) or (caller.root / first.plan).exists():
        return first.plan
    return PlanStore(caller, first.plan).moved_to()


def _has_open_tasks(path: Path) -> bool:
    with suppress(Refusal):
        return any(task.pending for task in read_plan(path).tasks)
    return False


def confirmation(recipient: Recipient, guidance: Guidance) -> str:
    """Return what the person is told: who gets the guidance, and for how long."""
    name = display_name(recipient.name)
    name = name.lower() if is_label(recipient.name) else name
    if guidance.question:
        when = "in this run or, if that ends first, the next" if recipient.is_running else "in the next run"
        asked = one_line(guidance.question)
        return f"Task {guidance.task_id} of {name} goes on with your answer {when}. It asked: {asked}"
    run = "the run" if recipient.is_running else "the next run"
    if guidance.task_id:
        return f"In {run} of {name}, the agents that start on task {guidance.task_id} get this."
    return f"In {run} of {name}, the agents that start from now on get this, until the work is finished."
