"""Every command, on small inputs and on ten times the usual size."""

from scripts.benchmarks.bench import Bench, Result
from scripts.benchmarks.commands.scene import Scene, Size
from scripts.benchmarks.commands.steps import Step
from scripts.benchmarks.commands.tour import TOUR, VERSION
from scripts.benchmarks.figures import Line, Outcome
from scripts.benchmarks.rows.overhead import FLAT
from scripts.benchmarks.sandbox import RunFailed

AT_ONCE = 3
SMALL = "Small"


def commands(bench: Bench) -> Outcome:
    """Every command beside --version, on small inputs and on ten times the usual size."""
    tasks, files, runs = bench.sized(1000, least=3), bench.sized(100_000), bench.sized(1000)
    workspaces, megabytes = bench.sized(50), bench.sized(50, least=1)
    history = f"{runs:,} runs, {workspaces} workspaces"
    sizes = {
        SMALL: Size(),
        f"{tasks:,} tasks": Size(tasks=tasks),
        f"{files:,} files": Size(files=files),
        history: Size(runs=runs, workspaces=workspaces),
        f"{megabytes} MB diff": Size(diff_bytes=megabytes * 10**6),
    }
    rounds = dict.fromkeys((SMALL, history), bench.sized(3, least=1))
    results = {name: tour(bench, size, rounds.get(name, 1)) for name, size in sizes.items()}
    lines = []
    for step in TOUR:
        targets: dict[str, float | None] = {SMALL: AT_ONCE} if step.only_shows else {}
        for name, found in results.items():
            line = Line(found[step].time, found[VERSION].time, targets.get(name), column=name)
            if name == SMALL and step.only_shows and not step.shows_history and line.ratio:
                targets[history] = FLAT * line.ratio
            lines.append(line)
    version = results[SMALL][VERSION].time.value or 0
    work = f"The time of every command, as a multiple of `--version`, which took {version * 1000:.0f} ms"
    note = (
        f"A command that only shows something should stay within {AT_ONCE}\N{MULTIPLICATION SIGN} on small "
        f"inputs, and within {FLAT:g}\N{MULTIPLICATION SIGN} of that with a long history. A miss is in bold."
    )
    return Outcome(work, lines, note)


def tour(bench: Bench, size: Size, rounds: int) -> dict[Step, Result]:
    """A command that only shows something is typed `rounds` times, each time beside `--version`."""
    results = {step: Result(f"`{step.command}`") for step in (VERSION, *TOUR)}
    for _ in range(bench.repeat):
        with bench.sandbox() as sandbox:
            scene = Scene(sandbox, size)
            for each in TOUR:
                for step in (VERSION, each) * rounds if each.only_shows else (each,):
                    try:
                        results[step].samples.append(step.take(scene))
                    except RunFailed as failure:
                        bench.note_failure(results[step], failure)
    return results
