"""With --json, stdout holds one document and nothing else."""

import json

import pytest

from tests.support.project import PASS, PLAN


@pytest.mark.parametrize(("reviewer", "code"), [(PASS, 0), ("echo REVIEW_FAIL", 1)])
def test_a_run_prints_its_summary_and_tells_its_progress_on_stderr(project, reviewer, code):
    project.plan(1, ["echo noise"])
    project.agents(reviewer=reviewer)
    result = project.run("--json", "--max-review-retries", "0", expect=code)
    assert json.loads(result.stdout) == project.summary
    assert "Task 1: Thing 1" in result.stderr


def test_a_refusal_prints_no_document(refused):
    assert "does not exist" in refused("run", "missing.md", "--json")


def test_an_empty_list_of_workspaces(ralphterm):
    assert json.loads(ralphterm("workspace", "list", "--json").stdout) == []


def test_the_flag_can_switch_off_what_the_config_switched_on(project, ralphterm):
    project.write({".ralphterm.toml": "json = true\n"})
    assert json.loads(ralphterm("plan", "show", PLAN).stdout)["validation_commands"] == ["true"]
    assert ralphterm("plan", "show", PLAN, "--no-json").stdout.startswith(f"{PLAN}: 1 task")
