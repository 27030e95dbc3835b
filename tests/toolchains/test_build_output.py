"""Old build output passes no broken work, and the project's own build makes what the tests need."""

import json

import pytest

from ralphterm.workspace.copies.copying import FileScan, _without_overlaps
from tests.support.project import WORK
from tests.toolchains.tools import shell, with_tools
from tests.toolchains.verdicts import assert_good_lands_and_broken_does_not, two_independent_tasks

BREAK = "echo wrong > source"


def built_into(project, folder, files=None):
    """Build in the checkout, and return the build command and the test command."""
    build = f"mkdir -p {folder} && cp source {folder}/app.js"
    scripts = {name: text.replace("BUILD", build) for name, text in (files or {}).items()}
    project.commit({".gitignore": f"/{folder}/\n", "source": "right\n", **scripts})
    shell(project, build)
    return build, f"cat {folder}/app.js && grep -qx right {folder}/app.js"


@pytest.mark.parametrize(
    ("tool", "files", "jobs"),
    [
        ("npm", {"package.json": json.dumps({"scripts": {"build": "BUILD"}})}, "1"),
        ("make", {"Makefile": "build:\n\tBUILD\n"}, "2"),
        ("make", {"build.sh": "BUILD\n"}, "1"),
    ],
)
def test_the_build_script_makes_a_new_dist(project, tool, files, jobs):
    with_tools(project, tool)
    _, test = built_into(project, "dist", files)
    assert_good_lands_and_broken_does_not(project, test, "touch good", BREAK, "wrong", "--jobs", jobs)
    assert project.read("dist/app.js") == "right\n"


def test_later_implementers_are_told_of_the_build(project):
    _, test = built_into(project, "dist", {"build.sh": "BUILD\n"})
    project.plan(2, [test])
    project.agents(f'cp "$RALPHTERM_PROMPT_FILE" $OUT/prompt; {WORK}')
    project.run()
    assert "```sh\nbash build.sh\n```" in project.out("prompt")


def test_jobs_that_fail_for_want_of_the_build_at_the_same_time_spend_no_retry(project):
    _, test = built_into(project, "dist", {"build.sh": "BUILD\n"})
    both_run = """
        ls task-* || exit 0
        touch $OUT/in-$(basename $PWD); until [ $(ls $OUT/in-* | wc -l) = 2 ]; do sleep 0.02; done
    """
    two_independent_tasks(project, f"{project.script(project.outside / 'wait', both_run)}; {test}")
    project.agents()
    project.commit({".ralphterm.toml": "validation_jobs = 2\n"})

    project.run("--jobs", "2", "--max-fix-retries", "0")


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_with_no_build_script_the_run_stops_and_its_remedy_works(project, jobs):
    _, test = built_into(project, "dist")
    two_independent_tasks(project, test)
    project.agents()

    result = project.run("--jobs", jobs, expect=1)

    assert "validation needs dist" in result.output and "`copy`" in result.output
    assert project.task_commits() == [] and all(call.endswith(" 1") for call in project.calls)

    project.commit({".ralphterm.toml": '[workspace]\ncopy = ["dist"]\n'})
    project.run()


def test_a_file_is_not_copied_at_the_same_time_as_a_folder_that_holds_it(tmp_path):
    file, folder, other = (FileScan(tmp_path, path) for path in ("build/a.key", "build", "builder"))
    assert _without_overlaps([file, folder, other]) == [[folder, other], [file]]


def test_a_part_of_build_output_can_be_named_as_an_input(project):
    project.commit({".gitignore": "build/\n", ".ralphterm.toml": '[workspace]\ncopy = ["build/*.key"]\n'})
    project.write({"build/signing.key": "", "build/app.js": ""})
    project.agents(f"ls build/signing.key build/app.js && {WORK}")
    project.run("--validate", "ls build/signing.key && ! ls build/app.js", "--max-fix-retries", "0")


def test_tests_that_need_no_build_get_none(project):
    built_into(project, "dist", {"build.sh": "touch $OUT/built\n"})
    test = "! ls dist && cat source && grep -qx right source"
    assert_good_lands_and_broken_does_not(project, test, "touch good", BREAK, "wrong")
    assert not (project.outside / "built").exists()


def test_a_folder_with_an_unusual_name_is_build_output_once_an_implementer_has_rebuilt_it(project):
    build, test = built_into(project, "shipped", {"build.sh": "BUILD\n"})
    assert_good_lands_and_broken_does_not(project, test, f"{build}; touch good", BREAK, "wrong")


def test_a_rebuilt_folder_whose_files_have_a_digest_in_their_names_is_build_output(project):
    build = "rm -rf pack; mkdir pack; cp source pack/app-$(cat source).js"
    project.commit({".gitignore": "pack/\n", "source": "right\n", "build.sh": build})
    shell(project, build)
    test = "cat pack/* && grep -qx right pack/*"
    assert_good_lands_and_broken_does_not(project, test, "touch good", f"{BREAK}; {build}", "wrong")


def test_ignored_data_and_settings_that_an_implementer_changed_are_no_build_output(project):
    project.commit({".gitignore": "data/\nlocal.py\n"})
    project.write({"data/rows.csv": "mine\n", "local.py": "mine\n"})
    project.agents(f"echo other | tee data/rows.csv data/try.py local.py; {WORK}")
    project.run("--validate", "grep mine data/rows.csv && grep mine local.py", "--max-fix-retries", "0")


@pytest.mark.slow
def test_a_cmake_build_folder_is_made_again_from_the_copy(project):
    with_tools(project, "cmake")
    project.commit(
        {
            ".gitignore": "/build/\n",
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(app C)\n"
            "add_executable(app app.c)\n",
            "app.c": "int main(void) { return 0; }\n",
        }
    )
    shell(project, "cmake -B build && cmake --build build")
    broken = "echo 'int main(void) { return 7; }' > app.c"
    assert_good_lands_and_broken_does_not(
        project, "cmake --build build && build/app", "touch good", broken, "exited with 7"
    )


NEEDS_DIST = "cat dist/app.js && grep -qx right dist/app.js"
MAKES_DIST = "mkdir -p dist && cp source dist/app.js"


@pytest.mark.parametrize(("folder", "jobs"), [(".", "1"), ("web", "2")])
def test_a_checkout_that_was_never_built_gets_its_build(project, folder, jobs):
    project.commit({".gitignore": "dist\n"})
    project.commit({f"{folder}/source": "right\n", f"{folder}/build.sh": MAKES_DIST})
    test, broken = f"cd {folder} && {NEEDS_DIST}", f"cd {folder}; {BREAK}"
    assert_good_lands_and_broken_does_not(project, test, "touch good", broken, "wrong", "--jobs", jobs)
    assert not (project.root / folder / "dist").exists()


def test_a_found_command_gets_the_build_that_the_checkout_never_had(project):
    with_tools(project, "npm")
    manifest = json.dumps({"scripts": {"build": MAKES_DIST, "test": NEEDS_DIST}})
    project.commit({".gitignore": "dist\n", "source": "right\n", "package.json": manifest})
    project.plan(1, [])
    project.agents(f"{BREAK}; echo COMPLETED")
    result = project.run("--max-fix-retries", "0", expect=1)
    assert "begins with `npm run build`" in result.output and project.task_commits() == []


@pytest.mark.parametrize("ending", ["true", "false"])
def test_a_build_that_does_not_help_is_tried_once_and_leaves_nothing(project, ending):
    project.commit({".gitignore": "dist\n", "build.sh": f"echo once >> $OUT/built; mkdir dist; {ending}"})
    project.plan(1, ["test -e mended && ! ls dist"])
    project.agents(f'[ "$RALPHTERM_ATTEMPT" != 3 ] || touch mended; date +%N > stamp; {WORK}')
    result = project.run("--max-fix-retries", "2")
    assert project.out("built").split() == ["once"] and "begins with" not in result.output


def test_a_later_command_that_fails_anyway_does_not_hide_the_need_for_a_build(project):
    project.commit({".gitignore": "dist\n", "source": "right\n", "build.sh": MAKES_DIST})
    project.plan(1, [NEEDS_DIST, "test -e task-1.txt"])
    project.agents()
    project.run("--max-fix-retries", "0")
