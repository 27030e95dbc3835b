"""The results as Markdown and as JSON."""

import os
import platform
import subprocess
from dataclasses import asdict
from importlib.metadata import version

from scripts.benchmarks.bench import Bench
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.peer_setup import VERSIONS
from scripts.benchmarks.peers import PEERS

METHOD = (
    "The agents are scripted: sh scripts that sleep and write a file, with no model. Times include start-up, "
    "with bytecode compiled. A run counts only if it exits 0, every agent call finished, and each task has "
    "its file and one commit, in order."
)
HEADINGS = ("Row", "Measured", "Result", "Against", "Ratio", "Target", "Met")


def describe_machine() -> dict[str, object]:
    git = subprocess.run(["git", "--version"], capture_output=True, text=True, check=True).stdout
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        "git": git.split()[2],
        "ralphterm": version("ralphterm"),
    }


def as_markdown(bench: Bench, machine: dict[str, object], outcomes: dict[str, Outcome]) -> str:
    setting = (
        "ralphterm {ralphterm} on {system}, {cores} cores (load {load_at_start} at the start), "
        "Python {python}, git {git}. "
    ).format_map(machine)
    setting += (
        f"Medians of {bench.repeat} runs, taken in turns."
        if bench.repeat > 1
        else "One run each, unless a note says more."
    )
    if (bench.scale, bench.size) != (1, 1):
        setting += f" **A quick try at --scale {bench.scale:g} --size {bench.size:g}: targets assume 1.**"
    table = [HEADINGS, ["---"] * len(HEADINGS)]
    for name, outcome in outcomes.items():
        table += [["" if n else f"`{name}`", *cells(line)] for n, line in enumerate(outcome.lines)]
    notes = [f"- `{name}`: {outcome.work}. {outcome.note}".rstrip() for name, outcome in outcomes.items()]
    if bench.with_peers:
        notes += [f"- {peer.package} {VERSIONS[peer.package]} {peer.checks}" for peer in PEERS]
    rows = "\n".join(f"| {' | '.join(row)} |" for row in table)
    return "\n\n".join([setting, METHOD, rows, "\n".join(notes)])


def cells(line: Line) -> list[str]:
    return [
        line.figure.label,
        (line.figure.problem or amount(line.figure)).replace("|", r"\|"),
        f"{line.against.label}: {amount(line.against)}" if line.against else "",
        "" if line.ratio is None else f"{line.ratio:.2f}\N{MULTIPLICATION SIGN}",
        "" if line.target is None else f"{line.target:g}\N{MULTIPLICATION SIGN}",
        {None: "", True: "yes", False: "**no**"}[line.met],
    ]


def amount(figure: Figure) -> str:
    if figure.value is None:
        return "no result"
    if figure.unit == "MB":
        return f"{figure.value:,.0f} MB"
    if abs(figure.value) >= 0.999:
        return f"{figure.value:.2f} {figure.unit}"
    return f"{figure.value * 1000:.3g} m{figure.unit}"


def as_json(bench: Bench, machine: dict[str, object], outcomes: dict[str, Outcome]) -> dict[str, object]:
    return {
        "machine": machine,
        "method": METHOD,
        "options": {"repeat": bench.repeat, "scale": bench.scale, "size": bench.size},
        "peers": {
            peer.package: {"version": VERSIONS[peer.package], "checks": peer.checks}
            for peer in PEERS
            if bench.with_peers
        },
        "rows": {
            name: {
                "work": outcome.work,
                "note": outcome.note,
                "lines": [{**asdict(line), "ratio": line.ratio, "met": line.met} for line in outcome.lines],
            }
            for name, outcome in outcomes.items()
        },
    }
