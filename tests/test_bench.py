"""The benchmark still runs. Its times are for people to judge."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_tiny_row_is_measured_and_reported(tmp_path):
    results = tmp_path / "results.json"
    options = ["chain", "--scale", "0.01", "--size", "0.1", "--no-peers", "--json", results]
    command = [sys.executable, "-m", "scripts.benchmarks", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "| `chain` | ralphterm --jobs 2 |" in done.stdout
    lines = json.loads(results.read_text())["rows"]["chain"]["lines"]
    measured = {line["figure"]["label"] for line in lines if line["figure"]["samples"]}
    assert measured == {"ralphterm --jobs 2", "ralphterm --jobs 1", "shell loop"}
