"""Commands that should answer at once."""

import sys

from scripts.benchmarks.bench import Bench
from scripts.benchmarks.figures import Line, Outcome
from scripts.benchmarks.sandbox import RALPHTERM
from scripts.benchmarks.trial import command_trial


def version(bench: Bench) -> Outcome:
    """--version, beside importing typer."""
    rounds = bench.sized(21)
    trials = {
        "ralphterm --version": command_trial([RALPHTERM, "--version"], prints="ralphterm"),
        'python -c "import typer"': command_trial([sys.executable, "-c", "import typer"]),
    }
    ours, typer = bench.race(trials, rounds=rounds).values()
    return Outcome(f"The median of {rounds * bench.repeat} starts", [Line(ours.time, typer.time, target=1.5)])
