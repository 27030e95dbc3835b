"""Step 3: every reviewer must pass the patch."""

import asyncio
from functools import partial
from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.agents.markers import REVIEW_FAIL
from ralphterm.engine.context import Attempt
from ralphterm.engine.failure import GateFailed, TaskFailed
from ralphterm.engine.gates.completion import IMPLEMENTER
from ralphterm.engine.gates.observations import observations
from ralphterm.records.state import Reply
from ralphterm.text import digest, excerpt, listing, one_line
from ralphterm.threads import blocking
from ralphterm.vcs.patches import patch_between, without_binary_data

LONGEST_DIFF, LONGEST_LOG = 120_000, 20_000


async def review(attempt: Attempt) -> None:
    reviewers, work = attempt.run.reviewers, attempt.work
    if not reviewers:
        return
    await blocking(attempt.patch)
    subject = _subject(attempt)
    if attempt.reviewed == subject:
        return
    with attempt.gate("review") as note:
        calls = [_Call(attempt, agent, number, subject) for number, agent in enumerate(reviewers, 1)]
        firsts = await _first_replies(attempt, calls)
        replies = [(call.agent, await call.verdict(first)) for call, first in zip(calls, firsts, strict=True)]
        if failed := [(agent, reply) for agent, reply in replies if reply.marker == REVIEW_FAIL]:
            work.findings, work.reviewed = _together(failed, len(reviewers) > 1), (work.base, work.candidate)
            raise GateFailed(f"the reviewer said {REVIEW_FAIL}", work.findings, budget="review")
        note.detail = _together(replies, len(reviewers) > 1)
    attempt.reviewed = subject


def is_reviewed(attempt: Attempt) -> bool:
    return not attempt.run.reviewers or attempt.reviewed == _subject(attempt)


def _subject(attempt: Attempt) -> str:
    """What a verdict is about: the patch, and the dependencies as they were."""
    return digest(
        attempt.patch_digest(), attempt.run.reworks.below(attempt.task.id), attempt.work.progress.foreign
    )


class _Call:
    def __init__(self, attempt: Attempt, agent: Agent, number: int, subject: str) -> None:
        self._attempt, self.agent = attempt, agent
        self._name = "reviewer" if number == 1 else f"reviewer-{number}"
        self.key = digest(agent.label, number, subject)

    async def ask(self, lapse: str | None = None) -> Reply:
        again = "-again" if lapse else ""
        prompt = partial(_prompt, self._attempt, lapse)
        return await self._attempt.ask("reviewer", self.agent, self._name + again, self.key + again, prompt)

    async def verdict(self, first: Reply) -> Reply:
        if first.marker:
            return first
        work = self._attempt.work
        self._attempt.site.warn(f"The reviewer {_lapse(first)}, so it is asked once more.", work)
        second = await self.ask(_lapse(first))
        if second.marker:
            return second
        for key in (self.key, f"{self.key}-again"):
            del work.progress.replies[key]
        # Not the implementer's fault, so it spends no retry and the work stays complete.
        raise TaskFailed(
            f"the reviewer ({one_line(self.agent.label, 60)}) was asked twice, and {_lapse(second)}",
            second.text,
            "A reviewer must exit 0 and end its reply with a line that is REVIEW_PASS or REVIEW_FAIL.",
        )


async def _first_replies(attempt: Attempt, calls: list[_Call]) -> list[Reply]:
    if attempt.run.jobs == 1 or len(calls) == 1:
        return [await call.ask() for call in calls]
    for outcome in await asyncio.gather(*(call.ask() for call in calls), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    # If one edited the work, every reply given beside it has been voided since.
    return [attempt.work.progress.replies[call.key] for call in calls]


def _lapse(reply: Reply) -> str:
    return reply.failure or "gave no verdict"


def _together(replies: list[tuple[Agent, Reply]], named: bool) -> str:
    return "\n\n".join(f"From {agent.label}:\n" * named + reply.text.strip() for agent, reply in replies)


def _prompt(attempt: Attempt, asked_again: str | None) -> str:
    run, work, objects = attempt.run, attempt.work, attempt.site.objects
    implemented = work.progress.replies.get(IMPLEMENTER)
    since = b""
    if work.reviewed:
        # Only the task's files, in case the base has moved too.
        then = objects.take_from(
            work.candidate, work.reviewed[1], {*objects.changes(*work.reviewed), *attempt.changes}
        )
        since = patch_between(objects, then, work.candidate, run.secrets)
    foreign = work.progress.foreign
    committed = patch_between(objects, *foreign, run.secrets) if foreign else b""
    return run.prompts.render(
        "reviewer.md",
        **attempt.prompt_values(),
        asked_again=asked_again,
        observations=observations(attempt, implemented),
        earlier_findings=work.findings,
        since_last_review=_readable(since, attempt.folder / "since-last-review.diff", LONGEST_DIFF // 4),
        diff=_readable(attempt.patch(), attempt.folder / "review.diff", LONGEST_DIFF),
        committed_meanwhile=_readable(committed, attempt.folder / "committed.diff", LONGEST_DIFF // 2),
        new_files=listing((path for path, change in attempt.changes.items() if not change.old), 200),
        validation_output=_log(work.progress.validation_log) if run.validation_commands else "",
        transcript=_log(implemented.transcript) if implemented else "",
    )


def _readable(patch: bytes, overflow: Path, limit: int) -> str:
    patch = without_binary_data(patch)
    if len(patch) <= limit:
        return patch.decode(errors="replace")
    overflow.write_bytes(patch)
    return excerpt(overflow, limit, head_share=0.8)


def _log(path: str | None) -> str:
    return excerpt(Path(path), LONGEST_LOG) if path and Path(path).exists() else "[The record is gone.]"
