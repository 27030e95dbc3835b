import pytest

from tests.ui.terminal import Terminal


@pytest.fixture
def terminal(project):
    made = Terminal(project)
    yield made
    made.close()
