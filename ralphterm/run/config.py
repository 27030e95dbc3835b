"""A run's settings, agents and target, and the checks that may refuse it. Nothing here changes a file."""

import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.agents.prompts import LOOP_PROMPT, NAMES, OVERRIDES, Prompts
from ralphterm.agents.readiness import broken_sandbox
from ralphterm.agents.roles import AgentResolver, require_enforceable
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.files import signature
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import OWN_IDENTITY
from ralphterm.github.tokens import without_github_tokens
from ralphterm.model import Role, is_label
from ralphterm.process.environment import find_program
from ralphterm.process.sandbox.sandbox import Sandbox
from ralphterm.run.job_count import choose_jobs
from ralphterm.run.request import RunRequest
from ralphterm.run.validation_guess import commands_on_disk
from ralphterm.secrets import Secrets
from ralphterm.state.documents import ConfigSignature, RunMark, RunPolicy
from ralphterm.state.plan_store import PlanStore, RunMode
from ralphterm.state.store import Store
from ralphterm.text import listing
from ralphterm.workspace.copies.folder import copies_folder
from ralphterm.workspace.known_secrets import find_secrets
from ralphterm.workspace.named.workspace import Workspace, store_of
from ralphterm.workspace.sandbox import working_sandbox

_ONLY_FOR_PLANS = {"verify_only": False, "archive": False}


class RunConfig:
    """A run's request with its settings loaded and its agents chosen."""

    # Set by `settle`.
    mode: RunMode

    def __init__(self, request: RunRequest, caller: Checkout, writes: bool = True) -> None:
        """Load the settings. A run that never `writes` has no implementer for a reviewer to differ from."""
        self.request = request
        # The environment for ralphterm's own git and gh. Whatever else a run starts gets the request's.
        self.own_env = request.env
        self.withholds_tokens = False
        # Whether its tasks were drafted from text that anyone may have written.
        self.is_from_issue = False
        self.caller = caller
        self.name = request.plan
        flags = {**request.flags, **(_ONLY_FOR_PLANS if is_label(request.plan) else {})}
        if not writes:
            flags["no_commit"] = False
        self.settings = settings = load_settings(flags, request.env, caller.root)
        if settings.dry_run and is_label(request.plan):
            raise Refusal("`dry_run` is set, and only `ralphterm run` has a dry run.", "Unset it.")
        if settings.pr:
            self.withhold_tokens()
        resolver = AgentResolver(settings, request.cwd, request.env)
        self.implementer, self.reviewers = resolver.roles(independent=writes)
        self.judge = resolver.judge(self.reviewers)
        self._resolver = resolver
        self.writes = writes and not settings.verify_only
        count = choose_jobs(settings, self.implementer)
        self.jobs, self.jobs_reason = count.jobs, count.reason
        self.ends_at_first_stop = count.ends_at_first_stop
        self.validation_commands = tuple(dict.fromkeys(settings.validation_commands))
        # Other commands that decide whether the run passes.
        self.checks: tuple[str, ...] = ()
        self.workspace = (
            Workspace.for_user(caller, settings.workspace_id) if settings.workspace_id is not None else None
        )
        self.prompts = Prompts(caller.root)
        # A value that this commit holds is no secret.
        self.base_commit = "HEAD"
        # The roles that may be called, and every agent that may play one.
        self.roles: Collection[Role] = ()
        self.agents: list[Agent] = []
        # Where each task is in the plan as it was checked out, before any tick added a line.
        self.task_lines: dict[str, int] = {}
        # Who commits when git knows nobody.
        self.identity: Mapping[str, str] = {}
        # What would refuse a real run. Only a dry run gets past these.
        self.obstacles: list[Refusal] = []

    @property
    def has_judge(self) -> bool:
        """Whether a judge can confirm an empty diff. A custom implementer cannot judge its own claim."""
        is_named = self.settings.judge or "judge" in self.settings.profiles
        is_other = is_named and self.judge.identity(self.request.cwd) != self.implementer.identity(
            self.request.cwd
        )
        return bool(self.judge.adapter or is_other) and self._can_call(self.judge)

    @property
    def readers(self) -> list[Agent]:
        """The reviewers, the judge if it has a role, and their fallbacks."""
        deciding = (*self.reviewers, self.judge) if "judge" in self.roles else self.reviewers
        return [agent for first in deciding for agent in first.with_fallbacks()]

    @cached_property
    def planner(self) -> Agent | None:
        """The planner, if it is built in or was named, and this run can call it."""
        with suppress(Refusal):
            planner = self._resolver.planner()
            if (planner.adapter or self.settings.planner) and self._can_call(planner):
                return planner
        return None

    @property
    def finds_validation(self) -> bool:
        """Whether the run looks for the project's own test command, since none is set."""
        has_work = self.writes or self.settings.verify_only
        return has_work and not (self.validation_commands or self.settings.no_validate)

    @property
    def found_commands(self) -> list[str]:
        """The project's own test commands, going by the checkout's files, if the run would use them."""
        return commands_on_disk(self.caller, self.request.cwd) if self.finds_validation else []

    @cached_property
    def secrets(self) -> Secrets:
        return find_secrets(self.caller, self.own_env, self.settings, self.base_commit)

    @cached_property
    def sandbox(self) -> Sandbox | None:
        """The run's sandbox, if it is to have one. Refuses if that cannot work."""
        if not self.settings.sandbox:
            return None
        return working_sandbox(self.caller, self.settings, self.request.env)

    @property
    def copies_folder(self) -> Path:
        return copies_folder(self.caller, self.settings.workspace.root, self.request.env)

    @property
    def store(self) -> Store:
        return store_of(self.caller, self.workspace)

    @property
    def command_to_continue(self) -> str:
        """The command that resumes the run. It works from any folder of the checkout."""
        cwd = self.request.cwd
        if cwd == self.caller.root:
            return self.request.command_to_continue
        return f"cd {shlex.quote(str(cwd))} && {self.request.command_to_continue}"

    def settle(
        self, roles: Collection[Role], plan_store: PlanStore | None = None, from_issue: bool = False
    ) -> None:
        """Set the roles that the run will call, and refuse it if something is in the way.

        Anyone may have written the text of a plan that is `from_issue`, so its implementer gets fewer tools.
        """
        settings = self.settings
        if from_issue:
            self.implementer = self.implementer.with_default_tools("minimal")
        plan_store = plan_store or PlanStore(self.caller, self.name)
        changes = plan_store.read().policy_changes
        policy = RunPolicy(edits=settings.edits, was_given=settings.edits_was_given, changes_at_start=changes)
        self.mode = RunMode(plan_store, policy)
        self.roles = roles
        by_role = {
            "implementer": [self.implementer] if self.writes else [],
            "reviewer": self.reviewers,
            "judge": [self.judge],
        }
        self.agents = [
            agent for role in roles for first in by_role[role] for agent in first.with_substitutes()
        ]
        require_enforceable(settings, self.agents)
        self.caller.require_no_operation()
        require_confirmed_config(self.caller)
        self._find_obstacles()
        if self.obstacles and not settings.dry_run:
            raise self.obstacles[0]

    def withhold_tokens(self) -> None:
        """Keep GitHub's tokens and git's logins from agents, hooks and the user's commands.

        Call it before `settle`, which may start an agent's program.
        """
        self.withholds_tokens = True
        self.request = self.request._replace(env=without_github_tokens(self.own_env))

    def require_reviewer(self, what: str) -> None:
        if not self.reviewers:
            raise Refusal(f"{what} needs a reviewer.", "Add --review-agent NAME or --review-command CMD.")

    def warnings(self) -> list[str]:
        """Return the warnings to give at the start: missing gates, and settings with no effect."""
        return list(dict.fromkeys((*self._missing_gates(), *self._settings_without_effect())))

    def _can_call(self, agent: Agent) -> bool:
        """Return whether an agent that the run can do without is installed, and keeps to its budgets."""
        try:
            require_enforceable(self.settings, agent.with_fallbacks())
        except Refusal:
            return False
        return not agent.missing()

    def _missing_gates(self) -> list[str]:
        found = []
        if self.finds_validation and not self.found_commands:
            found.append(
                "No validation commands are set, and the project has no test command that ralphterm knows, "
                "so nothing will test the work until it has one. Add --validate CMD."
            )
        elif self.settings.no_validate and not self.validation_commands:
            found.append(
                "No validation commands are set and --no-validate is, so nothing will test the work."
            )
        if not self.reviewers:
            found.append(
                "No reviewer is set, so no review will take place. Add --review-agent or --review-command."
            )
        return found

    def _settings_without_effect(self) -> list[str]:
        settings, found = self.settings, []
        if settings.no_validate and self.validation_commands:
            found.append("--no-validate has no effect on the validation commands that are set.")
        if settings.model and not self.implementer.adapter:
            found.append("--model has no effect on a custom command.")
        if settings.review_model and not any(reviewer.adapter for reviewer in self.reviewers):
            found.append("--review-model has no effect without a --review-agent.")
        for agent in self.agents:
            env = {**self.request.env, **dict(agent.variables)}
            for key in filter(env.get, agent.adapter.billed_keys if agent.adapter else ()):
                found.append(f"{key} is set, so {agent.label} will bill that key and not a subscription.")
        if self.prompts.unused:
            found.append(
                f"Only {', '.join((*NAMES, LOOP_PROMPT))} in {OVERRIDES}/ are prompts, "
                f"not {listing(self.prompts.unused)}."
            )
        return found

    def _find_obstacles(self) -> None:
        request, settings, roles = self.request, self.settings, self.roles
        if settings.dry_run and (mark := self.store.read(RunMark)) and self.store.is_held():
            self.obstacles.append(Refusal(f"Run {mark.run_id} is using this checkout."))
        self.obstacles += filter(None, (agent.missing() for agent in self.agents))
        try:
            has_sandbox = self.sandbox is not None
        except Refusal as refusal:
            self.obstacles.append(refusal)
        if not (self.obstacles or settings.dry_run or has_sandbox):
            self.obstacles += filter(None, (broken_sandbox(agent, request.env) for agent in set(self.agents)))
        if (
            "implementer" in roles
            and self.validation_commands
            and not find_program("bash", request.cwd, request.env)
        ):
            self.obstacles.append(
                Refusal("bash, which runs the validation commands, is not on PATH.", "Install bash.")
            )
        commits = ("implementer" in roles or settings.archive) and not settings.no_commit
        if commits and not self.caller.has_identity(request.env):
            if request.env.get("CI"):
                self.identity = OWN_IDENTITY
            else:
                remedy = 'Run `git config user.name "Your Name"` and `git config user.email you@example.com`.'
                self.obstacles.append(Refusal("git has no identity to commit with.", remedy))


def require_confirmed_config(caller: Checkout) -> None:
    """Refuse if the user's config file changed during an agent's call, and is not confirmed yet."""
    doubted = Store.shared(caller).read(ConfigSignature)
    if doubted and str(signature(doubted.path)) == doubted.signature:
        raise Refusal(
            f"{doubted.path} changed while an agent was running, so the agent may have changed it.",
            f"Read it, then confirm it with `touch -h {shlex.quote(doubted.path)}`.",
        )
