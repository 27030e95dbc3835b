"""Runs in a checkout whose packages were never installed, as in a fresh clone."""

import json

import pytest

from tests.support.project import PLAN, WORK
from tests.toolchains.install import WHEELS
from tests.toolchains.test_package_changes import MANIFESTS
from tests.toolchains.tools import NO_REGISTRY, shell, with_tools
from tests.toolchains.verdicts import NO_RETRIES, assert_good_lands_and_broken_does_not

pytestmark = pytest.mark.slow

LEFT = {"left": "1.0.0"}
TEST = "require('left'); require('./source')\n"
BREAK = "echo 'throw Error(\"wrong\")' > source.js"


@pytest.fixture
def app(project, registry):
    with_tools(project, "npm")
    project.env["npm_config_registry"] = registry.url
    project.agents()
    return project


def package(folder="", script="node test.js", **more):
    manifest = {
        "name": "app",
        "version": "1.0.0",
        "scripts": {"test": script},
        "devDependencies": LEFT,
    } | more
    files = {"package.json": json.dumps(manifest), "test.js": TEST, "source.js": ""}
    return {folder + name: text for name, text in files.items()}


def commit_as_cloned(app, files, install):
    """Commit the files with the lock file that `install` makes, and remove what it installed."""
    app.commit({".gitignore": "node_modules\n.yarn\n.pnp.*\n.venv\n.pdm-python\n", **files})
    shell(app, f"{install} && git add -A && git commit --allow-empty -qm setup && git clean -qfdx")


def assert_only_the_work_landed(app):
    assert app.summary["tasks"][-1]["gates"]["validation"] == "passed"
    assert app.committed() == {PLAN, f"task-{len(app.summary['tasks'])}.txt"}
    assert app.git("status", "--porcelain", "--ignored", "--", ":!.ralphterm") == ""


def installs(app):
    return list(app.records.glob("tasks/*/*/install*.log"))


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn", "yarn-berry", "bun"])
def test_each_package_manager_installs_in_the_copies(app, registry, tool):
    with_tools(app, tool)
    app.env["npm_config_registry"] = registry.url
    if tool == "yarn-berry":
        app.env["YARN_NPM_REGISTRY_SERVER"] = registry.url
    elif tool == "yarn":
        app.env["YARN_REGISTRY"] = registry.url
    program = tool.partition("-")[0]
    commit_as_cloned(app, package(), f"{program} install")

    assert_good_lands_and_broken_does_not(app, f"{program} run test", "touch good", BREAK, "wrong")

    assert app.committed() == {PLAN, "good"}
    assert "Cannot find" not in app.record("validation.log")
    assert not (app.root / "node_modules").exists() and not (app.root / ".pnp.cjs").exists()


def test_a_found_command_validates_and_no_lock_file_or_package_is_committed(app):
    app.commit(package())
    app.plan(2, ())
    app.agents(f"[ $RALPHTERM_TASK_ID = 1 ] || node test.js || exit 1; {WORK}")

    result = app.run(*NO_RETRIES, env={"NODE_ENV": "production"})

    assert "Nothing is validated" not in result.output
    assert result.output.count("Your checkout has none") == 1
    assert_only_the_work_landed(app)


def test_jobs_that_fail_at_the_same_time_spend_no_retry(app):
    app.commit(package() | {".ralphterm.toml": "validation_jobs = 2\n"})
    app.plan(2, ["npm test"])
    app.commit({PLAN: app.read(PLAN).replace("- [ ]", "Depends on: none\n- [ ]")})
    app.run("--jobs", "2", *NO_RETRIES)


@pytest.mark.parametrize(
    ("tool", "root", "command"),
    [
        ("npm", {"package.json": '{"workspaces": ["web"]}'}, "npm test --workspaces"),
        ("pnpm", {"package.json": "{}", "pnpm-workspace.yaml": "packages: [web]\n"}, "pnpm -r test"),
        ("npm", {}, "npm --prefix web test"),
        ("make", {"Makefile": "test:\n\tcd web && npm test\n"}, "make test"),
        ("npm", {"check.py": "import os; exit(os.system('node web/test.js') > 0)"}, "python check.py"),
    ],
)
def test_a_project_in_a_folder_is_installed_and_one_beside_it_is_not(app, registry, tool, root, command):
    with_tools(app, tool)
    app.env["npm_config_registry"] = registry.url
    app.commit(root | package("web/") | package("docs/", devDependencies=LEFT | {"absent": "1.0.0"}))
    app.plan(1, [command])

    app.run(*NO_RETRIES)

    assert_only_the_work_landed(app)


@pytest.mark.parametrize("checker", ["validation", "hook"])
def test_a_program_from_a_package_is_installed(app, checker):
    tool = {"tool/package.json": '{"name": "tool", "version": "1.0.0", "bin": {"checker": "run"}}'}
    app.script(app.root / "tool/run", "true")
    app.git("add", "tool")
    app.git("commit", "-qm", "setup")
    app.commit(tool | package(script="checker", devDependencies={"tool": "file:tool"}))
    if checker == "hook":
        app.hook("pre-commit", "npm test")
    else:
        app.plan(1, ["npm test"])

    app.run(*NO_RETRIES)

    assert_only_the_work_landed(app)


@pytest.mark.parametrize(
    ("command", "manifest"),
    [
        ("python check.py", {}),
        ("npm test", {"script": "python check.py"}),
        ("npm test", {"script": "node -e 'process.exit(+!fs.existsSync(`mended`))'"}),
        (
            "npm test",
            {"script": "node -e 'require(`./mended`)' && absent || test -e mended", "devDependencies": {}},
        ),
    ],
)
def test_tests_that_need_no_package_get_no_install_and_can_be_mended(app, command, manifest):
    app.env["npm_config_registry"] = NO_REGISTRY
    app.commit(package(**manifest) | {"check.py": "open('mended')"})
    app.plan(1, [command])
    app.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] || touch mended; {WORK}")

    app.run()

    assert "implementer 1 2" in app.calls and not installs(app)


def test_a_first_task_can_add_the_manifest(app):
    app.plan(2, ["npm test"])
    for name, text in package().items():
        (app.outside / f"new-{name}").write_text(text)
    app.agents(f'for name in package.json test.js source.js; do cp "$OUT/new-$name" $name; done; {WORK}')

    app.run(*NO_RETRIES)

    assert_only_the_work_landed(app)


def test_a_first_task_can_mend_tests_that_also_lack_their_packages(app):
    app.commit(package() | {"source.js": "throw Error('wrong')"})
    app.plan(1, ["npm test"])
    app.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] || : > source.js; {WORK}")

    app.run("--max-fix-retries", "1")

    assert "wrong" in app.record("validation.log")


def test_with_a_setup_nothing_else_is_installed(app):
    app.commit(package() | {".ralphterm.toml": '[workspace]\nsetup = ["true"]\n'})
    app.plan(1, ["npm test"])
    app.run(*NO_RETRIES, expect=1)
    assert not installs(app)


def test_an_install_that_fails_spends_no_retry_and_keeps_the_work(app):
    app.commit(package(devDependencies=LEFT | {"absent": "1.0.0"}))
    app.plan(1, ["npm test"])

    result = app.run(expect=1)

    assert "are not installed" in result.output and "`setup`" in result.output
    app.commit(package())
    app.run()
    assert app.calls == ["implementer 1 1", "reviewer 1 1"]


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm", "pipenv"])
def test_a_python_tool_gets_an_environment_in_the_copies(app, registry, tool):
    with_tools(app, tool)
    app.env.pop("PIP_NO_INDEX", None)
    app.env["UV_FIND_LINKS"] = f"{WHEELS},{registry.wheels}"
    name = "Pipfile" if tool == "pipenv" else "pyproject.toml"
    text = MANIFESTS["pdm" if tool == "uv" else tool].replace("URL", f"{registry.url}/with-metadata")
    commit_as_cloned(app, {name: text}, f"{tool} lock && rm -rf ~/.cache/pypoetry ~/.local/share/virtualenvs")
    app.plan(2, [f"{tool} run python -c 'import left, linter'"])

    app.run(*NO_RETRIES)

    assert_only_the_work_landed(app)
    assert not list(app.root.parent.glob("home/**/virtualenvs/**/left.py"))


@pytest.mark.parametrize("validation", [["python -B check.py"], []], ids=["configured", "found"])
def test_a_declared_package_that_the_systems_python_lacks_stops_the_run(app, validation):
    with_tools(app, "make")
    files = {"requirements.txt": "PyLeft\n", "check.py": "import left\n"}
    app.commit(files | {"Makefile": "test:\n\tpython -B check.py\n"})
    app.plan(2, validation)

    result = app.run(expect=1)

    assert "validation needs pyleft" in result.output and "Install the project's packages" in result.output
    assert app.calls == ["implementer 1 1"] and not installs(app)


def test_a_module_that_the_task_is_to_write_goes_back_to_the_implementer(app):
    app.commit({"requirements.txt": "left\n", "check.py": "import mine\n"})
    app.plan(1, ["python -B check.py"])
    app.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] || touch mine.py; {WORK}")
    app.run()


def test_a_package_that_only_a_skipped_test_lacks_stops_nothing(app):
    with_tools(app, "make")
    skipped = "SKIPPED [1] test_a.py:1: could not import 'left': No module named 'left'"
    app.commit({"requirements.txt": "left\n", "Makefile": f'test:\n\t@echo "{skipped}"; exit 1\n'})
    app.plan(1, [])
    app.run()
    assert app.summary["tasks"][0]["gates"]["validation"] == "skipped"


def test_old_node_packages_do_not_call_for_the_python_ones_beside_them(app):
    app.commit({".gitignore": "node_modules\n", "requirements.txt": "left\n", **package()})
    shell(app, "npm install")
    app.write(package(dependencies={"right": "1.0.0"}))
    shell(app, "npm install --package-lock-only && git add -A && git commit -qm setup")
    app.plan(1, ["npm test", "test -d node_modules/right"])
    app.run()
    assert app.task_commits() == ["task: Thing 1"]


def doctors_tests(app):
    findings = json.loads(app.cli("doctor", "--tests", "--json", expect=None).stdout)["findings"]
    return [each for each in findings if each["check"] == "validation"][-1]


def test_doctor_installs_and_builds_as_a_run_does(app):
    scripts = {"build": "node test.js && touch built", "test": "node test.js && test -e built"}
    app.commit(package(scripts=scripts))
    found = doctors_tests(app)
    assert found["status"] == "ok" and "npm install" in found["text"] and "`npm run build`" in found["text"]
    assert app.git("status", "--porcelain", "--ignored") == ""


def test_doctor_blames_an_install_that_fails_and_not_the_code(app):
    app.commit(package(devDependencies=LEFT | {"absent": "1.0.0"}))
    found = doctors_tests(app)
    assert found["status"] == "fault" and "install" in found["text"] and "absent" in found["output"]
