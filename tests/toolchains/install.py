"""Installs the package managers and test runners that the tests run: python -m tests.toolchains.install"""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
INSTALLED = FOLDER / "installed"
MODULES = INSTALLED / "node/node_modules"
VENV = INSTALLED / "python/venv"
MORE_VENV = INSTALLED / "more-python/venv"
WHEELS = INSTALLED / "python/wheels"

PYTHON_TOOLS = ["uv~=0.14.0", "poetry~=2.5.4", "commitizen~=4.21.3"]
# Apart from Poetry, whose libraries they share in other versions. PDM fails with hishel 2.
MORE_PYTHON_TOOLS = ["pdm~=2.29.4", "hishel<2", "pipenv~=2027.0"]
# What a test project needs to be built, installed as editable and tested, with no registry.
OFFLINE_WHEELS = ["editables", "hatchling", "pip", "poetry-core", "pytest", "setuptools", "wheel"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, check=True)


def install_node_tools(folder):
    shutil.copy(FOLDER / "package.json", folder)
    # Install scripts would run with this machine's environment.
    options = ["--ignore-scripts", "--no-package-lock", "--include=optional", "--no-audit", "--no-fund"]
    run("npm", "install", *options, "--loglevel=error", cwd=folder)


def install_python_tools(folder):
    run(sys.executable, "-m", "venv", "--without-pip", VENV)
    run(*PIP, "--python", VENV / "bin/python", "install", *PYTHON_TOOLS)
    run(*PIP, "download", "--only-binary=:all:", "--dest", WHEELS, *OFFLINE_WHEELS)


def install_more_python_tools(folder):
    run(sys.executable, "-m", "venv", "--without-pip", MORE_VENV)
    run(*PIP, "--python", MORE_VENV / "bin/python", "install", *MORE_PYTHON_TOOLS)


def install_once(name, wanted, install):
    folder = INSTALLED / name
    # Written last, so that an interrupted install or a changed pin is installed again.
    stamp = folder / "stamp"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the {name} tools for the tests.", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    install(folder)
    stamp.write_text(wanted)


def main():
    try:
        # A venv names its own folder and its Python.
        install_once("python", repr((PYTHON_TOOLS, OFFLINE_WHEELS, VENV, sys.version)), install_python_tools)
        more = repr((MORE_PYTHON_TOOLS, MORE_VENV, sys.version))
        install_once("more-python", more, install_more_python_tools)
        if shutil.which("node") and shutil.which("npm"):
            install_once("node", (FOLDER / "package.json").read_text(), install_node_tools)
        else:
            print("Node or npm is missing, so the tests of JavaScript projects will be skipped.")
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
