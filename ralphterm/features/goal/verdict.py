"""Decides after each turn whether a goal is met: runs the commands that must pass, then asks the judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ralphterm.agents.markers import GOAL_MET, GOAL_STOP
from ralphterm.errors import Held
from ralphterm.events import format_usage
from ralphterm.features.judge import question_to_judge
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.needed_build import find_needed_build
from ralphterm.run.gates.proof import require_proof
from ralphterm.run.gates.question import quoted_output, unclear_goal_verdict
from ralphterm.run.suite import LONGEST_OUTPUT, Failure
from ralphterm.state.goals import Goal
from ralphterm.state.task import Reply
from ralphterm.text import duration, excerpt, fenced, listing
from ralphterm.threads import blocking
from ralphterm.workspace.capture import IGNORED_FILES
from ralphterm.workspace.copies.copying import FileScan, survey
from ralphterm.workspace.failures import GateFailed
from ralphterm.workspace.user_edits import note_users_files, untracked_of

_REMEDY = (
    "A judge must exit 0 and end its reply with a line that is GOAL_MET or `GOAL_NOT_MET: what is missing`."
)


class Verdict(NamedTuple):
    """Whether a goal is met after a turn."""

    outcome: Literal["met", "not met", "stop"]
    # What is missing, or the bound that was reached.
    reason: str = ""


class TurnResult(NamedTuple):
    """What the judge is told of the turn."""

    is_validated: bool = False
    reply: str = ""
    # Why its work was not accepted, if it was not.
    failure: str | None = None


async def judge_turn(attempt: Attempt, goal: Goal, turn: TurnResult) -> Verdict:
    """Run the checks, ask the judge, and return the verdict."""
    validation = () if turn.is_validated or turn.failure else attempt.validation().required
    failure, output = await _run_checks(attempt, [*validation, *filter(None, [goal.check])])
    # No reviewer has heard of them if a turn made nothing else.
    if ignored := attempt.run.saved_files.names():
        attempt.work.progress.observations.append(f"{IGNORED_FILES}: {listing(ignored)}")
    facts = {
        **goal.model_dump(include={"condition", "check", "turns"}),
        "elapsed": duration(goal.elapsed_s),
        "usage": format_usage(goal.usage),
        "check_output": output,
        "check_failure": failure,
        "reply": turn.reply,
        "turn_failure": turn.failure,
    }
    with attempt.gate("judge") as note:
        reply = (
            await question_to_judge(attempt, _REMEDY, goal=facts)
            ._replace(fault_of=unclear_goal_verdict)
            .answer()
        )
        missing = _what_is_missing(reply, failure, output, turn)
        note.detail = reply.text
        if missing:
            note.status = "failed"
            if reply.marker != GOAL_MET:
                note.reason = "the judge finds the goal not met"
            elif failure:
                note.reason = "the goal is not met, since a command that must pass has failed"
            else:
                note.reason = "the goal is not met, since the turn's work was not accepted"
    if goal.check and not missing:
        await _require_pass_with_users_files(attempt, goal.check)
    if reply.marker == GOAL_STOP:
        return Verdict("stop", reply.remark)
    return Verdict("not met", "\n\n".join(missing)) if missing else Verdict("met")


def _what_is_missing(reply: Reply, check_failure: str | None, output: str, turn: TurnResult) -> list[str]:
    """Return what keeps the goal from being met. A failed check or turn does, whatever the judge says."""
    missing = []
    if reply.marker != GOAL_MET:
        missing.append(reply.remark or reply.text.strip())
    if check_failure:
        missing.append(f"{check_failure}\n{fenced(output)}")
    if turn.failure:
        missing.append(f"The last turn's work was not accepted. {turn.failure}")
    return missing


async def _run_checks(attempt: Attempt, commands: list[str]) -> tuple[str | None, str]:
    """Run the commands. Return how they failed, or None, and their output."""
    if not commands:
        return None, ""
    log = attempt.folder / "check.log"
    try:
        with attempt.gate("check"):
            if failure := await _run_read_only(attempt, attempt.work.candidate, commands, log):
                raise GateFailed(str(failure), quoted_output(log, LONGEST_OUTPUT // 2))
    except GateFailed as failed:
        return f"{failed.cause}.", failed.detail
    return None, quoted_output(log, LONGEST_OUTPUT // 2)


async def _run_read_only(
    attempt: Attempt, tree: str, commands: list[str], log: Path, also: Sequence[FileScan] = ()
) -> Failure | None:
    """Run the commands on the tree, and return their failure. It is one if they edit the work."""
    async with attempt.copy_for_checks() as copy:
        failure = (await run_commands(attempt, copy, tree, with_build(attempt, commands), log, also)).failure
        if failure and not also and await find_needed_build(attempt, copy, commands):
            failure = (await run_commands(attempt, copy, tree, with_build(attempt, commands), log)).failure
        if not failure and (await blocking(copy.snapshot, "none")).tree != tree:
            return Failure(commands[-1], "changed the work under review, which was undone", log)
        if not (failure or also):
            await require_proof(attempt, copy, commands)
    return failure


async def _require_pass_with_users_files(attempt: Attempt, check: str) -> None:
    """Hold the run unless the check also passes with the user's uncommitted files.

    The goal may be about one of them, such as a new failing test.
    """
    target, objects, tree = attempt.target, attempt.target.objects, attempt.work.candidate
    users = await blocking(lambda: note_users_files(target, target.status()))
    edited = objects.changes(users.base, users.tree)
    untracked = [path.rstrip("/") for path in untracked_of(objects, users) if path not in edited]
    if not (edited or untracked):
        return
    tree = objects.take_from(tree, users.tree, edited)
    log = attempt.folder / "check-with-uncommitted.log"
    also = [survey(target.root, path, "data") for path in untracked]
    with attempt.gate("check") as note:
        if failure := await _run_read_only(attempt, tree, [check], log, also):
            note.status, note.reason = "failed", str(failure)
            note.detail = excerpt(log, LONGEST_OUTPUT // 2)
    if failure:
        raise Held(
            f"The goal's check passes on the commit, but with your uncommitted files, {failure}.",
            "Commit those that the goal is about, so that agents see them: "
            f"{listing([*edited, *untracked], 30)}.",
        )
