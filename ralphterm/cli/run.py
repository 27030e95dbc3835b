"""`ralphterm run`."""

from typing import Any

from ralphterm.cli import options
from ralphterm.cli.agent_options import with_agent_options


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
    junit: options.Junit = None,
    json: options.Json = None,
) -> int:
    """Implement, validate, review and commit each pending task of a plan."""
    own = {name: value for name, value in locals().items() if name not in ("flags", "plan")}
    return run_plan(plan, flags | own)


def run_plan(plan: str, flags: dict[str, Any]) -> int:
    from ralphterm.cli.running import conduct
    from ralphterm.engine.plans.plan_run import PlanRun
    from ralphterm.engine.runs.order import order_here

    return conduct(order_here(plan, flags, ["run", plan]), PlanRun)
