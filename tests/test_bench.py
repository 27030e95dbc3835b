"""The benchmark still runs, and times every command. Its times are for people to judge."""

import json
import re
import subprocess
import sys

import pytest

from scripts.benchmarks.bench import Bench
from scripts.benchmarks.commands.scene import Size
from scripts.benchmarks.commands.tour import TOUR
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.report import with_figures
from scripts.benchmarks.rows import ROWS
from scripts.benchmarks.rows.commands import tour
from tests.test_docs import COMMANDS, ROOT


@pytest.mark.slow
def test_a_tiny_row_is_measured_and_reported(tmp_path):
    results = tmp_path / "results.json"
    options = ["chain", "--scale", "0.01", "--size", "0.1", "--no-peers", "--json", results]
    command = [sys.executable, "-m", "scripts.benchmarks", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "### `chain`" in done.stdout
    assert "| ralphterm --jobs 2 |" in done.stdout
    lines = json.loads(results.read_text())["rows"]["chain"]["lines"]
    measured = {line["figure"]["label"] for line in lines if line["figure"]["samples"]}
    assert measured == {"ralphterm --jobs 2", "ralphterm --jobs 1", "shell loop"}


def test_every_command_is_timed():
    assert set(COMMANDS) - {f"ralphterm {step.command}" for step in TOUR} == set()


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_every_timed_command_does_its_work():
    results = [result for timed in tour(Bench(), Size(), rounds=1).values() for result in timed]

    assert {result.name: result.problem for result in results if result.problem} == {}


def test_every_line_of_the_page_is_from_a_row():
    names = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/performance.md").read_text(), re.M)
    assert names and set(names) <= set(ROWS)


def test_an_update_changes_only_the_rows_that_were_measured():
    page = (
        "Measured with the\nold.\n\n| `a` | 1 |\n| `a` | 2 |\n| `b` | 3 |\n| `c` | 4 |\n\n- `a` is prose.\n"
    )
    ours, other = Figure("ours", 3), Figure("other", 2)
    lines = [Line(ours, other, 2), Line(ours, other, 1), Line(ours, other), Line(ours, for_manual=True)]
    not_run = [Line(Figure("c", problem="not run"))]
    outcomes = {"a": Outcome("", lines), "c": Outcome("", not_run), "d": Outcome("", lines)}

    assert with_figures(page, "Measured with new.", outcomes) == (
        "Measured with new.\n\n"
        "| `a` | ours | 3.00 s | other: 2.00 s | 1.50x | 2x |\n"
        "| `a` | ours | 3.00 s | other: 2.00 s | 1.50x | 1x, **missed** |\n"
        "| `a` | ours | 3.00 s | | | |\n"
        "| `b` | 3 |\n| `c` | 4 |\n\n- `a` is prose.\n"
    ).replace("x", "\N{MULTIPLICATION SIGN}")
