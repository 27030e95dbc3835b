"""Makes the workflow of a plan or a goal, with or without `--pr`."""

import os
import re
import unicodedata
from pathlib import Path

from ralphterm.config import Settings, load_settings
from ralphterm.errors import Held, RalphtermError, Refusal
from ralphterm.events import Notice
from ralphterm.features.goal.workflow import GoalRun
from ralphterm.features.plan_run.workflow import PlanRun
from ralphterm.features.pull_request.body import Body
from ralphterm.features.pull_request.destination import Destination
from ralphterm.features.pull_request.plan_copy import PlanCopy, write_plan
from ralphterm.features.pull_request.subject import subject_of_goal, subject_of_plan
from ralphterm.features.pull_request.workflow import PullRequestRun
from ralphterm.files import PLANS_FOLDER, shown
from ralphterm.git.checkout import Checkout
from ralphterm.plan.load import archive_path, find_plan
from ralphterm.plan.model import Plan
from ralphterm.plan.parse import parse_plan
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.run.request import RunRequest
from ralphterm.run.task_source import TaskSource
from ralphterm.run.workflow import Workflow
from ralphterm.state.goals import Goal
from ralphterm.state.plan_store import PlanStore
from ralphterm.text import cut_between_words, digest

# Other planners give every plan one of these names, in a folder of its own.
_COMMON_NAMES = ("tasks", "plan", "todo")
_LONGEST_NAME = 64


def plan_workflow(request: RunRequest, caller: Checkout) -> Workflow:
    settings = load_settings(request.flags, request.env, caller.root)
    if not settings.pr:
        return PlanRun(request, caller)
    path = plan_path(request.plan, request.cwd, caller)
    destination = _destination(request, caller, settings, _name_of_plan(path, caller))
    request, name = _in_workspace(request, destination), shown(path, caller.root)
    if settings.dry_run:
        return PlanRun(request, caller)
    on_branch = _text_at(caller, destination.start, name)
    archive = shown(archive_path(path), caller.root)
    archived = None if on_branch else _text_at(caller, destination.start, archive)
    work: Workflow
    plan_copy = None
    if archived and destination.workspace and archived != _text_at(caller, destination.base_commit, archive):
        plan = parse_plan(archived.decode(errors="replace"), settings.tasks_by, name)
        work = _ArchivedPlan(request, caller, name, plan)
    else:
        was_missing = not os.path.lexists(path)
        if on_branch and destination.workspace and was_missing:
            _copy_into_checkout(path, on_branch, destination)
        work = PlanRun(request, caller)
        name, plan = work.config.name, work.config.callers_plan
        plan_store = work.config.mode.plan_store
        if destination.workspace:
            is_own = was_missing or work.config.is_from_issue or bool(plan_store.read().planners_wording)
            plan_copy = PlanCopy(caller, name, plan.text, is_own)
        evidence = Body.parse(destination.pull.body).evidence if destination.pull else None
        # The runs of another clone are known only from the pull request's text.
        if evidence and evidence.has_failed_review and destination.pull and not destination.pull.is_merged:
            with plan_store.editing() as state:
                state.owes_review, state.reviewed_tree = True, None
        is_judged = plan_store.read().met_criteria or (
            evidence and evidence.is_finished and evidence.criteria
        )
        if plan.criteria and destination.branch.tip and not is_judged:
            plan_store.owe_report()
            # Again, since the run now needs a judge.
            work = PlanRun(request, caller)
    subject = subject_of_plan(caller, name, plan.text, destination.repository)
    return PullRequestRun(work, destination, subject, plan_copy=plan_copy)


def goal_workflow(request: RunRequest, caller: Checkout, goal: Goal) -> Workflow:
    settings = load_settings(request.flags, request.env, caller.root)
    if not settings.pr:
        return GoalRun(request, caller, goal)
    words = cut_between_words(workspace_name(goal.condition.lower()), 40)
    destination = _destination(
        request, caller, settings, f"goal-{words.rstrip('.')}-{digest(goal.condition)[:4]}"
    )
    work = GoalRun(_in_workspace(request, destination), caller, goal)
    return PullRequestRun(
        work, destination, subject_of_goal(goal.condition), goal.started_at, work.kept_active
    )


def workspace_name(text: str) -> str:
    """Return a workspace's id that reads like the text, with a digest if that loses letters."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^\w.-]+|\.{2,}|\.(?=lock$)|(?<=^jobs)\.", "-", letters).strip("-._")
    if name and text.isascii() and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 7]}-{digest(text)[:6]}".lstrip("-")


class _ArchivedPlan(Workflow):
    """A plan that the workspace's branch has finished and archived, so that only its pull request is left."""

    def __init__(self, request: RunRequest, caller: Checkout, name: str, plan: Plan) -> None:
        self.config = config = RunConfig(request, caller)
        config.name = name
        config.validation_commands = tuple(
            dict.fromkeys((*plan.validation_commands, *config.validation_commands))
        )
        config.settle(["implementer", "reviewer"], PlanStore(caller, name))

    async def execute(self, run: RunContext) -> None:
        await run.prepare_workspace()
        run.start(TaskSource(self.config.name, "plan"))
        run.target.say("The plan is finished and archived.")


def _destination(request: RunRequest, caller: Checkout, settings: Settings, name: str) -> Destination:
    try:
        destination = Destination(caller, settings, request.cwd, request.env, name)
        if not settings.dry_run:
            destination.prepare()
    except (Held, Refusal):
        raise
    except RalphtermError as error:
        # No work has begun.
        raise Refusal(error.cause, error.remedy) from None
    return destination


def _in_workspace(request: RunRequest, destination: Destination) -> RunRequest:
    if not destination.workspace:
        return request
    return request._replace(flags={**request.flags, "workspace_id": destination.workspace.id})


def plan_path(plan: str, cwd: Path, caller: Checkout) -> Path:
    """Return the plan's path, or where it would be: an imported plan is only on the pushed branch."""
    try:
        return Path(os.path.realpath(find_plan(plan, cwd, caller.root, or_archived=True)))
    except Refusal:
        is_path = "/" in plan or plan.endswith(".md")
        path = cwd / plan if is_path else caller.root / PLANS_FOLDER / f"{plan}.md"
        if os.path.lexists(path):
            raise
        return Path(os.path.realpath(path))


def _name_of_plan(path: Path, caller: Checkout) -> str:
    folder = path.parent.parent if archive_path(path) == path else path.parent
    has_own_folder = folder != caller.root and folder.name not in ("plans", "docs")
    is_common = path.stem.lower() in _COMMON_NAMES and has_own_folder
    return workspace_name(f"{folder.name}-{path.stem}" if is_common else path.stem)


def _text_at(caller: Checkout, commit: str, name: str) -> bytes | None:
    code, content = caller.git.attempt("cat-file", "blob", f"{commit}:{name}", ok=(0, 128))
    return None if code else content


def _copy_into_checkout(path: Path, content: bytes, destination: Destination) -> None:
    write_plan(path, content)
    text = f"{path.name} was only on {destination.branch.name}, and is copied into your checkout."
    destination.notices.append(Notice(level="info", text=text))
