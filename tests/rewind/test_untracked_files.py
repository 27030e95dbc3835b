"""The user's untracked files are left alone, and git gets one only when --force replaces it."""

from contextlib import ExitStack

import pytest

from ralphterm.features.rewind.outcome import preview
from ralphterm.features.rewind.points import PointIndex
from ralphterm.features.rewind.rewind import open_read_only
from ralphterm.git.checkout import Checkout
from ralphterm.secrets import Secrets
from tests.rewind.looking import point, points, refused, rewind, state, stop_two_tasks

PRIVATE = "for my eyes only\n"


def previews(project):
    with ExitStack() as stack:
        target = open_read_only(stack, Checkout.around(project.root, project.env), None, print)
        point_index = PointIndex(target)
        return [preview(target, point_index, Secrets({}), each.id, None) for each in point_index.points]


@pytest.mark.slow
def test_no_command_stores_or_touches_them(project):
    project.write({"notes.txt": PRIVATE, "deep/data.db": PRIVATE * 2})
    files = [project.root / "notes.txt", project.root / "deep/data.db"]
    before = [(file.stat().st_ino, file.stat().st_ctime_ns) for file in files]
    start, _ = stop_two_tasks(project)
    assert not any("notes.txt" in each["files_changed"] for each in points(project))
    assert not any("notes.txt" in each.diff for each in previews(project))
    project.cli("state", "export", project.outside / "state.zip")
    rewind(project, start, "--only", "context")
    rewind(project, rewind(project, start, "--force")["undo_id"])
    project.agents()
    project.run()
    rewind(project, start)
    assert [(file.stat().st_ino, file.stat().st_ctime_ns) for file in files] == before
    assert not project.has_object_with(PRIVATE)


@pytest.mark.parametrize("mine", ["old/file", "old", "old/file/inside"])
def test_one_in_the_way_is_stored_only_under_force_and_undoing_brings_it_back(project, mine):
    project.commit({"old/file": "old\n"})
    project.agents("rm -r old; echo COMPLETED", None)
    project.run()
    project.write({mine: PRIVATE})
    (project.root / mine).chmod(0o600)
    target, before = point(project, "of task 1"), state(project)
    assert f"your own edits in {mine}." in refused(project, target)
    assert "needs --force" in previews(project)[0].obstacle
    assert not project.has_object_with(PRIVATE)

    outcome = rewind(project, target, "--force")
    assert outcome["overridden"] == [mine] and project.read("old/file") == "old\n" and project.status() == ""
    project.git("fsck", "--full")
    project.git("gc", "-q", "--prune=now")
    redo = rewind(project, outcome["undo_id"])["undo_id"]
    assert state(project) == before
    assert mine in refused(project, redo)


def test_an_ignored_file_among_those_in_the_way_refuses_force(project):
    project.commit({"old": "old\n", ".gitignore": "*.db\n"})
    project.agents("rm old; echo COMPLETED", None)
    project.run()
    project.write({"old/notes": PRIVATE, "old/data.db": PRIVATE})
    assert "ignored" in refused(project, point(project, "of task 1"), "--force")
    assert not project.has_object_with(PRIVATE)


@pytest.mark.parametrize("ending", ["echo COMPLETED", "echo BLOCKED: stuck"], ids=["landed", "stopped"])
def test_a_file_that_a_task_only_stops_tracking_stays_on_disk(project, ending):
    project.commit({"settings": "mine\n"})
    project.agents(f"git rm -q --cached settings; echo settings > .gitignore; {ending}", None)
    project.run(expect=None)
    after = state(project)
    assert project.read(".gitignore") == "settings\n"
    undo = rewind(project, point(project, "of task 1"))["undo_id"]
    assert project.read("settings") == "mine\n" and project.status() == ""
    rewind(project, undo)
    assert state(project) == after
    for each in points(project):
        rewind(project, each["id"])
        assert project.read("settings") == "mine\n"
