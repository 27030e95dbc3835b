"""`ralphterm plan ...`: drafting plans, reviewing them and changing them."""

import os
import shlex
import sys
from collections.abc import Callable
from difflib import unified_diff
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ralphterm.cli import completion, options
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import with_agent_options
from ralphterm.cli.plan_session import PlanSession
from ralphterm.cli.resume import ResumeCommand
from ralphterm.errors import Refusal
from ralphterm.features.plan_move import forget_plan, move_plan, new_plan_path, old_plan_path
from ralphterm.features.plan_review.answers import answer_diff, approve_tasks
from ralphterm.features.plan_review.listing import PlanInfo
from ralphterm.features.plan_review.planner import (
    LONGEST_REQUEST,
    ask_planner,
    draft,
    reject_plan,
    revise_plan,
)
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.features.pull_request.plan_copy import bring_back
from ralphterm.features.pull_request.start import plan_path
from ralphterm.files import shown
from ralphterm.plan.edit_steps import add_step, drop_step, edit_step, mark_checkpoint
from ralphterm.plan.model import Plan
from ralphterm.run.request import launch_of, note_draft
from ralphterm.state.launch import with_sandbox
from ralphterm.state.plan_store import plan_paths, set_edit_policy
from ralphterm.text import counted, printable
from ralphterm.ui.questions import why_no_person

StepText = Annotated[str, typer.Argument(metavar="TEXT", help="The step's text.")]


@with_agent_options
def new(
    flags: dict[str, Any],
    request: Annotated[
        str, typer.Argument(metavar="REQUEST", help="Text, a file that holds it, or - for stdin.")
    ],
    json: options.Json = None,
) -> int:
    """Have the planner draft a plan in docs/plans/."""
    session = PlanSession(Invocation.current(), flags | {"json": json})
    text = _request_text(request, session.invocation.cwd)
    plan_review = draft(session.planner, session.caller, session.settings, text, session.planner.secrets)
    return offer_review(session, plan_review, "Drafted")


@with_agent_options
def review(
    flags: dict[str, Any],
    plan: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLAN]", help="The latest plan if left out.", autocompletion=completion.plans
        ),
    ] = None,
) -> int:
    """Read a plan full screen, comment on its lines, and approve it. `plan open` does the same."""
    session = PlanSession(Invocation.current(), flags)
    plan = plan or next(map(str, plan_paths(session.caller)), None)
    if not plan:
        raise Refusal("There is no plan in docs/plans/.", "Draft one with `ralphterm plan new REQUEST`.")
    plan_review = session.plan_review(plan)
    if obstacle := why_no_person(session.settings):
        name = shlex.quote(shown(plan_review.path, session.invocation.cwd))
        raise Refusal(
            f"This command opens the plan full screen and needs a terminal, but {obstacle}.",
            f"Without one, `ralphterm plan show {name}` shows how it is read, `ralphterm plan revise {name} "
            f"TEXT` has it changed, and `ralphterm plan approve {name}` approves it.",
        )
    return _review_and_run(session, plan_review)


def comment(
    plan: options.Plan,
    line: options.Line,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What should change.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the line's other comments. TEXT may then be empty.")
    ] = False,
) -> None:
    """Comment on a line. The comment is stored outside the plan until `revise` or `approve` sends it."""
    session = PlanSession(Invocation.current(), {})
    plan_review = session.plan_review(plan)
    replaced = [each for each in plan_review.comments() if each.line == line] if replace else []
    if text.strip() or not replaced:
        plan_review.add_comment(line, text)
    for each in replaced:
        plan_review.edit_comment(each.id, "")
    session.screen.say(f"Pending comments on {plan_review.name}: {len(plan_review.comments())}.")


@with_agent_options
def revise(
    flags: dict[str, Any],
    plan: options.Plan,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="What should change, besides the comments.")
    ] = None,
    json: options.Json = None,
) -> int:
    """Send the pending comments to the planner, and take its new version."""
    session = PlanSession(Invocation.current(), flags | {"json": json})
    plan_review = session.plan_review(plan)
    revise_plan(session.planner, plan_review, text)
    changed = counted(len(plan_review.changed_lines()), "line")
    return offer_review(session, plan_review, f"round {plan_review.round} · {changed} changed in")


@with_agent_options
def ask(
    flags: dict[str, Any],
    plan: options.Plan,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="What to ask.")],
) -> None:
    """Ask the planner about a plan, without changing or approving it."""
    session = PlanSession(Invocation.current(), flags)
    plan_review = session.plan_review(plan)
    for line in printable(ask_planner(session.planner, plan_review, question)).split("\n"):
        session.screen.say(f"| {line}")


def move(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The plan's old path or name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name, a path, or a folder.")],
) -> None:
    """Move a plan with its approval, holds and unfinished work. The file may have been moved already."""
    session = PlanSession(Invocation.current(), {})
    cwd = session.invocation.cwd
    session.require_not_from_agent()
    path = old_plan_path(session.caller, old, cwd)
    old, new = move_plan(session.caller, path, new_plan_path(path, new, cwd), session.screen.notice)
    session.screen.say(f"{old} is now {new}, with its approval, holds and unfinished work.")


def forget(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="The path or name of the deleted plan.")],
) -> None:
    """Drop what is stored about a plan that you have deleted. Unfinished work is saved as a restore point."""
    session = PlanSession(Invocation.current(), {})
    session.require_not_from_agent()
    path = old_plan_path(session.caller, plan, session.invocation.cwd)
    name = forget_plan(session.caller, path, session.screen.notice)
    session.screen.say(f"Nothing is stored about {name} any more.")


@with_agent_options
def approve(
    flags: dict[str, Any],
    plan: options.Plan,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Approve this task's checkpoint or waiting diff. Repeatable."),
    ] = None,
    edits: Annotated[
        Literal["auto", "review"] | None,
        typer.Option(help="With review, each task's diff waits for sign-off (default: as before)."),
    ] = None,
    comments: Annotated[
        Literal["notes", "drop"] | None,
        typer.Option(help="Pass pending comments to the implementer, or drop them."),
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Guidance for every task's prompts.")
    ] = None,
    context: Annotated[
        Literal["clean", "planning"],
        typer.Option(help="With planning, the implementer also gets your exchange with the planner."),
    ] = "clean",
    run: Annotated[
        bool, typer.Option("--run", help="Start the run now, with the options of the held run.")
    ] = False,
    pr: options.Pr = None,
) -> int:
    """Approve a plan's current text, or with --task one of its checkpoints or waiting diffs."""
    if pr is not None and not run:
        raise Refusal("--pr applies to a run, and this command starts none.", "Add --run.")
    session = PlanSession(Invocation.current(), flags)
    if pr:
        session.require_not_from_agent()
        bring_back(session.caller, plan_path(plan, session.invocation.cwd, session.caller))
    plan_review = session.plan_review(plan)
    given = flags | {"edits": edits, "pr": pr}
    resume_command = ResumeCommand(session.invocation, plan_review, given, task or ())
    if run:
        resume_command.require_possible()
    if task:
        if comments or context != "clean":
            raise Refusal(
                "--comments and --context apply only to the approval of a whole plan.",
                "Give them without --task.",
            )
        for task_id, diff in zip(task, approve_tasks(plan_review, task, note), strict=True):
            if not diff:
                session.screen.say(f"Task {task_id} may go ahead.")
                continue
            where = f" in workspace {diff.workspace_id}" if diff.workspace_id else ""
            session.screen.say(f"The diff of task {task_id}{where} is signed off.")
        if edits:
            set_edit_policy(plan_review.plan_store, edits)
    else:
        plan_review.approve(edits, comments, note, context)
        _say_approved(session, plan_review, resume_command, starts=run)
    return resume_command.run(session.screen) if run else 0


@with_agent_options
def reject(
    flags: dict[str, Any],
    plan: options.Plan,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What is wrong.")],
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="Send this task's waiting diff back to the implementer.")
    ] = None,
) -> int:
    """Reject a plan and have it drafted again, or with --task reject a waiting diff."""
    if not reason.strip():
        raise Refusal("The reason is empty.", "Say what is wrong, since the agent has nothing else to go on.")
    session = PlanSession(Invocation.current(), flags)
    plan_review = session.plan_review(plan)
    if task:
        answer_diff(plan_review, task, reason)
        session.screen.say(f"Task {task} goes back to the implementer when the plan is run again.")
        return 0
    if postponed := reject_plan(lambda: session.planner, plan_review, reason):
        session.screen.say(postponed)
        return 0
    return offer_review(session, plan_review, "Planned again:")


def step_add(plan: options.Plan, line: options.Line, text: StepText) -> None:
    """Add a step below the one on LINE, or at the end of the task that LINE is in."""
    _change_plan(plan, lambda parsed: add_step(parsed, line, text))


def step_edit(plan: options.Plan, line: options.Line, text: StepText) -> None:
    """Reword the step on LINE."""
    _change_plan(plan, lambda parsed: edit_step(parsed, line, text))


def step_drop(plan: options.Plan, line: options.Line) -> None:
    """Remove the step on LINE, with what is nested in it."""
    _change_plan(plan, lambda parsed: drop_step(parsed, line))


def step_checkpoint(plan: options.Plan, line: options.Line) -> None:
    """Make the task that LINE is in a checkpoint, which waits for your approval."""
    _change_plan(plan, lambda parsed: mark_checkpoint(parsed, line))


def _change_plan(plan: str, change: Callable[[Plan], str]) -> None:
    """Apply a change to a plan, and print the diff."""
    session = PlanSession(Invocation.current(), {})
    plan_review = session.plan_review(plan)
    before = plan_review.text
    plan_review.change(change)
    diff = list(unified_diff(before.splitlines(), plan_review.text.splitlines(), n=0, lineterm=""))
    # The first two lines name the files.
    session.screen.say("\n".join(diff[2:]) or "The plan already says that.")


def _request_text(request: str, cwd: Path) -> str:
    """Return the text of REQUEST, which is the text itself, a file that holds it, or `-` for stdin."""
    from_stdin = request == "-"
    if not from_stdin and not os.path.isfile(cwd / request):
        return request
    source = sys.stdin.fileno() if from_stdin else cwd / request
    try:
        with open(source, encoding="utf-8-sig", newline="", closefd=not from_stdin) as file:
            return file.read(LONGEST_REQUEST + 1)
    except UnicodeError:
        raise Refusal("The request is not UTF-8 text.", "Save it as UTF-8.") from None


def offer_review(session: PlanSession, plan_review: PlanReview, what_happened: str) -> int:
    """Open a new draft or revision in the reader, or say how to approve it if nobody is at a terminal."""
    cwd, env = session.invocation.cwd, session.invocation.env
    name = shown(plan_review.path, cwd)
    session.screen.say(f"{what_happened} {name}.")
    launch = launch_of(
        session.caller, cwd, with_sandbox(session.flags, session.settings), env, session.secrets
    )
    note_draft(plan_review.plan_store, launch)
    session.announce_draft(plan_review)
    if session.is_interactive and session.settings.hold != "off":
        return _review_and_run(session, plan_review)
    if session.screen.as_json:
        session.screen.document(
            {"plan": plan_review.name, "status": plan_review.status, "round": plan_review.round}
        )
    quoted = shlex.quote(name)
    session.screen.say(
        f"It is not approved. Read it with `ralphterm plan review {quoted}`, "
        f"or run `ralphterm plan approve {quoted}`."
    )
    return 0


def browse_and_review(invocation: Invocation, flags: dict[str, Any], plans: list[PlanInfo]) -> int:
    """Let the user choose one of the plans, and open it in the reader."""
    from ralphterm.ui.reader.browser import browse  # noqa: PLC0415

    if not (chosen := browse(plans)):
        return 0
    session = PlanSession(invocation, flags)
    return _review_and_run(session, session.plan_review(str(session.caller.root / chosen)))


def _review_and_run(session: PlanSession, plan_review: PlanReview) -> int:
    """Open the plan in the reader, and run it if the user asks for that."""
    resume_command = ResumeCommand(session.invocation, plan_review, session.flags)
    verb = session.open_reader(plan_review)
    if verb == "execute":
        return resume_command.run(session.screen)
    if verb == "approved":
        _say_approved(session, plan_review, resume_command, starts=False)
    else:
        name = shown(plan_review.path, session.invocation.cwd)
        session.screen.say(f"{name} is kept as it is. Its status is `{plan_review.status}`.")
    return 0


def _say_approved(
    session: PlanSession, plan_review: PlanReview, resume_command: ResumeCommand, starts: bool
) -> None:
    name = shlex.quote(shown(plan_review.path, session.invocation.cwd))
    edits = resume_command.edits or plan_review.edits
    if edits == "review":
        meaning = "each task's diff waits for sign-off"
    else:
        meaning = "edits that pass the gates are committed"
    session.screen.say(f"Approved {name} with the edit policy `{edits}`: {meaning}.")
    if not starts:
        commands = " or ".join(f"`{command}`" for command in resume_command.commands)
        session.screen.say(f"Start it with {commands}.")
