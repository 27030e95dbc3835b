"""Gives a test project real package managers and test runners, which reach no registry.

Import this at the top of a test file. It looks for the machine's tools before the tests hide them.
"""

import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.toolchains.install import MODULES, MORE_VENV, VENV, WHEELS

IN_CI = bool(os.environ.get("CI"))

# Bound and never listening, so that it refuses every connection and no other program can take it.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
NO_REGISTRY = f"http://127.0.0.1:{_closed_port.getsockname()[1]}"


def _on_machine(*names):
    return {name: shutil.which(name) for name in names}


def _rust():
    """Return the toolchain's own programs, since rustup's need the real home folder."""
    programs = _on_machine("cargo", "rustc", "rustdoc")
    if shutil.which("rustup"):
        found = subprocess.run(["rustup", "which", "cargo"], capture_output=True, text=True).stdout.strip()
        programs = {name: found and Path(found).with_name(name) for name in programs}
    return programs | _on_machine("cc", "ld", "as")


_NODE = _on_machine("node")
# For each tool, the programs that it puts on PATH.
PROGRAMS = {
    "node": _NODE,
    "npm": _on_machine("node", "npm", "npx"),
    "pnpm": _NODE | {"pnpm": MODULES / ".bin/pnpm"},
    "yarn": _NODE | {"yarn": MODULES / "yarn/bin/yarn.js"},
    "yarn-berry": _NODE | {"yarn": MODULES / "@yarnpkg/cli-dist/bin/yarn.js"},
    "bun": {"bun": min(MODULES.glob("@oven/bun-*/bin/bun"), key=lambda path: len(str(path)), default=None)},
    **{
        name: _NODE | {name: MODULES / ".bin" / name}
        for name in ("commitlint", "eslint", "git-cz", "husky", "jest", "playwright", "vitest")
    },
    "pip": {},
    "uv": {"uv": VENV / "bin/uv"},
    "poetry": {"poetry": VENV / "bin/poetry"},
    **{name: {name: MORE_VENV / "bin" / name} for name in ("pdm", "pipenv")},
    "commitizen": {"cz": VENV / "bin/cz"},
    "cargo": _rust(),
    "cmake": _on_machine("cmake", "make", "cc", "ld", "as"),
    **{name: _on_machine(name) for name in ("go", "git-crypt", "make", "chromium")},
}

_EVERY_TOOL = {"HTTP_PROXY": NO_REGISTRY, "HTTPS_PROXY": NO_REGISTRY, "NO_PROXY": "127.0.0.1,localhost"}
_NPM = {
    "npm_config_registry": NO_REGISTRY,
    "npm_config_fetch_retries": "0",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
}
_PIP = {
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": str(WHEELS),
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
VARIABLES = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _NPM),
    "yarn-berry": {
        "YARN_NPM_REGISTRY_SERVER": NO_REGISTRY,
        "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
        "YARN_HTTP_RETRY": "0",
        "YARN_ENABLE_TELEMETRY": "0",
    },
    "pip": _PIP,
    "uv": {"UV_PYTHON_DOWNLOADS": "never", "UV_HTTP_RETRIES": "0"},
    "poetry": _PIP | {"POETRY_KEYRING_ENABLED": "false"},
    "pdm": {"PDM_CHECK_UPDATE": "0"},
    "cargo": {"CARGO_NET_OFFLINE": "true"},
    "go": {"GOPROXY": "off", "GOSUMDB": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"},
}
HOME_FILES = {
    "uv": {".config/uv/uv.toml": f'no-index = true\nfind-links = ["{WHEELS}"]\n'},
    "yarn": {".yarnrc": f'disable-self-update-check true\nregistry "{NO_REGISTRY}"\n'},
    # Otherwise go starts a process that outlives it and writes in the home folder.
    "go": {".config/go/telemetry/mode": "off\n"},
}


def shared_cache(name):
    """Return a path for compiled code that all tests share, in the test session's temporary home folder."""
    return Path.home() / ".cache" / name


def with_tools(project, *names):
    """Put these tools, and no others, on the project's PATH. Their packages are cached in its own home.

    "pip" adds no program, since pip lives in a venv: see `make_venv`.
    """
    folder = project.root.parent / "toolchains"
    if not folder.exists():
        folder.mkdir()
        project.env["PATH"] += f":{folder}"
    for name in names:
        programs = PROGRAMS[name]
        needed = [*programs.values(), *([WHEELS] if name == "pip" else [])]
        if not all(path and Path(path).exists() for path in needed):
            (pytest.fail if IN_CI else pytest.skip)(f"{name} is not installed. See scripts/test.")
        for program, path in programs.items():
            (folder / program).unlink(missing_ok=True)
            (folder / program).symlink_to(Path(path).resolve())
        project.env |= _EVERY_TOOL | VARIABLES.get(name, {})
        if "node" in programs:
            project.env["NODE_COMPILE_CACHE"] = str(shared_cache("node"))
        if name == "go":
            project.env["GOCACHE"] = str(shared_cache("go"))
        if name == "yarn":
            # As root, it would use a cache outside the home folder.
            project.env["YARN_CACHE_FOLDER"] = f"{project.env['HOME']}/.cache/yarn"
        for file, text in HOME_FILES.get(name, {}).items():
            path = Path(project.env["HOME"], file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def shell(project, command, cwd=None, env=None, check=True):
    """Run a command as the project's user would. `.stdout` has stderr too."""
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=cwd or project.root,
        env=project.env | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout}"
    return done


def make_venv(project):
    """Make `.venv` with pip in it, in a fraction of the time that `python -m venv` takes."""
    compiled = shared_cache("pip-venv")
    if not compiled.exists():
        shell(project, shlex.join(["python", "-m", "venv", "--without-pip", str(compiled)]))
        options = ["--no-config", "--no-index", "--link-mode=copy", "--compile-bytecode"]
        install = [VENV / "bin/uv", "pip", "install", *options, "-p", compiled, "-f", WHEELS, "pip"]
        shell(project, shlex.join(map(str, install)))
    venv = project.root / ".venv"
    shell(project, "python -m venv --without-pip .venv")
    shutil.copytree(compiled / "lib", venv / "lib", dirs_exist_ok=True)
    pip = venv / "bin/pip"
    pip.write_text((compiled / "bin/pip").read_text().replace(str(compiled), str(venv)))
    pip.chmod(0o755)
