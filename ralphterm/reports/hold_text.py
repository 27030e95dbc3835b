"""Puts the reasons for a hold into words, for the terminal, the records and notifications alike."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from ralphterm.errors import Held, HoldReason, Why
from ralphterm.model import is_label, word_for
from ralphterm.plan.boxes import ADDED_LINE
from ralphterm.text import counted, listing, one_line

_NEEDS_APPROVAL = {
    "draft": "it is a draft",
    "rejected": "it was rejected",
    "edited": "it was edited since its approval",
    "always": "the hold is `always`",
    "has-checkpoint": "it has a checkpoint (task {})",
    "has-approved-checkpoint": (
        "a plan with a checkpoint (task {}) needs an approval of its own, besides the task's"
    ),
    "uncommitted": "the checkout has uncommitted changes to {}, which agents would not see",
}


class HoldText(NamedTuple):
    """Why a run is held and what releases it, as sentences."""

    cause: str
    remedy: str


def held_for(reasons: Iterable[HoldReason]) -> Held:
    """Return the hold for these reasons. With several, its cause and remedy have a line for each."""
    distinct: dict[str, HoldReason] = {}
    for reason in reasons:
        if reason.ask or describe(reason).cause not in distinct:
            distinct[describe(reason).cause] = reason
    remedies = [
        f"{_subject(reason)}: {remedy}" if reason.ask and len(distinct) > 1 else remedy
        for reason in distinct.values()
        if (remedy := describe(reason).remedy)
    ]
    return Held("\n".join(distinct), "\n".join(remedies), distinct.values())


def describe(reason: HoldReason) -> HoldText:
    """Return the cause and the remedy of one reason."""
    plan, approve = shlex.quote(reason.plan), f"`ralphterm plan approve {shlex.quote(reason.plan)}`"
    match reason.why:
        case "other":
            return HoldText(reason.text, reason.advice)
        case "checkpoint":
            return HoldText(
                f"Task {reason.task_id} is a checkpoint, which waits for a person.",
                f"Let it go ahead with `{_answer('approve', reason)}`.",
            )
        case "sign-off" | "sign-off-again":
            again = " Its diff has changed since it was approved." if reason.why == "sign-off-again" else ""
            return HoldText(
                f"Task {reason.task_id} has passed its gates, and waits for sign-off.{again}",
                f"Read {reason.names[0]}, then run `{_answer('approve', reason)}` "
                f"or `{_answer('reject', reason)} --reason TEXT`.",
            )
        case "ci-config":
            return HoldText(
                f"Task {reason.task_id} changes the CI config, which waits for sign-off before it is pushed.",
                f"Read {reason.names[0]}, then run `{_answer('approve', reason)}` "
                f"or `{_answer('reject', reason)} --reason TEXT`.",
            )
        case "empty-diff":
            return HoldText(
                f"Task {reason.task_id} waits for sign-off: the implementer changed nothing and says that it "
                "is done, and no reviewer or judge is set to confirm that.",
                f"If it is done already, run `{_answer('approve', reason)}`. "
                f"Otherwise run `{_answer('reject', reason)} --reason TEXT`.",
            )
        case "manual" | "manual-without-box":
            return _manual_steps(reason)
        case "blind-tests" | "ignored-failure":
            cause, remedy = passed_on_broken_source(reason.why, reason.names)
            return HoldText(
                f"The plan is held. {cause}", f"{remedy} If that is as it should be, run {approve}."
            )
        case "uncommitted":
            return HoldText(
                f"The plan is held, because {why_not_approved(reason)}.",
                f"Commit or stash those changes. To run without them, release the plan with {approve}.",
            )
        case "maybe-moved":
            old = shlex.quote(reason.names[0]) if len(reason.names) == 1 else "OLD"
            return HoldText(
                f"The plan is held, because it may be {listing(reason.names)} at a new path. That plan "
                "is gone, but is still held, has unfinished work, or needs your sign-off on each diff.",
                f"If you moved it, run `ralphterm plan move {old} {plan}`. If this is another plan, "
                f"run {approve}, or drop the old one for good with `ralphterm plan forget {old}`.",
            )
    return HoldText(
        f"The plan is held, because {why_not_approved(reason)}.",
        f"Read it with `ralphterm plan review {plan}`, or release it with {approve}.",
    )


def why_not_approved(reason: HoldReason) -> str:
    return _NEEDS_APPROVAL[reason.why].format(listing(reason.names))


def passed_on_broken_source(why: Why, commands: Iterable[str]) -> HoldText:
    fact = (
        f"{listing(f'`{one_line(command, 80)}`' for command in commands)} still passed when ralphterm "
        "broke the source on purpose in its working copy"
    )
    if why == "ignored-failure":
        return HoldText(
            f"{fact}. A failure of the tests is ignored, so they cannot stop a task.",
            "Take out the `|| true`, or whatever else ignores it, in the command or the script that it runs.",
        )
    return HoldText(
        f"{fact}, so the tests do not look at the task's work. They may never load that code, or a container "
        "or a running server may be serving your checkout.",
        "Have them run the code in the folder that they start in: use `docker compose run --rm` in place of "
        "`docker exec`, stop any server that they would reuse, and build or install the code before them.",
    )


def gone_plan_remedy(plan: str) -> str:
    name = shlex.quote(plan)
    return (
        f"The plan is no longer there. If you moved it, run `ralphterm plan move {name} NEW`. "
        f"If it is gone for good, run `ralphterm plan forget {name}`."
    )


def _manual_steps(reason: HoldReason) -> HoldText:
    count = len(reason.names)
    lines = [f"{counted(count, 'step')} of the plan {'is' if count == 1 else 'are'} left for a person:"]
    lines += [
        f"{one_line(reason.plan, 500)}:{line}: {one_line(text, 700)}"
        for line, text in zip(reason.lines, reason.names, strict=True)
    ]
    remedy = "Do each and tick its box. To have a task implemented again, add --task ID."
    if reason.why == "manual-without-box":
        remedy += f" For a task with no box, write `{ADDED_LINE}` below its heading."
    return HoldText("\n".join(lines), remedy)


def _subject(reason: HoldReason) -> str:
    return f"Task {reason.task_id}" if reason.task_id else "The plan"


def _answer(verb: str, reason: HoldReason) -> str:
    if is_label(reason.plan):
        words = ["sign-off", verb, word_for(reason.plan)]
    else:
        words = ["plan", verb, reason.plan, "--task", reason.task_id]
    return shlex.join(["ralphterm", *words, *reason.options])
