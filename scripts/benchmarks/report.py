"""The results as Markdown and as JSON."""

import os
import platform
import re
import subprocess
import textwrap
from collections.abc import Sequence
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
HEADINGS = ("Measured", "Result", "Against", "Ratio", "Target", "Met")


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


def setting(bench: Bench, machine: dict[str, object]) -> str:
    text = (
        "Measured with scripted agents and ralphterm {ralphterm} on {system}, {cores} cores "
        "(load {load_at_start} at the start), Python {python}, git {git}."
    ).format_map(machine)
    if bench.repeat > 1:
        text += f" Figures are medians, with --repeat {bench.repeat}."
    if (bench.scale, bench.size) != (1, 1):
        text += f" **A quick try at --scale {bench.scale:g} --size {bench.size:g}: targets assume 1.**"
    return wrapped(text)


def section(name: str, outcome: Outcome) -> str:
    is_grid = any(line.column for line in outcome.lines)
    heading, *body = grid(outcome.lines) if is_grid else table(outcome.lines)
    rows = map(table_line, (heading, ["---"] * len(heading), *body))
    return "\n\n".join([f"### `{name}`", wrapped(f"{outcome.work}. {outcome.note}"), "\n".join(rows)])


def with_figures(page: str, setting: str, outcomes: dict[str, Outcome]) -> str:
    """Return the page with its setting and these rows' lines replaced. Rows that it lacks are left out."""
    page = re.sub(r"^Measured with .*?(?=\n\n)", lambda _: setting, page, count=1, flags=re.M | re.S)
    for name, outcome in outcomes.items():
        lines = [line for line in outcome.lines if line.target is not None or line.for_manual]
        old = re.search(rf"(?:^\| `{re.escape(name)}` \|.*\n)+", page, re.M)
        # A row that could not run has no such line, and keeps its figures.
        if old and lines:
            text = "".join(f"{page_line(name, line)}\n" for line in lines)
            page = page[: old.start()] + text + page[old.end() :]
    return page


def page_line(name: str, line: Line) -> str:
    *figures, target, _ = cells(line)
    if line.met is False:
        target += ", **missed**"
    return table_line([f"`{name}`", *figures, target])


def table_line(row: Sequence[str]) -> str:
    return f"| {' | '.join(row)} |".replace("|  ", "| ")


def wrapped(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def table(lines: list[Line]) -> list[Sequence[str]]:
    """Without the columns that are empty."""
    columns = zip(HEADINGS, *map(cells, lines), strict=True)
    return list(zip(*(column for column in columns if any(column[1:])), strict=True))


def grid(lines: list[Line]) -> list[Sequence[str]]:
    rows: dict[str, list[str]] = {}
    for line in lines:
        ratio = "" if line.ratio is None else f"{line.ratio:,.{1 if line.ratio < 100 else 0}f}"
        cell = "failed" if line.figure.problem else ratio
        rows.setdefault(line.figure.label, []).append(f"**{cell}**" if line.met is False else cell)
    heading = [HEADINGS[0], *dict.fromkeys(line.column or "" for line in lines)]
    return [heading, *([label, *row] for label, row in rows.items())]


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
    if figure.unit in ("MB", "calls", "plans"):
        return f"{figure.value:,.0f} {figure.unit}"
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
