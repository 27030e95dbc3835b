"""What the tests of rewinding ask of a project."""

import json
import os
from pathlib import Path

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def points(project, *flags):
    return json.loads(project.cli("rewind", "--json", *flags).stdout)


def point(project, words):
    """The newest whose title has these words, found without starting ralphterm."""
    rows = project.git("for-each-ref", "--format=%(refname:lstrip=3) %(subject)", "refs/ralphterm/points")
    return next(row.split()[0] for row in reversed(rows.splitlines()) if words in row)


def rewind(project, to, *flags):
    return json.loads(project.cli("rewind", to, "--json", *flags).stdout)


def goal(project):
    return json.loads(project.cli("goal", "status", "--json").stdout)


def state(project, root=None):
    """HEAD, the index, and every file's bytes and permissions."""
    root, files = root or project.root, {}
    for place, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git", ".ralphterm"}
        for path in (Path(place, name) for name in names if name != ".git"):
            files[str(path.relative_to(root))] = path.read_bytes(), path.stat().st_mode
    return project.git("rev-parse", "HEAD", cwd=root), project.git("ls-files", "--stage", cwd=root), files


def refused(project, to, *flags):
    """The message of a refusal, which has changed nothing."""
    before = state(project), project.git("for-each-ref")
    message = project.cli("rewind", to, *flags, expect=2).stderr
    assert (state(project), project.git("for-each-ref")) == before
    assert "remedy: " in message
    return message
