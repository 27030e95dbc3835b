"""Shows the results of `status` and `workspace list`, as text or as JSON."""

import time
from dataclasses import asdict
from pathlib import Path

from ralphterm.events import format_usage
from ralphterm.features.status import BlockedTask, Draft, LastRun, OpenRun, Overview, SetAsideWork
from ralphterm.model import display_name
from ralphterm.reports.history import Activity, Wait
from ralphterm.reports.summary import Summary
from ralphterm.reports.wording import gate_name, mode_name, result_tone
from ralphterm.state.gone_plans import GonePlan
from ralphterm.state.rewinds import LastRewind
from ralphterm.text import counted, duration, listing, one_line
from ralphterm.ui.progress import clock, full_activity, tasks_done, wait_text
from ralphterm.ui.screen import Screen, show_table
from ralphterm.workspace.named.listing import WorkspaceInfo

_LAST_RUN = {
    "run_id",
    "plan",
    "workspace",
    "result",
    "reason",
    "started_at",
    "duration_s",
    "usage",
    "manual_steps",
}
_MOST_WAITING = 10


def show_status(overview: Overview, screen: Screen) -> None:
    if screen.as_json:
        screen.document(_document(overview))
        return
    now = time.time()
    for run in overview.running:
        _show_running(run, now, screen)
    for run in overview.killed:
        _show_killed(run, screen)
    for held in overview.holds:
        hold = held.hold
        name = _name(held.plan, hold.workspace_id, hold.run_id)
        screen.say(f"Held: {name}, mode {mode_name(held.mode)}", "warning")
        _detail(f"since {_moment(hold.since)}: {held.reason}", screen)
        _detail(held.remedy, screen)
    for blocked in overview.questions:
        _show_question(blocked, screen)
    for draft in overview.drafts:
        _show_draft(draft, screen)
    for work in overview.set_aside:
        _show_set_aside(work, screen)
    for gone in overview.gone_plans:
        screen.say(f"Gone: {one_line(gone.plan)}, which has {' and '.join(_what_is_left(gone))}", "warning")
        _detail(overview.remedy_for_gone(gone.plan), screen)
    last = overview.last_run
    # A run can fail in one task and be held in another.
    failed_and_held = (
        last
        and last.summary.result != "held"
        and any(held.hold.run_id == last.summary.run_id for held in overview.holds)
    )
    if not (overview.running or overview.killed) and (failed_and_held or not overview.holds):
        _show_last(last, screen)
    if overview.loops:
        screen.say(f"Live loops: {listing(overview.loops)}. See `ralphterm loop list`.", "heading")


def _show_question(blocked: BlockedTask, screen: Screen) -> None:
    screen.say(f"Blocked: {_task_name(blocked)}, {one_line(blocked.title)}", "warning")
    _detail(f"It asks: {blocked.question}", screen)
    _detail(blocked.remedy, screen)


def _show_draft(draft: Draft, screen: Screen) -> None:
    screen.say(f"Draft: {one_line(draft.plan)} waits for your approval", "warning")
    facts = [f"since {_moment(draft.since)}", f"round {draft.round}"]
    if draft.comments:
        facts.append(f"{counted(draft.comments, 'comment')} not sent to the planner")
    _detail(", ".join(facts), screen)
    _detail(draft.remedy, screen)


def _show_set_aside(work: SetAsideWork, screen: Screen) -> None:
    screen.say(f"Set aside: the unfinished work of {_task_name(work)}", "warning")
    _detail(f"Task {one_line(work.task_id)}: {one_line(work.title)}", screen)
    _detail("It is saved, but not in the checkout. It comes back when that task is next run.", screen)


def _what_is_left(gone: GonePlan) -> list[str]:
    facts = {
        "a hold": gone.is_held or gone.is_draft,
        "`--edits review` (each diff needs your sign-off)": gone.needs_sign_off,
        "unfinished work": gone.is_unfinished,
    }
    return [name for name, is_so in facts.items() if is_so]


def _show_running(run: OpenRun, now: float, screen: Screen) -> None:
    name = _name(run.mark.plan, run.mark.workspace_id, run.mark.run_id)
    screen.say(f"Running: {name}, mode {mode_name(run.mode)}", "heading")
    if run.is_pausing:
        _detail("It was asked to pause, and will hold after its current attempt.", screen)
    if not run.summary:
        _detail("It is starting.", screen)
        return
    _detail(f"in {run.directory}, process {run.mark.pid}", screen)
    figures = (_progress(run.summary), clock(now - run.summary.started_at), format_usage(run.summary.usage))
    _detail(", ".join(filter(None, figures)), screen)
    for task in _under_way(run):
        _show_task(task, full_activity(task, now), screen)
    # A task that waits for a person is shown below, with the reason.
    waits = [(task, task.wait) for task in _not_started(run) if task.wait and task.wait.kind != "person"]
    for task, wait in waits[:_MOST_WAITING]:
        _show_task(task, wait_text(wait), screen)
    if len(waits) > _MOST_WAITING:
        _detail(f"and {counted(len(waits) - _MOST_WAITING, 'more task')} waiting", screen)
    for held in run.summary.tasks:
        if held.status == "held":
            _detail(f"Waits for you: {held.reason}", screen)


def _show_killed(run: OpenRun, screen: Screen) -> None:
    screen.say(f"Killed: {_name(run.mark.plan, run.mark.workspace_id, run.mark.run_id)}", "bad")
    _detail(run.directory and f"in {run.directory}", screen)
    for task in _under_way(run):
        _show_task(task, f"{gate_name(task.gate)}, attempt {task.attempt}", screen)
    _detail(run.remedy, screen)


def _show_task(task: Activity, state: str, screen: Screen) -> None:
    _detail(f"Task {task.id}: {one_line(task.title)} ({state})", screen)


def _under_way(run: OpenRun) -> list[Activity]:
    return [task for task in run.tasks if task.is_under_way]


def _not_started(run: OpenRun) -> list[Activity]:
    return [task for task in run.tasks if not task.is_under_way]


def _show_last(last: LastRun | None, screen: Screen) -> None:
    if not last:
        screen.say("This repository has no run yet. `ralphterm run PLAN` starts one.")
        return
    screen.say("No run is going on.")
    summary = last.summary
    tone = result_tone(summary.result)
    screen.say(f"Last run {summary.result}: {_name(summary.plan, None, summary.run_id)}", tone)
    _detail(summary.workspace and f"in {summary.workspace}", screen)
    _detail(summary.pull_request and f"pull request: {summary.pull_request}", screen)
    ended = _moment(summary.started_at + summary.duration_s)
    _detail(f"{_progress(summary)}, {duration(summary.duration_s)}, ended {ended}", screen)
    reason = None if last.is_released else summary.reason
    for text in (format_usage(summary.usage), reason, *_changes_since(last), last.remedy):
        _detail(text, screen)


def _changes_since(last: LastRun) -> list[str]:
    changes = [_rewound(rewind) for rewind in last.rewinds]
    if last.is_workspace_gone:
        changes.append("Its workspace has since been removed.")
    elif last.moved_to:
        changes.append(f"Its plan has since been moved to {one_line(last.moved_to)}. Run it by that name.")
    elif last.is_plan_gone:
        changes.append("Its plan is no longer at that path.")
    elif last.is_released:
        changes.append("Nothing waits for you now: its hold was answered or withdrawn.")
    return changes


def _rewound(rewind: LastRewind) -> str:
    effects = [
        f"{verb} {'task' if len(ids) == 1 else 'tasks'} {listing(ids)} again"
        for verb, ids in (("opened", rewind.opened), ("ticked", rewind.ticked))
        if ids
    ]
    effect = f" That {' and '.join(effects)}." if effects else ""
    return f"Since then, {rewind.directory} was rewound, last at {_moment(rewind.at)}.{effect}"


def _detail(text: str | None, screen: Screen) -> None:
    # Not `one_line`, which would change the spaces in a command that is meant to be copied.
    if text:
        screen.say("  " + "\n  | ".join(text.splitlines()))


def _name(plan: str, workspace_id: str | None, run_id: str) -> str:
    return f"{_plan_name(plan, workspace_id)} (run {run_id})"


def _task_name(task: BlockedTask | SetAsideWork) -> str:
    return f"task {one_line(task.task_id)} of {_plan_name(task.plan, task.workspace_id)}"


def _plan_name(plan: str, workspace_id: str | None) -> str:
    where = f" in workspace {workspace_id}" if workspace_id else ""
    return one_line(display_name(plan)) + where


def _progress(summary: Summary) -> str:
    return f"{tasks_done(summary)} of {counted(len(summary.tasks), 'task')} done"


def _moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _document(overview: Overview) -> dict[str, object]:
    last = overview.last_run
    return {
        "running": [_run_json(run) for run in overview.running],
        "killed": [_run_json(run) | {"remedy": run.remedy} for run in overview.killed],
        "holds": [
            {"plan": held.plan, "mode": held.mode, "reason": held.reason, "remedy": held.remedy}
            | held.hold.model_dump(exclude={"policy", "reasons", "command"})
            for held in overview.holds
        ],
        "questions": [asdict(blocked) for blocked in overview.questions],
        "drafts": [asdict(draft) for draft in overview.drafts],
        "set_aside": [asdict(work) for work in overview.set_aside],
        "gone_plans": [
            gone._asdict() | {"remedy": overview.remedy_for_gone(gone.plan)} for gone in overview.gone_plans
        ],
        "loops": overview.loops,
        "last_run": last and _last_json(last),
    }


def _last_json(last: LastRun) -> dict[str, object]:
    workspace = last.summary.workspace
    return last.summary.model_dump(include=_LAST_RUN) | {
        "workspace_id": workspace and Path(workspace).name,
        "remedy": last.remedy,
        "since_then": _changes_since(last),
    }


def _run_json(run: OpenRun) -> dict[str, object]:
    summary = run.summary
    return {
        **run.mark.model_dump(include={"run_id", "plan", "workspace_id", "pid"}),
        "workspace": summary and summary.workspace,
        "mode": run.mode,
        "pausing": run.is_pausing,
        "directory": run.directory,
        "started_at": summary and summary.started_at,
        "tasks_done": summary and tasks_done(summary),
        "tasks_total": summary and len(summary.tasks),
        "usage": summary and summary.usage.model_dump(),
        "held_tasks": [
            task.model_dump(include={"id", "title", "reason"})
            for task in (summary.tasks if summary else ())
            if task.status == "held"
        ],
        "tasks": [_task_json(task) for task in _under_way(run)],
        "waiting_tasks": [
            {"id": task.id, "title": task.title, "wait": _wait_json(task.wait)} for task in _not_started(run)
        ],
    }


def _task_json(task: Activity) -> dict[str, object]:
    return {
        "id": task.id,
        "title": task.title,
        "attempt": task.attempt,
        "started_at": task.started_at,
        "gate": task.gate,
        "verdict": task.verdict,
        "subject": task.subject,
        "log": task.log,
        "waiting": task.outage and task.outage.model_dump(include={"agent", "until", "reason"}),
        "wait": _wait_json(task.wait),
    }


def _wait_json(wait: Wait | None) -> dict[str, object] | None:
    return {"waits_for": wait.kind, "task_ids": wait.task_ids, "since": wait.start} if wait else None


def show_workspaces(workspaces: list[WorkspaceInfo], screen: Screen) -> None:
    if screen.as_json:
        screen.document([workspace._asdict() for workspace in workspaces])
        return
    if not workspaces:
        screen.say("There are no workspaces. `ralphterm run PLAN --workspace-id ID` makes one.")
        return
    show_table(screen, ("ID", "BRANCH", "STATE", "LAST USED", "PATH"), map(_workspace_row, workspaces))


def _workspace_row(workspace: WorkspaceInfo) -> tuple[str, str, str, str, str]:
    states = []
    if workspace.in_use:
        states.append("in use")
    if not workspace.exists:
        states.append("missing")
    states.append("merged" if workspace.merged else "not merged")
    states += [f"task {task_id} unfinished" for task_id in workspace.unfinished_tasks if not workspace.in_use]
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(workspace.last_used))
    return workspace.id, workspace.branch or "(working copy)", ", ".join(states), used, workspace.path
