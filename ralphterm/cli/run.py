"""`ralphterm run`."""

from typing import Any

from ralphterm.cli import options
from ralphterm.cli.execute import new_request, run_workflow
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import with_agent_options
from ralphterm.features.pull_request.start import plan_workflow


@with_agent_options
def run(
    flags: dict[str, Any],
    plan: options.Plan,
    edits: options.Edits = None,
    dry_run: options.DryRun = None,
    no_commit: options.NoCommit = None,
    task: options.Task = None,
    skip: options.Skip = None,
    verify_only: options.VerifyOnly = None,
    note: options.Note = None,
    final_review: options.FinalReview = None,
    archive: options.Archive = None,
    pr: options.Pr = None,
    junit: options.Junit = None,
    json: options.Json = None,
) -> int:
    """Implement, validate, review and commit each pending task of a plan."""
    flags |= {
        "edits": edits,
        "dry_run": dry_run,
        "no_commit": no_commit,
        "task": task,
        "skip": skip,
        "verify_only": verify_only,
        "note": note,
        "final_review": final_review,
        "archive": archive,
        "pr": pr,
        "junit": junit,
        "json": json,
    }
    return run_plan(Invocation.current(), plan, flags)


def run_plan(invocation: Invocation, plan: str, flags: dict[str, Any]) -> int:
    """Run a plan in this terminal, and return the exit code."""
    return run_workflow(invocation, new_request(invocation, plan, flags, ["run", plan]), plan_workflow)
