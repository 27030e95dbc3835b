"""Validation with no command set, its baseline, flaky tests, and `final_validate`."""

import json
import sys
import tomllib

import pytest

from ralphterm.run.gates.commands import missing_program
from ralphterm.run.validation_guess import command_line
from ralphterm.state.documents import FoundCommand
from tests.support.project import PASS, PLAN, WORK
from tests.toolchains.tools import with_tools

ME = "$RALPHTERM_TASK_ID"
TRY = "$RALPHTERM_TASK_ID.$RALPHTERM_ATTEMPT"
COUNT = "echo run >> $OUT/runs"


def own_tests(project, body, tasks=1):
    """Give the project a test command of its own, and a plan that names none."""
    project.script(project.outside / "bin/make", f"{COUNT}; {body}")
    project.env["PATH"] = f"{project.outside}/bin:{project.env['PATH']}"
    project.commit({"Makefile": "test:\n\t./run-tests\n"})
    project.plan(tasks, [])


def runs(project):
    return len(project.out("runs").split())


def validations(project):
    return [task["gates"]["validation"] for task in project.summary["tasks"]]


def test_the_projects_own_tests_are_printed_and_then_run(project):
    own_tests(project, "true")
    project.agents()
    output = project.run().stdout
    assert "make test" in output.partition("Task 1:")[0]
    assert project.summary["validation_commands"] == ["make test"]
    assert validations(project) == ["passed"] and runs(project) == 1
    assert "make test" in project.record("implementer.prompt.md")


def test_they_are_required_if_they_pass_on_the_untouched_code(project):
    own_tests(project, "test ! -e task-1.txt")
    project.agents(f"git rm -qf Makefile; {WORK}")
    assert "passed before this task" in project.run(expect=1).stderr
    assert project.task_commits() == []


def test_they_count_from_the_task_that_makes_them_pass_also_in_a_later_run(project):
    own_tests(project, "test -e task-2.txt -a ! -e broken", tasks=3)
    project.agents()
    project.run("--skip", "3")
    assert validations(project)[:2] == ["skipped", "passed"]
    assert any("Nothing is validated" in each for each in project.summary["warnings"])
    assert "Nothing is validated" in project.record("reviewer.prompt.md")

    project.commit({"broken": ""})
    assert "failed before this task too" in project.run(expect=1).stderr


def test_a_later_task_that_makes_them_pass_does_not_fail_an_earlier_one(project):
    own_tests(project, "test -e task-2.txt && touch $OUT/green", tasks=2)
    project.agents(reviewer=f"[ {ME} = 2 ] || until [ -e $OUT/green ]; do sleep 0.01; done; {PASS}")
    project.run("--jobs", "3", "--max-fix-retries", "0")
    assert validations(project) == ["skipped", "passed"]


def test_a_command_that_a_task_adds_is_found(project):
    own_tests(project, "test ! -e task-2.txt", tasks=2)
    project.git("rm", "-q", "Makefile")
    project.git("commit", "-qm", "setup")
    project.agents(f"echo 'test:' > Makefile; {WORK}")
    project.run(expect=1)
    assert validations(project) == ["passed", "failed"]


def test_a_found_program_that_is_not_installed_validates_nothing(project):
    project.commit({"mix.exs": ""})
    project.plan(1, [])
    project.agents()
    output = project.run().stdout
    assert "`mix` is not installed" in output and "The work was not validated." in output


def test_no_validate_turns_off_only_the_found_command(project):
    own_tests(project, "true", tasks=2)
    project.agents()
    project.run("--no-validate", "--task", "1")
    assert not (project.outside / "runs").exists()
    project.run("--no-validate", "--validate", "false", expect=1)


def test_from_a_subfolder_the_roots_command_is_run_at_the_root(project):
    own_tests(project, "test -e Makefile")
    project.agents()
    project.run(plan="plans/plan.md", cwd=project.root / "docs")
    assert validations(project) == ["passed"]


ADD = "def add(a, b):\n    return a + b\n"
PLAIN_TEST = "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
UNIT_TEST = (
    "import unittest, calc\n\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n"
)
RED_TEST = "def test_old():\n    assert False\n"
PYTHON = {"pyproject.toml": "[tool.pytest.ini_options]\n", "calc.py": ADD, "tests/test_calc.py": PLAIN_TEST}
JS = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "calc.js": "exports.add = (a, b) => a + b;\n",
    "test/calc.test.js": 'const { add } = require("../calc");\n'
    'require("node:test")("add", () => require("assert").equal(add(1, 2), 3));',
}
DJANGO = {"manage.py": "import django\n", "shop/__init__.py": "", "shop/tests.py": UNIT_TEST}
LINTER = {"pyproject.toml": "[tool.ruff]\n"}
ONCE = ("--max-fix-retries", "0")


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def breaks(path):
    return f"sed -i 's/a + b/a - b/' {path}"


def real_project(project, files, tasks=1, has_pytest=True):
    """Commit a project whose tests really run, and a plan that names no command."""
    with_tools(project, "node", "npm")
    if has_pytest:
        project.script(project.outside / "bin/pytest", f'exec {sys.executable} -m pytest "$@"')
    project.env["PATH"] = f"{project.outside}/bin:{project.env['PATH']}"
    project.commit({".gitignore": "__pycache__\n.pytest_cache\n", **files})
    project.plan(tasks, [])


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (PYTHON | JS, ["npm test", "pytest"]),
        (PYTHON | JS | under("api", {"go.mod": ""}) | {"Makefile": "test:\n"}, ["make test"]),
        (JS | LINTER | {"Rakefile": ""}, ["npm test"]),
        (LINTER, ["pytest"]),
        (
            LINTER | under("back end", PYTHON | {"uv.lock": ""}) | under("web", JS) | {"yarn.lock": ""},
            ["cd 'back end' && uv run pytest", "cd web && yarn test"],
        ),
        (
            JS | under("web", JS) | under("api", PYTHON | {"Makefile": "test:\n"}),
            ["npm test", "cd api && make test"],
        ),
        ({f"{folder}/go.mod": "" for folder in ("docs", "examples", "vendor", "fixtures", ".ci", "a/b")}, []),
        (DJANGO, ["python3 manage.py test"]),
        (DJANGO | {"requirements/dev.txt": "pytest-django\n"}, ["pytest"]),
        (LINTER | {"tests/__init__.py": "", "tests/test_a.py": UNIT_TEST}, ["python3 -m unittest"]),
        (LINTER | {"tests/test_a.py": UNIT_TEST}, ["python3 -m unittest discover -s tests"]),
        (LINTER | {"tests/test_a.py": UNIT_TEST, "tests/test_b.py": PLAIN_TEST}, ["pytest"]),
        (LINTER | {"tests/test_a.py": UNIT_TEST, "tests/no_package/test_b.py": UNIT_TEST}, ["pytest"]),
        ({"requirements.txt": "pytest\n", "tests/test_a.py": UNIT_TEST}, ["pytest"]),
    ],
)
def test_a_dry_run_and_init_name_a_command_for_each_language_and_project(project, files, commands):
    project.commit(files)
    project.plan(1, [])
    project.write(under("untracked", {"Cargo.toml": ""}))
    project.agents()
    assert json.loads(project.run("--dry-run", "--json").stdout)["validation_commands"] == commands
    project.cli("init")
    assert tomllib.loads(project.read(".ralphterm.toml")).get("validate", []) == commands


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (PYTHON | JS, "calc.py"),
        (PYTHON | JS, "calc.js"),
        (under("backend", PYTHON) | under("frontend", JS), "backend/calc.py"),
        (under("backend", PYTHON) | under("frontend", JS), "frontend/calc.js"),
    ],
)
def test_each_of_two_projects_is_validated(project, files, source):
    real_project(project, files)
    project.agents(breaks(source))
    assert "passed before this task" in project.run(*ONCE, expect=1).stderr
    assert len(project.summary["validation_commands"]) == 2


def test_doctor_tries_the_commands_that_a_run_passes(project):
    real_project(project, under("backend", PYTHON) | JS)
    project.agents()
    output = project.cli("doctor", PLAN, expect=None).stdout
    assert "`npm test` passes" in output and "`cd backend && pytest` passes" in output
    project.run()
    assert project.summary["validation_commands"] == ["npm test", "cd backend && pytest"]
    assert validations(project) == ["passed"]


@pytest.mark.parametrize(
    "files",
    [
        LINTER | {"tests/test_calc.py": UNIT_TEST},
        DJANGO | {"manage.py": "# django\nimport unittest\nunittest.main('shop.tests', argv=['x'])\n"},
    ],
)
def test_python_tests_run_without_pytest(project, files):
    real_project(project, files | {"calc.py": ADD}, tasks=2, has_pytest=False)
    project.agents(f"[ {ME} = 1 ] || {breaks('calc.py')}; {WORK}")
    project.run(*ONCE, expect=1)
    assert validations(project) == ["passed", "failed"]


def test_a_command_is_required_though_another_has_never_passed_also_in_a_later_run(project):
    real_project(project, PYTHON | JS | {"mix.exs": ""}, tasks=2)
    project.agents()
    assert "Nothing is validated by `mix test`" in project.run("--task", "1").stdout
    assert validations(project)[0] == "skipped"
    project.commit({"calc.py": ""})
    assert "`pytest` exited" in project.run(*ONCE, expect=1).stderr


def test_a_language_that_a_task_adds_is_validated_too(project):
    real_project(project, JS, tasks=2)
    project.write(under(project.outside / "new", PYTHON))
    project.agents(f"[ {ME} = 1 ] || {{ cp -r $OUT/new/. .; {breaks('calc.py')}; }}; {WORK}")
    project.run(*ONCE, expect=1)
    assert validations(project) == ["passed", "failed"]


@pytest.mark.parametrize(("folder", "command"), [(".", "touch x"), ("../x", "pytest"), ("/x", "pytest")])
def test_a_stored_command_that_is_never_guessed_does_not_run(tmp_path, folder, command):
    assert command_line(FoundCommand(folder=folder, command=command), tmp_path) is None


@pytest.mark.parametrize(
    ("before", "files", "source"),
    [({}, JS, "calc.js"), (LINTER | {"tests/__init__.py": ""}, PYTHON, "calc.py")],
)
def test_a_projects_first_tests_must_pass(project, before, files, source):
    real_project(project, before)
    project.write(under(project.outside / "new", files))
    project.agents(f"cp -r $OUT/new/. .; [ {TRY} = 1.2 ] || {breaks(source)}")
    project.run()
    assert project.summary["tasks"][0]["attempts"] == 2 and validations(project) == ["passed"]


def test_first_tests_whose_program_is_missing_validate_nothing(project):
    real_project(project, LINTER, has_pytest=False)
    project.write(under(project.outside / "new", PYTHON))
    project.agents("cp -r $OUT/new/. .")
    assert "`pytest` is not installed" in project.run().stdout


@pytest.mark.parametrize(
    ("files", "source", "name"),
    [
        (PYTHON | {"tests/test_old.py": RED_TEST}, "calc.py", "tests/test_calc.py::test_add"),
        (JS | {"test/old.test.js": 'require("./gone");'}, "calc.js", "add"),
    ],
)
def test_beside_an_old_failure_a_new_one_sends_the_task_back(project, files, source, name):
    real_project(project, files, tasks=2)
    project.agents(f"git checkout -q HEAD {source}; [ {TRY} != 2.1 ] || {breaks(source)}; {WORK}")
    assert f"failed in {name}, which did not fail before" in project.run().stdout
    assert [task["attempts"] for task in project.summary["tasks"]] == [1, 2]
    assert validations(project) == ["skipped", "skipped"]
    assert f"These must pass: {name}." in project.record("implementer.prompt.md", task="2", attempt=2)


def test_beside_an_old_failure_code_that_keeps_the_tests_from_starting_fails(project):
    real_project(project, PYTHON | {"tests/test_old.py": RED_TEST, "conftest.py": "import calc\n"})
    project.agents("echo 'def (' > calc.py")
    assert "failed in conftest.py" in project.run(*ONCE, expect=1).stderr


def test_a_new_failure_that_is_flaky_does_not_count(project):
    flaky = (
        "import os\n\ndef test_flaky():\n    seen = os.environ['OUT'] + '/seen'\n"
        "    assert not os.path.exists('task-1.txt') or os.path.exists(seen) or os.mkdir(seen)\n"
    )
    real_project(project, PYTHON | {"tests/test_old.py": RED_TEST, "tests/test_flaky.py": flaky})
    project.agents()
    project.run(*ONCE)
    assert any("Validation is flaky" in each for each in project.summary["warnings"])
    assert validations(project) == ["skipped"]


def test_old_failures_that_come_out_once_the_tests_load_are_not_the_tasks(project):
    real_project(project, PYTHON | {"tests/test_old.py": RED_TEST, "tests/test_a.py": "import helper\n"})
    project.agents("touch helper.py")
    project.run(*ONCE)
    assert validations(project) == ["skipped"]


@pytest.mark.parametrize(("folder", "mover"), [("frontend", 1), ("apps/web", 2)])
def test_a_command_moves_with_its_folder(project, folder, mover):
    real_project(project, under("web", JS), tasks=mover + 1)
    move = f"mkdir -p apps; git mv web {folder}"
    project.agents(
        f"case {ME} in {mover}) {move};; {mover + 1}) {breaks(f'{folder}/calc.js')};; esac; {WORK}"
    )
    assert f"`cd {folder} && npm test` exited" in project.run(*ONCE, expect=1).stderr
    assert validations(project) == ["passed"] * mover + ["failed"]


def test_it_does_so_too_if_hidden_files_stay_behind(project):
    real_project(project, under("web", JS | {".gitignore": "node_modules\n"}), tasks=2)
    project.agents(f"[ {ME} = 1 ] || {{ mkdir app; git mv web/* app; }}; {WORK}")
    project.run(*ONCE)
    assert validations(project) == ["passed", "passed"]


def test_a_smoke_test_is_a_placeholder_beside_another_languages_tests(project):
    smoke = under("web", JS | {"test/calc.test.js": 'require("node:test")("smoke", () => {});'})
    python = {"api/pytest.ini": "", "api/test_a.py": "assert 0\n", "api/test_b.py": "assert 0\n"}
    real_project(project, smoke | python)
    project.agents()
    project.run("--hold", "ask")
    assert validations(project) == ["skipped"] and "no test loads it yet" in project.record(
        "reviewer.prompt.md"
    )


@pytest.mark.parametrize(
    "change",
    [
        "git rm -q web/package.json",
        "echo {} > web/package.json",
        "git mv web app; echo {} > app/package.json",
        f"git mv web app; {breaks('app/calc.js')}",
    ],
)
def test_a_project_that_is_still_there_must_pass(project, change):
    real_project(project, under("web", JS), tasks=2)
    project.agents(f"[ {ME} = 1 ] || {{ {change}; }}; {WORK}")
    assert "failed before" not in project.run(*ONCE, expect=1).stderr
    assert validations(project) == ["passed", "failed"]


@pytest.mark.parametrize(("change", "code"), [("true", 0), (breaks("app/calc.js"), 1)])
def test_a_moved_project_may_keep_only_its_old_failures(project, change, code):
    real_project(project, under("web", JS | {"test/old.test.js": 'require("./gone");'}))
    project.agents(f"git mv web app; {change}")
    assert ("failed in add, which" in project.run(*ONCE, expect=code).stderr) == bool(code)


def test_a_deleted_projects_command_is_dropped_until_its_folder_is_back(project):
    real_project(project, under("web", JS), tasks=3)
    project.agents(f"[ {ME} != 2 ] || git rm -rq web; {WORK}")
    project.run(*ONCE, "--skip", "3")
    text = "`cd web && npm test` no longer runs"
    assert any(text in each for each in project.summary["warnings"])
    assert text in project.record("reviewer.prompt.md", task="2")
    assert validations(project)[1] != "passed"

    project.commit(under("web", JS | {"calc.js": ""}))
    assert "failed before this task too" in project.run(*ONCE, expect=1).stderr


@pytest.mark.parametrize(("name", "program"), [("env", "env/bin/pytest"), ("a b", "'a b/bin/pytest'")])
def test_an_inactive_environment_is_used_whatever_its_name(tmp_path, name, program):
    venv = tmp_path / "server" / name
    (venv / "bin").mkdir(parents=True)
    (venv / "pyvenv.cfg").touch()
    (venv / "bin/pytest").touch()
    assert (
        command_line(FoundCommand(folder="server", command="pytest"), tmp_path) == f"cd server && {program}"
    )


@pytest.mark.parametrize(("flags", "end"), [((), ", or use --no-validate."), (("--validate", "pytest"), ".")])
def test_a_task_that_only_writes_failing_tests_is_to_be_joined_with_the_next(project, flags, end):
    real_project(project, LINTER)
    project.write(under(project.outside / "new", {"tests/test_calc.py": PLAIN_TEST}))
    project.agents("cp -r $OUT/new/. .")
    error = project.run(*ONCE, *flags, expect=1).stderr
    assert f"join the two tasks{end}" in error and "failed before" not in error


def test_the_old_tests_are_run_without_a_command_that_the_task_brings(project):
    real_project(project, under("api", PYTHON) | {"web/package.json": '{"scripts": {"x": "true"}}'})
    project.write(under(project.outside / "new/web", JS))
    project.agents("cp -r $OUT/new/. .")
    assert "changed to fit" not in project.run().stdout
    assert validations(project) == ["passed"]


def test_a_warning_is_taken_back_once_the_command_counts_for_the_task(project):
    own_tests(project, "test -e mended")
    project.agents(
        f"[ {TRY} = 1.1 ] || touch mended; {WORK}",
        reviewer=f"[ {TRY} = 1.1 ] && echo 'REVIEW_FAIL: mend it' || {PASS}",
    )
    project.run()
    assert validations(project) == ["passed"]
    assert "no longer holds" in project.summary["warnings"][-1]


def test_a_red_baseline_is_told_to_the_implementer_who_may_mend_it(project):
    project.plan(1, ["test -e mended"])
    project.agents(f"[ {TRY} = 1.2 ] && touch mended; {WORK}")
    assert "failed before this task too" in project.run().stdout
    assert "failed before this task too" in project.record("implementer.prompt.md", attempt=2)


def test_a_program_that_is_missing_before_and_after_stops_the_run_and_keeps_the_work(project):
    project.plan(1, ["no-such-tester"])
    project.agents()
    assert "needs `no-such-tester`" in project.run(expect=1).stderr
    project.script(project.outside / "bin/no-such-tester", "true")
    project.run(env={"PATH": f"{project.outside}/bin:{project.env['PATH']}"})
    assert project.calls == ["implementer 1 1", "reviewer 1 1"]


def test_a_program_that_the_task_removed_is_its_failure(project):
    project.script(project.root / "check", "true")
    project.commit({"check": project.read("check")})
    project.plan(1, ["./check"])
    project.agents(f"[ {TRY} = 1.1 ] && rm check || git checkout -q HEAD check; {WORK}")
    project.run()
    assert project.summary["tasks"][0]["attempts"] == 2


@pytest.mark.parametrize(
    ("output", "code", "program"),
    [
        ("bash: line 1: pytest: command not found", 127, "pytest"),
        ("> vitest run\n\nsh: 1: vitest: not found\n ELIFECYCLE  Test failed.", 1, "vitest"),
        ("bash: line 1: .venv/bin/ruff: No such file or directory", 127, ".venv/bin/ruff"),
        ("make: cargo: No such file or directory\nmake: *** [Makefile:2: test] Error 127", 2, "cargo"),
        ("/usr/bin/env: 'node': No such file or directory", 127, "node"),
        ("/usr/bin/python3: No module named pytest", 1, "pytest"),
        ("error: Failed to spawn: `pytest`\n  Caused by: No such file or directory", 2, "pytest"),
        ("bash: line 1: out/result.txt: No such file or directory", 1, None),
        ("E   ModuleNotFoundError: No module named 'greeting'", 2, None),
        ("AssertionError: user: not found", 1, None),
    ],
)
def test_a_missing_program_is_told_from_other_failures(output, code, program):
    assert missing_program(output, code) == program


@pytest.mark.parametrize(("failing_runs", "passes"), [("1", True), ("1|3", False), ("1|2", False)])
def test_a_flaky_validation_needs_two_passes_in_a_row_in_a_reset_copy(project, failing_runs, passes):
    flake = f'! wc -l < $OUT/runs | grep -Ewq "{failing_runs}"'
    project.plan(1, [f"{COUNT}; mkdir leftover && {flake}"])
    project.agents()
    project.run("--max-fix-retries", "0", expect=0 if passes else 1)
    assert any("flaky" in each for each in project.summary["warnings"]) == passes
    if passes:
        assert runs(project) == 3 and "flaky" in project.record("reviewer.prompt.md")


def test_a_time_out_is_not_repeated(project):
    project.plan(1, [f"if [ -e task-1.txt ]; then {COUNT}; sleep 60; fi"])
    project.agents()
    project.run("--timeout", "1s", "--max-fix-retries", "0", expect=1)
    assert runs(project) == 1


def final(project, command, tasks=2):
    project.commit({".ralphterm.toml": f"final_validate = {json.dumps(f'{COUNT}; {command}')}\n"})
    project.plan(tasks)


def test_the_final_validation_runs_once_after_the_last_task(project):
    final(project, "test -e task-2.txt")
    project.agents()
    project.run("--task", "1")
    project.run()
    project.run()
    assert runs(project) == 1


def test_its_failure_becomes_a_task_and_no_run_passes_until_it_does(project):
    final(project, "test -e mended || { echo it is not mended; false; }", tasks=1)
    project.agents(f"[ -e $OUT/able ] && touch mended; {WORK}")
    for _ in range(2):
        project.run("--archive", expect=1)
    assert "it is not mended" in project.record("implementer.prompt.md", task="final-fixes")
    assert project.task_commits() == ["task: Thing 1"] and (project.root / PLAN).exists()

    (project.outside / "able").touch()
    project.run()
    assert project.task_commits()[1:] == ["task: Fix what the final validation found"]
    assert "mended" in project.committed()


def test_fixes_that_are_no_longer_needed_are_dropped(project):
    final(project, "test -e mended", tasks=1)
    project.agents()
    project.run(expect=1)
    project.commit({"mended": ""})
    project.run()
    assert project.stored("task") == []
