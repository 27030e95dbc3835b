"""Works out what a run would do, and refuses one that cannot go well. It changes nothing."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ralphterm.agents.agent import Agent
from ralphterm.agents.budget import require_enforceable
from ralphterm.agents.casting import Casting, secret_sources
from ralphterm.agents.prompts import NAMES, OVERRIDES, Prompts
from ralphterm.config.load import load_settings
from ralphterm.config.settings import Settings
from ralphterm.engine.suggestion import suggest_validation
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.errors import Refusal
from ralphterm.files import shown, signature
from ralphterm.plan.dependencies import open_dependencies
from ralphterm.plan.load import find_plan, read_plan
from ralphterm.plan.model import Plan, Task
from ralphterm.process.environment import find_program
from ralphterm.records.mode import RunMode
from ralphterm.records.plan_state import PlanLedger
from ralphterm.records.state import Doubted, RunMark, RunPolicy
from ralphterm.records.store import Store
from ralphterm.text import listing
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import OWN_IDENTITY


@dataclass(frozen=True)
class Order:
    """What was typed, and where."""

    plan: str
    flags: Mapping[str, Any]
    cwd: Path
    env: Mapping[str, str]

    def command_to_continue(self) -> str:
        words = ["ralphterm", "run", self.plan]
        for key, value in self.flags.items():
            flag = key.replace("_", "-")
            if key in ("note", "verify_only") or value is None:
                continue
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}".replace("no-no-", ""))
            else:
                words += [
                    word
                    for item in (value if isinstance(value, list) else [value])
                    for word in (f"--{flag}", str(item))
                ]
        return shlex.join(words)


@dataclass
class Blueprint:
    order: Order
    caller: Checkout
    settings: Settings
    implementer: Agent
    reviewers: tuple[Agent, ...]
    prompts: Prompts
    workspace: Workspace | None
    # The plan as the caller has it, its path from the repository's root, and the plan as it will be run.
    callers_plan: Plan
    plan_name: str
    plan: Plan
    identity: Mapping[str, str] = field(default_factory=dict)
    # What would refuse a real run. Only a dry run gets past these.
    obstacles: list[Refusal] = field(default_factory=list)

    @property
    def validation_commands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.plan.validation_commands, *self.settings.validation_commands)))

    @property
    def agents(self) -> list[Agent]:
        """Every agent that may be called."""
        first = self.reviewers if self.settings.verify_only else (self.implementer, *self.reviewers)
        return [agent for each in first for agent in each.with_fallbacks()]

    @property
    def secret_sources(self) -> dict[str, str]:
        return secret_sources(self.order.env, self.agents)

    @cached_property
    def mode(self) -> RunMode:
        settings, ledger = self.settings, PlanLedger(self.caller, self.plan_name, self.callers_plan.text)
        changes = ledger.read().policy_changes
        return RunMode(
            ledger,
            RunPolicy(edits=settings.edits, was_given=settings.edits_was_given, changes_at_start=changes),
        )

    @property
    def jobs(self) -> int:
        return 1 if self.settings.verify_only else self.settings.jobs

    @property
    def tasks(self) -> list[Task]:
        """The pending tasks that were asked for."""
        wanted = [task for task in self.plan.tasks if self.settings.task in (None, task.id)]
        return [task for task in wanted if task.pending and task.id not in self.settings.skip]

    def warnings(self) -> list[str]:
        plan, settings, found = self.plan, self.settings, list(self.plan.notices)
        if not self.validation_commands:
            suggestion = suggest_validation(self.order.cwd, self.caller.root)
            advice = (
                f"This repository points to --validate {shlex.quote(suggestion)}."
                if suggestion
                else "Add --validate CMD."
            )
            found.append(f"No validation commands are set, so nothing will test the work. {advice}")
        if not self.reviewers:
            found.append(
                "No reviewer is set, so no review will take place. Add --review-agent or --review-command."
            )
        if plan.unowned_boxes:
            lines = ", ".join(map(str, plan.unowned_boxes[:20])) + ", ..." * (len(plan.unowned_boxes) > 20)
            found.append(
                f"The plan has open boxes outside its tasks, which will not be run or ticked: line {lines}."
            )
        if comments := self.mode.ledger.read().comments:
            found.append(
                f"The plan has pending comments ({len(comments)}), "
                "which reach no agent until `plan revise` or `plan approve`."
            )
        if settings.model and not self.implementer.adapter:
            found.append("--model has no effect on a custom command.")
        if settings.review_model and not any(reviewer.adapter for reviewer in self.reviewers):
            found.append("--review-model has no effect without a --review-agent.")
        for agent in self.agents:
            env = {**self.order.env, **dict(agent.variables)}
            for key in filter(env.get, agent.adapter.billed_keys if agent.adapter else ()):
                found.append(f"{key} is set, so {agent.label} will bill that key and not a subscription.")
        if self.prompts.unused:
            found.append(
                f"Only {', '.join(NAMES)} in {OVERRIDES}/ are prompts, not {listing(self.prompts.unused)}."
            )
        return list(dict.fromkeys(found))


def draw_up(order: Order, caller: Checkout) -> Blueprint:
    settings = load_settings(order.flags, order.env, caller.root)
    implementer, reviewers = Casting(settings, order.cwd, order.env).roles()
    if settings.no_commit and settings.jobs > 1:
        raise Refusal(
            "--no-commit needs --jobs 1: several jobs land their work by committing it.",
            "Add --jobs 1, or leave out --no-commit.",
        )
    workspace = (
        Workspace.for_user(caller, settings.workspace_id) if settings.workspace_id is not None else None
    )
    path = Path(os.path.realpath(find_plan(order.plan, order.cwd, caller.root)))
    name = shown(path, caller.root)
    callers_plan = read_plan(path, settings.tasks_by, shown(path, order.cwd))
    _check_plan_place(path, caller, workspace)
    plan = workspace.plan_as_carried(name, callers_plan, settings.tasks_by) if workspace else callers_plan
    blueprint = Blueprint(
        order,
        caller,
        settings,
        implementer,
        reviewers,
        Prompts(caller.root),
        workspace,
        callers_plan,
        name,
        plan,
    )
    check_selection(plan, settings)
    require_enforceable(settings, blueprint.agents)
    caller.require_at_rest()
    check_doubted_config(caller)
    _find_obstacles(blueprint)
    if blueprint.obstacles and not settings.dry_run:
        raise blueprint.obstacles[0]
    return blueprint


def check_selection(plan: Plan, settings: Settings) -> None:
    ids = [task.id for task in plan.tasks]
    for task_id in filter(None, (settings.task, *settings.skip)):
        if task_id not in ids:
            raise Refusal(
                f"The plan has no task `{task_id}`.",
                f"Its tasks are {', '.join(ids[:30])}{', ...' * (len(ids) > 30)}.",
            )
    if settings.task in settings.skip:
        raise Refusal(f"--task and --skip both name task {settings.task}.", "Leave one of them out.")
    if settings.task and plan.tasks[ids.index(settings.task)].pending:
        waiting = [
            task_id for task_id in open_dependencies(plan, settings.task) if task_id not in settings.skip
        ]
        if waiting:
            raise Refusal(
                f"Task {settings.task} depends on open tasks: {', '.join(waiting[:30])}.",
                "Run those first, or pass over each with --skip ID.",
            )


def _check_plan_place(path: Path, caller: Checkout, workspace: Workspace | None) -> None:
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


def check_doubted_config(caller: Checkout) -> None:
    doubted = Store.shared(caller).read(Doubted)
    if doubted and str(signature(doubted.path)) == doubted.signature:
        raise Refusal(
            f"{doubted.path} changed while an agent was running, so the agent may have changed it.",
            f"Read it, then confirm it with `touch -h {shlex.quote(doubted.path)}`.",
        )


def _find_obstacles(blueprint: Blueprint) -> None:
    order, settings, caller = blueprint.order, blueprint.settings, blueprint.caller
    store = blueprint.workspace.store if blueprint.workspace else Store(caller, caller.root)
    if settings.dry_run and (mark := store.read(RunMark)):
        state = (
            "is using this checkout"
            if store.is_held()
            else "was killed, so the plan or config may hold an agent's edits"
        )
        blueprint.obstacles.append(Refusal(f"Run {mark.run_id} {state}."))
    if not blueprint.tasks:
        return
    blueprint.obstacles += filter(None, (agent.missing() for agent in blueprint.agents))
    if blueprint.validation_commands and not find_program("bash", order.cwd, order.env):
        blueprint.obstacles.append(
            Refusal("bash, which runs the validation commands, is not on PATH.", "Install bash.")
        )
    if not settings.no_commit and not caller.has_identity(order.env):
        if order.env.get("CI"):
            blueprint.identity = OWN_IDENTITY
        else:
            remedy = 'Run `git config user.name "Your Name"` and `git config user.email you@example.com`.'
            blueprint.obstacles.append(Refusal("git has no identity to commit with.", remedy))
