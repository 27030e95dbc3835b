"""`ralphterm sign-off ...`: approving or rejecting the diff of a goal, a loop or a review."""

import shlex
from typing import Annotated

import typer

from ralphterm.cli import completion
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.plan_session import PlanSession
from ralphterm.errors import Refusal
from ralphterm.features.plan_review.answers import answer_diff
from ralphterm.model import label
from ralphterm.plan.load import find_plan

What = Annotated[
    str, typer.Argument(metavar="WHAT", help="`goal`, `review`, or a loop as the hold names it.")
]
WorkspaceId = Annotated[
    str | None,
    typer.Option(
        metavar="ID",
        help="The workspace, if diffs wait in several.",
        autocompletion=completion.workspace_ids_to_run_in,
    ),
]
Diff = Annotated[str, typer.Option(metavar="ID", help="Only if this is still the diff that waits.")]


def approve(what: What, workspace_id: WorkspaceId = None, diff: Diff = "") -> None:
    """Approve the diff, which is committed when the work continues."""
    _answer(what, workspace_id, diff, None)


def reject(
    what: What,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What the implementer should change.")],
    workspace_id: WorkspaceId = None,
    diff: Diff = "",
) -> None:
    """Send the diff back to the implementer."""
    _answer(what, workspace_id, diff, reason)


def _answer(what: str, workspace_id: str | None, diff: str, rejection: str | None) -> None:
    """Approve the waiting diff, or reject it if `rejection` gives a reason."""
    session = PlanSession(Invocation.current(), {"workspace_id": workspace_id})
    approvals = session.approvals(label(what.strip("<>")))
    if not approvals.plan_store.read().sign_offs and _is_plan(session, what):
        verb, more = ("approve", "") if rejection is None else ("reject", " --reason TEXT")
        raise Refusal(
            f"{what} is a plan, and `sign-off` is for a goal, a loop or a review.",
            f"Run `ralphterm plan {verb} {shlex.quote(what)} --task ID{more}`.",
        )
    answer_diff(approvals, None, rejection, diff=diff)
    answer = "signed off" if rejection is None else "sent back"
    session.screen.say(f"The diff is {answer}. That takes effect when the work continues.")


def _is_plan(session: PlanSession, name: str) -> bool:
    try:
        return find_plan(name, session.invocation.cwd, session.caller.root).is_file()
    except Refusal:
        return False
