"""The real package managers in the sandbox, where the copy and their caches are on different mounts."""

import json
from pathlib import Path

import pytest

from tests.support.project import PLAN
from tests.support.sandbox import sandboxed
from tests.toolchains import test_packages as unconfined
from tests.toolchains.tools import shell, with_tools
from tests.toolchains.verdicts import NO_RETRIES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("tool", "lock"), [("npm", "package-lock.json"), ("pnpm", "pnpm-lock.yaml")])
def test_an_agent_adds_a_package_from_the_users_registry(project, registry, tool, lock):
    with_tools(project, tool)
    del project.env["npm_config_registry"]
    settings = f"registry={registry.url}\n{registry.url.removeprefix('http:')}/:_authToken=the-login\n"
    project.write({Path(project.env["HOME"], ".npmrc"): settings})
    manifest = {"name": "app", "dependencies": {"right": "1.0.0"}}
    project.commit({".gitignore": "node_modules/\n", "web/package.json": json.dumps(manifest)})
    shell(project, f"cd web && {tool} install && git add -A && git commit -qm setup")
    project.plan(validation=["test -e web/node_modules/left/index.js"])
    sandboxed(project).agents(
        f"cd web && ! grep the-login ~/.npmrc && {tool} add left@1.0.0 && echo COMPLETED"
    )

    project.run(*NO_RETRIES)

    assert project.committed() == {PLAN, "web/package.json", f"web/{lock}"}


def poetry_adds_a_package(project, registry):
    with_tools(project, "poetry", "uv")
    manifest = '[project]\nname = "app"\nrequires-python = ">=3.11"\n[tool.poetry]\npackage-mode = false\n'
    manifest += f'[[tool.poetry.source]]\nname = "here"\nurl = "{registry.url}/simple"\n'
    project.commit({".gitignore": ".venv\n", "pyproject.toml": manifest})
    shell(project, "uv venv && poetry install && git add -A && git commit -qm setup")
    project.plan(validation=["poetry run python -c 'import right'"])
    project.agents("poetry add right && echo COMPLETED")

    project.run(*NO_RETRIES)

    assert project.committed() == {PLAN, "pyproject.toml", "poetry.lock"}


SCENARIOS = {
    "yarn": lambda project, _: unconfined.test_a_package_of_a_node_workspace(project, "yarn", "1"),
    "bun": lambda project, _: unconfined.test_a_package_of_a_node_workspace(project, "bun", "1"),
    "uv": lambda project, _: unconfined.test_a_uv_project(project, ".venv"),
    "pip": lambda project, _: unconfined.test_an_editable_install_by_pip(project),
    "poetry": poetry_adds_a_package,
    "cargo": lambda project, _: unconfined.test_cargo_with_a_warm_target_folder(project),
    "go": lambda project, _: unconfined.test_go_with_an_ignored_go_work(project, ".", "2"),
}


@pytest.mark.parametrize("tool", SCENARIOS)
def test_the_other_toolchains_work_as_they_do_outside(project, registry, tool):
    SCENARIOS[tool](sandboxed(project), registry)
