"""Runs in which scripted agents change a project's packages, with the real tools and a local registry."""

import json
import re
from pathlib import Path

import pytest

from tests.support.project import PLAN, files_under, is_running, plan_text
from tests.toolchains.install import WHEELS as TOOL_WHEELS
from tests.toolchains.tools import NO_REGISTRY, make_venv, shell, with_tools
from tests.toolchains.verdicts import NO_RETRIES, suggested_setup

pytestmark = pytest.mark.slow

ONE = "1.0.0"
# Each prints the packages that are installed in the current folder, on one line.
MODULES = """echo $(grep -Hso '"version": *"[^"]*"' node_modules/*/package.json | cut -d'"' -f1,4 |
    sed 's,node_modules/,,; s,/package.json:",-,')"""
WHEELS = "echo $(ls .venv/lib/*/site-packages | sed -n '/^pip-/d; s/.dist-info$//p')"


@pytest.fixture
def app(project, registry):
    project.commit({".gitignore": "node_modules/\n.venv/\n"})
    with_tools(project, "npm", "pip", "uv")
    project.env["npm_config_registry"] = registry.url
    project.env |= dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(registry.wheels))
    return project


def manifest(name="app", **dependencies):
    return json.dumps(({"name": name} if name else {}) | {"dependencies": dependencies}, indent=2)


def pyproject(*dependencies):
    head = '[project]\nname = "app"\nversion = "1.0.0"\nrequires-python = ">=3.11"\n'
    extras = '[project.optional-dependencies]\nfast = ["speedup"]\n'
    return f"{head}dependencies = {json.dumps(dependencies)}\n{extras}"


def commit_installed(app, files, command="npm install"):
    app.write(files)
    shell(app, f"{command} && git add -A && git commit -qm setup")


def writes(text, path="package.json"):
    return f"echo '{text}' > {path}"


def plan_tasks(app, *scripts, listing=MODULES, check="true", independent=False, reviewed=False):
    """Commit a plan with a task for each script. Agents and validation note the packages they find."""
    app.script(app.outside / "note", f'echo "$1: $({listing})" >> "$OUT/seen"')
    text = plan_text(len(scripts), ['"$OUT/note" "validation $(echo $(ls done))"', check])
    app.commit({PLAN: text.replace("- [ ]", "Depends on: none\n- [ ]") if independent else text})
    cases = "".join(f"{number}) {script} ;;\n" for number, script in enumerate(scripts, 1))
    app.agents(
        f'set -e; "$OUT/note" "implementer $RALPHTERM_TASK_ID"\ncase $RALPHTERM_TASK_ID in\n{cases}esac\n'
        "mkdir -p done; touch done/$RALPHTERM_TASK_ID; echo COMPLETED",
        '"$OUT/note" "reviewer $RALPHTERM_TASK_ID"; touch "$OUT/reviewed"; echo REVIEW_PASS'
        if reviewed
        else None,
    )


def packages_seen(app, who):
    """Return each set of packages that was found. Validation is named after the tasks whose work it had."""
    notes = (line.partition(":") for line in app.out("seen").splitlines())
    return {packages.strip() for name, _, packages in notes if name == who}


def locked(app, ref="HEAD", folder="."):
    packages = json.loads(app.git("show", f"{ref}:{folder}/package-lock.json"))["packages"]
    return {path.removeprefix("node_modules/"): packages[path].get("version") for path in packages if path}


def update_command(result):
    found = re.search(r"pdate yours with: (.*)", result.output)
    return found and found[1]


def implementer_calls(app):
    return [call for call in app.calls if call.startswith("implementer")]


def test_each_task_gets_what_earlier_ones_added_upgraded_and_removed(app):
    commit_installed(app, {"package.json": manifest(left=ONE, unused=ONE)})
    users = files_under(app.root / "node_modules")
    upgrade, swap = manifest(left="2.0.0", unused=ONE), manifest(left="2.0.0", right=ONE)
    plan_tasks(app, writes(upgrade), writes(swap), ":", reviewed=True)

    result = app.run(*NO_RETRIES)

    first, second = {"left-2.0.0 unused-1.0.0"}, {"left-2.0.0 right-1.0.0"}
    assert packages_seen(app, "implementer 1") == {"inner-1.0.0 left-1.0.0 unused-1.0.0"}
    assert (
        packages_seen(app, "validation 1")
        == packages_seen(app, "reviewer 1")
        == packages_seen(app, "implementer 2")
        == first
    )
    assert (
        packages_seen(app, "validation 1 2")
        == packages_seen(app, "implementer 3")
        == packages_seen(app, "validation 1 2 3")
        == second
    )
    assert locked(app, "HEAD~2") == {"left": "2.0.0", "unused": ONE}
    assert locked(app, "HEAD~") == {"left": "2.0.0", "right": ONE}
    assert app.committed() == {PLAN, "done/3"}
    assert not list(app.records.glob("tasks/3/*/install.log"))
    assert files_under(app.root / "node_modules") == users
    assert (update_command(result), app.status()) == ("npm install", "")


def test_with_two_jobs_work_that_needs_the_old_version_does_not_land(app):
    commit_installed(app, {"package.json": manifest(left=ONE)})
    after_first = 'until [ -e "$OUT/reviewed" ]; do sleep 0.05; done'
    check = "test ! -e done/2 || test -e node_modules/inner"
    plan_tasks(
        app, writes(manifest(left="2.0.0")), after_first, ":", check=check, independent=True, reviewed=True
    )
    app.commit({PLAN: app.read(PLAN).replace("none\n- [ ] Make thing 3", "1\n- [ ] Make thing 3")})

    app.run("--jobs", "2", *NO_RETRIES, expect=1)

    assert app.task_commits() == ["task: Thing 1", "task: Thing 3"]
    assert packages_seen(app, "implementer 2") == {"inner-1.0.0 left-1.0.0"}
    assert packages_seen(app, "implementer 3") == packages_seen(app, "validation 1 3") == {"left-2.0.0"}
    assert app.summary["tasks"][1]["gates"]["validation"] == "failed"


def test_the_packages_of_work_that_failed_reach_no_other_task(app):
    commit_installed(app, {"package.json": manifest(unused=ONE)})
    plan_tasks(app, "npm install right", ":", check="test ! -e done/1", independent=True)

    result = app.run("--jobs", "2", *NO_RETRIES, expect=1)

    assert app.task_commits() == ["task: Thing 2"]
    assert packages_seen(app, "validation 2") == {"unused-1.0.0"}
    assert locked(app) == {"unused": ONE}
    assert not update_command(result)


def test_a_later_run_remembers_that_the_users_packages_are_old(app):
    # With no lock file, npm's own records cannot tell.
    commit_installed(app, {"package.json": manifest(left=ONE)}, "npm install --no-package-lock")
    plan_tasks(app, writes(manifest(left="2.0.0")), ":", ":")
    app.run("--task", "1")

    command = update_command(app.run("--task", "2"))

    assert packages_seen(app, "implementer 2") == packages_seen(app, "validation 1 2") == {"left-2.0.0"}
    shell(app, command)
    result = app.run()
    assert packages_seen(app, "validation 1 2 3") == {"left-2.0.0"}
    assert "Installing" not in result.output and not update_command(result)
    assert not (app.root / "package-lock.json").exists()


def test_a_registry_that_is_down_holds_the_run_and_spends_no_retry(app):
    commit_installed(app, {"package.json": manifest(unused=ONE)})
    plan_tasks(app, writes(manifest(right=ONE)))

    result = app.run(env={"npm_config_registry": NO_REGISTRY}, expect=3)

    assert "could not reach its registry" in result.output
    assert app.task_commits() == []
    app.run(*NO_RETRIES)
    assert implementer_calls(app) == ["implementer 1 1"]
    assert packages_seen(app, "validation 1") == {"right-1.0.0"}
    assert (locked(app), app.status()) == ({"right": ONE}, "")


def test_a_package_that_does_not_exist_goes_back_to_the_implementer(app):
    commit_installed(app, {"package.json": manifest(unused=ONE)})
    wrong, mended = writes(manifest(rihgt=ONE)), writes(manifest(right=ONE))
    plan_tasks(app, f"if [ $RALPHTERM_ATTEMPT = 1 ]; then {wrong}; else {mended}; fi")

    app.run()

    assert "404" in app.record("implementer.prompt.md", attempt=2)
    assert locked(app) == {"right": ONE}


def test_the_install_may_not_change_a_protected_lock_file(app):
    commit_installed(
        app, {"package.json": manifest(unused=ONE), ".ralphterm.toml": 'protect = ["package-lock.json"]'}
    )
    plan_tasks(app, writes(manifest(right=ONE)))

    result = app.run(*NO_RETRIES, expect=1)

    assert "changed protected files: package-lock.json" in result.output
    assert (app.task_commits(), locked(app)) == ([], {"unused": ONE})


def test_setup_runs_again_only_when_the_packages_change(app):
    setup = """[workspace]\nsetup = ['npm ci', 'basename "$PWD" >> "$OUT/setups"']\n"""
    commit_installed(app, {"package.json": manifest(unused=ONE), ".ralphterm.toml": setup})
    plan_tasks(app, writes(manifest(right=ONE)), ":")

    result = app.run(*NO_RETRIES)

    assert sorted(app.out("setups").split()) == ["jobs.1", "jobs.1", "jobs.2", "jobs.2"]
    assert packages_seen(app, "validation 1") == packages_seen(app, "implementer 2") == {"right-1.0.0"}
    assert locked(app, "HEAD~") == {"right": ONE}
    assert update_command(result) == "npm install"


def test_manifests_get_neither_the_name_of_a_copy_nor_a_path_from_one(app):
    app.write({"../lib/package.json": '{"name": "lib", "version": "3.0.0"}', "../lib/index.js": ""})
    commit_installed(app, {"package.json": manifest(None)})
    lib, second = files_under(app.root.parent / "lib"), manifest(None, lib="file:../lib", right=ONE)
    plan_tasks(app, "npm install ../lib", writes(second), check="npm install --package-lock-only")

    app.run(*NO_RETRIES)

    assert (packages_seen(app, "validation 1"), packages_seen(app, "validation 1 2")) == (
        {"lib-3.0.0"},
        {"lib-3.0.0 right-1.0.0"},
    )
    assert not re.search(r"jobs\.|\.\./\.\.", app.git("log", "-p", "--", "package*.json"))
    assert json.loads(app.read("package-lock.json"))["name"] == app.root.name
    assert locked(app, "HEAD~") == {"../lib": "3.0.0", "lib": None}
    assert files_under(app.root.parent / "lib") == lib
    shell(app, "npm ci && node -r lib -e 0")


def test_yarn_1_installs_a_folder_beside_the_checkout_and_leaves_it_unchanged(app, registry):
    with_tools(app, "yarn")
    app.env |= dict.fromkeys(("npm_config_registry", "YARN_REGISTRY"), registry.url)
    lib = {"name": "lib", "version": "3.0.0", "dependencies": {"right": ONE}}
    app.write({"../lib/package.json": json.dumps(lib), "../lib/index.js": 'require("right")'})
    commit_installed(app, {"package.json": manifest()}, "yarn install")
    users = files_under(app.root.parent / "lib")
    # First ralphterm runs Yarn, and then an agent does.
    scripts = writes(manifest(lib="file:../lib")), "yarn add unused"
    plan_tasks(app, *scripts, check="node -r lib -e 0")

    app.run(*NO_RETRIES)

    assert packages_seen(app, "validation 1 2") == {"lib-3.0.0 right-1.0.0 unused-1.0.0"}
    assert '"lib@file:../lib"' in app.read("yarn.lock")
    assert files_under(app.root.parent / "lib") == users


def test_a_project_in_a_folder_for_data_counts_only_if_it_is_installed(app):
    real, data = "vendor/tool", "tests/fixtures/old"
    files = {f"{folder}/package.json": manifest(left=ONE) for folder in (real, data)}
    commit_installed(app, files, f"(cd {real} && npm install)")
    app.write({f"{data}/node_modules/left/index.js": ""})
    shell(app, f"git add -f {data} && git commit -qm setup")
    changes = (manifest(left="2.0.0"), real), (manifest(nothing=ONE), data)
    script = "; ".join(writes(text, f"{folder}/package.json") for text, folder in changes)
    plan_tasks(app, script, listing=f"cd {real}; {MODULES}")

    result = app.run(*NO_RETRIES)

    assert packages_seen(app, "validation 1") == {"left-2.0.0"}
    assert locked(app, folder=f"./{real}") == {"left": "2.0.0"}
    assert update_command(result) == f"(cd {real} && npm install)"


def test_uv_keeps_the_users_extras(app):
    folder = "fixtures/api"
    commit_installed(
        app, {f"{folder}/pyproject.toml": pyproject("left==1.0.0")}, f"(cd {folder} && uv sync --extra fast)"
    )
    users, listing = files_under(app.root / folder / ".venv"), f"cd {folder}; {WHEELS}"
    plan_tasks(
        app, writes(pyproject("left==2.0.0", "right"), f"{folder}/pyproject.toml"), ":", listing=listing
    )

    result = app.run("--jobs", "2", *NO_RETRIES)

    wanted = "left-2.0.0 right-1.0.0 speedup-1.0.0"
    assert (
        packages_seen(app, "validation 1")
        == packages_seen(app, "implementer 2")
        == packages_seen(app, "validation 1 2")
        == {wanted}
    )
    assert f"{folder}/uv.lock" in app.committed("HEAD~")
    assert files_under(app.root / folder / ".venv") == users
    shell(app, update_command(result))
    assert (shell(app, listing).stdout.strip(), app.status()) == (wanted, "")


def test_pip_follows_a_requirements_file(app):
    make_venv(app)
    commit_installed(app, {"requirements.txt": "left==1.0.0\n"}, "uv pip install -r requirements.txt byhand")
    users = files_under(app.root / ".venv")
    plan_tasks(app, writes("left==2.0.0", "requirements.txt"), listing=WHEELS)

    result = app.run(*NO_RETRIES)

    assert packages_seen(app, "validation 1") == {"byhand-1.0.0 left-2.0.0"}
    assert files_under(app.root / ".venv") == users
    assert update_command(result).endswith(".venv/bin/python -m pip install -r requirements.txt")


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_package_that_a_pull_dropped_is_not_there_for_validation(app, tool):
    if tool == "uv":
        commit_installed(
            app, {"pyproject.toml": pyproject("right", "unused")}, "uv sync && uv pip install byhand"
        )
        commit_installed(app, {"pyproject.toml": pyproject("right")}, "uv lock")
    else:
        first = "uv venv && uv pip install -r requirements.txt byhand"
        commit_installed(app, {"requirements.txt": "right\nunused\n"}, first)
        app.commit({"requirements.txt": "right\n"})
    plan_tasks(app, ":", listing=WHEELS)

    result = app.run()

    assert packages_seen(app, "validation 1") == {"byhand-1.0.0 right-1.0.0"}
    assert "unused" in update_command(result)


def test_a_project_that_is_not_installed_editable_is_tested_as_the_task_left_it(app):
    build = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    app.env["UV_FIND_LINKS"] += f",{TOOL_WHEELS}"
    commit_installed(
        app, {"pyproject.toml": pyproject() + build, "src/app/__init__.py": ""}, "uv venv; uv pip install ."
    )
    plan_tasks(app, "touch src/app/more.py", check=".venv/bin/python -c 'import app.more'")
    assert not update_command(app.run(*NO_RETRIES))


def test_an_environment_outside_the_project_stops_the_run_until_its_suggested_setup_is_used(app):
    environment = app.root.parent / "env"
    app.env["UV_PROJECT_ENVIRONMENT"] = "../env"
    commit_installed(app, {"pyproject.toml": pyproject("left==1.0.0")}, "uv sync --extra fast")
    del app.env["UV_PROJECT_ENVIRONMENT"]
    app.env["VIRTUAL_ENV"] = str(environment)
    users = files_under(environment)
    plan_tasks(app, writes(pyproject("right"), "pyproject.toml"), listing=WHEELS)

    result = app.run(expect=1)

    assert f"outside the working copy, in {environment}" in result.output
    app.commit({".ralphterm.toml": f"[workspace]\nsetup = {json.dumps(suggested_setup(result.stderr))}\n"})
    app.run(*NO_RETRIES)
    assert implementer_calls(app) == ["implementer 1 1"]
    assert packages_seen(app, "validation 1") == {"right-1.0.0 speedup-1.0.0"}
    assert files_under(environment) == users


def test_an_environment_outside_the_project_is_not_remembered_as_old(app):
    install = "uv venv ../env && uv pip install -p ../env left==1.0.0"
    commit_installed(app, {"requirements.txt": "left==1.0.0\n"}, install)
    app.env["VIRTUAL_ENV"] = str(app.root.parent / "env")
    plan_tasks(app, writes("right", "requirements.txt"), ":")
    app.run(expect=1)
    app.write({PLAN: app.read(PLAN).replace("[ ]", "[x]", 1)})
    commit_installed(app, {}, "uv pip install -r requirements.txt")

    result = app.run()

    assert app.task_commits() == ["task: Thing 2"]
    assert not update_command(result)


def test_a_tool_with_no_install_command_stops_the_run(app):
    app.commit({"Gemfile": ""})
    plan_tasks(app, writes('gem "right"', "Gemfile"))

    result = app.run(expect=1)

    assert suggested_setup(result.stderr) == ["bundle install"]
    assert (app.task_commits(), implementer_calls(app)) == ([], ["implementer 1 1"])


def test_the_package_manager_rebuilds_a_lock_file_that_is_in_conflict(app):
    spaced = '{"name": "app",\n"dependencies": {%s},\n"private": true,\n\n"devDependencies": {%s}}'
    commit_installed(app, {"package.json": spaced % ("", "") + "\n"})
    both_started = (
        "touch $OUT/in-$RALPHTERM_TASK_ID; until [ -e $OUT/in-1 -a -e $OUT/in-2 ]; do sleep 0.01; done"
    )
    manifests = spaced % (f'"left": "{ONE}"', ""), spaced % ("", f'"right": "{ONE}"')
    plan_tasks(app, *(f"{both_started}; {writes(each)}; npm install" for each in manifests), independent=True)
    assert "will rebuild package-lock.json" in app.run("--jobs", "2").stdout
    assert len(app.calls) == 2
    assert {"node_modules/left", "node_modules/right"} <= json.loads(app.read("package-lock.json"))[
        "packages"
    ].keys()


def test_an_install_that_is_killed_is_made_again_from_the_start(app):
    commit_installed(app, {"package.json": manifest(right=ONE)})
    stall = 'rm node_modules/left/index.js; echo $$ > "$OUT/pid"; touch "$OUT/installing"; sleep 600'
    scripts = {"postinstall": f'[ -e "$OUT/installing" ] || {{ {stall}; }}'}
    (app.outside / "new.json").write_text(
        json.dumps(json.loads(manifest(right=ONE, left=ONE)) | {"scripts": scripts})
    )
    app.plan(validation=["test -e node_modules/left/index.js"])
    app.agents('cp "$OUT/new.json" package.json', None)
    users_packages = files_under(app.root / "node_modules")
    run = app.run_until("installing")
    run.kill()
    run.wait()

    app.run(*NO_RETRIES)

    assert app.committed() == {PLAN, "package.json", "package-lock.json"} and len(app.calls) == 1
    assert files_under(app.root / "node_modules") == users_packages
    assert not is_running(app.out("pid")) and not app.copies.exists()


PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
PROJECT += 'dependencies = ["left==1.0.0", "unused"]\n[dependency-groups]\ndev = ["linter"]\n'
MANIFESTS = {
    "poetry": f'{PROJECT}[[tool.poetry.source]]\nname = "here"\nurl = "URL"\n',
    "pdm": f'{PROJECT}[tool.pdm]\ndistribution = false\n[[tool.pdm.source]]\nname = "pypi"\nurl = "URL"\n',
    "pipenv": '[[source]]\nname = "pypi"\nurl = "URL"\nverify_ssl = false\n'
    '[packages]\nleft = "==1.0.0"\nunused = "*"\n[dev-packages]\nlinter = "*"\n',
}


@pytest.mark.parametrize("tool", ["poetry", "pdm", "pipenv"])
def test_a_python_tool_with_its_default_settings_installs_in_the_copy(app, registry, tool):
    with_tools(app, tool)
    del app.env["PIP_NO_INDEX"]
    name, lock = ("Pipfile", "Pipfile.lock") if tool == "pipenv" else ("pyproject.toml", f"{tool}.lock")
    text = MANIFESTS[tool].replace("URL", f"{registry.url}/with-metadata")
    install = "pipenv install --dev" if tool == "pipenv" else f"{tool} install"
    commit_installed(app, {name: text, "app.py": "", ".gitignore": ".venv\n.pdm-python\n"}, install)
    # `left` stays locked at 1.0.0, although 2.0.0 would now do.
    changed = text.replace("left==1.0.0", "left").replace('"==1.0.0"', '"*"').replace("unused", "right")
    imports = f"{tool} run python -c 'import right'"
    plan_tasks(app, writes(changed, name), check=imports, listing=WHEELS)
    places = [app.root / ".venv", *Path(app.env["HOME"]).glob("**/virtualenvs")]
    users = list(map(files_under, places))

    result = app.run(*NO_RETRIES)

    def seen(who):
        return {re.sub(r"app-1 | setuptools\S*", "", each) for each in packages_seen(app, who)}

    assert seen("implementer 1") == {"inner-1.0.0 left-1.0.0 linter-1.0.0 unused-1.0.0"}
    assert seen("validation 1") == {"inner-1.0.0 left-1.0.0 linter-1.0.0 right-1.0.0"}
    assert app.committed() == {PLAN, name, lock, "done/1"} and app.status() == ""
    assert list(map(files_under, places)) == users
    shell(app, f"{update_command(result)} && {imports}")
