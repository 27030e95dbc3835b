"""Step 3: every reviewer must pass the patch."""

from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.agents.markers import REVIEW_FAIL
from ralphterm.engine.context import Attempt, digest
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.gates.completion import IMPLEMENTER
from ralphterm.engine.gates.observations import observations
from ralphterm.errors import RalphtermError
from ralphterm.records.state import Reply
from ralphterm.text import excerpt, listing, one_line
from ralphterm.vcs.patches import patch_between, without_binary_data

LONGEST_DIFF, LONGEST_LOG = 120_000, 20_000


class NoVerdict(RalphtermError):
    """Not the implementer's fault, so it spends no retry and the work stays complete."""

    def __init__(self, agent: Agent, reply: Reply) -> None:
        super().__init__(
            f"the reviewer ({one_line(agent.label, 60)}) was asked twice, and {_lapse(reply)}",
            "A reviewer must exit 0 and end its reply with a line that is REVIEW_PASS or REVIEW_FAIL.",
        )
        self.detail = reply.text


async def review(attempt: Attempt) -> None:
    reviewers, work = attempt.run.reviewers, attempt.work
    if not reviewers:
        return
    with attempt.gate("review") as note:
        replies = [await _verdict(attempt, number, agent) for number, agent in enumerate(reviewers, 1)]
        if failed := [
            (agent, reply)
            for agent, reply in zip(reviewers, replies, strict=True)
            if reply.marker == REVIEW_FAIL
        ]:
            work.findings, work.reviewed = _together(failed, len(reviewers) > 1), (work.base, work.candidate)
            raise GateFailed(f"the reviewer said {REVIEW_FAIL}", work.findings, budget="review")
        note.detail = _together(list(zip(reviewers, replies, strict=True)), len(reviewers) > 1)


async def _verdict(attempt: Attempt, number: int, agent: Agent) -> Reply:
    work = attempt.work
    key = digest(agent.label, number, list(attempt.changes.items()))
    name = "reviewer" if number == 1 else f"reviewer-{number}"
    first = await attempt.ask("reviewer", agent, name, key, lambda: _prompt(attempt, None))
    if first.marker:
        return first
    attempt.site.warn(f"The reviewer {_lapse(first)}, so it is asked once more.", work)
    second = await attempt.ask(
        "reviewer", agent, f"{name}-again", f"{key}-again", lambda: _prompt(attempt, _lapse(first))
    )
    if second.marker:
        return second
    for spent in (key, f"{key}-again"):
        work.progress.replies.pop(spent, None)
    raise NoVerdict(agent, second)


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
    return run.prompts.render(
        "reviewer.md",
        **attempt.prompt_values(),
        asked_again=asked_again,
        observations=observations(attempt, implemented),
        earlier_findings=work.findings,
        since_last_review=_readable(since, attempt.folder / "since-last-review.diff", LONGEST_DIFF // 4),
        diff=_readable(attempt.patch(), attempt.folder / "review.diff", LONGEST_DIFF),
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
