"""Commands that start no agent run in the test's own process, which saves starting Python."""

import os
import signal
import sys
from contextlib import chdir
from types import SimpleNamespace
from unittest import mock

import pytest

from ralphterm.cli.main import main
from tests.support.project import files_under


@pytest.fixture
def ralphterm(project, capsys):
    """Runs a command, and checks that it changed nothing and started no agent."""

    def state():
        folder = project.root.parent
        return files_under(folder), set(folder.rglob("*"))

    def invoke(*arguments, expect=0, cwd=None, env=None):
        before, handler = state(), signal.getsignal(signal.SIGTERM)
        with (
            chdir(cwd or project.root),
            mock.patch.dict(os.environ, project.env | (env or {}), clear=True),
            mock.patch.object(sys, "argv", ["ralphterm", *map(str, arguments)]),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        signal.signal(signal.SIGTERM, handler)
        stdout, stderr = capsys.readouterr()
        assert ended.value.code == expect, stdout + stderr
        assert project.calls == []
        assert state() == before
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return invoke


@pytest.fixture
def refused(ralphterm):
    """Runs a command that must be refused with a line of cause and one of remedy, and returns them."""

    def invoke(*arguments, **options):
        result = ralphterm(*arguments, expect=2, **options)
        assert result.stdout == ""
        assert [line.partition(": ")[0] for line in result.stderr.splitlines()] == ["error", "remedy"]
        return result.stderr

    return invoke


@pytest.fixture
def no_identity(project):
    project.git("config", "--remove-section", "user")
