"""Real package managers and test runners test the copy: good work lands, and broken work does not."""

import json
import sys

import pytest

from tests.support.project import files_under
from tests.toolchains.tools import make_venv, shell, with_tools
from tests.toolchains.verdicts import assert_good_lands_and_broken_does_not

pytestmark = pytest.mark.slow


def node_workspace(project, tool):
    with_tools(project, tool)
    link = "workspace:*" if tool == "pnpm" else "*"
    root = {"name": "app", "private": True, "workspaces": ["packages/*"], "dependencies": {"lib": link}}
    project.commit(
        {
            ".gitignore": "node_modules/\n",
            "package.json": json.dumps(root | {"scripts": {"test": "node app.test.js"}}),
            "pnpm-workspace.yaml": "packages: ['packages/*']\n",
            "packages/lib/package.json": '{"name": "lib", "version": "1.0.0"}',
            "packages/lib/index.js": "exports.answer = 42;\n",
            "app.test.js": 'require("assert").equal(require("lib").answer, 42);\n',
        }
    )
    shell(project, f"{tool} install && git add -A && git commit -qm setup")


@pytest.mark.parametrize(("tool", "jobs"), [("npm", "1"), ("pnpm", "2")])
def test_a_package_of_a_node_workspace(project, tool, jobs):
    node_workspace(project, tool)
    good = """echo 'exports.more = 1' > packages/lib/more.js; echo 'require("lib/more")' >> app.test.js"""
    broken = "echo 'exports.answer = 41' > packages/lib/index.js"
    assert_good_lands_and_broken_does_not(project, f"{tool} test", good, broken, "41 == 42", "--jobs", jobs)


@pytest.mark.parametrize(
    ("broken", "symptom"),
    [("mkdir web; mv package.json packages web", "package.json"), ("rm -r packages/lib", "'lib'")],
    ids=["manifest moved", "package removed"],
)
def test_npm_does_not_find_in_the_checkout_what_the_task_took_away(project, broken, symptom):
    node_workspace(project, "npm")
    assert_good_lands_and_broken_does_not(project, "npm test", "touch good", broken, symptom, "--jobs", "2")


PYTHON = {
    ".gitignore": ".venv\n__pycache__\n*.egg-info\n",
    "src/app/__init__.py": "answer = 42\n",
    "tests/test_app.py": "import app\n\n\ndef test_answer():\n    assert app.answer == 42\n",
}
PYPROJECT = f"""
[project]
name = "app"
version = "1"
requires-python = ">={sys.version_info.major}.{sys.version_info.minor}"
[dependency-groups]
dev = ["pytest"]
[tool.uv]
environments = ["sys_platform != 'win32'"]
"""
NEW_MODULE = "touch src/app/more.py; echo 'import app.more' >> tests/test_app.py"
WRONG_ANSWER = "echo 'answer = 41' > src/app/__init__.py"


def python_project(project, requires, backend):
    build = f'[build-system]\nrequires = ["{requires}"]\nbuild-backend = "{backend}"\n'
    project.commit(PYTHON | {"pyproject.toml": PYPROJECT + build})


@pytest.mark.parametrize("environment", [".venv", "../env"])
def test_a_uv_project(project, environment):
    with_tools(project, "uv")
    python_project(project, "hatchling", "hatchling.build")
    if environment != ".venv":
        project.env["UV_PROJECT_ENVIRONMENT"] = environment
    shell(project, "uv sync && git add -A && git commit -qm setup")
    before = files_under(project.root / environment)

    assert_good_lands_and_broken_does_not(
        project, "uv run pytest", NEW_MODULE, WRONG_ANSWER, "41 == 42", "--jobs", "2"
    )

    assert files_under(project.root / environment) == before


def test_an_editable_install_by_pip(project):
    with_tools(project, "pip", "uv")
    python_project(project, "setuptools", "setuptools.build_meta")
    make_venv(project)
    shell(project, "uv pip install pytest setuptools && .venv/bin/pip install --no-build-isolation -e .")
    venv, before = project.root / ".venv", files_under(project.root / ".venv")
    active = {"PATH": f"{venv}/bin:{project.env['PATH']}", "VIRTUAL_ENV": str(venv)}
    careless = f"pip uninstall -y pytest; {NEW_MODULE}"

    assert_good_lands_and_broken_does_not(project, "pytest", careless, WRONG_ANSWER, "41 == 42", env=active)

    assert files_under(venv) == before


def crate(project, dependencies=""):
    with_tools(project, "cargo")
    project.commit(
        {
            ".gitignore": "/target\n",
            "Cargo.toml": f'[package]\nname = "app"\nedition = "2021"\n[dependencies]\n{dependencies}',
            "src/main.rs": 'mod answer;\nfn main() { println!("{}", answer::ANSWER) }\n'
            "#[test]\nfn answers() { assert_eq!(answer::ANSWER, 42) }\n",
            "src/answer.rs": "pub const ANSWER: u8 = 42;\n",
        }
    )
    shell(project, "cargo build && cargo test && git add -A && git commit -qm setup")


BREAK_CRATE = "echo 'pub const ANSWER: u8 = 41;' > src/answer.rs"


def test_cargo_with_a_warm_target_folder(project):
    project.write(
        {"../lib/Cargo.toml": '[package]\nname = "lib"\nedition = "2021"\n', "../lib/src/lib.rs": ""}
    )
    crate(project, 'lib = { path = "../lib" }\n')
    # As after a build that was made later than the edit.
    broken = f"{BREAK_CRATE}; touch -t 200101010000 src/answer.rs"
    assert_good_lands_and_broken_does_not(project, "cargo test", "touch good", broken, "left: 41")


@pytest.mark.parametrize("setting", ["variable", "relative variable", "config"])
def test_cargo_with_a_shared_target_folder(project, setting):
    shared = project.outside / "target"
    if setting == "config":
        project.commit({".cargo/config.toml": '[build]\ntarget-dir = "../outside/target"\n'})
    else:
        project.env["CARGO_TARGET_DIR"] = str(shared) if setting == "variable" else "../outside/target"
    crate(project)
    before = files_under(shared)

    assert_good_lands_and_broken_does_not(
        project, "cargo test", "cargo test", BREAK_CRATE, "left: 41", "--jobs", "2"
    )

    assert files_under(shared) == before


def test_a_test_that_starts_a_program_in_target_gets_a_new_one(project):
    crate(project)
    command = "target/debug/app | tee /dev/stderr | grep -x 42"
    assert_good_lands_and_broken_does_not(project, command, "touch good", BREAK_CRATE, "\n41\n")


def test_cargo_does_not_find_the_checkouts_manifest(project):
    crate(project)
    moved = "mkdir app; mv Cargo.toml app"
    assert_good_lands_and_broken_does_not(
        project, "cargo test", "touch good", moved, "could not find `Cargo.toml`", "--jobs", "2"
    )


@pytest.mark.parametrize(("start", "jobs"), [(".", "1"), ("{root}", "2")], ids=["relative", "absolute"])
def test_go_with_an_ignored_go_work(project, start, jobs):
    with_tools(project, "go")
    project.commit(
        {
            ".gitignore": "go.work\n",
            "go.mod": "module app\n\ngo 1.18\n",
            "main.go": 'package main\n\nimport "lib"\n\n'
            "func main() { println(lib.Answer); _ = 1 / lib.Answer }\n",
            "lib/go.mod": "module lib\n\ngo 1.18\n",
            "lib/lib.go": "package lib\n\nvar Answer = 42\n",
        }
    )
    project.write({"go.work": f"go 1.18\n\nuse {start}\nuse {start}/lib\n".format(root=project.root)})
    broken = "printf 'package lib\\nvar Answer = 0\\n' > lib/lib.go"
    assert_good_lands_and_broken_does_not(
        project, "go run .", "touch good", broken, "divide by zero", "--jobs", jobs
    )
