"""`ralphterm doctor`."""

from contextlib import suppress
from typing import Annotated

import typer

from ralphterm.cli import completion, options
from ralphterm.cli.invocation import Invocation
from ralphterm.config import load_settings
from ralphterm.errors import Refusal
from ralphterm.features.doctor.checks import run_checks
from ralphterm.features.doctor.finding import Finding, fault
from ralphterm.files import root_above
from ralphterm.process.leftovers import new_token
from ralphterm.ui.maintenance import show_conclusion, show_finding


def doctor(
    plan: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLAN]",
            help="Also try this plan's validation on the untouched code.",
            autocompletion=completion.plans,
        ),
    ] = None,
    tests: Annotated[
        bool, typer.Option("--tests", help="Try the config's or the project's tests, even with no plan.")
    ] = False,
    sandbox: options.Sandbox = None,
    json: options.Json = None,
) -> int:
    """Check git, the agents, the config and what earlier runs left behind."""
    invocation = Invocation.current()
    token = new_token()
    findings: list[Finding] = []
    as_json = bool(json)
    # A broken config is one of the findings, so it must not stop the command.
    for root in (None, root_above(invocation.cwd)):
        with suppress(Refusal):
            as_json = load_settings({"json": json}, invocation.env, root).as_json
    screen = invocation.screen(as_json)

    def found(finding: Finding) -> None:
        findings.append(finding)
        show_finding(finding, screen)

    try:
        caller = invocation.open_checkout(token)
    except Refusal as refusal:
        found(fault("git", refusal))
    else:
        run_checks(caller, plan, tests, invocation.cwd, invocation.env, token, found, {"sandbox": sandbox})
    show_conclusion(findings, screen)
    return 1 if any(finding.status == "fault" for finding in findings) else 0
