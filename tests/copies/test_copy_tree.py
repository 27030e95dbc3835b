"""A working copy's files against plain git, after random changes."""

import os
import random

import pytest

from ralphterm.files import remove_path
from ralphterm.git.checkout import Checkout
from ralphterm.git.copy_git_dir import SourceRepository
from ralphterm.git.copy_tree import CopyTree
from ralphterm.git.objects import FILE, GITLINK, Entry, Objects
from tests.support.project import WORK

# `a.b` and `a0` sort on either side of the folder `a`.
NAMES = ("a", "a.b", "a0", "A", ":(x) *", 'new\nline"', "\udcff-é")
CONTENTS = (b"", b"one\n", b"two\n", b"one\r\n")
ATTRIBUTES = ("", "* text=auto\n", "* text=auto eol=crlf\n", "* -text\n")


def change_something(root, dice):
    """Put a file, a program, a link, a folder or nothing at some path, in place of what is there."""
    path = root.joinpath(*dice.choices(NAMES, weights=(6, 1, 1, 1, 1, 1, 1), k=dice.randint(1, 3)))
    for folder in reversed(path.parents[: len(path.relative_to(root).parts) - 1]):
        if folder.is_symlink() or not folder.is_dir():
            remove_path(folder)
            folder.mkdir()
    remove_path(path)
    kind = dice.choice(("file", "file", "program", "link", "folder", "nothing", "attributes"))
    if kind in ("file", "program"):
        path.write_bytes(dice.choice(CONTENTS))
        path.chmod(0o755 if kind == "program" else 0o644)
    elif kind == "link":
        path.symlink_to(dice.choice(("a0", "A", "nowhere")))
    elif kind == "folder":
        path.mkdir()
    elif kind == "attributes":
        path.with_name(".gitattributes").write_text(dice.choice(ATTRIBUTES))


def as_seen(root, paths):
    return {
        path: os.readlink(file) if file.is_symlink() else (file.read_bytes(), os.access(file, os.X_OK))
        for path in paths
        if (file := root / path).is_symlink() or file.is_file()
    }


def with_lf(seen):
    return repr(seen).replace(r"\r\n", r"\n")


@pytest.fixture
def new_copy(project, tmp_path):
    made = []

    def make(name):
        checkout, root = Checkout.around(project.root, project.env), tmp_path / name
        root.mkdir()
        objects = Objects(checkout.git, tmp_path)
        made.append(CopyTree(SourceRepository(checkout), objects, root, tmp_path / f"{name}.index"))
        return made[-1]

    yield make
    for files in made:
        files.close()
        files.objects.close()


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_shows_what_a_clone_would_and_reads_back_as_write_tree_would(project, new_copy, seed):
    dice, edited, untouched = random.Random(seed), new_copy("edited"), new_copy("untouched")
    objects, head, clone = edited.objects, project.git("rev-parse", "HEAD"), project.outside / "clone"
    trees = [objects.tree_of(head)]
    for _ in range(10):
        tree = dice.choice(trees[-3:])
        for files in (edited, untouched):
            files.switch(tree, None, head, tree)
        remove_path(clone)
        clone.mkdir()
        index = {"GIT_INDEX_FILE": str(clone / ".index")}
        objects.git("--work-tree", str(clone), "read-tree", "-u", "--reset", tree, env=index)
        paths = list(objects.changes(None, tree))
        assert as_seen(untouched.root, paths) == as_seen(clone, paths)
        # A file keeps the line ends that it was written with, as in any checkout.
        assert with_lf(as_seen(edited.root, paths)) == with_lf(as_seen(clone, paths))

        for _ in range(dice.randint(1, 6)):
            change_something(edited.root, dice)
        touched, deleted, others = edited.walk()
        # New files that are not taken stay in the way of later trees.
        new = edited.not_ignored(others) if dice.random() < 0.7 else []
        trees.append(edited.record([*touched, *new], deleted))
        assert trees[-1] == objects.git("write-tree", env={"GIT_INDEX_FILE": f"{edited.root}.index"})


def test_a_submodule_can_become_a_folder_a_file_or_a_commit_that_was_not_fetched(project, new_copy):
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.clone()), "lib")
    project.git("commit", "-qm", "setup")
    files, head = new_copy("copy"), project.git("rev-parse", "HEAD")
    objects, readme = files.objects, "lib/README.md"
    tree, file = objects.tree_of(head), Entry(FILE, objects.store(b"new"))
    for edits, shown in (
        ({"lib": None, readme: file}, {readme: (b"new", False)}),
        ({"lib": file}, {"lib": (b"new", False)}),
        ({"lib": Entry(GITLINK, "1" * 40)}, {}),
        ({"lib": None}, {}),
    ):
        files.switch(tree, None, head, tree)
        assert as_seen(files.root, [readme]) == {readme: (b"A project\n", False)}
        files.switch(objects.edit(tree, edits), None, head, tree)
        assert as_seen(files.root, ["lib", readme]) == shown and files.walk() == ([], [], [])


def test_validation_sees_the_line_ends_that_a_tasks_attributes_give_a_clone(project):
    project.commit({"check.sh": "true\n"})
    project.plan(1, ["sh check.sh"])
    project.agents("echo '*.sh text eol=crlf' > .gitattributes; echo COMPLETED")
    project.run(expect=1)
    assert project.task_commits() == []


def test_a_file_that_was_committed_against_its_attributes_is_no_change_of_a_task(project):
    project.commit({"run.bat": "a\r\n", "tool.bat": "a\r\n"})
    project.commit({".gitattributes": "*.bat text eol=crlf\n"})
    project.agents(f"chmod +x tool.bat; {WORK}")
    project.run()
    assert project.committed() == {"docs/plans/plan.md", "task-1.txt", "tool.bat"}
