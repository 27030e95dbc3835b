"""The shell steps of the CI recipes, each job in a fresh clone of a bare remote."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.clones import clone, publish
from tests.support.github import REPOSITORY, Reply
from tests.support.project import PLAN, RALPHTERM, WORK, plan_text

pytestmark = pytest.mark.slow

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
def runner(project):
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


def assert_finished(project, remote, kept, branch="plan/plan"):
    pushed = project.git("log", "--format=%s", f"main..{branch}", cwd=remote)
    assert pushed.splitlines() == ["task: Thing 2", "task: Thing 1"]
    assert [call for call in project.calls if "implementer" in call] == ["implementer 1 1", "implementer 2 1"]
    assert json.loads((kept / "records/summary.json").read_text())["result"] == "passed"
    assert not (kept / "records").is_symlink()


def test_github_takes_a_labelled_issue_through_a_held_run_to_a_pull_request(project, hub, runner):
    hub.push_main()
    hub.api.add_issue(7, "Things", "We need two things.")
    output, summary = project.outside / "output", project.outside / "summary"
    project.env |= {"GITHUB_OUTPUT": str(output), "RUNNER_TEMP": str(project.outside)}
    project.env |= {"GITHUB_REPOSITORY": REPOSITORY, "RALPHTERM_HOLD": "ask"}
    guard = github_step("ralphterm-issue.yml", "draft", "Require a reviewer")
    shell(project, guard, expect=1)
    rules = Reply({"protection_rules": [{"type": "required_reviewers"}]})
    hub.api.route("GET", "/environments/ralphterm", lambda request: rules)
    shell(project, guard)

    (project.outside / "draft.md").write_text(plan_text(2).replace("Thing 1", "Thing 1, fixes #9"))
    planner = project.agent("planner", 'cat "$OUT/draft.md"')
    draft = github_step("ralphterm-issue.yml", "draft", "Draft the plan")
    drafter = clone(project, "drafter")
    shell(drafter, draft, ISSUE="7", RALPHTERM_AGENT_COMMAND=planner, GITHUB_STEP_SUMMARY=str(summary))
    assert "\n    ### Task 2: Thing 2\n" in summary.read_text() and hub.branches == ["main"]

    project.env["PLAN"] = output.read_text().strip().removeprefix("plan=")
    run = github_step("ralphterm-job.yml", "run", "Run the plan")
    first = clone(project, "first", shallow=False)
    shell(first, github_step("ralphterm-job.yml", "run", "Name the artifact"))
    shell(first, github_step("ralphterm-job.yml", "run", "Approve the draft"))
    shell(first, run, LAST="false")
    assert hub.pull["draft"] and output.read_text().endswith("name=ralphterm-issue-7-things\nheld=true\n")
    shutil.rmtree(first.root)
    shell(clone(project, "second", shallow=False), run, LAST="true")
    assert_finished(project, hub.remote, project.outside / "ralphterm", "ralphterm/issue-7-things")
    assert not hub.pull["draft"]
    assert "We need two things." in hub.pull["body"] and "\nCloses #7\n" in hub.pull["body"]


def test_gitlab_continues_a_held_run_and_pushes_it(project, runner):
    remote = publish(project)
    project.git("config", "receive.advertisePushOptions", "true", cwd=remote)
    script = "\n".join(recipe("gitlab/ralphterm-plan.yml")[".ralphterm"]["script"])
    first, second = (clone(project, name, detached=True) for name in ("first", "second"))
    shell(first, script, expect=3, PUSH_URL=remote.as_uri())
    shutil.copytree(first.root / ".ralphterm/ci", second.root / ".ralphterm/ci")
    shutil.rmtree(first.root)
    shell(second, script, PUSH_URL=remote.as_uri())
    # A job after one that was not held does nothing.
    shell(second, script, PLAN="no such plan")
    assert_finished(project, remote, second.root / ".ralphterm/ci")
    assert second.read(".ralphterm/ci/description.md").count("review passed") == 2
    # A second pipeline goes on from the pushed branch.
    third = clone(project, "third", detached=True)
    shell(third, script, PUSH_URL=remote.as_uri())
    assert_finished(project, remote, third.root / ".ralphterm/ci")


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
