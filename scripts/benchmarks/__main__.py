"""Measures ralphterm beside its baselines with scripted agents, and prints a table for each row.

Exits 1 if a run other than a peer's did not do its work. A missed target shows only in its table.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

from scripts.benchmarks import report
from scripts.benchmarks.bench import Bench
from scripts.benchmarks.contenders import Ralphterm
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.rows import ROWS
from scripts.benchmarks.sandbox import RunFailed
from scripts.benchmarks.trial import trial
from scripts.benchmarks.workload import instant

PAGE = Path(__file__).resolve().parents[2] / "docs/performance.md"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="the rows to measure (default: all)")
    add("--list", action="store_true", help="name the rows and stop")
    add("--json", type=Path, metavar="FILE", help="also write the results and every sample here")
    add("--update", action="store_true", help="also renew the figures in docs/performance.md")
    add("--repeat", type=int, default=1, metavar="N", help="run the contenders N times in turns, for medians")
    add("--scale", type=float, default=1, metavar="F", help="multiply agent and validation times by F")
    add("--size", type=float, default=1, metavar="F", help="multiply tasks, files, records and output by F")
    add("--no-peers", action="store_true", help="neither install nor run the other tools")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}. The rows are: {', '.join(ROWS)}")
    if not all(0 < number < math.inf for number in (options.repeat, options.scale, options.size)):
        parser.error("--repeat, --scale and --size must be above 0")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json cannot write {options.json}")
    return options


def measure(name: str, bench: Bench) -> Outcome:
    print(f"Measuring {name}.", file=sys.stderr)
    started = time.monotonic()
    try:
        outcome = ROWS[name](bench)
    except RunFailed as failure:
        bench.failed.append(name)
        outcome = Outcome("Not measured", [Line(Figure("setting up", problem=f"failed: {failure}"))])
    print(f"  took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return outcome


def main() -> int:
    options = parse_options()
    if options.list:
        print("\n".join(f"{name:13}{row.__doc__}" for name, row in ROWS.items()))
        return 0
    bench = Bench(options.repeat, options.scale, options.size, with_peers=not options.no_peers)
    machine = report.describe_machine()
    # Compiles the bytecode and fills the file cache, which a user pays for only once.
    Bench().race({"warm-up": trial(Ralphterm(jobs=2), instant(2))})
    outcomes = {name: measure(name, bench) for name in dict.fromkeys(options.rows or ROWS)}
    setting = report.setting(bench, machine)
    sections = [report.section(name, outcome) for name, outcome in outcomes.items()]
    print("\n\n".join([setting, *sections]))
    if options.update and not bench.failed:
        PAGE.write_text(report.with_figures(PAGE.read_text(), setting, outcomes))
    if options.json:
        options.json.write_text(json.dumps(report.as_json(bench, machine, outcomes), indent=2) + "\n")
    return 1 if bench.failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
