import os
from unittest import mock

import pytest

from tests.support.isolation import bare_environment, link_tools


@pytest.fixture(scope="session", autouse=True)
def tools(tmp_path_factory):
    """Replace the whole environment before any test runs, so that no test can inherit the machine's."""
    folder = link_tools(tmp_path_factory.mktemp("tools"))
    with mock.patch.dict(os.environ, bare_environment(tmp_path_factory.mktemp("home"), folder), clear=True):
        yield folder
