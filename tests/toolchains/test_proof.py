"""Tests that pass on broken source hold the plan, and honest ones never do. Docker is a stand-in."""

import json

import pytest

from tests.support.project import PLAN, WORK
from tests.toolchains.tools import with_tools
from tests.toolchains.verdicts import two_independent_tasks

pytestmark = pytest.mark.slow

BLIND, HONEST = "docker exec app python tests/answer.py", "python tests/answer.py"
CAUSE = "do not look at the task's work"


@pytest.fixture
def app(project):
    with_tools(project, "make", "npm")
    del project.env["RALPHTERM_HOLD"]
    # `docker exec NAME` runs the rest in the checkout, as a container that has it mounted would.
    docker = project.script(
        project.outside / "bin/docker", f'[ $1 = exec ] || exit 0\nshift 2; cd {project.root}; exec "$@"'
    )
    project.script(docker.with_name("lint"), "exec python -m py_compile app.py")
    project.env |= {"PATH": f"{docker.parent}:{project.env['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    test = "import os, runpy\nopen(os.environ['OUT'] + '/runs', 'a').write('x')\nrunpy.run_path('app.py')\n"
    project.commit({"app.py": "answer = 42\n", "tests/answer.py": test})
    project.agents()
    return project


def with_files(app, files):
    app.write(files)
    for name in files:
        if files[name].startswith("#!"):
            (app.root / name).chmod(0o755)
    app.commit(files or {"README.md": "More\n"})


def words(result):
    return " ".join(result.output.split())


def test_the_plan_is_held_until_it_is_approved_and_no_agent_is_called_again(app):
    app.commit({"Makefile": f"test:\n\t{BLIND}\n"})
    app.plan(1, ["make test"])

    for _ in range(2):
        said = words(app.run(expect=3))
        assert CAUSE in said and "docker compose run --rm" in said and f"plan approve {PLAN}" in said
    assert app.task_commits() == []

    app.cli("plan", "approve", PLAN)
    app.run()

    assert app.calls == ["implementer 1 1", "reviewer 1 1"] and app.task_commits() == ["task: Thing 1"]


@pytest.mark.parametrize("recipe", [BLIND, f"cd $$OUT/../repo; {HONEST}"])
def test_a_command_that_was_found_is_held_too(app, recipe):
    app.commit({"Makefile": f"test:\n\t{recipe}\n", "tests/more.py": "import app\n"})
    app.plan(1, [])
    assert CAUSE in words(app.run(expect=3)) and app.task_commits() == []


def test_a_placeholder_in_a_project_without_tests_counts_as_no_validation_until_a_test_loads_the_source(app):
    app.git("rm", "-rq", "tests")
    app.git("commit", "-qm", "setup")
    app.plan(3, [])
    scaffold = f"mkdir tests; echo pass > tests/answer.py; printf 'test:\n\t{HONEST}\n' > Makefile"
    real = "echo 'import runpy; runpy.run_path(\"app.py\")' > tests/answer.py"
    app.agents(f"case $RALPHTERM_TASK_ID in 1) {scaffold};; 3) {real};; esac; {WORK}")
    app.run("--task", "1")
    assert app.summary["tasks"][0]["gates"]["validation"] == "skipped"
    assert "no test loads it yet" in app.record("reviewer.prompt.md")

    app.run()
    assert [task["gates"]["validation"] for task in app.summary["tasks"][-2:]] == ["skipped", "passed"]


def test_such_a_projects_first_tests_are_held_if_they_run_in_a_container(app):
    app.git("rm", "-rq", "tests")
    app.git("commit", "-qm", "setup")
    app.plan(1, [])
    app.agents("printf 'test:\n\tdocker exec app python app.py\n' > Makefile")
    assert CAUSE in words(app.run(expect=3)) and app.task_commits() == []


def test_a_linter_that_fails_on_the_broken_source_proves_nothing(app):
    in_checkout = f"(cd $OUT/../repo; {HONEST})"
    assert CAUSE in words(app.run("--validate", f"lint && {in_checkout}", expect=3))
    app.run("--validate", f"lint && {HONEST}")


def test_mending_the_command_releases_it_too(app):
    app.commit({"Makefile": f"test:\n\t{BLIND}\n"})
    app.run("--validate", "make test", expect=3)
    app.commit({"Makefile": f"test:\n\t{HONEST}\n"})
    app.run("--validate", "make test")


def test_compose_exec_finds_no_container_and_spends_no_retry(app):
    app.script(app.outside / "bin/docker", """echo 'service "app" is not running'; exit 1""")
    result = app.run("--validate", f"docker compose exec app {HONEST}", expect=1)
    assert "docker compose run --rm" in result.stderr and app.calls == ["implementer 1 1"]


def test_with_the_hold_off_it_warns_once(app):
    app.plan(2, [BLIND])
    app.run("--hold", "off")
    assert sum(CAUSE in warning for warning in app.summary["warnings"]) == 1


def test_it_runs_once_for_a_set_of_commands_also_across_runs(app):
    for tasks, command, runs in ((2, HONEST, 3), (1, HONEST, 4), (1, f"{HONEST} -v", 6)):
        app.plan(tasks, [command])
        app.run()
        assert len(app.out("runs")) == runs


def test_no_job_lands_while_another_is_still_proving(app):
    slow = app.script(app.outside / "slow", "! grep -q ralphterm app.py || sleep 1")
    two_independent_tasks(app, f"{slow} && {BLIND}")
    app.commit({".ralphterm.toml": "validation_jobs = 2\n"})
    app.run("--jobs", "2", expect=3)
    assert app.task_commits() == []


def test_a_goal_is_held_too(app):
    app.agents(WORK, "[ $RALPHTERM_ROLE = judge ] && echo GOAL_MET || echo REVIEW_PASS")
    result = app.cli("goal", "start", "There is a thing", *app.agent_flags, "--validate", BLIND, expect=3)
    assert CAUSE in words(result) and app.task_commits() == []


BLIND_PROJECTS = {
    "a script with an unusual name": (["./run_checks.sh"], {"run_checks.sh": f"#!/bin/sh\n{BLIND}\n"}),
    "make alone": (["make"], {"Makefile": f"RUN = {BLIND}\nall: verify\nverify:\n\t@$(RUN)\n"}),
    "a linter before the tests": (["make test"], {"Makefile": f"test: a\n\t{BLIND}\na:\n\tlint\n"}),
    "honest tests before them": ([HONEST, BLIND], {}),
    "a script of a script": (
        ["npm run all"],
        {"package.json": json.dumps({"main": "app.py", "scripts": {"all": "sh go.sh"}}), "go.sh": BLIND},
    ),
    "a Python launcher": (
        ["python go.py"],
        {"go.py": f"import subprocess\nsubprocess.check_call({BLIND.split()})\n"},
    ),
}


@pytest.mark.parametrize("name", BLIND_PROJECTS)
def test_blind_tests_are_found(app, name):
    commands, files = BLIND_PROJECTS[name]
    with_files(app, files)
    app.plan(1, commands)
    assert CAUSE in words(app.run(expect=3))


@pytest.mark.parametrize(
    ("command", "recipe", "is_ignored"),
    [
        (f"{HONEST} || true", "", True),
        ("make test", f"-{HONEST}", True),
        ("make test", f"rm junk || true\n\t{BLIND}", False),
    ],
)
def test_the_advice_fits_the_reason(app, command, recipe, is_ignored):
    app.commit({"Makefile": f"test:\n\t{recipe}\n"})
    said = words(app.run("--validate", command, expect=3))
    assert ("is ignored" in said, "docker compose" in said) == (is_ignored, not is_ignored)


HONEST_PROJECTS = {
    "only a linter": (["lint tests"], {}),
    "the shell's test": (["test -e app.py && [ -d tests ]", "if test -d tests; then ls tests; fi"], {}),
    "a script that looks for files": (["./check.sh"], {"check.sh": "#!/bin/sh\n# A test\ntest -s app.py\n"}),
    "a target that runs no tests": (["make docs"], {"Makefile": f"test:\n\t{BLIND}\ndocs:\n\tmkdir a\n"}),
    "a test target for the docs": (["make test"], {"Makefile": "test:\n\tgrep -q A README.md\n"}),
    "a word that ends in test": (["python -c 'print(\"latest\")'", "mkdir -p tests/out"], {}),
    "tests of the source and of the docs": ([HONEST, "python tests/docs.py"], {"tests/docs.py": ""}),
    "a database in a container": (["docker exec db true", HONEST], {}),
    "the same inside make": (["make test"], {"Makefile": f"test:\n\tdocker exec db true\n\t{HONEST}\n"}),
    "code that is first copied to the container": (
        ["cp app.py $OUT/app.py", "docker exec app python $OUT/app.py --test"],
        {},
    ),
    "tests of a file that the manifest names": (
        ["npm test"],
        {
            "package.json": json.dumps({"main": "index.js", "scripts": {"test": "node a.test.js"}}),
            "index.js": "exports.a = 1;\n",
            "a.test.js": 'require(".");\n',
        },
    ),
    "tests of scripts": (
        ["sh tests/all.sh"],
        {"tests/all.sh": "sh scripts/tool.sh\n", "scripts/tool.sh": "mkdir made\n"},
    ),
}


@pytest.mark.parametrize("name", HONEST_PROJECTS)
def test_an_honest_project_is_not_held(app, name):
    commands, files = HONEST_PROJECTS[name]
    with_files(app, files)
    app.plan(1, commands)
    app.run()


def test_a_repository_of_documents_is_not_held_until_it_has_source(app):
    app.git("rm", "-q", "app.py")
    app.git("commit", "-qm", "setup")
    files = {"docs/conf.py": "a = 1\n", "docs/extra.js": "a()\n", "pkg/__init__.py": "", "tests/links.py": ""}
    app.commit(files)
    app.plan(2, ["python tests/links.py"])
    app.agents(f"[ $RALPHTERM_TASK_ID = 1 ] || echo 'a = 1' > pkg/a.py; {WORK}")
    app.run(expect=3)
    assert app.task_commits() == ["task: Thing 1"]
