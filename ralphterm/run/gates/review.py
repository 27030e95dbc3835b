"""The review gate: every reviewer must pass every part of the patch."""

import asyncio
from functools import partial
from typing import NamedTuple

from ralphterm.agents.agent import Agent
from ralphterm.agents.markers import BLOCKING, FINDINGS, MINOR, REVIEW_FAIL, REVIEW_PASS, without_marker
from ralphterm.agents.notes import without_notes
from ralphterm.git.patches import patch_between
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.diff_checks import observations
from ralphterm.run.gates.question import Question, diff_under_review, quoted_log, quoted_output
from ralphterm.run.gates.review_diff import LONGEST_DIFF, Part, ReviewDiff
from ralphterm.state.task import IMPLEMENTER, Evidence, EvidenceRun, Reply
from ralphterm.text import cut_middle, digest, listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.failures import GateFailed

# In characters: all of the implementer's replies in a prompt, and one remark.
_LONGEST_REPLIES = 32_000
_LONGEST_REMARK = 2_000
_LONGEST_EVIDENCE = 8_000
_MOST_REMARKS = 50
_MOST_FILES_NAMED = 2_000


class _Review(NamedTuple):
    """One reviewer's reply on one part."""

    # Names the reviewer and the part, if there are several of either.
    heading: str
    reply: Reply

    @property
    def has_failed(self) -> bool:
        """Whether the verdict or a finding says no. A REVIEW_FAIL may rest on a finding with no label."""
        return self.reply.marker == REVIEW_FAIL or bool(self._findings(BLOCKING))

    @property
    def text(self) -> str:
        """The reply, and any blocking finding that was cut out of a long one."""
        text = self.reply.text.strip()
        cut = [f"{BLOCKING}: {each}" for each in self._findings(BLOCKING) if each[-20:] not in text]
        return "\n".join(filter(None, [self.heading, text, *cut[:_MOST_REMARKS]]))

    @property
    def minor_findings(self) -> list[str]:
        return [cut_middle(each, _LONGEST_REMARK) for each in self._findings(MINOR)[:_MOST_REMARKS]]

    @property
    def remarks(self) -> list[str]:
        """The minor findings or, if none has that label, all that was said beside the verdict."""
        said = without_marker(self.reply.text, REVIEW_PASS).strip()
        return self.minor_findings or ([cut_middle(said, _LONGEST_REMARK)] if said else [])

    def _findings(self, label: str) -> list[str]:
        return [remark for word, remark in reversed(self.reply.asides) if word == label]


async def review(attempt: Attempt) -> None:
    """Ask every reviewer, unless they have passed this patch already. Raise GateFailed if one fails it."""
    work = attempt.work
    if not attempt.run.config.reviewers:
        return
    await blocking(attempt.under_review)
    subject = _subject(attempt)
    if attempt.reviewed == subject:
        return
    with attempt.gate("review") as note:
        parts = await blocking(lambda: diff_under_review(attempt).parts())
        if len(parts) > 1:
            attempt.target.say(f"The diff is too long for one prompt, so it has {len(parts)} parts.", work)
        since_last_review = await blocking(_since_last_review, attempt)
        reviews = []
        # Every part, also after one has failed, so that one retry can mend all findings.
        for index in range(len(parts)):
            reviews += await _review_part(attempt, subject, parts, index, since_last_review)
        if failed := [each for each in reviews if each.has_failed]:
            findings = "\n\n".join(each.text for each in failed)
            work.set_findings(findings, (work.base, work.candidate))
            is_said = any(each.reply.marker == REVIEW_FAIL for each in failed)
            cause = f"said {REVIEW_FAIL}" if is_said else f"said {REVIEW_PASS}, but gave a blocking finding"
            raise GateFailed(f"the reviewer {cause}", findings, budget="review")
        note.detail = "\n\n".join(each.text for each in reviews)
        note.remarks = list(dict.fromkeys(remark for each in reviews for remark in each.remarks))
        note.minor_findings = list(dict.fromkeys(found for each in reviews for found in each.minor_findings))
    attempt.reviewed = subject


def is_reviewed(attempt: Attempt) -> bool:
    """Return whether the reviewers' verdicts still hold for the work."""
    return not attempt.run.config.reviewers or attempt.reviewed == _subject(attempt)


def _subject(attempt: Attempt) -> str:
    """Return a digest of what a verdict is about: the patch, and the reworks of the task's dependencies."""
    work, below = attempt.work, attempt.reworks_below
    whole_branch = [attempt.since, work.candidate] if attempt.since else []
    # The None keeps the keys of the verdicts that version 1 stored.
    return digest(attempt.patch_digest(), below, None, *whole_branch)


async def _review_part(
    attempt: Attempt, subject: str, parts: list[Part], index: int, since_last_review: str
) -> list[_Review]:
    """Return each reviewer's review of one part. A stored reply is not asked for again."""
    reviewers = attempt.run.config.reviewers
    calls = [
        _question(attempt, agent, number, subject, parts, index, since_last_review)
        for number, agent in enumerate(reviewers, 1)
    ]
    reviews = []
    for call, first in zip(calls, await _first_replies(attempt, calls), strict=True):
        heading = ""
        if len(parts) > 1:
            heading = f"From {call.agent.label}, on part {index + 1} of {len(parts)}:"
        elif len(reviewers) > 1:
            heading = f"From {call.agent.label}:"
        reviews.append(_Review(heading, await call.answer(first)))
    return reviews


def _question(
    attempt: Attempt,
    agent: Agent,
    number: int,
    subject: str,
    parts: list[Part],
    index: int,
    since_last_review: str,
) -> Question:
    name = "reviewer" if number == 1 else f"reviewer-{number}"
    which_part = [index, parts[index].identity] if len(parts) > 1 else []
    return Question(
        attempt,
        "reviewer",
        agent,
        name=f"{name}-part-{index + 1}" if index else name,
        key=digest(agent.label, number, subject, *which_part),
        prompt=partial(_prompt, attempt, parts, index, since_last_review),
        remedy="A reviewer must exit 0 and end its reply with a line that is REVIEW_PASS or REVIEW_FAIL.",
        asides=FINDINGS,
    )


async def _first_replies(attempt: Attempt, calls: list[Question]) -> list[Reply]:
    """Call each reviewer once, at the same time if there are several jobs."""
    if attempt.run.config.jobs == 1 or len(calls) == 1:
        return [await call.ask() for call in calls]
    for outcome in await asyncio.gather(*(call.ask() for call in calls), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    # If one edited the work, every reply given beside it has been voided since.
    return [attempt.work.progress.replies[call.key] for call in calls]


def _prompt(
    attempt: Attempt, parts: list[Part], index: int, since_last_review: str, asked_again: str | None
) -> str:
    work = attempt.work
    implemented = work.progress.replies.get(IMPLEMENTER)
    transcript = quoted_log(implemented.transcript) if implemented else ""
    transcript = without_notes(transcript, work.progress.notes_given)
    changes = attempt.under_review().changes
    return attempt.run.config.prompts.render(
        "reviewer.md",
        **attempt.prompt_values(),
        asked_again=asked_again,
        whole_branch=bool(attempt.since) and not attempt.run.source.merges,
        observations=observations(attempt, implemented),
        earlier_findings=work.findings,
        since_last_review=since_last_review,
        diff=parts[index].text,
        part=_describe_part(attempt, parts, index) if len(parts) > 1 else None,
        new_files=listing((path for path, change in changes.items() if not change.old), 200),
        validation_output=quoted_output(work.progress.validation_log),
        evidence=_evidence(work.progress.evidence),
        replies=_replies(work.earlier_replies, implemented, transcript),
        transcript=transcript,
    )


def _evidence(evidence: Evidence | None) -> dict[str, object]:
    """Return the prompt's `evidence`: the result and the output of each run that there was."""

    def describe(run: EvidenceRun | None) -> dict[str, str] | None:
        return {"result": run.result, "output": quoted_output(run.log, _LONGEST_EVIDENCE)} if run else None

    runs = evidence or Evidence(subject="")
    return {
        "old_tests": describe(runs.old_tests),
        "without_change": describe(runs.without_change),
        "weak_tests": runs.weak_tests,
    }


def _describe_part(attempt: Attempt, parts: list[Part], index: int) -> dict[str, object]:
    """Return the prompt's `part`, which says what the other parts hold."""
    numbers: dict[str, list[str]] = {}
    for number, part in enumerate(parts, 1):
        for path in part.paths:
            numbers.setdefault(one_line(path, 1000), []).append(str(number))
    files = (f"{path} (part {', '.join(found)})" for path, found in numbers.items())
    return {
        "number": index + 1,
        "count": len(parts),
        "all_files": listing(files, _MOST_FILES_NAMED),
        "whole_diff": str(attempt.folder / "review.diff"),
    }


def _since_last_review(attempt: Attempt) -> str:
    """Return the diff from the work that last failed its review to the present work."""
    work, objects, secrets = attempt.work, attempt.target.objects, attempt.run.secrets
    if not work.reviewed:
        return ""
    # Only the task's files, in case the base has moved too.
    paths = {*objects.changes(*work.reviewed), *attempt.changes}
    then = objects.take_from(work.candidate, work.reviewed[1], paths)
    patch = patch_between(objects, then, work.candidate, secrets)
    file = attempt.folder / "since-last-review.diff"
    return ReviewDiff(objects, then, work.candidate, patch, secrets, file).abridged(LONGEST_DIFF // 4)


def _replies(earlier: list[str], latest: Reply | None, transcript: str) -> list[str]:
    """Return the implementer's replies, oldest first. The latest is left out if the transcript has it."""
    replies = list(earlier)
    if latest and latest.text.strip() not in transcript:
        replies.append(latest.text)
    return [cut_middle(reply, _LONGEST_REPLIES // len(replies)) for reply in replies]
