"""scripts/demo, with this Python in place of the one that it would install."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "scripts/demo"


@pytest.mark.slow
def test_the_demo_fails_a_review_and_fixes_it_whatever_the_user_has_configured(project):
    home, folder = Path(project.env["HOME"]), project.root.parent / "with space"
    folder.mkdir()
    (home / ".gitconfig").write_text("[commit]\ngpgSign = true\n")
    (home / ".config/ralphterm").mkdir(parents=True)
    (home / ".config/ralphterm/config.toml").write_text("no_commit = true\n")
    env = {"TMPDIR": str(folder), "RALPHTERM_DRY_RUN": "1", "GIT_DIR": str(project.root / ".git")}

    done = subprocess.run(
        [DEMO, "--python", sys.executable],
        cwd=project.root,
        env=project.env | env,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    (repository,) = folder.glob("ralphterm-demo.*/repository")
    records = repository / ".ralphterm/runs/latest"
    tasks = json.loads((records / "summary.json").read_text())["tasks"]
    assert [(task["attempts"], task["status"]) for task in tasks] == [(2, "accepted"), (1, "accepted")]
    rejected_line = 'name = name or "world"'
    assert rejected_line in (records / "tasks/1/attempt-1/diff.patch").read_text()
    assert f"greeting.py:5: `{rejected_line}`" in done.stdout
    assert rejected_line not in project.git("show", "HEAD:ralphterm-example/greeting.py", cwd=repository)
    assert "Ran 5 tests" in (records / "tasks/2/attempt-1/validation.log").read_text()
    assert "[scripted implementer]" in (records / "tasks/1/attempt-1/implementer.log").read_text()
    ending = done.stdout.partition("$ git log")[2]
    for shown in ("task: Add a greeting", "task: Add a farewell", "# Run ", "events.jsonl"):
        assert shown in ending
    assert project.task_commits() == []
