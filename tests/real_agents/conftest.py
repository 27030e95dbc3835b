import os
import subprocess
import sys

import pytest

from tests.real_agents import clis
from tests.real_agents.host import AS_THIS_USER, UNSHARE, Host
from tests.real_agents.install import is_installed
from tests.support.isolation import MACHINE_PATHS

# Read now, because the environment is emptied before the first test.
IN_CI = bool(os.environ.get("CI"))


@pytest.fixture(scope="session")
def real_clis():
    if sys.platform != "linux":
        pytest.skip("Only on Linux can the real agent CLIs be kept from the network and the keychain.")
    if not MACHINE_PATHS["node"]:
        pytest.skip("Node is missing, so the real agent CLIs cannot run.")
    give_up = pytest.fail if IN_CI else pytest.skip
    if not is_installed():
        give_up("The real agent CLIs are not installed. Run: python -m tests.real_agents.install")
    if not MACHINE_PATHS["unshare"]:
        give_up("The real agent CLIs need a network namespace, and `unshare` is missing.")
    trial = subprocess.run([*UNSHARE, *AS_THIS_USER, "true"], capture_output=True, text=True)
    if trial.returncode:
        give_up(f"The real agent CLIs need a network namespace: {trial.stderr.strip()}")


@pytest.fixture
def host(real_clis, tmp_path_factory):
    return Host(tmp_path_factory.mktemp("host"))


@pytest.fixture(params=clis.ALL, ids=lambda cli: cli.name)
def cli(request):
    return request.param
