"""An agent that prints far more than a runner should hold in memory."""

from scripts.benchmarks.bench import Bench
from scripts.benchmarks.contenders import IMPLEMENTER, Ralphterm
from scripts.benchmarks.figures import Figure, Line, Outcome
from scripts.benchmarks.sandbox import BARE_PYTHON, PROGRAMS, Sample, Sandbox
from scripts.benchmarks.trial import Trial, give_script, trial, verify_calls
from scripts.benchmarks.workload import Task, Workload

# How much slower than the bare PTY still counts as being as fast.
AS_FAST = 1.1


def flood(bench: Bench) -> Outcome:
    """An agent that prints 200 MB: memory, and speed beside a bare PTY."""
    megabytes = bench.sized(200)
    loud = Workload((Task(1, output_bytes=megabytes * 10**6),), reviewed=False)
    trials = {
        "ralphterm": trial(Ralphterm(), loud),
        "ralphterm, quiet agent": trial(Ralphterm(), Workload((Task(1),), reviewed=False)),
        "bare PTY": drain(loud),
        **{peer.name: trial(peer, loud) for peer in bench.peers()},
    }
    ours, quiet, bare, *peers = bench.race(trials).values()
    limit = Figure("limit", 80, "MB")
    lines = [
        Line(ours.memory.named("ralphterm, peak memory"), limit, target=1),
        Line(ours.time.less(quiet.time).named("ralphterm, less a quiet run"), bare.time, AS_FAST),
        Line(ours.time, bare.time),
    ]
    for peer in peers:
        lines += [Line(peer.memory.named(f"{peer.name}, peak memory"), limit), Line(peer.time, bare.time)]
    note = (
        "Memory is the peak resident size of the largest process. The bare PTY reads the same agent and "
        "keeps nothing. The peers read through pipes, which deliver faster than a PTY."
    )
    return Outcome(f"One task whose agent prints {megabytes} MB", lines + bench.absent_peers(), note)


def drain(workload: Workload) -> Trial:
    def run(sandbox: Sandbox) -> Sample:
        give_script(workload, sandbox)
        sandbox.environment["RALPHTERM_TASK_ID"] = str(workload.tasks[0].id)
        sample = sandbox.time([*BARE_PYTHON, PROGRAMS / "drain_pty.py", IMPLEMENTER], sandbox.folder)
        verify_calls(workload, sandbox, reviewed=False)
        return sample

    return run
