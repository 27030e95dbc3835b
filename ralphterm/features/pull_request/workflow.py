"""Runs a plan or a goal, and then publishes its work as a pull request."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.events import PlannedTask
from ralphterm.features.pull_request.destination import Destination
from ralphterm.features.pull_request.evidence import Subject
from ralphterm.features.pull_request.follow_through import FollowThrough
from ralphterm.features.pull_request.plan_copy import PlanCopy
from ralphterm.features.pull_request.publisher import Publisher, fast_forward
from ralphterm.reports.hold_text import held_for
from ralphterm.run.context import RunContext
from ralphterm.run.workflow import Workflow
from ralphterm.workspace.target import Target


class PullRequestRun(Workflow):
    """The workflow of `--pr`, around that of a plan or a goal."""

    def __init__(
        self,
        work: Workflow,
        destination: Destination,
        subject: Subject,
        since: float = 0,
        kept_open: Callable[[], AbstractContextManager[None]] = nullcontext,
        plan_copy: PlanCopy | None = None,
    ) -> None:
        """The cost counts the runs from the time `since`.

        `kept_open` surrounds what follows the work, so that a command can still continue that.
        """
        self._kept_open = kept_open
        self._plan_copy = plan_copy
        self.config = config = work.config
        self._work = work
        self._destination = destination
        self._subject = subject
        self._since = since
        if "implementer" not in config.roles:
            # A check or a thread may need one, even if the plan does not.
            config.settle(["implementer", "reviewer", *config.roles], config.mode.plan_store)

    def begin(self, target: Target) -> list[PlannedTask]:
        fast_forward(target, self._destination)
        return self._work.begin(target)

    async def execute(self, run: RunContext) -> None:
        self._destination.follow(run.records.emit, partial(_sleep, run))
        stop = None
        try:
            await self._work.execute(run)
        except Interrupted:
            raise
        except RalphtermError as error:
            stop = error
        publisher = Publisher(run, self._destination, self._subject, self._since, stop)
        # Steps for a person leave nothing for agents but the pull request.
        manual = stop if isinstance(stop, Held) and stop.is_for_manual_steps else None
        if stop and not manual:
            await _publish_draft(run, publisher, stop)
            raise stop
        try:
            with self._kept_open():
                await FollowThrough(run, self._destination, publisher).until_green()
            if self._plan_copy and not manual:
                self._plan_copy.remove_if_pushed(run, self._destination.branch.tip)
        except Held as held:
            raise held_for([*held.reasons, *manual.reasons]) if manual else held from None
        finally:
            if self._plan_copy and run.target.checkout.exists:
                self._plan_copy.say_if_in_the_way(run)
        if manual:
            raise manual


async def _publish_draft(run: RunContext, publisher: Publisher, stop: RalphtermError) -> None:
    """Publish the accepted tasks of a run that stopped. What stopped it stays the result."""
    is_unapproved = isinstance(stop, Held) and ("plan", "") in stop.asks
    if is_unapproved or not (run.has_started and run.target.checkout.exists):
        return
    try:
        if any(commit.trailer("Task") for commit in publisher.commits()):
            await publisher.catch_up()
            await publisher.publish()
    except RalphtermError as error:
        run.target.warn(f"The accepted tasks are not in a pull request: {error.cause} {error.remedy}".strip())


def _sleep(run: RunContext, seconds: float) -> None:
    """Wait out a rate limit in a thread, unless the run is interrupted or paused."""
    end = time.time() + seconds
    while (left := end - time.time()) > 0:
        run.supervisor.check_interrupt()
        run.pause.check()
        time.sleep(min(left, 0.2))
