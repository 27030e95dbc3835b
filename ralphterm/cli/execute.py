"""Runs a workflow in this terminal, for `run`, `review`, `goal` and `loop`."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from ralphterm.agents.limits import Budget
from ralphterm.cli.boundary import report
from ralphterm.cli.ci_outputs import CiOutputs
from ralphterm.cli.hold_prompts import ask_about_hold
from ralphterm.cli.invocation import Invocation
from ralphterm.config import load_settings
from ralphterm.errors import Held, RalphtermError, Refusal
from ralphterm.events import Notice
from ralphterm.features.say import Recipient, confirmation, give_guidance
from ralphterm.git.checkout import Checkout
from ralphterm.process.leftovers import new_token
from ralphterm.reports.run_records import Observer
from ralphterm.reports.summary import Summary
from ralphterm.run.approvals import PendingApprovals
from ralphterm.run.config import RunConfig
from ralphterm.run.notifications import PostRunHooks, announcement
from ralphterm.run.recovery.killed_run import recover_if_dead
from ralphterm.run.request import RunRequest, command_line
from ralphterm.run.runner import Runner
from ralphterm.run.workflow import Workflow
from ralphterm.ui.dry_run import show_dry_run
from ralphterm.ui.live.view import LiveView
from ralphterm.ui.questions import has_person
from ralphterm.ui.screen import Screen
from ralphterm.workspace.known_secrets import find_secrets

MakeWorkflow = Callable[[RunRequest, Checkout], Workflow]


class RunOutcome(NamedTuple):
    """How a run ended, and the hooks that are still to be run."""

    config: RunConfig
    screen: Screen
    summary: Summary
    error: RalphtermError | None
    post_run: PostRunHooks

    def announce(self) -> None:
        """Send the notifications that the run has ended."""
        if self.config.settings.notify.terminal:
            self.screen.ring(*announcement(self.summary))
        self.post_run.notify()


def new_request(
    invocation: Invocation, plan: str, flags: Mapping[str, Any], command: Iterable[str]
) -> RunRequest:
    """Return the request for a run. `command` has the words that would start it again, without flags."""
    return RunRequest(plan, flags, invocation.cwd, invocation.env, command_line(command, flags))


def run_workflow(
    invocation: Invocation,
    request: RunRequest,
    make_workflow: MakeWorkflow,
    more_json: Callable[[], dict[str, object]] = dict,
) -> int:
    """Run a workflow, and again each time that the user answers its hold. Return the exit code."""
    while outcome := run_once(invocation, request, make_workflow):
        error = outcome.error
        if outcome.screen.as_json:
            outcome.screen.document(outcome.summary.model_dump() | more_json())
        if not (isinstance(error, Held) and error.asks and has_person(outcome.config.settings)):
            code = report(error) if error else 0
            outcome.post_run.finish()
            outcome.announce()
            return code
        outcome.announce()
        if outcome.post_run.interruption or not ask_about_hold(invocation, request, error):
            outcome.post_run.finish()
            return report(error)
        if outcome.config.settings.edits_was_given and outcome.config.mode.edits == "review":
            # Sign-off that was asked for meanwhile is not switched off by the older option.
            request = request._replace(flags={**request.flags, "edits": "review"})
    return 0


def run_once(
    invocation: Invocation, request: RunRequest, make_workflow: MakeWorkflow, budget: Budget | None = None
) -> RunOutcome | None:
    """Run a workflow until it ends or is held. Return None if it was a dry run."""
    token = new_token()
    notices: list[Notice] = []
    caller = invocation.open_checkout(token)
    ci = CiOutputs(request, caller, invocation.cwd)
    try:
        recover_unless_dry(request, caller, notices.append)
        workflow = make_workflow(request, caller)
        config = workflow.config
        if config.settings.dry_run:
            show_dry_run(config)
            return None
        screen = Screen(config.request.env, config.settings.as_json, config.secrets)
        with _watching(screen, config) as observer:
            runner = Runner(workflow, token, ci.wrap(observer, config), screen.ring, notices)
            summary, error = asyncio.run(runner.run(budget or Budget(config.settings)))
    except BaseException as stop:
        if isinstance(stop, Refusal):
            # It may quote the plan or a flag, and may have come before the run knew its secrets.
            with suppress(RalphtermError, OSError):
                stop.redact(find_secrets(caller, request.env).redact)
        ci.report_early_end(stop)
        raise
    finally:
        for notice in notices:
            invocation.stderr().notice(notice)
    if error:
        error.redact(config.secrets.redact)
    return RunOutcome(config, screen, summary, error, PostRunHooks(config, summary, token, screen.notice))


@contextmanager
def _watching(screen: Screen, config: RunConfig) -> Iterator[Observer]:
    """Yield what shows a run's events: the live view in a terminal, and plain lines elsewhere."""
    if not screen.can_redraw:
        yield screen.follow
        return
    with LiveView(screen.stream, screen.in_colour, config.mode, partial(_say, config)) as view:
        yield view.follow


def _say(config: RunConfig, task_id: str | None, text: str) -> str:
    """Store guidance that was typed in the run's live view, and return what to tell the person."""
    approvals = PendingApprovals(config.caller, config.name, config.settings)
    guidance = give_guidance(approvals, config.secrets, text, task_id, config.settings.workspace_id)
    return confirmation(Recipient(config.name, is_running=True), guidance)


def recover_unless_dry(request: RunRequest, caller: Checkout, notify: Callable[[Notice], None]) -> None:
    """Stop the agents of a killed run and save its work, unless this is a dry run."""
    # Not the repository's config, since a mistake in that must not leave a killed run's agents working.
    if not load_settings(request.flags, request.env, None).dry_run:
        recover_if_dead(caller, notify)
