"""Old points and records go, but nothing that is an only copy or still needed."""

import json
import os
import time

import pytest

from ralphterm.features.prune import in_use
from ralphterm.state.restore_points import MOST_RECENT, PrunablePoint, PruningQueue
from tests.rewind.looking import points
from tests.support.project import PLAN, WORK, plan_text


@pytest.mark.slow
def test_the_hundred_most_recent_stay_with_only_copies_and_unfinished_work(project):
    project.write({"notes": "mine\n"})
    project.commit({"other.md": "### Task 1: Other\n- [ ] Other\n"})
    project.agents(f"echo forbidden >> {PLAN}; {WORK}", "echo REVIEW_FAIL")
    project.run("--jobs", "2", "--max-review-retries", "0", expect=1)
    project.agents("exit $((RALPHTERM_ATTEMPT + 130))", None)
    project.run("--max-fix-retries", "101", plan="other.md", expect=1)
    listed = points(project)
    attempts = [each["title"] for each in listed if each["title"].startswith("Before attempt")]
    assert len(attempts) >= 99
    assert attempts == [f"Before attempt {102 - age} of task 1: Other" for age in range(len(attempts))]
    unfinished, only_copy = listed[100:]
    assert unfinished["title"].startswith("Task 1 ") and not unfinished["kept"]
    assert (only_copy["title"], only_copy["kept"]) == ("As the implementer of task 1 left it", True)
    said = project.cli("prune", "--older-than", "0.001s", "--points").stdout
    assert f"Removed {listed[-1]['ref']}, which may hold the only copy" in said
    project.git("gc", "-q", "--prune=now")
    project.agents("echo COMPLETED")
    project.run()
    assert project.committed() == {PLAN, "task-1.txt"}


def test_old_records_go_unless_they_are_needed(project):
    project.commit({"held.md": plan_text()})
    project.agents()
    project.run()
    finished = project.summary["run_id"]
    project.run("--edits", "review", plan="held.md", expect=3)
    held, data = project.summary["run_id"], project.root / ".git/ralphterm"
    idle, busy, young = (data / f"planning/20200101-000000-00000{number}" for number in range(3))
    for folder in (idle, busy, young):
        folder.mkdir(parents=True)
    for path in (idle, busy, *data.glob("runs/*/events.jsonl")):
        os.utime(path, (time.time() - 3 * 86400,) * 2)

    with in_use(busy):
        said = json.loads(project.cli("prune", "--older-than", "2d", "--dry-run", "--json").stdout)
        assert (said["runs"], said["planning"]) == ([finished], [idle.name]) and idle.exists()
        assert [each["id"] for each in said["kept"]] == [held, busy.name]
        project.cli("prune", "--older-than", "2d")
    assert set(os.listdir(data / "runs")) == {held, "latest"}
    assert set((data / "planning").iterdir()) == {busy, young}
    assert "remedy" in project.cli("prune", "--older-than", "soon", expect=2).stderr


def test_rescued_ignored_files_go_only_with_the_points_and_are_named(project):
    project.write({".git/ralphterm/ignored/jobs.1-1/deep/.env": "A=1\n"})
    folder = project.root / ".git/ralphterm/ignored/jobs.1-1"
    (folder / "link").symlink_to(project.root / "docs")
    # Files keep their old times when they are moved there.
    for path in (folder, folder / "deep", folder / "deep/.env"):
        os.utime(path, (0, 0))
    project.cli("prune", "--older-than", "1ms")
    project.cli("prune", "--older-than", "1d", "--points")
    said = project.cli("prune", "--older-than", "1ms", "--points", "--dry-run", "--json").stdout
    assert json.loads(said)["ignored"] == [str(folder)] and folder.exists()
    said = project.cli("prune", "--older-than", "1ms", "--points").stdout
    assert f"Removed {folder}, which may hold the only copy" in said
    assert not folder.exists() and project.status() == ""


def test_status_shows_the_newest_run_that_was_kept(project):
    project.agents()
    project.run("--hold", "always", "--workspace-id", "w", expect=3)
    kept = project.summary["run_id"]
    project.run()
    project.cli("prune", "--older-than", "1ms")
    assert project.summary["run_id"] == kept
    assert kept in project.cli("status").stdout


@pytest.mark.parametrize(
    ("start", "pruned"),
    [(b"", 2), (b"\n000 routine .", 3), (b"version 2\n000 routine .", 0)],
    ids=["new", "released", "later"],
)
def test_the_queue_of_a_later_version_is_left_alone(tmp_path, start, pruned):
    path, deleted = tmp_path / "points", []
    path.write_bytes(start)
    queue = PruningQueue(path)
    for number in range(MOST_RECENT + 2):
        queue.add(PrunablePoint(f"{number + 1:03}", is_routine=True, holds=()))
    queue.prune(set, deleted.extend)
    assert len(deleted) == pruned
    assert path.read_bytes().startswith(b"version 1\n") if pruned else path.read_bytes() == start
