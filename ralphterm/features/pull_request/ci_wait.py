"""Waits for the checks of a pushed commit, and says what they come to."""

import asyncio
import time
from functools import cached_property
from typing import NamedTuple

from ralphterm.errors import Held, Interrupted, RalphtermError, Refusal
from ralphterm.features.pull_request.destination import Destination
from ralphterm.github.api import GitHubError
from ralphterm.github.checks import Check, Checks, State
from ralphterm.run.ci_config import has_ci_config, has_workflow_for_branches
from ralphterm.run.context import RunContext
from ralphterm.text import duration, listing, one_line


class Pace(NamedTuple):
    """The times of a wait, in seconds. A short --max-wait shortens them all."""

    first_interval: float
    longest_interval: float
    # How long a result must stay the same, since checks do not all start at once.
    settling: float
    # How long it waits for checks that may not come, and after a failure for the others.
    grace: float
    # How long it waits while a check that must come is missing, and none is running.
    for_missing: float
    most: float

    @classmethod
    def within(cls, max_wait: float) -> "Pace":
        parts = (2, 500), (30, 20), (10, 100), (90, 2), (600, 1)
        first, longest, settling, grace, missing = (min(usual, max_wait / part) for usual, part in parts)
        return cls(first, longest, settling, grace, missing, max_wait)


class Outcome(NamedTuple):
    """The checks of a commit at one moment."""

    checks: list[Check]
    # The checks that it must have, and lacks.
    missing: set[str]
    # Whether the repository has CI, so that a commit must have some check.
    has_ci: bool

    def having(self, state: State) -> list[Check]:
        return [check for check in self.checks if check.state == state]

    @property
    def lacks_checks(self) -> bool:
        return bool(self.missing) or (self.has_ci and not self.checks)

    @property
    def is_green(self) -> bool:
        return not self.lacks_checks and all(check.state == "green" for check in self.checks)

    def time_to_wait(self, pace: Pace, usual: set[str]) -> float:
        """Return how long it must stay like this to be the result. `usual` has the base's checks."""
        if self.having("pending"):
            return pace.grace if self.having("failed") else pace.most
        if self.having("failed"):
            return pace.settling
        if self.lacks_checks:
            return pace.for_missing
        # Some of the base's, such as a deployment, never run on a pull request.
        return pace.grace if usual - {check.name for check in self.checks} else pace.settling


class CiWait:
    """Asks GitHub for the checks of the branch and of its base."""

    def __init__(self, run: RunContext, destination: Destination) -> None:
        self._run = run
        self._destination = destination
        self.checks = Checks(destination.github, destination.repository, run.config.own_env)
        self._pace = Pace.within(run.settings.max_wait)
        # The checks that have failed on an earlier commit. A fix is not green without them.
        self._seen_failing: set[str] = set()

    async def until_decided(self, head: str) -> Outcome:
        """Return the checks of the commit once they have ended, or when there is no more time."""
        run, pace, base = self._run, self._pace, self._destination.base_commit
        on_base = await asyncio.to_thread(self._on_base, head)
        usual = {check.name for check in on_base if not check.is_workflow}
        required = await asyncio.to_thread(lambda: self._required) | self._seen_failing
        has_ci = bool(on_base) or any(has_ci_config(run.target.objects, commit) for commit in (head, base))
        # Where a push starts no workflow, other apps still report, and must not make the commit green.
        jobs = {check.name for check in on_base if check.is_actions_job}
        expected_jobs = jobs if has_workflow_for_branches(run.target.objects, head) else set()
        if has_ci:
            run.target.say(f"Waiting for the checks of {head[:12]}, for up to {duration(pace.most)}.")
        started = changed = time.time()
        outcome, interval = None, pace.first_interval
        while True:
            asked, latest = time.time(), started + pace.most
            is_over = asked >= latest
            checks = await self._read(head, may_fail=bool(outcome) and not is_over)
            if checks is not None:
                if not outcome or _states(checks) != _states(outcome.checks):
                    changed = asked
                    self._say_progress(checks)
                has_begun = any(check.is_actions_job or check.is_workflow for check in checks)
                awaited = required if has_begun or not checks else required | expected_jobs
                outcome = Outcome(checks, awaited - {check.name for check in checks}, has_ci)
                # The next reading comes no later than the moment at which it can decide.
                latest = min(latest, changed + outcome.time_to_wait(pace, usual))
                if asked >= latest:
                    self._note_result(outcome, usual)
                    return outcome
            await run.supervisor.sleep_until(min(time.time() + interval, latest), run.pause.asked)
            run.pause.check()
            interval = min(1.5 * interval, pace.longest_interval)

    def failing_on_base(self, head: str) -> set[str]:
        """Return the names of the checks that fail without the branch's work."""
        return {check.name for check in self._on_base(head) if check.state == "failed"}

    def _on_base(self, head: str) -> list[Check]:
        """Return the base's checks. Where its newest commit has no verdict, the branch's start counts."""
        base = self._destination.base_commit
        checks = self.checks.of(base)
        fork = self._run.target.git.ask("merge-base", base, head)
        if not fork or fork == base:
            return checks
        decided = {check.name for check in checks if check.state in ("green", "failed")}
        return checks + [check for check in self.checks.of(fork) if check.name not in decided]

    @cached_property
    def _required(self) -> set[str]:
        return self.checks.required_on(self._destination.base.name)

    async def _read(self, head: str, may_fail: bool) -> list[Check] | None:
        """Return the commit's checks, or None in an outage that a later reading may outlast."""
        try:
            return await asyncio.to_thread(self.checks.of, head)
        except (Held, Interrupted, Refusal):
            raise
        except RalphtermError as error:
            if not may_fail or (isinstance(error, GitHubError) and error.status < 500):
                raise
            self._run.target.say(f"The checks could not be read, and the wait goes on: {error.cause}")
            return None

    def _note_result(self, outcome: Outcome, usual: set[str]) -> None:
        self._seen_failing |= {check.name for check in outcome.having("failed") if not check.is_workflow}
        if outcome.is_green and (absent := usual - {check.name for check in outcome.checks}):
            names = listing(map(one_line, absent))
            self._run.target.say(f"These checks of the base did not run on the pull request: {names}.")

    def _say_progress(self, checks: list[Check]) -> None:
        states = sorted({check.state for check in checks})
        parts = [f"{state}: {names_of([each for each in checks if each.state == state])}" for state in states]
        if parts:
            self._run.target.say(f"Checks {'; '.join(parts)}.")


def hold_for(outcome: Outcome, head: str) -> Held:
    """Return the hold for checks that are neither all green nor failed."""
    commit = head[:12]
    if pending := outcome.having("pending"):
        return Held(
            f"These checks of {commit} are still pending: {names_of(pending)}.",
            "Run it again later, or allow a longer --max-wait.",
        )
    if stopped := outcome.having("stopped"):
        return Held(
            f"These checks of {commit} were cancelled, or need a person: {names_of(stopped)}.",
            "Approve them or run them again on GitHub.",
        )
    cause = f"No check has started on {commit}, although the repository has CI."
    if outcome.missing:
        cause = f"These checks are missing on {commit}: {listing(map(one_line, outcome.missing))}."
    return Held(
        cause,
        "A push with a job's GITHUB_TOKEN starts no workflow, so give gh another token. "
        "Also see whether CI runs on this branch, and on drafts.",
    )


def names_of(checks: list[Check]) -> str:
    return listing({one_line(check.name, 80) for check in checks})


def _states(checks: list[Check]) -> list[tuple[str, State]]:
    return sorted((check.name, check.state) for check in checks)
