"""Plans with instant agents, where all of the time is the runner's own."""

from dataclasses import dataclass

from scripts.benchmarks.bench import Bench
from scripts.benchmarks.contenders import Contender, Ralphterm, ShellLoop
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.history import TASKS_PER_RUN, repository_with_history
from scripts.benchmarks.repositories import Origin, large_repository, small_repository
from scripts.benchmarks.trial import trial
from scripts.benchmarks.workload import instant

# How much dearer a task may get before its cost no longer counts as flat.
FLAT = 1.25


@dataclass(frozen=True)
class Cost:
    whole: Figure
    further_task: Figure
    startup: Figure


def costs(bench: Bench, runs: dict[str, tuple[Contender, int, Origin]], rounds: int = 1) -> list[Cost]:
    trials = {}
    for name, (contender, tasks, origin) in runs.items():
        trials[f"{name}, one task"] = trial(contender, instant(1), origin)
        trials[name] = trial(contender, instant(tasks), origin)
    results = bench.race(trials, rounds=rounds)
    found = []
    for name, (_, tasks, _) in runs.items():
        whole, one = results[name].time, results[f"{name}, one task"].time
        further_task = whole.less(one).per_task(tasks - 1).named(f"{name}, a further task")
        found.append(Cost(whole, further_task, one.less(further_task).named(f"{name}, start-up")))
    return found


def small(bench: Bench) -> Outcome:
    """40 reviewed tasks with instant agents, beside the shell loop."""
    tasks, rounds = bench.sized(40), bench.sized(15)
    contenders = (Ralphterm(), ShellLoop(), *bench.peers())
    measured = costs(bench, {each.name: (each, tasks, small_repository) for each in contenders}, rounds)
    note = f"Medians of {rounds * bench.repeat} runs, since each is short."
    lines = _beside_the_loop(measured, target=4, peers_in_manual=True) + bench.absent_peers()
    return Outcome(f"{tasks} reviewed tasks with instant agents", lines, note)


def large(bench: Bench) -> Outcome:
    """The same in a repository of 50,000 files."""
    tasks, files = bench.sized(40), bench.sized(50_000)
    rounds = bench.sized(3, least=1)
    contenders = (Ralphterm(), ShellLoop(), *bench.peers())
    with bench.sandbox() as sandbox:
        origin = large_repository(sandbox, files)
        measured = costs(bench, {each.name: (each, tasks, origin) for each in contenders}, rounds)
    work = f"{tasks} reviewed tasks with instant agents, among {files:,} files whose times have settled"
    lines = _beside_the_loop(measured, target=2) + bench.absent_peers()
    return Outcome(work, lines, f"Medians of {rounds * bench.repeat} runs.")


def _beside_the_loop(measured: list[Cost], target: float, peers_in_manual: bool = False) -> list[Line]:
    ours, loop, *peers = measured
    task_of_loop = loop.further_task.named(loop.whole.label)
    return [
        Line(ours.further_task, task_of_loop, target),
        Line(ours.startup, for_manual=True),
        Line(ours.whole, loop.whole),
        *(Line(peer.further_task, task_of_loop, for_manual=peers_in_manual) for peer in peers),
    ]


def long_plan(bench: Bench) -> Outcome:
    """The cost of a task in a plan of 500, beside one of 20."""
    few, many, rounds = bench.sized(20), bench.sized(500, least=3), bench.sized(3, least=1)
    short, long, short_loop, long_loop = costs(
        bench,
        {
            f"{contender.name}, {tasks} tasks": (contender, tasks, small_repository)
            for contender in (Ralphterm(), ShellLoop())
            for tasks in (few, many)
        },
        rounds,
    )
    lines = [
        Line(long.further_task, short.further_task.named(f"{few} tasks"), FLAT),
        Line(long_loop.further_task, short_loop.further_task.named(f"{few} tasks")),
        Line(long.whole, long_loop.whole),
    ]
    note = f"Medians of {rounds * bench.repeat} runs. The shell loop shows how much of any growth is git's."
    return Outcome(f"{few} and {many} reviewed tasks with instant agents", lines, note)


def history(bench: Bench) -> Outcome:
    """20 tasks with 1,000 earlier runs on record, beside none."""
    tasks, runs = bench.sized(20), bench.sized(1000)
    with bench.sandbox() as sandbox:
        origins = {f"{runs:,} earlier runs": repository_with_history(sandbox, runs), "none": small_repository}
        old, new = costs(bench, {name: (Ralphterm(), tasks, origin) for name, origin in origins.items()})
    lines = [
        Line(old.whole, new.whole, FLAT),
        Line(old.further_task, new.further_task.named("none"), FLAT),
        Line(old.startup, new.startup.named("none")),
    ]
    note = (
        f"The earlier runs are copies of one real run of {TASKS_PER_RUN} tasks, each with its own folder. "
        "The checkout has the 100 restore points that it keeps."
    )
    return Outcome(f"ralphterm on {tasks} reviewed tasks with instant agents", lines, note)
