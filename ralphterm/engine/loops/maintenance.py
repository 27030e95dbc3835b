"""What a loop does when it is given no prompt."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ralphterm.agents.prompts import BUILT_IN, LOOP_PROMPT, OVERRIDES, read_prompt
from ralphterm.config.places import user_config_path
from ralphterm.engine.planning.holds import is_checkpoint, why_held
from ralphterm.engine.plans.plan_run import PlanRun
from ralphterm.engine.queueing.graph import Graph
from ralphterm.engine.runs.blueprint import Blueprint
from ralphterm.engine.runs.order import Order, command_line
from ralphterm.errors import Refusal
from ralphterm.files import shown
from ralphterm.records.plan_ledger import plan_paths
from ralphterm.vcs.checkout import Checkout
from ralphterm.words import is_label

LARGEST_PROMPT = 100_000
_NOTE = (
    "This is a pass of a maintenance loop, which continues unfinished plan work first. "
    "Later passes tend the branch's pull request and clean up, so leave that."
)


def maintenance_prompt(caller: Checkout, env: Mapping[str, str]) -> str:
    path = _own_prompt(caller, env) or BUILT_IN / LOOP_PROMPT
    if path.stat().st_size > LARGEST_PROMPT or not (prompt := read_prompt(path).strip()):
        raise Refusal(
            f"{path} is empty, or larger than 100 kB.", "Write the loop's prompt in it, or remove it."
        )
    return prompt


def next_task_of_a_plan(blueprint: Blueprint, passed_over: Collection[str]) -> PlanRun | None:
    """ralphterm runs it itself, since only that has the plan's own gates and may tick it."""
    caller, order = blueprint.caller, blueprint.order
    if _own_prompt(caller, order.env):
        return None
    begun = [work.plan for work in blueprint.store.unfinished() if not is_label(work.plan)]
    for name in dict.fromkeys([*begun, *(shown(path, caller.root) for path in plan_paths(caller))]):
        with suppress(Refusal):
            if name not in passed_over and (
                task_id := _next_task(_plan_run(order, caller, name), name in begun)
            ):
                return _plan_run(order, caller, name, task=task_id, note=_NOTE)
    return None


def _next_task(run: PlanRun, is_begun: bool) -> str | None:
    """None for a plan that nobody has started, or that waits for a person."""
    blueprint, plan = run.blueprint, run.blueprint.plan
    tasks, state = Graph(plan.tasks, blueprint.tasks).tasks, blueprint.mode.ledger.read()
    if not tasks or not (is_begun or any(not task.pending for task in plan.tasks)) or state.was_cancelled:
        return None
    is_held = why_held(blueprint.settings, state, blueprint.callers_plan.text, plan, set())
    return None if is_held or is_checkpoint(tasks[0], blueprint.settings) else tasks[0].id


def _plan_run(order: Order, caller: Checkout, name: str, **flags: str) -> PlanRun:
    typed = shown(caller.root / name, order.cwd)
    again = command_line(["run", typed], order.flags)
    return PlanRun(Order(typed, {**order.flags, **flags}, order.cwd, order.env, again), caller)


def _own_prompt(caller: Checkout, env: Mapping[str, str]) -> Path | None:
    places = caller.root / OVERRIDES / LOOP_PROMPT, user_config_path(env).with_name(LOOP_PROMPT)
    return next((path for path in places if path.exists()), None)
