"""How many agent calls and runs of the tests may go on at once, which can change during a run."""

import asyncio
import time
from typing import Literal

from ralphterm.agents.limits import Budget
from ralphterm.events import AgentCalled, Event, Notice, Waiting
from ralphterm.reports.journal import Listener
from ralphterm.run.config import RunConfig

# Whether the tests can run beside themselves, and so beside an implementer that runs them.
# It is "unknown" while they are being tried, and "untried" until there is a tree on which they pass.
# With "no-tests", the commands run none of the project's code so far.
Sharing = Literal["no-tests", "unknown", "untried", "shared", "exclusive"]
# How long after a rate limit fewer calls are made.
_CAUTIOUS_S = 300


class JobLimits:
    """The limits that `Slots` keeps to."""

    def __init__(self, config: RunConfig, budget: Budget, emit: Listener) -> None:
        self._config = config
        self._settings = config.settings
        self._jobs = config.jobs
        self._budget = budget
        self._emit = emit
        self.sharing: Sharing = "shared"
        # Whether runs of the tests are watched for what they cannot share.
        self.is_watching = False
        self._sharing_is_known = asyncio.Event()
        self._sharing_is_known.set()
        # Held by the one task that validates while the tests are untried.
        self.untried_turn = asyncio.Lock()
        self._lowered_to = config.jobs
        self._rate_limited_until = 0.0
        # The most that one call has spent. None until an implementer's call has ended.
        self._dearest: tuple[float, int] | None = None

    @property
    def keeps_tests_apart(self) -> bool:
        return self.sharing == "exclusive"

    def agent_calls(self) -> int:
        is_cautious = time.time() < self._rate_limited_until + _CAUTIOUS_S
        return min(self._lowered_to if is_cautious else self._jobs, self._calls_within_budget())

    def implementers(self) -> int:
        """Return how many implementers may work at once. A number that the user gave stands."""
        # A command that was only found need never pass, so the run does not wait for that.
        is_optional = self.sharing == "untried" and self._config.finds_validation
        may_overlap = is_optional or self.sharing in ("shared", "no-tests")
        return 1 if self._settings.jobs == "auto" and not may_overlap else self._jobs

    def test_runs(self) -> int:
        return 1 if self.sharing == "exclusive" else self._settings.validation_jobs or self._jobs

    def set_sharing(self, sharing: Sharing) -> None:
        self.sharing = sharing
        if sharing == "unknown":
            self._sharing_is_known.clear()
        else:
            self._sharing_is_known.set()

    async def until_sharing_is_known(self) -> None:
        await self._sharing_is_known.wait()

    def note(self, event: Event) -> None:
        """Follow an event of an agent's call, and pass it on."""
        self._emit(event)
        if isinstance(event, Waiting):
            self._note_rate_limit(event)
        elif isinstance(event, AgentCalled) and (self._dearest or event.role == "implementer"):
            cost, tokens = self._dearest or (0, 0)
            self._dearest = max(cost, event.usage.cost_usd or 0), max(tokens, event.usage.tokens)

    def _note_rate_limit(self, event: Waiting) -> None:
        """Halve the calls, once for all that have met the same limit."""
        calls, is_new = self.agent_calls(), event.at >= self._rate_limited_until
        self._rate_limited_until = max(self._rate_limited_until, event.until)
        if is_new:
            self._lowered_to = max(1, calls // 2)
            if calls > 1:
                text = f"Jobs: {self._lowered_to} until five minutes have passed without a rate limit."
                self._emit(Notice(level="info", text=text))

    def _calls_within_budget(self) -> int:
        """Return how many calls as dear as the dearest so far the budget still covers, but at least 1."""
        settings, spent = self._settings, self._budget.spent
        if settings.max_cost is None and settings.max_tokens is None:
            return self._jobs
        if not self._dearest:
            return 1
        cost, tokens = self._dearest
        fitting = [self._jobs]
        if settings.max_cost and cost:
            fitting.append(int((settings.max_cost - (spent.cost_usd or 0)) // cost))
        if settings.max_tokens and tokens:
            fitting.append((settings.max_tokens - spent.tokens) // tokens)
        return max(1, min(fitting))
