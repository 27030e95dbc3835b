"""Wires a run to the terminal, and runs it again each time that a person there answers its hold."""

import asyncio
import os
from pathlib import Path
from typing import Any

from ralphterm.cli.boundary import report
from ralphterm.cli.ci_outputs import CiOutputs
from ralphterm.cli.place import callers_checkout
from ralphterm.config.load import load_settings
from ralphterm.engine.aftermath import Aftermath, announcement
from ralphterm.engine.plan_run import PlanRun
from ralphterm.engine.preflight import Order, draw_up
from ralphterm.engine.recovery import recover_if_dead
from ralphterm.errors import Held
from ralphterm.events import Notice
from ralphterm.process.tags import new_token
from ralphterm.ui.asking import has_person
from ralphterm.ui.dry_run import show_dry_run
from ralphterm.ui.screen import Screen


def run_plan(plan: str, flags: dict[str, Any]) -> int:
    while (code := _run_once(plan, flags)) is None:
        pass
    return code


def _run_once(plan: str, flags: dict[str, Any]) -> int | None:
    token, notices = new_token(), list[Notice]()
    caller = callers_checkout(token)
    order = Order(plan, flags, Path.cwd(), dict(os.environ))
    ci = CiOutputs(order, caller)
    try:
        # Not the repository's config: after a kill it may still hold an agent's edits.
        if not load_settings(flags, order.env, None).dry_run:
            recover_if_dead(caller, notices.append)
        blueprint = draw_up(order, caller)
        screen = Screen(blueprint.secret_sources, blueprint.settings.as_json)
        if blueprint.settings.dry_run:
            show_dry_run(blueprint, screen)
            return 0
        with screen.watching(blueprint.mode) as observer:
            summary, error = asyncio.run(
                PlanRun(blueprint, token, ci.around(observer, blueprint), notices).run()
            )
    except BaseException as stop:
        ci.stopped(stop)
        raise
    finally:
        for notice in notices:
            Screen(order.env, as_json=True).notice(notice)
    if screen.as_json:
        screen.document(summary.model_dump())
    aftermath = Aftermath(blueprint, summary, token, screen.notice)
    if blueprint.settings.notify.terminal:
        screen.ring(*announcement(summary))
    if isinstance(error, Held) and error.asks and has_person(blueprint.settings):
        from ralphterm.cli.answering import answer
        from ralphterm.cli.planning import Planning

        aftermath.notify()
        if answer(Planning(flags), plan, error):
            return None
        aftermath.finish()
        return report(error)
    code = report(error) if error else 0
    aftermath.finish()
    aftermath.notify()
    return code
