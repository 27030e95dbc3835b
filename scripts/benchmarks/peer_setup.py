"""Installs the pinned peers into this folder, and finds the way to run them with no network."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.benchmarks.sandbox import Command

FOLDER = Path(__file__).resolve().parent
MANIFEST = FOLDER / "package.json"
MODULES = FOLDER / "node_modules"
# Written last, so that an interrupted install or a changed pin is installed again.
INSTALLED_MANIFEST = MODULES / ".installed-package.json"
VERSIONS = json.loads(MANIFEST.read_text())["dependencies"]


class PeersUnavailable(Exception):
    pass


def machine_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise PeersUnavailable(f"{name} is not on PATH")


def install() -> None:
    if INSTALLED_MANIFEST.exists() and INSTALLED_MANIFEST.read_bytes() == MANIFEST.read_bytes():
        return
    npm = machine_program("npm")
    print("Installing the peers from npm, about 900 MB. --no-peers does without.", file=sys.stderr)
    # Install scripts would run with this machine's environment, and a lock file would name its registry.
    options = ["--ignore-scripts", "--no-package-lock", "--include=optional", "--no-audit", "--no-fund"]
    done = subprocess.run([npm, "install", *options], cwd=FOLDER, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    if done.returncode:
        raise PeersUnavailable("npm install failed")
    shutil.copyfile(MANIFEST, INSTALLED_MANIFEST)


def bun() -> Path:
    """With install scripts off, the program stays in the package for this platform."""
    if found := sorted(MODULES.glob("@oven/*/bin/bun"), key=lambda path: len(str(path))):
        return found[0]
    raise PeersUnavailable("npm has no bun for this platform")


def without_network() -> Command:
    if sys.platform != "linux":
        return ()
    unshare = machine_program("unshare")
    # All but root need a user namespace as well.
    for flags in ("-n", "-rn"):
        if subprocess.run([unshare, flags, "true"], capture_output=True).returncode == 0:
            return (unshare, flags)
    raise PeersUnavailable("unshare -n is not permitted here, and peers are not run with a network")
