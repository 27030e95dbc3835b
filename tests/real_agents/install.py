"""Installs the pinned agent CLIs into this folder: python -m tests.real_agents.install"""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
MANIFEST = FOLDER / "package.json"
MODULES = FOLDER / "node_modules"
# Written last, so that an interrupted install or a changed pin is installed again.
INSTALLED_MANIFEST = MODULES / ".installed-package.json"


def is_installed():
    return INSTALLED_MANIFEST.exists() and INSTALLED_MANIFEST.read_bytes() == MANIFEST.read_bytes()


def main():
    # Their tests run only on Linux.
    if is_installed() or sys.platform != "linux":
        return 0
    if not (shutil.which("node") and shutil.which("npm")):
        print("Node or npm is missing, so the tests of the real agent CLIs will be skipped.")
        return 0
    print("Installing the agent CLIs for the tests from npm.", flush=True)
    # Install scripts would run with this machine's environment, and a lock file would name its registry.
    options = ["--ignore-scripts", "--no-package-lock", "--include=optional", "--no-audit", "--no-fund"]
    exit_code = subprocess.run(["npm", "install", *options], cwd=FOLDER, stdin=subprocess.DEVNULL).returncode
    if exit_code == 0:
        shutil.copyfile(MANIFEST, INSTALLED_MANIFEST)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
