"""With no reviewer, has a judge or a person confirm that a task which changed nothing is done."""

from ralphterm.agents.markers import GOAL_MET
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.diff_checks import observations
from ralphterm.run.gates.protected_steps import leaves_every_step
from ralphterm.run.gates.question import Question, quoted_output, unclear_goal_verdict
from ralphterm.state.task import IMPLEMENTER
from ralphterm.workspace.failures import GateFailed

_REMEDY = (
    "A judge must exit 0 and end its reply with a line that is GOAL_MET or `GOAL_NOT_MET: what is missing`."
)


def is_unreviewed_claim(attempt: Attempt) -> bool:
    """Return whether only the implementer's word says that a plan's task is done."""
    run = attempt.run
    if attempt.work.is_empty and leaves_every_step(attempt):
        return False
    return (
        attempt.work.is_empty and run.source.kind == "plan" and run.config.writes and not run.config.reviewers
    )


async def confirm_empty_diff(attempt: Attempt) -> None:
    """Raise GateFailed unless the judge finds the task done already. With no judge, it waits for sign-off."""
    run, work = attempt.run, attempt.work
    if not (is_unreviewed_claim(attempt) and run.config.has_judge):
        return

    def prompt(asked_again: str | None) -> str:
        implemented, log = work.progress.replies.get(IMPLEMENTER), work.progress.validation_log
        return run.config.prompts.render(
            "unchanged.md",
            **attempt.prompt_values(),
            asked_again=asked_again,
            observations=observations(attempt, implemented),
            validation_output=quoted_output(log),
            reply=implemented.text if implemented else "",
        )

    question = Question(
        attempt, "judge", run.config.judge, "judge", "judge", prompt, _REMEDY, unclear_goal_verdict
    )
    with attempt.gate("judge") as note:
        reply = await question.answer()
        if reply.marker != GOAL_MET:
            raise GateFailed(
                "the implementer changed nothing, and the judge finds the task not done", reply.text
            )
        note.detail = reply.text
