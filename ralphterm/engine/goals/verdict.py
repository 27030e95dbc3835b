"""After each turn: the commands that must pass, then the judge."""

from typing import Literal, NamedTuple

from ralphterm.agents.markers import DENIAL, GOAL_MET, GOAL_STOP, takes_back
from ralphterm.engine.context import Attempt
from ralphterm.engine.custody.ownership import user_paths
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.gates.completion import report_new_ignored_files
from ralphterm.engine.gates.question import no_marker
from ralphterm.engine.gates.validation import LONGEST_OUTPUT
from ralphterm.engine.judging.judge import question_to_judge
from ralphterm.engine.workspaces.redirection import keeping_redirection
from ralphterm.plan.shell import shell_arguments
from ralphterm.records.goals import Goal
from ralphterm.records.summary_markdown import spent
from ralphterm.records.work import Reply
from ralphterm.text import duration, excerpt, fenced, listing, one_line

_REMEDY = (
    "A judge must exit 0 and end its reply with a line that is GOAL_MET or `GOAL_NOT_MET: what is missing`."
)
_KEY = "check"


class Verdict(NamedTuple):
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
    validation = () if turn.is_validated or turn.failure else attempt.run.validation_commands
    failure, output = await _check(attempt, [*validation, *filter(None, [goal.check])])
    # No reviewer has heard of them if a turn made nothing else.
    report_new_ignored_files(attempt, attempt.site.snapshots.ignored_at_start.paths)
    facts = {
        **goal.model_dump(include={"condition", "check", "turns"}),
        "elapsed": duration(goal.elapsed_s),
        "usage": spent(goal.usage),
        "check_output": output,
        "check_failure": failure,
        "reply": turn.reply,
        "turn_failure": turn.failure,
    }
    with attempt.gate("judge") as note:
        reply = await question_to_judge(attempt, _REMEDY, goal=facts)._replace(lapse_of=_lapse).answer()
        # Whatever the judge says, failed checks and work that was not accepted stand against the goal.
        missing = [] if reply.marker == GOAL_MET else [reply.remark or reply.text.strip()]
        missing += [f"{failure}\n{fenced(output)}"] if failure else []
        missing += [f"The last turn's work was not accepted. {turn.failure}"] if turn.failure else []
        note.detail = reply.text
        if missing:
            overruled = (
                "a command that must pass has failed" if failure else "the turn's work was not accepted"
            )
            note.status = "failed"
            note.reason = (
                f"the goal is not met, since {overruled}"
                if reply.marker == GOAL_MET
                else "the judge finds the goal not met"
            )
    if not missing and (files := user_paths(attempt.site.objects, attempt.work)):
        attempt.site.warn(f"The checks and the judge could see uncommitted changes to {listing(files)}.")
    if reply.marker == GOAL_STOP:
        return Verdict("stop", reply.remark)
    return Verdict("not met", "\n\n".join(missing)) if missing else Verdict("met")


def _lapse(reply: Reply) -> str | None:
    yes, no = f"{GOAL_MET}(?!{DENIAL})", f"GOAL[ _](?:NOT[ _]MET|MET{DENIAL})"
    if reply.marker == GOAL_MET and takes_back(reply.text, yes, no):
        return "said both that the goal is met and that it is not"
    return no_marker(reply)


async def _check(attempt: Attempt, commands: list[str]) -> tuple[str | None, str]:
    """How the commands failed, if they did, and their output."""
    if not commands:
        return None, ""
    log = attempt.folder / "check.log"
    try:
        with attempt.gate("check"):
            for command in commands:
                attempt.announce(command, log)
                if failure := await _run_read_only(attempt, command):
                    raise GateFailed(
                        f"`{one_line(command, 100)}` {failure}", excerpt(log, LONGEST_OUTPUT // 2)
                    )
    except GateFailed as failed:
        return f"{failed.cause}.", failed.detail
    return None, excerpt(log, LONGEST_OUTPUT // 2)


async def _run_read_only(attempt: Attempt, command: str) -> str | None:
    """Its result is kept as a reply, so that it is voided if the command edited the work to get it."""
    log = attempt.folder / "check.log"
    async with attempt.watched("read-only", "the check", _KEY) as env:
        failure = await attempt.execute(
            shell_arguments(keeping_redirection(command, env)), attempt.terms.cwd, env, log, command
        )
        attempt.keeper.remember(_KEY, Reply(failure=failure, transcript=str(log)))
    return attempt.work.progress.replies[_KEY].failure
