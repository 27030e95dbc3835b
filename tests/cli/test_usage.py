"""The version, help, usage errors and the error boundary."""

import errno
import signal
import sys
import tempfile
from importlib.metadata import entry_points

import pytest

from ralphterm import __version__
from ralphterm.cli.boundary import exit_code_of
from ralphterm.cli.main import main
from ralphterm.errors import Held
from tests.support.project import PLAN


def test_the_version_needs_no_repository(project):
    assert project.cli("--version", cwd=project.outside).output == f"ralphterm {__version__}\n"


@pytest.mark.parametrize("command", ["--help", "plan list", "report --help", "rewind", "workspace list"])
def test_a_command_that_only_shows_something_loads_nothing_that_runs_agents(project, command):
    process = project.start(*command.split(), program=(sys.executable, "-X", "importtime", "-m", "ralphterm"))
    loaded = set(process.communicate()[1].split())
    assert process.returncode == 0 and "ralphterm.cli.main" in loaded
    assert not loaded & {"asyncio", "ralphterm.agents.adapter", "jinja2", "rich.console", "textual"}


def test_the_installed_command_is_the_one_under_test():
    (command,) = entry_points(group="console_scripts", name="ralphterm")
    assert command.load() is main


@pytest.mark.parametrize("group", [[], ["workspace"], ["plan"]])
def test_help_is_an_answer_when_asked_for_and_an_error_otherwise(ralphterm, group):
    asked = ralphterm(*group, "--help").stdout
    assert "Commands:" in asked
    assert ralphterm(*group, expect=2).stderr == asked


@pytest.mark.parametrize(
    ("arguments", "cause", "helper"),
    [
        (["launch"], "launch", "ralphterm"),
        (["run"], "PLAN", "ralphterm run"),
        (["run", PLAN, "--require-reveiw"], "--require-review", "ralphterm run"),
        (["run", PLAN, "second.md"], "second.md", "ralphterm run"),
        (["workspace", "create", "-f"], "-f", "ralphterm workspace create"),
    ],
)
def test_a_usage_error_names_the_mistake_and_the_help(refused, arguments, cause, helper):
    said, remedy = refused(*arguments).splitlines()
    assert cause in said
    assert remedy == f"remedy: See `{helper} --help`."


def test_a_flag_without_its_value(refused):
    assert "--agent" in refused("run", PLAN, "--agent")


@pytest.fixture
def exit_code_after():
    def fail_with(error):
        def command():
            raise error

        return exit_code_of(command)

    handler = signal.getsignal(signal.SIGTERM)
    yield fail_with
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (KeyboardInterrupt(), 130, "The run was interrupted.\n"),
        (Held("It waits.", "Go on."), 3, "It waits.\nremedy: Go on.\n"),
        (OSError(errno.ENOSPC, "No space", "a"), 1, "error: No space (a).\nremedy: Free some disk space."),
    ],
)
def test_expected_failures_have_their_exit_codes(exit_code_after, capsys, error, code, said):
    assert exit_code_after(error) == code
    assert capsys.readouterr().err.startswith(said)


def test_a_crash_leaves_its_traceback_in_a_log_without_secrets(
    exit_code_after, capsys, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("MY_TOKEN", "a-value-of-some-length")
    assert exit_code_after(ValueError("a-value-of-some-length")) == 1

    (log,) = tmp_path.iterdir()
    cause, remedy = capsys.readouterr().err.splitlines()
    assert "[redacted:MY_TOKEN]" in cause and str(log) in remedy
    assert log.read_text().endswith("ValueError: [redacted:MY_TOKEN]\n")
