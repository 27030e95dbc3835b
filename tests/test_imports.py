"""Part of a library can be imported without the rest, and the rest is still there for whoever wants it."""

import subprocess
import sys

SCRIPT = """
import sys
import ralphterm.plan.markdown, ralphterm.vcs.git

assert "configparser" not in sys.modules, "all of GitPython was loaded"
import git, mistune

assert git.Git().version().startswith("git version") and git.Repo
assert mistune.html("*a*") == "<p><em>a</em></p>\\n"
"""


def test_the_whole_library_can_still_be_imported():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr


def test_pydantic_works_without_looking_for_plugins():
    script = """
import sys
from ralphterm.imports import skip_pydantic_plugins

skip_pydantic_plugins()
from pydantic import TypeAdapter

assert TypeAdapter(int).validate_python("1") == 1
assert "importlib.metadata" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
