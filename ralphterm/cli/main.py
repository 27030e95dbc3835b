"""The entry point, and the table of all commands."""

import gc
import sys
from typing import Annotated

import typer
from typer.core import TyperGroup

from ralphterm import __version__
from ralphterm.cli.boundary import exit_code_of
from ralphterm.cli.groups import Command, GoalGroup, Group, LoopGroup, PlanGroup

COMMANDS = (
    Command("run", "run.run", "Implement, validate, review and commit a plan's tasks."),
    Command("review", "review.review", "Have the reviewers read all that the branch has changed."),
    Command("status", "status.status", "Show the runs, and what waits for you."),
    Command("logs", "logs.logs", "Show a run's progress, or one task's transcripts."),
    Command("say", "say.say", "Give guidance to the run that is going on, or to the next one."),
    Command("pause", "pause.pause", "Hold the runs once their current attempts have ended."),
    Command("report", "report.report", "Write one self-contained HTML page about a run."),
    Command("rewind", "rewind.rewind", "List the restore points, or go back to one."),
    Command("prune", "prune.prune", "Remove the records of old runs and planner calls."),
    Command("init", "init.init", "Write a first .ralphterm.toml."),
    Command("doctor", "doctor.doctor", "Check git, the agents, the config, leftovers and disk use."),
    PlanGroup(
        "plan",
        "Draft, review and approve plans.",
        Command("new", "plan.new", "Have the planner draft a plan."),
        Command("import", "plan_import.import_", "Draft a plan from a file or from GitHub issues."),
        Command("list", "plan_show.list_", "List the plans with their status."),
        Command("show", "plan_show.show", "Show how a plan is read."),
        Command("review", "plan.review", "Read a plan full screen, comment on it and approve it."),
        Command("comment", "plan.comment", "Comment on a line of a plan."),
        Command("revise", "plan.revise", "Have the planner revise a plan by your comments."),
        Command("ask", "plan.ask", "Ask the planner about a plan."),
        Command("move", "plan.move", "Move a plan with its approval, holds and unfinished work."),
        Command("forget", "plan.forget", "Drop what is stored about a plan that you have deleted."),
        Command("approve", "plan.approve", "Approve a plan, a checkpoint or a waiting diff."),
        Command("reject", "plan.reject", "Reject a plan or a waiting diff."),
        Group(
            "step",
            "Change one step of a plan.",
            Command("add", "plan.step_add", "Add a step."),
            Command("edit", "plan.step_edit", "Reword a step."),
            Command("drop", "plan.step_drop", "Remove a step."),
            Command("checkpoint", "plan.step_checkpoint", "Make a task wait for your approval."),
        ),
    ),
    GoalGroup(
        "goal",
        "Work until a condition holds.",
        Command("start", "goal.start", "Set a goal, and work until the judge finds it met."),
        Command("status", "status.goal_status", "Show the current goal, or the last one achieved."),
        Command("pause", "goal.pause", "Stop the work at once, and keep the goal."),
        Command("resume", "goal.resume", "Continue the goal in this terminal."),
        Command("clear", "goal.clear", "Stop the work at once, and drop the goal."),
    ),
    LoopGroup(
        "loop",
        "Repeat a prompt or routine maintenance.",
        Command("start", "loop.start", "Repeat a prompt until it is done, cancelled or seven days old."),
        Command("list", "status.loop_list", "Show the repository's loops."),
        Command("cancel", "loop.cancel", "End a loop at once."),
    ),
    Group(
        "sign-off",
        "Approve or reject the diff of a goal, loop or review.",
        Command("approve", "sign_off.approve", "Approve the diff, so that it is committed."),
        Command("reject", "sign_off.reject", "Send the diff back to the implementer."),
    ),
    Group(
        "workspace",
        "Manage workspaces: separate worktrees to run plans in.",
        Command("create", "workspace.create", "Create a workspace from HEAD and prepare it."),
        Command("list", "status.workspace_list", "List the workspaces of this checkout."),
        Command("cleanup", "workspace.cleanup", "Remove workspaces."),
    ),
    Group(
        "state",
        "Move unfinished runs to another clone.",
        Command("export", "state.export", "Write unfinished work, holds and records to one file."),
        Command("import", "state.import_", "Import such a file, so that the run continues here."),
    ),
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ralphterm {__version__}")
        raise typer.Exit


def ralphterm(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run a Markdown plan through coding agents, and commit only what was validated and reviewed."""


def build_app() -> TyperGroup:
    """Return the `ralphterm` command, with all the others under it."""
    app = typer.main.get_command(typer.Typer(callback=ralphterm, no_args_is_help=True, rich_markup_mode=None))
    assert isinstance(app, TyperGroup)
    for command in COMMANDS:
        app.add_command(command)
    return app


def main() -> None:
    # Imports make many objects and no garbage. Collecting them would take a fifth of a short command.
    gc.set_threshold(300_000)
    code = exit_code_of(lambda: build_app().main(prog_name="ralphterm", standalone_mode=False))
    gc.freeze()
    sys.exit(code)
