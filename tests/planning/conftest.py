import pytest


@pytest.fixture(autouse=True)
def default_hold(project):
    del project.env["RALPHTERM_HOLD"]
    project.agents()
