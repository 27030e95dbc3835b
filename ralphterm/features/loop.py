"""Runs one pass of a loop, and waits for the next."""

import asyncio
import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ralphterm.agents.markers import LOOP_DONE, NEXT_PASS
from ralphterm.agents.prompts import BUILT_IN, LOOP_PROMPT, OVERRIDES, read_prompt
from ralphterm.config import seconds, user_config_path
from ralphterm.errors import Refusal
from ralphterm.features.plan_run.workflow import PlanRun
from ralphterm.features.pull_request.for_maintenance import describe_pull_request
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.model import is_label
from ralphterm.process.supervisor import Supervisor
from ralphterm.run.ad_hoc import AdHocTask, unlisted_task
from ralphterm.run.approvals import is_checkpoint, why_held, why_maybe_moved
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.run.request import RunRequest, command_line
from ralphterm.run.scheduling.task_graph import TaskGraph
from ralphterm.run.signals import ANSWER_SIGNAL
from ralphterm.run.workflow import Workflow
from ralphterm.state.loops import Loop
from ralphterm.state.plan_store import plan_paths
from ralphterm.state.task import Reply
from ralphterm.text import cut_middle, one_line
from ralphterm.threads import blocking

# The time between passes that an agent paces, in seconds.
SHORTEST_DELAY = 60
USUAL_DELAY = 600
LONGEST_DELAY = 3600
_DELAY = re.compile(r"[`*_]*(\d{1,6}(?:\.\d+)?) ?(?:([smhd])(?:[a-z]*)(\d+[sm])?\b|(?![\w.]))", re.I)
_LARGEST_PROMPT = 100_000
_MAINTENANCE_NOTE = (
    "This is a pass of a maintenance loop, which continues unfinished plan work first. "
    "Later passes tend the branch's pull request and clean up, so leave that."
)


class LoopsDisabled(Refusal):
    """A refusal because loops are turned off. It also ends a loop that is under way."""


class LoopPass(Workflow):
    """The workflow of one pass of a loop."""

    def __init__(self, request: RunRequest, caller: Checkout, loop: Loop, last_reply: str) -> None:
        self.config = RunConfig(request, caller)
        if self.config.settings.disable_loops:
            raise LoopsDisabled(
                "Loops are turned off.", "Unset RALPHTERM_DISABLE_LOOPS, or `disable_loops` in the config."
            )
        self._is_maintenance = loop.prompt is None
        # The user's own prompt may have the agent use gh.
        if self._is_maintenance and not _custom_prompt(caller, request.env):
            self.config.withhold_tokens()
        self.config.settle(["implementer", "reviewer"])
        title = f"{one_line(loop.prompt or 'Maintenance', 52)} (pass {loop.passes + 1})"
        task = unlisted_task(
            f"pass-{loop.passes + 1}", title, loop.prompt or _maintenance_prompt(caller, request.env)
        )
        self.ad_hoc = AdHocTask(
            request.plan, "loop", task, [cut_middle(last_reply, 4000)] if last_reply else []
        )
        self.ad_hoc.asides = () if loop.every_s else (NEXT_PASS, LOOP_DONE)
        self._is_first = not loop.passes

    async def execute(self, run: RunContext) -> None:
        await run.prepare_workspace()
        run.start(self.ad_hoc)
        if self._is_first:
            run.report_unseen_files()
        if self._is_maintenance:
            await blocking(self._add_pull_request, run)
        await self.ad_hoc.execute(run)
        run.pause.check()

    def _add_pull_request(self, run: RunContext) -> None:
        config, task = self.config, self.ad_hoc.task
        if text := describe_pull_request(
            run.target.checkout, config.request.cwd, config.own_env, run.records.emit
        ):
            self.ad_hoc.task = task._replace(text=f"{task.text}\n\n{run.secrets.redact(text)}")


def next_task_of_a_plan(config: RunConfig, passed_over: Collection[str]) -> PlanRun | None:
    """Return the run of the next task of a plan that is begun, for a maintenance loop.

    It is a plan's run, since only that has the plan's own gates and may tick it.
    """
    caller, request = config.caller, config.request
    if _custom_prompt(caller, request.env):
        return None
    begun = [work.plan for work in config.store.unfinished() if not is_label(work.plan)]
    for name in dict.fromkeys([*begun, *(shown(path, caller.root) for path in plan_paths(caller))]):
        if name in passed_over:
            continue
        with suppress(Refusal):
            if task_id := _next_task(_plan_run(request, caller, name), name in begun):
                return _plan_run(request, caller, name, task=task_id, note=_MAINTENANCE_NOTE)
    return None


def chosen_delay(reply: Reply | None) -> float | None:
    """Return the seconds until the next pass, or None if the agent says that the work is done."""
    paces = (aside for aside in (reply.asides if reply else ()) if aside[0] in (NEXT_PASS, LOOP_DONE))
    word, remark = next(paces, ("", ""))
    if word == LOOP_DONE:
        return None
    if not (found := _DELAY.match(remark)):
        return USUAL_DELAY
    asked = seconds(f"{found[1]}{found[2] or 'm'}{found[3] or ''}") if float(found[1]) else 0
    return min(max(asked, SHORTEST_DELAY), LONGEST_DELAY)


def sleep_until(moment: float, token: str, is_called_off: Callable[[], bool]) -> None:
    """Sleep until the moment, or until an answer's signal comes and `is_called_off` is true.

    Raise Interrupted at a signal to stop.
    """

    async def sleep() -> None:
        supervisor = Supervisor(token, math.inf, math.inf, sandbox=None)
        supervisor.install_signal_handlers()
        called_off = asyncio.Event()

        def check() -> None:
            if is_called_off():
                called_off.set()

        asyncio.get_running_loop().add_signal_handler(ANSWER_SIGNAL, check)
        # A signal that came before there was a handler is lost.
        check()
        await supervisor.sleep_until(moment, called_off)

    asyncio.run(sleep())


def _maintenance_prompt(caller: Checkout, env: Mapping[str, str]) -> str:
    path = _custom_prompt(caller, env) or BUILT_IN / LOOP_PROMPT
    if path.stat().st_size > _LARGEST_PROMPT or not (prompt := read_prompt(path).strip()):
        raise Refusal(
            f"{path} is empty, or larger than 100 kB.", "Write the loop's prompt in it, or remove it."
        )
    return prompt


def _next_task(run: PlanRun, is_begun: bool) -> str | None:
    """Return the next task's id, or None if nobody has started the plan or it waits for a person."""
    config, plan = run.config, run.config.plan
    tasks = TaskGraph(plan.tasks, config.tasks).tasks
    state = config.mode.plan_store.read()
    is_started = is_begun or any(not task.pending for task in plan.tasks)
    if not tasks or not is_started or state.was_cancelled:
        return None
    is_held = (
        why_held(config.settings, state, config.callers_plan.text, plan, set())
        or why_maybe_moved(config.caller, config.settings, state)
        or is_checkpoint(tasks[0], config.settings)
    )
    return None if is_held else tasks[0].id


def _plan_run(request: RunRequest, caller: Checkout, name: str, **flags: str) -> PlanRun:
    typed = shown(caller.root / name, request.cwd)
    again = command_line(["run", typed], request.flags)
    options = {**request.flags, **flags}
    return PlanRun(
        RunRequest(typed, options, request.cwd, request.env, again, is_note_from_user=False), caller
    )


def _custom_prompt(caller: Checkout, env: Mapping[str, str]) -> Path | None:
    places = caller.root / OVERRIDES / LOOP_PROMPT, user_config_path(env).with_name(LOOP_PROMPT)
    return next((path for path in places if path.exists()), None)
