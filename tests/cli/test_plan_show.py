import json

from tests.support.project import PLAN

TEXT = """# Limits
- [ ] Tell sales

## Validation Commands
- `pytest -q`

### Task 1: Token bucket
- [x] Add it

### Task 2: Switch it on [checkpoint]
- [ ] Enable it

## Acceptance Criteria
- Too many requests get 429
"""


def test_it_needs_no_commit(project):
    project.git("update-ref", "-d", "HEAD")
    assert "Thing 1" in project.cli("plan", "show", PLAN).stdout


def test_it_needs_no_repository_and_no_git(project):
    (project.outside / "limits.md").write_text(TEXT)
    result = project.cli("plan", "show", "limits.md", "--json", cwd=project.outside, env={"PATH": ""})

    shown = json.loads(result.stdout)
    assert shown["validation_commands"] == ["pytest -q"]
    assert shown["criteria"] == ["Too many requests get 429"]
    assert shown["unowned_boxes"] == [2]
    fields = ("id", "title", "line", "pending", "depends_on", "checkpoint")
    assert [[task[field] for field in fields] for task in shown["tasks"]] == [
        ["1", "Token bucket", 7, False, [], False],
        ["2", "Switch it on", 10, True, ["1"], True],
    ]


def test_in_a_repository_it_finds_a_plan_by_name_from_any_folder(project, ralphterm):
    project.write({"docs/plans/2030-01-02-limits.md": TEXT, "src/keep": ""})
    output = ralphterm("plan", "show", "limits", cwd=project.root / "src").stdout
    for said in ("2 tasks, 1 pending", "Switch it on [checkpoint]", "$ pytest -q", "Too many requests"):
        assert said in output


def test_it_reads_the_plan_as_the_repositorys_config_says(project, ralphterm):
    project.write({".ralphterm.toml": 'tasks_by = "box"\n'})
    (task,) = json.loads(ralphterm("plan", "show", PLAN, "--json").stdout)["tasks"]
    assert task["title"] == "Make thing 1"


def test_a_missing_plan_is_refused(refused):
    assert "does not exist" in refused("plan", "show", "missing.md")
