"""The default speed on plans as people write them, and how often a plan finishes in one run."""

import json
import random
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ralphterm.plan.manual_steps import manual_steps
from ralphterm.plan.parse import parse_plan, read_plan
from ralphterm.run.scheduling.task_graph import TaskGraph
from scripts.benchmarks.bench import Bench, Result
from scripts.benchmarks.drawn_plans import DrawnPlan, Part, drawn_trial
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.sandbox import Sample

# Other people's plans, which are not part of the project.
SHARED = Path(__file__).resolve().parents[4] / "shared"
IMPLEMENT_S, VALIDATE_S, REVIEW_S = 3, 0.6, 1.2
MISSED = 0.1
FOUR_JOBS = ("--jobs", "4")
# Each with the highest share of one job's time that meets its target.
TARGETS = {"a planner that is right": 1 / 2, "a planner that misses some": 1 / 1.9, "no planner": 1 / 1.6}


def real_plans(bench: Bench) -> Outcome:
    """Real plans with model-labelled dependencies, with and without a planner, --jobs 4."""
    if not (labels := SHARED / "dependencies.json").exists():
        return Outcome("Not measured", [Line(Figure("real plans", problem="not run: ../shared is missing"))])
    plans = [_like(name, needs, bench.scale) for name, needs in json.loads(labels.read_text()).items()]
    # The longest start first, so that all end at about the same time.
    plans.sort(key=lambda plan: -len(plan.parts))
    right = [replace(plan, order={n: part.needs for n, part in enumerate(plan.parts, 1)}) for plan in plans]
    variants = dict(zip(TARGETS, (right, list(map(_with_misses, right)), plans), strict=True))
    trials = {"--jobs 1": [drawn_trial(plan, "--jobs", "1") for plan in plans]}
    trials |= {name: [drawn_trial(plan, *FOUR_JOBS) for plan in each] for name, each in variants.items()}
    results: dict[str, Result] = {}
    for names in (("--jobs 1", "no planner"), tuple(TARGETS)[:2]):
        named = {
            f"{name}: {plan.seed}": each
            for name in names
            for plan, each in zip(plans, trials[name], strict=True)
        }
        results |= bench.race({}, sleepers=named, gap_s=2 * bench.scale)

    def mean(name: str, label: str, read: Callable[[Sample], float]) -> Figure:
        own = [results[f"{name}: {plan.seed}"] for plan in plans]
        if problem := next((each.problem for each in own if each.problem), None):
            return Figure(label, problem=f"failed: {problem}")
        readings = tuple(read(sample) for each in own for sample in each.samples)
        return Figure(label, statistics.geometric_mean(readings), samples=readings)

    def time(name: str) -> Figure:
        return mean(name, name, lambda sample: sample.seconds)

    def agent_time(name: str) -> Figure:
        return mean(name, f"{name}, agent time", lambda sample: sample.summary["calls_in_a_row_s"])

    lines = [Line(time(name), time("--jobs 1"), round(target, 3)) for name, target in TARGETS.items()]
    lines += [Line(agent_time(name), agent_time("--jobs 1").named("--jobs 1"), 1.15) for name in TARGETS]
    tasks = sum(len(plan.parts) for plan in plans)
    implement_s, validate_s, review_s = (each * bench.scale for each in (IMPLEMENT_S, VALIDATE_S, REVIEW_S))
    work = (
        f"The titles and written order of {len(plans)} public plans, with {tasks} tasks that each add source "
        f"and a test. Times are lognormal around {implement_s:g} s to implement or plan, {validate_s:g} s to "
        f"validate and {review_s:g} s to review, and a quarter of the reviews fail"
    )
    note = (
        "The scripted planner gives model-labelled dependencies, or misses one in ten. Work that lacks one "
        "fails its tests. Figures are geometric means with four jobs, and up to sixteen plans run at once."
    )
    return Outcome(work, lines, note)


def one_file(bench: Bench) -> Outcome:
    """Six independent tasks that each append to one file: the implementer's calls."""
    parts = (Part(written=()),) * 6
    plan = DrawnPlan("one file", parts, bench.scale, 0, bench.scale / 2, files={"CHANGES": "Changes\n"})
    (result,) = bench.race({"ralphterm --jobs 4": drawn_trial(plan, *FOUR_JOBS)}).values()
    calls = max((each.summary["roles"]["implementer"]["calls"] for each in result.samples), default=None)
    figure = Figure(result.name, calls, "calls", problem=result.problem)
    work = "Six independent tasks that each append a line to one file"
    return Outcome(work, [Line(figure, Figure("tasks and conflicts", 11, "calls"), 1)])


def overnight(bench: Bench) -> Outcome:
    """200 seeded plans of nine tasks with the config that `init` writes: how many stop."""
    count, results = bench.sized(200), list[Result]()
    for first in range(0, count, 4):
        plans = (
            DrawnPlan(
                str(seed),
                (Part(),) * 9,
                reviews_failing=0.25,
                validations_failing=0.1,
                test_runs_failing=0.03,
            )
            for seed in range(first, min(first + 4, count))
        )
        trials = {f"seed {plan.seed}": drawn_trial(plan, from_init=True) for plan in plans}
        results += bench.race({}, sleepers=trials).values()
    stopped = sum(not each.samples or each.samples[0].summary["result"] != "passed" for each in results)
    work = (
        f"{count} seeded plans of nine tasks, with the config that `init` writes. A quarter of the reviews, "
        "a tenth of the attempts' validations and 3% of all test runs fail at random"
    )
    return Outcome(
        work, [Line(Figure("stopped before the end", stopped, "plans"), Figure("all", count, "plans"), 0.07)]
    )


def _like(name: str, needs: dict[str, list[str]], scale: float) -> DrawnPlan:
    """Return a plan with the titles and written order of a shared one, and every task open.

    A need that the written order contradicts is dropped, since no runner may go against that.
    """
    tasks = read_plan(SHARED / "plans" / name, None).tasks
    number = {task.id: position for position, task in enumerate(tasks, 1)}
    graph = TaskGraph(tasks, tasks)
    parts = tuple(
        Part(
            # A step for a person would hold the run.
            Part.title if _is_manual(task.title) else task.title,
            tuple(number[other] for other in needs[task.id] if other in graph.ancestors(task.id)),
            tuple(number[other] for other in task.depends_on) if task.has_written_order else None,
        )
        for task in tasks
    )
    return DrawnPlan(
        name, parts, IMPLEMENT_S * scale, VALIDATE_S * scale, REVIEW_S * scale, reviews_failing=0.25
    )


def _is_manual(title: str) -> bool:
    return bool(manual_steps(parse_plan(DrawnPlan("", (Part(title),)).text(), None, "the plan")))


def _with_misses(plan: DrawnPlan) -> DrawnPlan:
    assert plan.order is not None
    chance = random.Random(f"misses {plan.seed}")
    order = {
        n: tuple(other for other in needs if chance.random() >= MISSED) for n, needs in plan.order.items()
    }
    return replace(plan, order=order)
