import os
import signal
from contextlib import closing
from unittest import mock

import pytest

from tests.support.github import serving_github
from tests.support.isolation import bare_environment, link_tools
from tests.support.project import Project
from tests.support.pull_requests import Hub
from tests.support.terminal import Terminal
from tests.support.warm_start import WarmStart


def pytest_configure():
    # A background job ignores Ctrl-C, and nohup SIGHUP. Every command under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since tests also wait for time-outs and the disk."""
    return (os.cpu_count() or 1) + 2


def pytest_addoption(parser):
    parser.addoption("--cold-starts", action="store_true", help="start a new Python for every command")
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    if not (config.getoption("--slow") or config.getoption("file_or_dir")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def tools(tmp_path_factory):
    """Replace the whole environment before any test runs, so that no test can inherit the machine's."""
    folder = link_tools(tmp_path_factory.mktemp("tools"))
    with mock.patch.dict(os.environ, bare_environment(tmp_path_factory.mktemp("home"), folder), clear=True):
        yield folder


@pytest.fixture(scope="session")
def warm_start(request, tools):
    if request.config.getoption("--cold-starts"):
        yield None
        return
    with closing(WarmStart(bare_environment(tools.parent / "warm-home", tools))) as server:
        yield server


@pytest.fixture
def make_project(tmp_path, tools, warm_start):
    made = []

    def make(*init_options):
        made.append(Project(tmp_path.resolve() / f"p{len(made)}", tools, *init_options))
        made[-1].warm_start = warm_start
        return made[-1]

    yield make
    for project in made:
        project.stop_all()


@pytest.fixture
def project(make_project):
    """A repository with a committed plan of one task. `agents()` gives it scripted agents."""
    return make_project()


@pytest.fixture
def github(project):
    """The mock of GitHub's API. The project has a remote there, and the real gh with a dummy token."""
    with serving_github(project) as mock_api:
        yield mock_api


@pytest.fixture
def hub(project, github):
    """The mock with pull requests, and a bare remote that has the project's `main`."""
    # Every interval of a wait for CI follows from this, so the checks are read once.
    project.env["RALPHTERM_MAX_WAIT"] = "1ms"
    return Hub(project, github)


@pytest.fixture
def terminal(project):
    with closing(Terminal(project)) as terminal:
        yield terminal
