"""The shell steps of the CI recipes, each job in a fresh shallow clone of a bare remote."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.clones import clone, publish
from tests.support.project import PLAN, RALPHTERM, WORK

RECIPES = Path(__file__).parents[2] / "docs/recipes"
# The first review of task 2 meets a limit that outlasts --max-wait, which holds the run.
LIMITED_ONCE = """
    if [ "$RALPHTERM_TASK_ID" = 2 ] && [ ! -e "$OUT/limited" ]; then touch "$OUT/limited"; exit 75; fi
    echo REVIEW_PASS
"""


def recipe(name):
    return yaml.safe_load((RECIPES / name).read_text())


def github_step(name, job, title):
    (step,) = (step for step in recipe(f"github/{name}")["jobs"][job]["steps"] if step.get("name") == title)
    return step["run"]


def shell(project, script, expect=0, **env):
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=project.root, env=project.env | env, capture_output=True, text=True
    )
    assert done.returncode == expect, done.stdout + done.stderr


@pytest.fixture
def remote(project):
    project.plan(2)
    project.commit({".ci/run-plan.sh": (RECIPES / "run-plan.sh").read_text()})
    project.script(project.outside / "bin/ralphterm", f'exec {shlex.join(RALPHTERM)} "$@"')
    project.env |= {
        "PATH": f"{project.outside}/bin:{project.env['PATH']}",
        "CI": "true",
        "PLAN": PLAN,
        "RALPHTERM_AGENT_COMMAND": project.agent("implementer", WORK),
        "RALPHTERM_REVIEW_COMMAND": project.agent("reviewer", LIMITED_ONCE),
        "RALPHTERM_MAX_WAIT": "1ms",
    }
    return publish(project)


def assert_finished(project, remote, kept):
    pushed = project.git("log", "--format=%s", "main..plan/plan", cwd=remote)
    assert pushed.splitlines() == ["task: Thing 2", "task: Thing 1"]
    assert [call for call in project.calls if "implementer" in call] == ["implementer 1 1", "implementer 2 1"]
    assert json.loads((kept / "records/summary.json").read_text())["result"] == "passed"
    assert not (kept / "records").is_symlink()


def test_github_continues_a_held_run_and_pushes_it(project, remote):
    run, output = github_step("ralphterm-job.yml", "run", "Run the plan"), project.outside / "output"
    project.env |= {"GITHUB_OUTPUT": str(output), "RUNNER_TEMP": str(project.outside)}
    first, second = clone(project, "first"), clone(project, "second")
    shell(first, github_step("ralphterm-job.yml", "run", "Name the artifact"))
    shell(first, run, LAST="false")
    shutil.rmtree(first.root)
    shell(second, run, LAST="true")
    shell(second, github_step("ralphterm-job.yml", "run", "Push the branch"))
    assert output.read_text() == "name=ralphterm-plan\nheld=true\n"
    assert_finished(project, remote, project.outside / "ralphterm")


def test_gitlab_continues_a_held_run_and_pushes_it(project, remote):
    script = "\n".join(recipe("gitlab/ralphterm-plan.yml")[".ralphterm"]["script"])
    first, second = (clone(project, name, detached=True) for name in ("first", "second"))
    shell(first, script, expect=3, PUSH_URL=remote.as_uri())
    shutil.copytree(first.root / ".ralphterm/ci", second.root / ".ralphterm/ci")
    shutil.rmtree(first.root)
    shell(second, script, PUSH_URL=remote.as_uri())
    # A job after one that was not held does nothing.
    shell(second, script, PLAN="no such plan")
    assert_finished(project, remote, second.root / ".ralphterm/ci")


def test_each_matrix_lists_the_plans_of_a_folder(project):
    project.write({"docs/plans/two words.md": "", "docs/plans/notes.txt": ""})
    plans, output = [PLAN, "docs/plans/two words.md"], project.outside / "output"
    step = github_step("ralphterm-matrix.yml", "list", "List the plans")
    shell(project, step, FOLDER="docs/plans", GITHUB_OUTPUT=str(output))
    shell(project, step, expect=1, FOLDER="docs", GITHUB_OUTPUT=str(output))
    assert json.loads(output.read_text().removeprefix("plans=")) == plans

    (script,) = recipe("gitlab/ralphterm-matrix.yml")["ralphterm-list"]["script"]
    shell(project, script, PLANS="docs/plans")
    jobs = yaml.safe_load(project.read("ralphterm-plans.yml"))
    assert [job["variables"]["PLAN"] for job in jobs.values()] == plans
