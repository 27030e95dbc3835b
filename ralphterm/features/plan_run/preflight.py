"""Works out what the run of a plan would do, and refuses one that cannot go well. It changes nothing."""

import os
from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.config import Settings
from ralphterm.errors import Refusal
from ralphterm.features.plan_run.left_out import refuse_only_next_steps
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.model import Role
from ralphterm.plan.compare import fingerprint
from ralphterm.plan.dependencies import open_dependencies
from ralphterm.plan.load import archive_path, find_plan
from ralphterm.plan.model import Plan, Task
from ralphterm.plan.origin import origin_of
from ralphterm.plan.parse import read_plan
from ralphterm.run.config import RunConfig
from ralphterm.run.request import RunRequest
from ralphterm.run.scheduling.inferred_order import inferred_dependencies
from ralphterm.run.scheduling.sharing import recall_sharing
from ralphterm.state.left_steps import LeftSteps
from ralphterm.state.plan import PlanState, Verdicts
from ralphterm.state.plan_store import PlanStore
from ralphterm.workspace.named.plan_sync import WorkspacePlan
from ralphterm.workspace.named.workspace import Workspace

_FEWEST_TO_REORDER = 4
# A planner cannot weigh more tasks than this against each other in one call.
_MOST_TO_REORDER = 300


class PlanRunConfig(RunConfig):
    """The settings of a plan's run, with the plan and the tasks to do."""

    def __init__(self, request: RunRequest, caller: Checkout) -> None:
        super().__init__(request, caller)
        settings, workspace = self.settings, self.workspace
        if settings.no_commit and self.jobs > 1:
            raise Refusal(
                "--no-commit needs --jobs 1: several jobs land their work by committing it.",
                "Add --jobs 1, or leave out --no-commit.",
            )
        if settings.final_review:
            self.require_reviewer("--final-review")
        path = self._find()
        self.name = shown(path, caller.root)
        # The plan as the caller has it, and as it will be run.
        self.callers_plan = self.plan = read_plan(path, settings.tasks_by, shown(path, request.cwd))
        self.task_lines = {task.id: task.line for task in self.plan.tasks}
        self.is_from_issue = origin_of(self.plan.text).from_issue
        if self.is_from_issue:
            self.withhold_tokens()
        _check_plan_place(path, caller, workspace)
        self._check_archive()
        if workspace:
            self.plan = self.workspace_plan(workspace).preview()
        self.plan = self.with_left_steps(self.plan)
        self.validation_commands = tuple(
            dict.fromkeys((*self.plan.validation_commands, *self.validation_commands))
        )
        check_selection(self.plan, settings)
        if not (settings.tasks_by or settings.task):
            refuse_only_next_steps(self.plan, self.name, caller, self.store, self._tip())
        self._lower_jobs_for_tests()
        plan_store = PlanStore(caller, self.name)
        may_write = self.tasks or settings.final_review or settings.final_validate
        roles: list[Role] = ["implementer", "reviewer"] if may_write else []
        if self.plan.criteria and (
            self.tasks or settings.final_review or self.is_report_due(plan_store.read())
        ):
            roles.append("judge")
        from_issue = any(origin_of(plan.text).from_issue for plan in (self.plan, self.callers_plan))
        self.settle(roles, plan_store, from_issue)

    @property
    def tasks(self) -> list[Task]:
        """The pending tasks that were asked for. One that only waits for a person must be named."""
        if self.settings.task:
            return [task for task in self.plan.tasks if task.id == self.settings.task and task.pending]
        return [task for task in self.plan.tasks if task.needs_agent and task.id not in self.settings.skip]

    @property
    def kept_order(self) -> dict[str, tuple[str, ...]] | None:
        """The tasks' dependencies under the planner's earlier answer, if the run goes by one."""
        order = self.mode.plan_store.read().order if self._may_reorder else None
        if not (order and order.wording == fingerprint(self.plan.text)):
            return None
        return inferred_dependencies(self.plan.tasks, order.after)

    @property
    def order_planner(self) -> Agent | None:
        """The planner, if the run is to ask it which tasks need which."""
        unordered = sum(not task.has_written_order for task in self.tasks)
        is_wanted = self._may_reorder and unordered >= _FEWEST_TO_REORDER and self.kept_order is None
        return self.planner if is_wanted else None

    @property
    def _may_reorder(self) -> bool:
        return (
            self.jobs > 1 and self.settings.order == "inferred" and len(self.plan.tasks) <= _MOST_TO_REORDER
        )

    @property
    def name_to_type(self) -> str:
        """The plan's name for a command that may be typed in another folder."""
        return (
            self.request.plan if self.request.cwd == self.caller.root else str(self.caller.root / self.name)
        )

    @property
    def path_to_type(self) -> str:
        """The same as `name_to_type`, but never a short name, which `plan move` does not take."""
        return self.name if self.request.cwd == self.caller.root else str(self.caller.root / self.name)

    def is_report_due(self, state: PlanState) -> bool:
        return state.is_report_due(self.plan.criteria) or self.has_lapsed(state.reports)

    def has_lapsed(self, verdicts: Verdicts) -> bool:
        """Return whether an earlier pass no longer counts on the branch that the run lands on."""
        return verdicts.has_lapsed(self._tip(), self.caller.is_ancestor)

    def with_left_steps(self, plan: Plan) -> Plan:
        """Return the plan with the steps marked that the work on the run's branch has left for a person."""
        if not any(task.pending for task in plan.tasks):
            return plan
        return LeftSteps(self.caller, self.store, self.name, [self._tip()]).mark(plan)

    def workspace_plan(self, workspace: Workspace) -> WorkspacePlan:
        return WorkspacePlan(workspace, self.name, self.callers_plan, self.settings.tasks_by)

    def warnings(self) -> list[str]:
        plan = self.plan
        found = [*plan.notices, *super().warnings()]
        if plan.unowned_boxes:
            lines = _first_few([str(line) for line in plan.unowned_boxes], 20)
            found.append(
                f"The plan has open boxes outside its tasks, which will not be run or ticked: line {lines}."
            )
        if comments := self.mode.plan_store.read().comments:
            found.append(
                f"The plan has pending comments ({len(comments)}), "
                "which reach no agent until `plan revise` or `plan approve`."
            )
        return found

    def _lower_jobs_for_tests(self) -> None:
        """Keep one job for the implementer and one for reviews, if the tests are known to need that."""
        if self.settings.jobs == "auto" and self.jobs > 2:
            commands = self.validation_commands or self.found_commands
            known = recall_sharing(self.store, commands, self.caller.inside(self.request.cwd) or ".")
            if known and known.obstacle:
                self.jobs, self.jobs_reason = 2, f"the tests {known.obstacle}"

    def _tip(self) -> str:
        return (self.workspace and self.workspace.tip()) or "HEAD"

    def _find(self) -> Path:
        path = find_plan(
            self.request.plan, self.request.cwd, self.caller.root, or_archived=self.settings.archive
        )
        return Path(os.path.realpath(path))

    def _check_archive(self) -> None:
        path = (self.workspace.path if self.workspace else self.caller.root) / self.name
        if archive_path(path) == path or not os.path.lexists(archive_path(path)):
            return
        if self.workspace and self.name in self.workspace.state.carried and not path.exists():
            raise Refusal(
                f"This workspace has finished the plan, and archived it as {archive_path(path)}.",
                f"Merge {self.workspace.branch}, or choose another --workspace-id.",
            )
        if self.settings.archive:
            raise Refusal(
                f"--archive would overwrite {shown(archive_path(path), self.request.cwd)}.",
                "Rename one of the two.",
            )


def check_selection(plan: Plan, settings: Settings) -> None:
    """Refuse a --task or --skip that the plan does not allow."""
    ids = [task.id for task in plan.tasks]
    for task_id in filter(None, (settings.task, *settings.skip)):
        if task_id not in ids:
            raise Refusal(f"The plan has no task `{task_id}`.", f"Its tasks are {_first_few(ids, 30)}.")
    if settings.task in settings.skip:
        raise Refusal(f"--task and --skip both name task {settings.task}.", "Leave one of them out.")
    if settings.task and plan.tasks[ids.index(settings.task)].pending:
        to_do = {task.id for task in plan.tasks if task.needs_agent}.difference(settings.skip)
        waiting = [task_id for task_id in open_dependencies(plan, settings.task) if task_id in to_do]
        if waiting:
            raise Refusal(
                f"Task {settings.task} depends on open tasks: {_first_few(waiting, 30)}.",
                "Run those first, or skip each with --skip ID.",
            )


def _check_plan_place(path: Path, caller: Checkout, workspace: Workspace | None) -> None:
    """Refuse a plan in a nested repository, or outside the repository if there is a workspace."""
    if not path.is_relative_to(caller.root):
        if workspace:
            raise Refusal(
                f"{path} is outside the repository, so a workspace has no place for it.",
                "Move it into the repository.",
            )
        return
    for folder in path.parents:
        if folder == caller.root:
            return
        if (folder / ".git").exists():
            raise Refusal(f"The plan belongs to the repository at {folder}.", "Run ralphterm from there.")


def _first_few(items: list[str], most: int) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])
