"""A named workspace's files lie outside the checkout, and `.ralphterm/workspaces/ID` leads there."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path

import pytest

from ralphterm.files import file_lock
from tests.support.project import PLAN, WORK, files_under

IN_W = ("--workspace-id", "w")
LINK = ".ralphterm/workspaces/w"
KEY = hashlib.sha256(f"../{LINK}".encode()).hexdigest()[:16]
GIT_CRYPT = shutil.which("git-crypt")
STUCK = "echo half > half.txt; echo BLOCKED: stuck"
# ralphterm, with a stand-in for a second file system, killed after a given number of renames.
KILLED = """
import errno, os, runpy, sys
left, is_other_disk = int(sys.argv.pop(1)), sys.argv.pop(1) == "True"
def counted(rename):
    def step(source, target):
        global left
        if is_other_disk and str(source).endswith("workspaces/w") and str(target).endswith("workspace.w"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
    return step
os.rename, os.replace = counted(os.rename), counted(os.replace)
runpy.run_module("ralphterm", run_name="__main__")
"""
SAVES_MEANWHILE = """
import pathlib, shutil
copy = shutil.copy2
def copy_then_save(source, target):
    copy(source, target)
    if source.endswith("w/README.md"):
        pathlib.Path(source).write_text("saved late\\n")
shutil.copy2 = copy_then_save
"""


def beside(project):
    return project.root.with_name(f"{project.root.name}.ralphterm")


def real(project, name="w"):
    return (project.root / ".ralphterm/workspaces" / name).resolve()


def listed(project):
    return {each["id"]: each for each in json.loads(project.cli("workspace", "list", "--json").stdout)}


def contents(folder):
    files = files_under(folder).items()
    return {path.relative_to(folder): content for path, content in files if path.name != ".git"}


def add_submodule(project):
    library = project.outside / "library"
    project.git("clone", "-q", project.root, library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/library")
    project.git("commit", "-qm", "setup")


def fill(project):
    """Give the workspace what only its folder has."""
    project.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", cwd=real(project))
    project.write({f"{LINK}/{name}": "precious\n" for name in (".env", "new.txt", "vendor/library/mine.txt")})
    project.git("add", "new.txt", cwd=real(project))


def assert_whole(project):
    assert project.read(f"{LINK}/.env") == project.read(f"{LINK}/vendor/library/mine.txt") == "precious\n"
    status = project.git("status", "--porcelain", cwd=real(project))
    assert status.splitlines() == ["A  new.txt", " M vendor/library"]
    inside = real(project) / "vendor/library"
    assert project.git("status", "--porcelain", cwd=inside) == "?? mine.txt"
    assert project.git("rev-parse", "--absolute-git-dir", cwd=inside).startswith(f"{project.root}/.git/")
    assert f"worktree {real(project)}\n" in project.git("worktree", "list", "--porcelain")


def make_inside(project):
    """The layout of the versions that kept workspaces inside the checkout."""
    project.commit({".gitignore": ".env\n"})
    add_submodule(project)
    project.git("worktree", "add", "-q", "-b", "ralphterm/w", LINK)
    state = json.dumps({"version": 1, "stage": "prepared", "last_used": 1234})
    project.write({f".git/ralphterm/checkouts/{KEY}/WorkspaceState.json": state})
    fill(project)


def test_the_files_lie_beside_the_checkout_and_the_paths_that_are_printed_lead_there(project):
    link = str(project.root / LINK)
    project.agents()
    assert json.loads(project.run(*IN_W, "--dry-run", "--json").stdout)["workspace"] == link
    assert not beside(project).exists()
    assert project.cli("workspace", "create", "w").stdout.endswith(f" at {link}\n")
    project.run(*IN_W)

    assert project.summary["workspace"] == listed(project)["w"]["path"] == link
    assert json.loads(project.cli("status", "--json").stdout)["last_run"]["workspace_id"] == "w"
    assert real(project) == beside(project) / "workspace.w"
    assert project.read(f"{LINK}/task-1.txt") == "work 1\n"
    assert project.git("branch", "--show-current", cwd=link) == "ralphterm/w"
    assert not [path for path in files_under(project.root) if path.name == "task-1.txt"]


def test_the_store_and_the_restore_points_are_named_for_the_path_inside_the_checkout(project):
    project.agents()
    project.run(*IN_W)
    assert KEY in project.stored("workspace")
    points = project.git("for-each-ref", "--format=%(contents)", "refs/ralphterm/points").splitlines()
    assert f"Ralphterm-Checkout: {KEY}" in points and "Ralphterm-Workspace: w" in points


def test_a_run_from_inside_the_folder_has_the_same_lock_and_unfinished_work(project):
    project.agents(STUCK)
    project.run(*IN_W, expect=1)
    project.agents()
    with file_lock(project.root / f".git/ralphterm/checkouts/{KEY}/lock"):
        assert "is using" in project.run(cwd=real(project), expect=2).stderr
    project.run(cwd=real(project))
    assert project.committed("ralphterm/w") == {PLAN, "half.txt", "task-1.txt"}


@pytest.mark.parametrize("force", ["-fdx", "-ffdx"])
def test_git_clean_takes_only_links_and_the_next_command_puts_them_back(project, force):
    project.cli("workspace", "create", "w")
    project.write({f"{LINK}/mine.txt": "precious\n"})
    project.git("clean", force)
    assert not (project.root / ".ralphterm").exists()
    project.cli("status")
    assert project.read(f"{LINK}/mine.txt") == "precious\n"
    assert project.status() == ""


def test_a_workspace_follows_a_change_of_root(project):
    project.agents(STUCK)
    project.run(*IN_W, expect=1)
    project.commit({".ralphterm.toml": f'[workspace]\nroot = "{project.outside}"\n'})
    project.git("clean", "-fdx")
    project.agents()
    assert "Moved workspace w" in project.run(*IN_W).stderr
    assert project.committed("ralphterm/w") == {PLAN, "half.txt", "task-1.txt"}
    assert real(project).parent.parent == project.outside and not beside(project).exists()


def test_a_workspace_inside_the_checkout_is_moved_out_whole_with_its_state(project):
    make_inside(project)
    before = contents(real(project))
    assert listed(project)["w"]["last_used"] == 1234
    assert real(project) == beside(project) / "workspace.w"
    assert contents(real(project)) == before
    assert_whole(project)


def test_it_is_moved_to_another_file_system(project):
    if not os.access("/dev/shm", os.W_OK) or shutil.disk_usage("/dev/shm").free < 3 * 1024**3:
        pytest.skip("needs a second file system with room")
    make_inside(project)
    os.mkfifo(real(project) / "vendor/.env")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        project.write({".ralphterm.toml": f'[workspace]\nroot = "{other}"\n'})
        project.cli("status")
        assert real(project).is_relative_to(other) and (real(project) / "vendor/.env").is_fifo()
        assert_whole(project)
        assert os.listdir(project.root / ".ralphterm/workspaces") == ["w"]


@pytest.mark.slow
@pytest.mark.parametrize("is_other_disk", [False, True])
def test_a_move_that_is_killed_after_any_step_is_finished_by_the_next_command(project, is_other_disk):
    make_inside(project)
    before, saved = contents(real(project)), project.outside / "saved"
    shutil.copytree(project.root, saved, symlinks=True)
    for steps in count(1):
        program = (sys.executable, "-c", KILLED, steps, is_other_disk)
        code = project.cli("workspace", "list", program=program, expect=None).returncode
        assert listed(project)["w"]["last_used"] == 1234
        assert contents(beside(project) / "workspace.w") == before
        assert_whole(project)
        assert {path.name for path in beside(project).glob("workspace*")} == {"workspace.", "workspace.w"}
        assert os.listdir(project.root / ".ralphterm/workspaces") == ["w"]
        if code != -9:
            break
        shutil.rmtree(beside(project))
        shutil.rmtree(project.root)
        shutil.copytree(saved, project.root, symlinks=True)
    assert code == 0 and steps > 5


def test_it_is_not_moved_while_a_run_holds_it(project):
    make_inside(project)
    with file_lock(project.root / f".git/ralphterm/checkouts/{KEY}/lock"):
        assert "still running" in project.cli("workspace", "create", "other", expect=2).stderr
        assert real(project) == project.root / LINK
    project.cli("status")
    assert real(project) == beside(project) / "workspace.w"
    assert_whole(project)


def test_it_stays_and_is_usable_if_its_place_is_taken(project):
    make_inside(project)
    project.write({beside(project) / "workspace.w/theirs.txt": "theirs\n"})
    assert "is in the way" in project.cli("status").stderr
    assert listed(project)["w"]["exists"]
    assert_whole(project)
    assert os.listdir(beside(project) / "workspace.w") == ["theirs.txt"]


@pytest.mark.parametrize("along", ["nothing", "its folder", "its folder, not renamed"])
@pytest.mark.parametrize("to", ["renamed", "deeper/repo", "deeper/renamed"])
def test_a_moved_repository_goes_on_with_its_workspace(project, to, along):
    project.commit({".gitignore": ".env\n"})
    add_submodule(project)
    project.cli("workspace", "create", "w")
    fill(project)
    old_folder, new = beside(project), project.root.parent / to
    new.parent.mkdir(exist_ok=True)
    project.root = project.root.rename(new)
    if along != "nothing":
        old_folder.rename(beside(project) if along == "its folder" else new.with_name(old_folder.name))

    assert listed(project)["w"]["exists"]
    assert_whole(project)
    assert real(project) == beside(project) / "workspace.w"
    assert not old_folder.exists()


@pytest.mark.parametrize("with_folder", [False, True])
@pytest.mark.parametrize("command", ["run", "cleanup"])
def test_a_copy_of_the_repository_leaves_the_originals_workspace_alone(project, with_folder, command):
    project.agents(STUCK)
    project.run(*IN_W, expect=1)
    original, folder = project.root, beside(project)
    before = files_under(folder / "workspace.w"), sorted(os.listdir(folder)), files_under(original)
    project.root = Path(shutil.copytree(original, original.with_name("copy"), symlinks=True))
    if with_folder:
        shutil.copytree(folder, beside(project), symlinks=True)
    project.agents()
    if command == "run":
        project.run(*IN_W)
        assert project.committed("ralphterm/w") == {PLAN, "half.txt", "task-1.txt"}
        assert real(project) == beside(project) / "workspace.w"
    else:
        project.cli("workspace", "cleanup", "w", "--force")
        assert not (project.root / LINK).exists()
    assert (files_under(folder / "workspace.w"), sorted(os.listdir(folder)), files_under(original)) == before
    assert (original / LINK / "half.txt").exists()


def test_the_workspace_of_another_repository_in_its_place_is_refused_and_left_alone(project):
    project.cli("workspace", "create", "w")
    project.write({f"{LINK}/mine.txt": "precious\n"})
    moved = project.root.rename(project.root.with_name("moved"))
    project.git("clone", "-q", moved, project.root, cwd=moved)
    assert "another repository" in project.cli("workspace", "create", "w", expect=2).stderr
    project.cli("status", cwd=moved)
    assert (moved / LINK / "mine.txt").read_text() == "precious\n"
    project.cli("workspace", "create", "w")


@pytest.mark.parametrize("name", ["lib", "workspace"])
def test_a_folder_beside_the_checkout_is_at_the_same_relative_path(project, name):
    project.write({f"../{name}/code.txt": "shared\n"})
    project.cli("workspace", "create", "w")
    assert project.read(f"{LINK}/../{name}/code.txt") == "shared\n"
    project.cli("workspace", "cleanup", "w")
    assert project.read(f"../{name}/code.txt") == "shared\n"


@pytest.mark.skipif(not GIT_CRYPT, reason="needs git-crypt")
def test_a_git_crypt_repository_can_have_a_workspace(project):
    project.env["PATH"] += f":{project.outside}"
    (project.outside / "git-crypt").symlink_to(GIT_CRYPT)
    project.git("crypt", "init")
    project.commit({".gitattributes": "*.txt filter=git-crypt diff=git-crypt\n", "secret.txt": "hidden\n"})
    project.agents(WORK)
    project.run(*IN_W)
    assert project.read(f"{LINK}/secret.txt") == "hidden\n"
    assert project.git("cat-file", "blob", "ralphterm/w:task-1.txt").startswith("\0GITCRYPT")


def test_the_folder_goes_with_the_last_workspace(project):
    for name in ("w", "other"):
        project.cli("workspace", "create", name)
    project.cli("workspace", "cleanup", "w")
    assert os.listdir(project.root / ".ralphterm/workspaces") == ["other"]
    project.cli("workspace", "cleanup", "other")
    assert not beside(project).exists()
    assert not os.path.lexists(project.root / ".ralphterm/workspaces")


def test_a_workspace_that_cannot_be_made_leaves_no_folder(project):
    project.git("switch", "-qc", "ralphterm/w")
    project.cli("workspace", "create", "w", expect=2)
    assert not beside(project).exists()

    project.git("switch", "-q", "main")
    project.write({beside(project) / "workspace.w/mine.txt": "precious\n"})
    assert "in the way" in project.cli("workspace", "create", "w", expect=2).stderr
    assert (beside(project) / "workspace.w/mine.txt").exists()


def test_the_folder_goes_after_the_last_workspace_is_removed_with_git(project):
    project.cli("workspace", "create", "w")
    project.git("worktree", "remove", LINK)
    assert listed(project) == {}
    assert not beside(project).exists()


def test_a_workspace_is_not_moved_if_a_file_is_saved_while_it_is_copied(project):
    make_inside(project)
    program = (sys.executable, "-c", SAVES_MEANWHILE + KILLED, 0, True)
    assert "changed while" in project.cli("status", program=program).stderr
    assert real(project) == project.root / LINK and not beside(project).exists()
    project.cli("status")
    assert (beside(project) / "workspace.w/README.md").read_text() == "saved late\n"


def test_a_run_with_several_jobs_leaves_the_links_as_they_were(project):
    project.cli("workspace", "create", "w")
    links = (project.root / LINK).parent
    before = links.readlink()
    project.agents()
    project.run("--jobs", "2")
    assert links.readlink() == before and os.listdir(links) == ["w"]
