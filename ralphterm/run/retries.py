"""Counts a task's attempts and failures, and decides whether another attempt follows, and by whom."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ralphterm.agents.agent import Agent
from ralphterm.run.attempt import Attempt
from ralphterm.run.config import RunConfig
from ralphterm.run.scheduling.merge_queue import Entry
from ralphterm.text import digest
from ralphterm.workspace.failures import Budget, GateFailed

_BY_HAND = "fix it yourself and have that checked with --verify-only"
# The gates whose detail is a command's output.
_COMMAND_GATES = ("install", "pre-commit", "validation")
# Times, counts, ids and temporary paths differ between two runs of one failure.
_VARYING_WORD = re.compile(r"\d|(?<![\w.])/")


class _Failure(NamedTuple):
    # A digest of the work, and of how it failed.
    what: str
    # The queued work that it happened on top of.
    queued_ahead: list[Entry]


class Retries:
    """One task's attempts in a run, also from before it was held or put back."""

    def __init__(self, config: RunConfig) -> None:
        self.attempts = 0
        # Who makes the next attempt.
        self.implementer: Agent = config.implementer
        self._stronger = config.implementer.escalate
        self._allowed: dict[Budget | None, int] = {
            "fix": config.settings.max_fix_retries,
            "review": config.settings.max_review_retries,
            None: 0,
        }
        self._has_implementer = not config.settings.verify_only
        self._has_had_free_retry = False
        self._failures: dict[Budget | None, list[_Failure]] = {budget: [] for budget in self._allowed}

    @property
    def failed_attempts(self) -> int:
        return sum(map(len, self._failures.values()))

    @property
    def has_free_retry(self) -> bool:
        """Whether a failure that may be a collision can be retried for free: once, while a retry is left."""
        is_one_left = len(self._failures["fix"]) < self._allowed["fix"]
        return self._has_implementer and is_one_left and not self._has_had_free_retry

    async def allow_another(
        self,
        attempt: Attempt,
        failure: GateFailed,
        queued_ahead: list[Entry],
        is_any_dropped: Callable[[list[Entry]], Awaitable[bool]],
    ) -> bool:
        """Count the failure, and return whether another attempt may follow. If not, say why in its remedy."""
        budget = failure.budget
        failures = self._failures[budget]
        if failure.may_be_collision:
            self._allowed[budget] += 1
            self._has_had_free_retry = True
            attempt.target.say("It only failed beside other work, so that spends no retry.", attempt.work)
        # After a possible collision the implementer may rightly change nothing, so the next failure is new.
        manner = [] if failure.may_be_collision else _manner(attempt, failure)
        what = digest(sorted(attempt.changes.items()), attempt.current_gate, manner)
        failures.append(_Failure(what, queued_ahead if budget or failure.blocked else []))
        if self._is_spent(budget) or self._is_repeated(budget):
            # A failure on top of work that then drops out spends no retry.
            failures[:] = [each for each in failures if not await is_any_dropped(each.queued_ahead)]
        if not self._has_implementer:
            return False
        if self._is_spent(budget):
            if budget:
                advice = f"No {budget} retry is left. Raise --max-{budget}-retries, or {_BY_HAND}."
                failure.remedy = f"{failure.remedy} {advice}".strip()
            return False
        if self._is_repeated(budget):
            if not self._stronger:
                advice = f"The same work failed in the same way twice. Add a --note, or {_BY_HAND}."
                failure.remedy = f"{failure.remedy} {advice}".strip()
                return False
            self._allowed[budget] = len(failures)
        if self._stronger and budget and len(failures) == self._allowed[budget]:
            self.implementer, self._stronger = self._stronger, None
            attempt.target.say(f"The last attempt goes to {self.implementer.label}.", attempt.work)
        return True

    def _is_spent(self, budget: Budget | None) -> bool:
        return len(self._failures[budget]) > self._allowed[budget]

    def _is_repeated(self, budget: Budget | None) -> bool:
        """Return whether the latest failure was seen before. The same work may yet persuade a reviewer."""
        seen = [each.what for each in self._failures[budget]]
        return budget == "fix" and bool(seen) and seen[-1] in seen[:-1]


def _manner(attempt: Attempt, failure: GateFailed) -> list[str]:
    """Return what tells one way to fail from another: the cause, and the words that a command printed."""
    output = failure.detail if attempt.current_gate in _COMMAND_GATES else ""
    steady = " ".join(word for word in output.split() if not _VARYING_WORD.search(word))
    return [failure.cause, *sorted(set(re.findall(r"[^\W_]{3,}", steady)))]
