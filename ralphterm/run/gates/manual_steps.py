"""Decides which of a task's steps stay open for a person, and tells the reviewer."""

from ralphterm.agents.markers import MANUAL
from ralphterm.plan.boxes import ADDED_STEP
from ralphterm.plan.manual_steps import fits_a_step, manual_steps_of, says_nothing_is_left, steps_left_by
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.protected_steps import protected_steps, restore_command
from ralphterm.state.task import Reply
from ralphterm.text import listing, one_line

_MOST_REMARKS = 50


def leave_manual_steps(attempt: Attempt, reply: Reply | None) -> None:
    """Note in the work the steps that its landing must not tick. There is no reply under --verify-only."""
    task, work = attempt.task, attempt.work
    if attempt.run.source.kind != "plan":
        return
    said = [one_line(text, 500) for word, text in reversed(reply.asides if reply else []) if word == MANUAL]
    said = [text for text in said if not says_nothing_is_left(text)][:_MOST_REMARKS]
    earlier = earlier_remarks(attempt)
    remarks = list(dict.fromkeys(said if _may_withdraw(attempt, reply) else [*earlier, *said]))

    by_wording = [step.text for step in task.steps if step.manual != "no" and not step.done]
    if not task.steps and task.manual != "no":
        by_wording = [ADDED_STEP]
    left = dict.fromkeys(by_wording, "") | steps_left_by(task, remarks)
    protected = protected_steps(attempt)
    for text, points in protected.items():
        left[text] = (
            f"its change to {listing(points)} was left out, since no agent may make it. To put its version "
            f"in place of yours, run `{restore_command(points)}`"
        )
    work.leave_for_person(remarks, left)

    notes = [
        f"This step is left for a person and stays open, so it is not missing: {_name(attempt, text)}"
        for text in by_wording
    ]
    notes += [
        "This step stays open, and the change that only a person may make is not missing: "
        f"{listing(points)}. Judge the rest of the work as usual. The step: {_name(attempt, text)}"
        for text, points in protected.items()
    ]
    notes += [_claim(attempt, remark) for remark in remarks]
    notes += [
        "An earlier attempt left this step for a person, and this one does not. If you pass the work, the "
        f"step is ticked, so check that it was done: {_name(attempt, text)}"
        for text in steps_left_by(task, earlier)
        if text not in left
    ]
    work.progress.observations += [note for note in notes if note not in work.progress.observations]
    if said and not attempt.run.config.reviewers:
        attempt.target.warn(
            f"No reviewer has agreed that only a person can do this, and it stays open: {'; '.join(said)}",
            work,
        )


def earlier_remarks(attempt: Attempt) -> list[str]:
    """Return what earlier attempts at the task, accepted or not, said that only a person can do."""
    left = [
        step.text for step in attempt.task.steps if step.is_left and step.manual == "no" and not step.done
    ]
    return list(dict.fromkeys([*attempt.work.manual_remarks, *left]))


def steps_by_wording(attempt: Attempt) -> list[str]:
    """Return the task's open steps whose own words ask for a person, or for a change that was left out."""
    task = attempt.task
    claimed = {step.line for step in task.steps if step.manual == "no"}
    steps = [step.text for step in manual_steps_of(task) if step.line not in claimed]
    return list(dict.fromkeys([*steps, *(_name(attempt, text) for text in protected_steps(attempt))]))


def _may_withdraw(attempt: Attempt, reply: Reply | None) -> bool:
    """Return whether a step that this reply no longer names counts as done.

    A retry that mends a test may just not repeat it. So the implementer must have been asked to think again,
    and a reviewer must be there to check.
    """
    run, feedback = attempt.run, attempt.work.feedback
    is_asked_again = feedback.gate in ("review", "sign-off") if feedback else bool(run.settings.task)
    return bool(reply and not reply.failure and is_asked_again and run.config.reviewers)


def _claim(attempt: Attempt, remark: str) -> str:
    if fits_a_step(attempt.task, remark):
        names = [_name(attempt, text) for text in steps_left_by(attempt.task, [remark])]
        effect = f"That leaves open: {'; '.join(names) or 'nothing'}"
    else:
        effect = "That fits none of the task's steps, so all of its boxes stay open"
    return (
        f"The implementer says that only a person can do this: {MANUAL}: {remark}. {effect}. Pass the work "
        "only if you agree. Fail it if an agent could have done that here, and say how."
    )


def _name(attempt: Attempt, step: str) -> str:
    return attempt.task.title if step == ADDED_STEP else step
