"""`ralphterm run`."""

import os
from pathlib import Path
from typing import Any

from ralphterm.cli import options


def run(
    plan: options.Plan,
    agent: options.Agent = None,
    agent_command: options.AgentCommand = None,
    model: options.Model = None,
    require_review: options.RequireReview = None,
    review_agent: options.ReviewAgent = None,
    review_command: options.ReviewCommand = None,
    review_model: options.ReviewModel = None,
    max_review_retries: options.MaxReviewRetries = None,
    max_fix_retries: options.MaxFixRetries = None,
    validate: options.Validate = None,
    timeout: options.Timeout = None,
    idle_timeout: options.IdleTimeout = None,
    max_wait: options.MaxWait = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    jobs: options.Jobs = None,
    no_speculate: options.NoSpeculate = None,
    hold: options.Hold = None,
    edits: options.Edits = None,
    workspace_id: options.WorkspaceId = None,
    dry_run: options.DryRun = None,
    no_commit: options.NoCommit = None,
    tasks_by: options.TasksBy = None,
    task: options.Task = None,
    skip: options.Skip = None,
    verify_only: options.VerifyOnly = None,
    note: options.Note = None,
    json: options.Json = None,
) -> int:
    """Implement, validate, review and commit each pending task of a plan."""
    flags = dict(locals())
    return _run(flags.pop("plan"), flags)


def _run(plan: str, flags: dict[str, Any]) -> int:
    import asyncio

    from ralphterm.cli.boundary import report
    from ralphterm.cli.place import callers_checkout
    from ralphterm.config.load import load_settings
    from ralphterm.engine.aftermath import Aftermath, announcement
    from ralphterm.engine.plan_run import PlanRun
    from ralphterm.engine.preflight import Order, draw_up
    from ralphterm.engine.recovery import recover_if_dead
    from ralphterm.events import Notice
    from ralphterm.process.tags import new_token
    from ralphterm.ui.dry_run import show_dry_run
    from ralphterm.ui.screen import Screen

    token, notices = new_token(), list[Notice]()
    caller = callers_checkout(token)
    order = Order(plan, flags, Path.cwd(), dict(os.environ))
    try:
        # Not the repository's config: after a kill it may still hold an agent's edits.
        if not load_settings(flags, order.env, None).dry_run:
            recover_if_dead(caller, notices.append)
        blueprint = draw_up(order, caller)
        screen = Screen(blueprint.secret_sources, blueprint.settings.as_json)
        if blueprint.settings.dry_run:
            show_dry_run(blueprint, screen)
            return 0
        summary, error = asyncio.run(PlanRun(blueprint, token, screen.follow, notices).run())
    finally:
        for notice in notices:
            Screen(order.env, as_json=True).notice(notice)
    if screen.as_json:
        screen.document(summary.model_dump())
    code = report(error) if error else 0
    if blueprint.settings.notify.terminal:
        screen.ring(*announcement(summary))
    Aftermath(blueprint, summary, token, screen.notice).carry_out()
    return code
