"""The released version's JSON files move into the database, and its holds can still be answered.

To record the hold with several asks again, install commit 3e68d00 in a virtual environment, then:
python -m tests.upgrade.test_migration VENV/bin/ralphterm
"""

import json
import lzma
import shlex
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.isolation import link_tools
from tests.support.project import PLAN
from tests.upgrade import archive
from tests.upgrade.record import ReleasedProject
from tests.upgrade.scenarios import agents

SEVERAL_ASKS = Path(__file__).with_name("version_1_several_asks.json.xz")
THREE_TASKS = (
    "### Task 1: A\n- [ ] a\n"
    "### Task 10: B\nDepends on: none\n- [ ] b\n"
    "### Task 3: C [checkpoint]\nDepends on: none\n- [ ] c\n"
)
# Kills the command just before its nth call of a function.
KILLED = """
import itertools, os, pathlib, signal
from ralphterm.cli.main import main
from ralphterm.state import migration

def dying(*arguments, real={function}, calls=itertools.count(1), **options):
    if next(calls) == {nth}:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments, **options)

{function} = dying
main()
"""


def record_several_asks(program):
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        project = ReleasedProject(folder / "held", link_tools(folder / "tools"))
        project.program = Path(program).absolute()
        project.commit({PLAN: THREE_TASKS})
        agents(project)
        project.run("--jobs", "3", "--edits", "review", expect=3)
        SEVERAL_ASKS.write_bytes(lzma.compress(json.dumps({"held": archive.pack(project)}).encode()))


@pytest.fixture
def several_asks(released, monkeypatch):
    """Tasks 1 and 10 wait for sign-off, and task 3 is a checkpoint."""
    monkeypatch.setattr(archive, "read", lambda: json.loads(lzma.decompress(SEVERAL_ASKS.read_bytes())))
    return released("held")


def holds(project):
    return json.loads(project.cli("status", "--json").stdout)["holds"]


def continue_command(hold):
    return shlex.split(hold["remedy"].partition("To continue: ralphterm ")[2])


def json_files(project):
    return list(project.root.glob(".git/ralphterm/checkouts/*/*.json*"))


def rows(project):
    with closing(sqlite3.connect(project.root / ".git/ralphterm/state.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        documents = database.execute("SELECT checkout, kind, key, content FROM documents").fetchall()
        return sorted(documents), database.execute("SELECT * FROM accepted_log").fetchall()


def test_a_hold_with_one_ask_is_shown_as_it_was_and_can_be_answered(released):
    project = released("sign_off")
    stored = json.loads(project.read(".git/ralphterm/checkouts/main/Holds.json"))["plans"][PLAN]

    (hold,) = holds(project)
    assert (hold["reason"], hold["remedy"]) == (stored["reason"], stored["remedy"])
    assert (hold["plan"], hold["mode"], json_files(project)) == (PLAN, "Review", [])
    assert stored["reason"] in project.cli("status").stdout

    project.cli("plan", "approve", PLAN, "--task", "1")
    assert holds(project) == []
    project.cli(*continue_command(hold))
    assert project.task_commits() == ["task: Thing 1"] and project.calls == []


def test_a_hold_with_several_asks_is_shown_as_it_was_and_each_answer_removes_its_own(several_asks):
    project = several_asks
    last_line = project.read(".git/ralphterm/checkouts/main/Holds.json").splitlines()[-1]
    stored = json.loads(last_line)["plans"][PLAN]
    (hold,) = holds(project)
    assert (hold["reason"], hold["remedy"]) == (stored["reason"], stored["remedy"])
    assert json_files(project) == []

    waiting = ["1", "3", "10"]
    while waiting:
        (hold,) = holds(project)
        assert sorted(line.split()[1] for line in hold["reason"].splitlines()) == sorted(waiting)
        assert hold["remedy"].count("plan approve") == len(waiting)
        project.cli("plan", "approve", PLAN, "--task", waiting.pop(0))
    assert holds(project) == []

    project.cli(*continue_command(hold), expect=3)
    assert sorted(project.task_commits()) == ["task: A", "task: B"]
    assert project.calls == ["implementer 3 1", "reviewer 3 1"]


def test_a_released_hold_names_no_old_path_after_its_plan_is_moved(released):
    project = released("sign_off")
    project.cli("plan", "move", PLAN, "new.md")
    (hold,) = holds(project)
    assert hold["plan"] == "new.md" and PLAN not in hold["remedy"]
    project.cli("plan", "approve", "new.md", "--task", "1")
    assert holds(project) == []


@pytest.mark.parametrize(
    ("function", "nth"),
    [("pathlib.Path.rename", 1), ("migration._import_document", 2), ("pathlib.Path.unlink", 2)],
    ids=["creating the database", "importing", "deleting the files"],
)
def test_a_migration_that_is_killed_ends_with_the_same_rows(released, function, nth):
    project = released("failed")
    project.cli("status")
    documents, accepted = rows(project)
    assert {kind for _, kind, _, _ in documents} >= {"task", "plan"} and accepted

    project = released("failed")
    program = sys.executable, "-c", KILLED.format(function=function, nth=nth)
    project.cli("status", program=program, expect=-signal.SIGKILL)
    assert json_files(project)

    project.cli("status")
    assert (rows(project), json_files(project)) == ((documents, accepted), [])
    project.run()
    assert project.committed() == {PLAN, "half-2.txt", "task-2.txt", "lines.txt"}


def test_what_the_released_version_stores_after_the_upgrade_replaces_no_hold(released):
    project = released("sign_off")
    (state,) = (project.root / ".git/ralphterm/checkouts").glob("*/PlanState*.json")
    (hold,) = holds(project)
    # It cannot see the database, so it starts the plan's state again.
    state.write_text(json.dumps({"version": 1, "plan": PLAN}) + "\n")

    refusal = project.run(expect=2).stderr
    remedy = shlex.split(refusal.split("`")[1])
    assert remedy == ["rm", str(state)] and not project.task_commits()
    state.unlink()
    assert holds(project) == [hold]
    project.run(expect=3)
    assert not project.task_commits()


def test_commands_that_start_together_all_see_the_hold(released):
    project = released("sign_off")
    commands = [project.start("status", "--json") for _ in range(3)]
    assert [len(json.loads(each.communicate()[0])["holds"]) for each in commands] == [1, 1, 1]
    assert json_files(project) == []


if __name__ == "__main__":
    record_several_asks(*sys.argv[1:])
