"""Works on a goal, turn after turn, until it is met or something stops it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.events import PlannedTask
from ralphterm.features.goal.control import release_work
from ralphterm.features.goal.verdict import TurnResult, Verdict, judge_turn
from ralphterm.git.checkout import Checkout
from ralphterm.model import GOAL
from ralphterm.run.ad_hoc import AdHocTask, stage, unlisted_task
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.run.gates.commands import uncommitted_files_named
from ralphterm.run.request import RunRequest
from ralphterm.run.task_source import TaskSource
from ralphterm.run.workflow import Workflow
from ralphterm.state.goals import Goal, GoalStore, describe_effort
from ralphterm.state.launch import with_sandbox
from ralphterm.state.task import TaskState
from ralphterm.text import counted, cut_middle, listing, one_line
from ralphterm.workspace.failures import GateFailed
from ralphterm.workspace.target import Target

_MOST_IDLE_TURNS = 3
_REMEMBERED_TURNS = 5


class GoalRun(Workflow):
    """The workflow of `goal start` and `goal resume`."""

    _run: RunContext

    def __init__(self, request: RunRequest, caller: Checkout, goal: Goal) -> None:
        self.config = RunConfig(request, caller)
        self.goal = goal
        goal.flags = with_sandbox(goal.flags, self.config.settings)
        self._goal_store = GoalStore(caller)
        self.config.settle(["implementer", "reviewer", "judge"])
        self.config.checks = (goal.check,) if goal.check else ()
        self._earlier_usage = goal.usage

    def begin(self, target: Target) -> list[PlannedTask]:
        goal, head = self.goal, target.head.read().commit
        if not (goal.base_commit and target.head.is_ancestor(goal.base_commit, head)):
            goal.base_commit = head
        goal.state, goal.reason = "active", None
        goal.store = target.store.key
        goal.counted_at = time.time()
        with self._goal_store.editing() as goals:
            replaced = goals.current
            goals.current = goal
        if replaced and replaced.condition != goal.condition:
            self.config.mode.plan_store.drop_guidance()
        if replaced and replaced.store != goal.store:
            release_work(target.caller, replaced)
        return []

    async def execute(self, run: RunContext) -> None:
        goal = self.goal
        goal.run_id = run.id
        self._run = run
        try:
            await run.prepare_workspace()
            run.start(TaskSource(GOAL, "goal"))
            run.report_unseen_files()
            self._require_check_committed()
            await self._take_turns()
            goal.state, goal.reason = "achieved", None
            run.guidance.end()
        except RalphtermError as error:
            stop = self._explain_interruption(error)
            goal.state, goal.reason = "paused", run.secrets.redact(stop.cause)
            raise stop from None
        finally:
            self._save()
            state = "The goal is met after" if goal.state == "achieved" else "The goal is not met, after"
            run.target.say(f"{state} {describe_effort(goal)}.")

    @contextmanager
    def kept_active(self) -> Iterator[None]:
        """Keep a goal that was met as the current one during the block, and paused if that stops."""
        goal = self.goal
        # So `goal resume` asks the judge, and takes no new turn.
        goal.state, goal.is_judged = "active", False
        with self._goal_store.editing() as goals:
            goals.current, goals.achieved = goal, None
        try:
            yield
            goal.state, goal.is_judged = "achieved", True
        except RalphtermError as error:
            stop = self._explain_interruption(error)
            goal.state, goal.reason = "paused", self._run.secrets.redact(stop.cause)
            raise stop from None
        finally:
            self._save()

    def _require_check_committed(self) -> None:
        """Hold the run if the check names an uncommitted file, since no turn could make it pass."""
        run = self._run
        base, lookup = run.users_files.base, run.target.objects.lookup
        if files := [
            path for path in uncommitted_files_named(run, self.goal.check or "") if not lookup(base, path)
        ]:
            raise Held(
                f"The goal's check names {listing(files)}, and agents and checks see only what is committed.",
                f"Commit {listing(files)}.",
            )

    async def _take_turns(self) -> None:
        goal, idle = self.goal, 0
        while True:
            if goal.is_judged:
                before = self._current_tree()
                self._begin_turn()
                result = await self._implement()
                idle = idle + 1 if self._current_tree() == before else 0
            else:
                # The last run stopped within this turn. With no work left, it had only the judge to ask.
                result = await self._implement() if self._unfinished() else TurnResult()
            verdict = await self._judge(result)
            if verdict.outcome == "met":
                return
            if verdict.outcome == "stop":
                raise Held(
                    "The goal is not met, and a bound in its condition is reached: "
                    f"{one_line(verdict.reason)}"
                )
            if idle >= _MOST_IDLE_TURNS:
                raise RalphtermError(
                    f"The goal is not met, and {idle} turns in a row changed nothing. Missing: "
                    f"{one_line(verdict.reason, 500)}",
                    "Fix what stops the agent, or start the goal again with a reworded condition.",
                )

    def _begin_turn(self) -> None:
        """Count a new turn, unless the turns or a budget are used up, or the run is to pause."""
        goal = self.goal
        if goal.turns >= goal.last_turn:
            raise Held(f"The goal is not met after {counted(goal.turns, 'turn')} (--max-turns).")
        self._run.agents.check()
        self._run.pause.check()
        goal.turns += 1
        goal.is_judged = False
        self._save()

    async def _implement(self) -> TurnResult:
        goal = self.goal
        task = unlisted_task(
            f"turn-{goal.turns}", f"{one_line(goal.condition, 52)} (turn {goal.turns})", goal.condition
        )
        ad_hoc = AdHocTask(GOAL, "goal", task, goal.missing)
        try:
            await ad_hoc.execute(self._run)
        except GateFailed as failure:
            if failure.budget is None:
                raise
            return TurnResult(reply=failure.detail, failure=failure.cause)
        assert ad_hoc.work and ad_hoc.reply
        return TurnResult(is_validated=not ad_hoc.work.is_empty, reply=ad_hoc.reply.text)

    async def _judge(self, result: TurnResult) -> Verdict:
        run, goal = self._run, self.goal
        self._save()
        task = unlisted_task(f"judge-{goal.turns}", f"The verdict on turn {goal.turns}")
        async with stage(run, task, goal.base_commit) as attempt:
            if work := self._unfinished():
                # The judge is shown the work that was not accepted, to say what it lacks.
                attempt.work.set_trees(head=work.head, base=work.base, candidate=work.candidate)
            verdict = await judge_turn(attempt, goal, result)
        goal.is_judged = True
        if verdict.outcome != "met":
            missing = f"After turn {goal.turns}: {cut_middle(run.secrets.redact(verdict.reason), 12_000)}"
            goal.missing = [*goal.missing, missing][-_REMEMBERED_TURNS:]
        if work := self._unfinished():
            work.set_history(goal.missing)
            run.target.store.write(work)
        self._save()
        return verdict

    def _unfinished(self) -> TaskState | None:
        return next((work for work in self._run.target.store.unfinished() if work.plan == GOAL), None)

    def _current_tree(self) -> str:
        work = self._unfinished()
        return work.candidate if work else self._run.target.base_tree()

    def _save(self) -> None:
        """Store the goal's progress, without undoing a pause or a clear from another terminal."""
        goal, now = self.goal, time.time()
        goal.elapsed_s += now - goal.counted_at
        goal.counted_at = now
        goal.usage = self._earlier_usage.plus(self._run.records.summary.usage)
        with self._goal_store.editing() as goals:
            if goal.state == "achieved":
                goals.current, goals.achieved = None, goal
            elif goals.current and goals.current.state == "active":
                goals.current = goal
            elif goals.current:
                # Another terminal has just paused it, and its signal may still be on the way.
                goals.current = goal.model_copy(update={"state": "paused", "reason": goals.current.reason})

    def _explain_interruption(self, error: RalphtermError) -> RalphtermError:
        """Return the error to report for a signal. `goal pause` and `goal clear` store their change first."""
        if not isinstance(error, Interrupted):
            return error
        stored = self._goal_store.read().current
        if stored and stored.state == "paused":
            return Held(stored.reason or "The goal was paused.")
        error.cause = "The goal is paused." if stored else "The goal was cleared."
        error.can_continue = bool(stored)
        return error
