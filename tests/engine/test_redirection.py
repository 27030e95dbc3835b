"""Validation in a worktree tests that worktree."""

import json
import venv

import pytest

BREAK = "echo 'raise SystemExit(1)' > src/app/__init__.py; echo 'exit 1' > bin/check; echo COMPLETED"
FLAGS = ("--workspace-id", "w", "--max-fix-retries", "0")


@pytest.fixture
def app(project):
    project.script(project.root / "bin/check", "exit 0")
    project.commit(
        {
            "src/app/__init__.py": "",
            ".gitignore": ".venv\n__pycache__\nnode_modules\n",
            "bin/check": project.read("bin/check"),
        }
    )
    project.agents(BREAK)
    return project


def install(project, files):
    venv.create(project.root / ".venv", symlinks=True)
    (site,) = (project.root / ".venv/lib").glob("*/site-packages")
    project.write({site / name: content for name, content in files.items()})
    return {"PATH": f"{project.root}/.venv/bin:{project.env['PATH']}"}


def assert_tests_the_worktree(project, command, env):
    project.run(*FLAGS, "--validate", command, env=env, expect=1)
    assert project.summary["tasks"][0]["gates"]["validation"] == "failed"
    assert "exited with 1]" in project.record("validation.log")
    assert "ModuleNotFoundError" not in project.record("validation.log")


def test_pythonpath(app):
    assert_tests_the_worktree(app, "python -c 'import app'", {"PYTHONPATH": str(app.root / "src")})


def test_path(app):
    assert_tests_the_worktree(app, "check", {"PATH": f"{app.root}/bin:{app.env['PATH']}"})


def test_a_variable_that_the_command_names(app):
    assert_tests_the_worktree(app, 'sh "$CHECKOUT/bin/check"', {"CHECKOUT": str(app.root)})


def test_an_editable_install_by_path_file(app):
    assert_tests_the_worktree(app, "python -c 'import app'", install(app, {"app.pth": f"{app.root}/src\n"}))


def test_an_editable_install_by_import_hook(app):
    finder = f"MAPPING: dict[str, str] = {{'app': '{app.root}/src/app'}}\n"
    assert_tests_the_worktree(
        app, "python -c 'import app'", install(app, {"__editable___app_finder.py": finder})
    )


def test_an_editable_install_of_an_unknown_kind_is_refused(app):
    origin = json.dumps({"url": app.root.as_uri(), "dir_info": {"editable": True}})
    env = install(app, {"app-1.dist-info/direct_url.json": origin})
    assert "[workspace] setup" in app.run(*FLAGS, env=env, expect=2).stderr
    assert app.calls == []


def test_a_command_that_names_the_callers_checkout_is_refused(app):
    assert (
        "would not test the worktree"
        in app.run(*FLAGS, "--validate", f"cd {app.root} && true", expect=2).stderr
    )


def test_a_node_package_linked_into_the_callers_checkout_is_refused(app):
    (app.root / "node_modules").mkdir()
    (app.root / "node_modules/app").symlink_to("../src/app")
    assert "node_modules/app links into your checkout" in app.run(*FLAGS, expect=2).stderr
