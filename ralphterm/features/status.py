"""Gathers what `status` shows. It reads only the records of live, killed and latest runs."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ralphterm.errors import HoldReason, Refusal, with_command
from ralphterm.events import RunEnded, RunStarted
from ralphterm.files import root_above, shown
from ralphterm.git.checkout import Checkout
from ralphterm.model import GOAL, Mode, is_label, word_for
from ralphterm.plan.parse import read_plan
from ralphterm.reports.history import Activity, ActivityFold
from ralphterm.reports.hold_text import gone_plan_remedy, held_for
from ralphterm.reports.journal import RunReader, latest_run
from ralphterm.reports.summary import Summary, SummaryFold
from ralphterm.run.task_source import FIXES
from ralphterm.state.documents import RunMark, RunPolicy
from ralphterm.state.goals import GoalStore
from ralphterm.state.gone_plans import GonePlan, gone_plans
from ralphterm.state.holds import Hold, PauseRequest, checkout_states
from ralphterm.state.loops import LoopStore
from ralphterm.state.plan import PlanState
from ralphterm.state.plan_store import PlanStore, RunMode, mode_of
from ralphterm.state.rewinds import LastRewind
from ralphterm.state.store import Store
from ralphterm.workspace.named.listing import named_workspaces


@dataclass
class OpenRun:
    """A run that is going on, or was killed."""

    mark: RunMark
    mode: Mode
    # Both are None in the moment before the run's first event.
    directory: str | None = None
    summary: Summary | None = None
    tasks: list[Activity] = field(default_factory=list)
    has_ended: bool = False
    is_pausing: bool = False
    remedy: str = ""


@dataclass
class HeldRun:
    """A run that waits for a person, with its hold in words."""

    plan: str
    hold: Hold
    mode: Mode
    reason: str
    remedy: str


@dataclass
class Draft:
    """A plan that waits for its approval, although no run of it is held."""

    plan: str
    since: float
    # Each revision by the planner adds one.
    round: int
    comments: int
    remedy: str


@dataclass
class SetAsideWork:
    """A task's unfinished work that is in neither the checkout nor a copy, as after `--skip`."""

    plan: str
    task_id: str
    title: str
    workspace_id: str | None


@dataclass
class BlockedTask:
    """A task whose implementer has asked a question that has no answer yet."""

    plan: str
    task_id: str
    title: str
    workspace_id: str | None
    question: str
    remedy: str


@dataclass
class LastRun:
    """How the latest run ended, and what has happened since."""

    summary: Summary
    # What to do next, if that still applies.
    remedy: str | None
    # Whether it was held, and the hold has been answered.
    is_released: bool
    is_workspace_gone: bool
    # Whether it left something to continue, and its plan is no longer at that path.
    is_plan_gone: bool
    # Where `plan move` has taken that plan.
    moved_to: str | None
    rewinds: list[LastRewind]


@dataclass
class Overview:
    """All that `status` shows."""

    root: Path
    # The folder that the command was typed in. Each remedy works from there.
    cwd: Path
    running: list[OpenRun] = field(default_factory=list)
    killed: list[OpenRun] = field(default_factory=list)
    holds: list[HeldRun] = field(default_factory=list)
    questions: list[BlockedTask] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    set_aside: list[SetAsideWork] = field(default_factory=list)
    gone_plans: list[GonePlan] = field(default_factory=list)
    # None if the latest run is one of the running or killed.
    last_run: LastRun | None = None
    # The ids of live loops, which start runs of their own.
    loops: list[str] = field(default_factory=list)

    def remedy_for_gone(self, plan: str) -> str:
        return gone_plan_remedy(shown(self.root / plan, self.cwd))


def read_overview(repository: Checkout, cwd: Path) -> Overview:
    """Return the runs of every checkout, and all that waits for a person."""
    loops = LoopStore(repository)
    overview = Overview(repository.root, cwd)
    overview.loops = [loop.key for loop in loops.all() if loops.process_lock(loop).is_alive]
    overview.gone_plans = gone_plans(repository)
    overview.holds = _held_runs(repository, overview.gone_plans, cwd)
    for state in checkout_states(repository):
        if state.mark:
            run = _open_run(repository, state.mark)
            command = _with_cd(repository, cwd, state.mark.plan, state.mark.command, state.store.key)
            run.remedy = with_command("", command)
            if _is_missing(repository, state.mark.plan, state.store.key):
                run.remedy = overview.remedy_for_gone(state.mark.plan)
            is_pause_asked = state.store.read(PauseRequest) == PauseRequest(token=state.mark.token)
            run.is_pausing = state.is_running and is_pause_asked
            if run.has_ended:
                continue
            if state.is_running:
                overview.running.append(run)
            else:
                overview.killed.append(run)
    overview.questions = open_questions(repository, cwd)
    overview.drafts = _drafts(repository, overview)
    overview.set_aside = _set_aside_work(repository, overview)
    latest = latest_run(repository)
    if latest and all(run.mark.run_id != latest for run in (*overview.running, *overview.killed)):
        summary = _summary_of(RunReader(repository, latest))
        own = next((each for each in overview.holds if each.hold.run_id == latest), None)
        overview.last_run = _last_run(repository, cwd, summary, own) if summary else None
    return overview


def _held_runs(repository: Checkout, gone: list[GonePlan], cwd: Path) -> list[HeldRun]:
    """Return the runs that wait for a person, in every checkout. Their remedies work from `cwd`."""
    found = []
    for state in checkout_states(repository):
        for plan, hold in state.holds.plans.items():
            held = held_for(_as_typed_in(cwd, repository.root, plan, each, gone) for each in hold.reasons)
            remedy = with_command(held.remedy, _with_cd(repository, cwd, plan, hold.command, state.store.key))
            if any(each.plan == plan for each in gone):
                remedy = gone_plan_remedy(shown(repository.root / plan, cwd))
            mode = _mode(repository, plan, hold.policy, ("plan", "") in hold.asks)
            found.append(HeldRun(plan, hold, mode, held.cause, remedy))
    return found


def open_questions(repository: Checkout, cwd: Path) -> list[BlockedTask]:
    """Return the blocked tasks of every checkout that wait for an answer. Their remedies work from `cwd`."""
    blocked = [
        (store.key, work, work.question)
        for store in Store.all_of(repository)
        for work in store.unfinished()
        if work.question and not work.call
    ]
    if not blocked:
        return []
    states = Store.shared(repository).read_all(PlanState)
    answered = {each.question_id for state in states for each in state.guidance.values()}
    workspaces = {each.store.key: each.id for each in named_workspaces(repository)}
    found = []
    for key, work, question in blocked:
        if question.id in answered:
            continue
        words = ["ralphterm", "say", "TEXT", "--task", work.task_id]
        # Fixes belong to whichever plan or review is run next.
        if work.plan != FIXES:
            name = work.plan if is_label(work.plan) else shown(repository.root / work.plan, cwd)
            words += ["--to", word_for(name)]
        if workspace_id := workspaces.get(key):
            words += ["--workspace-id", workspace_id]
        remedy = f"Answer with `{shlex.join(words)}`."
        found.append(BlockedTask(work.plan, work.task_id, work.title, workspace_id, question.text, remedy))
    return sorted(found, key=lambda each: (each.plan, len(each.task_id), each.task_id))


def _as_typed_in(cwd: Path, root: Path, plan: str, reason: HoldReason, gone: list[GonePlan]) -> HoldReason:
    """Return the reason with its plans as paths from `cwd`. It has them as typed where its run began."""
    if is_label(plan):
        return reason
    if reason.why == "maybe-moved" and gone:
        reason = replace(reason, names=[shown(root / each.plan, cwd) for each in gone])
    return replace(reason, plan=shown(root / plan, cwd))


def _drafts(repository: Checkout, overview: Overview) -> list[Draft]:
    """Return the drafts that wait for approval, newest first. A hold or a run of one says more than this."""
    told = {run.mark.plan for run in overview.running} | {held.plan for held in overview.holds}
    drafts = []
    for state in Store.shared(repository).read_all(PlanState):
        path = repository.root / state.plan
        if not state.is_draft or state.was_cancelled or state.plan in told or not _has_work_left(path):
            continue
        name = shlex.quote(shown(path, overview.cwd))
        remedy = f"Read it with `ralphterm plan review {name}`, or run `ralphterm plan approve {name}`."
        since = state.stamps.get("is_draft", state.changed_at)
        drafts.append(Draft(state.plan, since, len(state.versions) + 1, len(state.comments), remedy))
    return sorted(drafts, key=lambda draft: -draft.since)


def _has_work_left(path: Path) -> bool:
    """Return whether the plan is there and not all done, as one that ran under `--hold off` can be."""
    try:
        return any(task.pending for task in read_plan(path).tasks)
    except Refusal:
        return path.is_file()


def _set_aside_work(repository: Checkout, overview: Overview) -> list[SetAsideWork]:
    """Return the unfinished work that nothing else in the overview or in the checkout would show."""
    gone = {each.plan for each in overview.gone_plans}
    # Each as a plan, a workspace and a task.
    told = {(held.plan, held.hold.workspace_id, ask[1]) for held in overview.holds for ask in held.hold.asks}
    for run in (*overview.running, *overview.killed):
        tasks = run.summary.tasks_and_stages if run.summary else []
        told |= {(run.mark.plan, run.mark.workspace_id, task.id) for task in tasks if not task.skipped}
    works = [
        (store.key, work)
        for store in Store.all_of(repository)
        for work in store.unfinished()
        if work.is_settled and not (work.is_empty or work.in_checkout or work.copy_name or work.plan in gone)
    ]
    workspaces = {each.store.key: each.id for each in named_workspaces(repository)} if works else {}
    found = [SetAsideWork(work.plan, work.task_id, work.title, workspaces.get(key)) for key, work in works]
    return [each for each in found if (each.plan, each.workspace_id, each.task_id) not in told]


def _last_run(repository: Checkout, cwd: Path, summary: Summary, hold: HeldRun | None) -> LastRun:
    is_released = summary.result == "held" and not hold
    is_workspace_gone = bool(summary.workspace and not Path(summary.workspace).exists())
    rewinds = [
        rewind
        for store in Store.all_of(repository)
        if (rewind := store.read(LastRewind)) and rewind.at > summary.started_at
    ]
    is_plan_gone = summary.result != "passed" and _is_missing(repository, summary.plan)
    moved_to = PlanStore(repository, summary.plan).moved_to() if is_plan_gone else None
    command = _with_cd(repository, cwd, summary.plan, summary.continue_command)
    if is_workspace_gone or is_plan_gone or (is_released and _is_over(repository, summary.plan)):
        remedy = None
    elif hold and summary.result == "held":
        remedy = hold.remedy
    elif is_released or (rewinds and not hold):
        remedy = with_command("", command)
    else:
        remedy = with_command(summary.advice or "", command) if command else summary.remedy
    return LastRun(summary, remedy or None, is_released, is_workspace_gone, is_plan_gone, moved_to, rewinds)


def _with_cd(
    repository: Checkout, cwd: Path, plan: str, command: str | None, store_key: str | None = None
) -> str | None:
    """Return the command, with a `cd` in front if its run began in another folder than `cwd`."""
    folder = _folder_of_run(repository, plan, store_key)
    # The command of a run that began below its checkout's root has a `cd` already.
    if command and folder and folder == root_above(folder) != cwd:
        return f"cd {shlex.quote(str(folder))} && {command}"
    return command


def _is_missing(repository: Checkout, plan: str, store_key: str | None = None) -> bool:
    """Return whether the checkout that ran the plan no longer has it, so that no command continues it."""
    folder = _folder_of_run(repository, plan, store_key)
    root = (folder and root_above(folder)) or repository.root
    return not (is_label(plan) or (root / plan).exists())


def _folder_of_run(repository: Checkout, plan: str, store_key: str | None) -> Path | None:
    """Return the folder in which the plan was last run, if that is known and still there."""
    launches = PlanStore(repository, plan).read().launches
    latest = max(launches.values(), key=lambda each: each.at, default=None)
    launch = launches.get(store_key) if store_key else latest
    folder = launch.cwd(repository.common_dir) if launch else None
    return folder if folder and folder.is_dir() else None


def _is_over(repository: Checkout, name: str) -> bool:
    """Return whether a goal, loop or review whose hold is gone has nothing left to continue."""
    if name == GOAL:
        return not GoalStore(repository).read().current
    return is_label(name) and not PlanStore(repository, name).read().sign_offs


def _mode(repository: Checkout, plan: str, policy: RunPolicy, is_held: bool) -> Mode:
    return mode_of(is_held, RunMode(PlanStore(repository, plan), policy).edits)


def _open_run(repository: Checkout, mark: RunMark) -> OpenRun:
    run = OpenRun(mark, _mode(repository, mark.plan, mark.policy, is_held=False))
    summary, activity = SummaryFold(), ActivityFold()
    for event in RunReader(repository, mark.run_id).new_events():
        summary(event)
        activity(event)
        if isinstance(event, RunStarted):
            run.directory, run.summary = event.directory, summary.summary
        run.has_ended |= isinstance(event, RunEnded)
    run.tasks = list(activity.current.values())
    return run


def _summary_of(reader: RunReader) -> Summary | None:
    """Return the run's summary, from its file or else from its journal."""
    with suppress(OSError, ValueError):
        written = Summary.model_validate_json((reader.folder / "summary.json").read_bytes())
        if written.result != "interrupted":
            return written
    # The file says "interrupted" from the run's start until a moment after its last event.
    fold, events = SummaryFold(), list(reader.new_events())
    for event in events:
        fold(event)
    return fold.summary if events else None
