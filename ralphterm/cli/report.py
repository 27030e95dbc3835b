"""`ralphterm report`."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ralphterm.cli import options
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.output_file import OutputFile
from ralphterm.errors import Refusal
from ralphterm.features.pull_request.report import markdown_report
from ralphterm.git.checkout import Checkout
from ralphterm.reports.html.follow import follow_run, wait_for_start
from ralphterm.reports.html.page import render_page
from ralphterm.reports.html.report_data import read_report_data
from ralphterm.reports.journal import RunReader, choose_run, is_run_folder, run_to_follow
from ralphterm.state.holds import checkout_states
from ralphterm.ui.output import send
from ralphterm.ui.screen import Screen


def report(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="A run's id, a prefix or suffix of it, or its folder (default: the latest)."
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="Where to write it (default: the run's folder).")
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Keep it current until the run ends. The open page refreshes."),
    ] = False,
    markdown: Annotated[
        bool,
        typer.Option("--markdown", help="Print the text of a pull request, over all of the plan's runs."),
    ] = False,
    json: options.Json = None,
) -> int:
    """Write one self-contained HTML page about a run."""
    if markdown and (follow or output is not None):
        raise Refusal(
            "--markdown prints its text once, so it takes neither --follow nor --output.",
            "Redirect it with `>`.",
        )
    invocation = Invocation.current()
    screen = invocation.screen_for_showing(json)
    try:
        caller = invocation.open_checkout()
    except Refusal:
        # A folder that was downloaded from CI needs no repository.
        if not (run and is_run_folder(invocation.cwd / run)):
            raise
        caller = None
    if caller and follow and not run and (run := run_to_follow(caller)):
        wait_for_start(RunReader(caller, run))
    folder = _run_folder(run or "latest", caller, invocation.cwd)
    if markdown:
        _print_markdown(screen, caller, folder)
        return 0
    path, write = _page_file(output, folder, caller, invocation.cwd)
    reader = RunReader(caller, folder.name) if caller else None
    if follow and reader and reader.folder.resolve() == folder:
        try:
            account = follow_run(reader, write, on_first_page=lambda: screen.say(str(path)))
        except KeyboardInterrupt:
            invocation.stderr().say("The page is no longer kept current. That does not stop the run.")
            return 130
        invocation.stderr().say(f"Run {account.summary.run_id} is over: {account.state}.")
    else:
        states = checkout_states(caller) if caller else []
        running = {state.mark.run_id for state in states if state.mark and state.is_running}
        account = read_report_data(folder, running)
        write(render_page(account))
        if not screen.as_json:
            screen.say(str(path))
    if screen.as_json:
        screen.document({"run_id": account.summary.run_id, "state": account.state, "path": str(path)})
    return 0


def _print_markdown(screen: Screen, caller: Checkout | None, folder: Path) -> None:
    text = markdown_report(caller, folder)
    if screen.as_json:
        screen.document({"run_id": folder.name, "markdown": text})
    else:
        send(sys.stdout, text)


def _run_folder(run: str, caller: Checkout | None, cwd: Path) -> Path:
    runs = caller.data_dir / "runs" if caller else None
    is_run_id = runs and "/" not in run and is_run_folder(runs / run)
    return (cwd / run).resolve() if is_run_folder(cwd / run) and not is_run_id else choose_run(run, runs)


def _page_file(
    output: str | None, folder: Path, caller: Checkout | None, cwd: Path
) -> tuple[Path, Callable[[Iterable[bytes]], None]]:
    """Return the page's path and what writes it, or refuse a file that may not be replaced."""
    if output is not None:
        file = OutputFile(output, "--output", caller, cwd)
        file.require_replaceable(b'<meta name="generator" content="ralphterm">')
        return file.path, file.write
    default = folder / "report.html"
    if default.is_symlink():
        raise Refusal(f"{default} is a link.", "Remove it, or add --output FILE.")
    file = OutputFile(default, "--output", caller, cwd)
    # As private as the rest of the run's records.
    return file.path, partial(file.write, mode=0o600)
