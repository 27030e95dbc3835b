"""What the commands that read, change or approve a plan share."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from ralphterm.cli.invocation import Invocation
from ralphterm.cli.planner_process import PlannerProcess
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.events import Notify
from ralphterm.features.plan_review.planner import Planner
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.plan.load import find_plan
from ralphterm.process.leftovers import new_token, run_prefix, tags_of_ancestors
from ralphterm.run.approvals import PendingApprovals
from ralphterm.run.notifications import announce_draft
from ralphterm.secrets import Secrets
from ralphterm.state.holds import checkout_states
from ralphterm.ui.questions import has_person
from ralphterm.workspace.known_secrets import find_secrets


class PlanSession:
    """One command's checkout, settings, screen and planner."""

    def __init__(
        self, invocation: Invocation, flags: Mapping[str, Any], notify: Notify | None = None
    ) -> None:
        self.invocation = invocation
        self.flags = flags
        self._token = new_token()
        self.caller = invocation.open_checkout(self._token)
        self.settings = load_settings(flags, invocation.env, self.caller.root)
        self.screen = invocation.screen(self.settings.as_json)
        self._notify = notify or self.screen.notice

    @property
    def is_interactive(self) -> bool:
        return has_person(self.settings)

    @cached_property
    def planner(self) -> Planner:
        cwd, env = self.invocation.cwd, dict(self.invocation.env)
        return Planner(self.caller, self.settings, cwd, env, self.secrets, self._token, self._notify)

    @cached_property
    def secrets(self) -> Secrets:
        """The secrets to keep out of what is stored, and of the planner's prompts."""
        return find_secrets(self.caller, self.invocation.env, self.settings)

    def plan_review(self, plan: str) -> PlanReview:
        """Find a plan by its path or name, and return its review."""
        self.require_not_from_agent()
        path = find_plan(plan, self.invocation.cwd, self.caller.root)
        plan_review = PlanReview(self.caller, path, self.settings)
        # A task's id must mean here what it meant to the run that waits.
        launches = plan_review.plan_store.read().launches.values()
        tasks_by = {(launch.variables | launch.flags).get("tasks_by") for launch in launches}
        if len(tasks_by) == 1 and not self.settings.tasks_by:
            flags = {**self.flags, "tasks_by": tasks_by.pop()}
            plan_review.settings = load_settings(flags, self.invocation.env, self.caller.root)
        return plan_review

    def approvals(self, label: str) -> PendingApprovals:
        """Return the pending approvals of a goal, a loop or a branch review."""
        self.require_not_from_agent()
        return PendingApprovals(self.caller, label, self.settings)

    def require_not_from_agent(self) -> None:
        """Refuse a command that a run's own agent, hook or validation has started."""
        tags = tuple(run_prefix(state.mark.token) for state in checkout_states(self.caller) if state.mark)
        if any(name.startswith(tags) for name in [*self.invocation.env, *tags_of_ancestors()]):
            raise Refusal(
                "This was started by a run's own agent or command, which cannot answer for a person.",
                "Type it in a terminal of your own.",
            )

    def announce_draft(self, plan_review: PlanReview) -> None:
        """Notify the user that this draft waits for their approval."""
        env = self.invocation.env
        announce_draft(self.caller, self.settings, env, plan_review.name, self._notify, self.screen.ring)

    def open_reader(self, plan_review: PlanReview, message: str = "") -> str:
        """Show the plan, and call the planner as asked, until the user approves or leaves. Return which."""
        from ralphterm.ui.reader.app import Reader, read_plan  # noqa: PLC0415

        call_planner = partial(PlannerProcess, self.invocation, self.flags, plan_review.path)
        return read_plan(Reader(plan_review, call_planner, message))
