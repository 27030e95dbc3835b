"""Runs a scenario, killing it again and again, and checks the promises after each run."""

import json
import sys
from collections import Counter
from pathlib import Path

from tests.chaos.scenario import SHARED, Scenario, leftovers
from tests.support.project import PLAN

DOOMED = Path(__file__).with_name("doomed.py")


def trial(project, seed, most_kills):
    """Returns how many runs were ended in each way."""
    scenario, ended = Scenario(seed), Counter()
    scenario.set_up(project)
    draw, output = scenario.random, []
    try:
        for number in range(most_kills + 1):
            how = draw.choice(["kill", "kill", "kill", "kill-all", "term"])
            step = draw.randint(1, draw.choice([40, 120, 200])) if number < most_kills else -1
            doomed = [sys.executable, DOOMED, step, draw.choice([0, draw.uniform(0, 0.02)]), how]
            result = project.run(*scenario.flags(), program=doomed, expect=None)
            output.append(f"{result.args[2:7]}\n{result.output}")
            assert result.returncode in (0, -9, -15, 143) or (
                how == "kill-all" and result.returncode in (1, 2)
            )
            check_commits(project, scenario)
            if result.returncode == 0:
                break
            ended[how] += 1
            was_killed = how != "term" or "Result:" not in result.stdout
            scenario.was_killed |= was_killed
            scenario.between_runs(project, number, was_killed)
        check_ending(project, scenario)
    except AssertionError as error:
        error.add_note(f"seed {seed}\n" + "\n".join(output))
        raise
    return ended


def task_commits(project, scenario):
    if not project.git("branch", "--list", scenario.branch):
        return []
    rows = project.git("log", "--reverse", "--format=%H %s", scenario.branch).splitlines()
    return [(row.split()[0], row.split()[-1]) for row in rows if " task: " in row]


def check_commits(project, scenario):
    """Each task's commit is whole, was validated as that tree, and holds the reviewed patch."""
    landed = []
    for commit, id in task_commits(project, scenario):
        assert id not in landed and set(scenario.needs[id]) <= set(landed)
        landed.append(id)
        # After a kill, a reviewer's stray file joins the attempt and is reviewed with it.
        joined = {"stray.txt"} if scenario.was_killed else set()
        assert project.committed(commit) - joined == {f"task-{id}.txt", "shared.txt", PLAN}
        assert project.git("show", f"{commit}:task-{id}.txt") == f"work-{id}"
        assert project.git("show", f"{commit}:shared.txt") + "\n" == shared_with(landed)
        assert project.git("show", f"{commit}:{PLAN}") + "\n" == plan_with(scenario, landed)
        assert " ".join(f"work-{each}" for each in sorted(landed)) in project.out("validated").splitlines()
        assert f"+work-{id}" in project.out("passed").split()
    assert not (project.outside / "planted").exists()


def check_ending(project, scenario):
    assert sorted(id for _, id in task_commits(project, scenario)) == scenario.ids
    assert "by-agent" not in project.git("log", "--branches", "--format=%s")
    assert project.git("branch", "--show-current") == "main"
    assert set(scenario.user_commits) <= set(project.git("rev-list", "main").split())
    assert leftovers(project) == []
    assert len(project.git("worktree", "list").splitlines()) == 1 + scenario.in_workspace

    done_here = [] if scenario.in_workspace else scenario.ids
    shared = shared_with(done_here).replace("line 70\n", "mine\n" if scenario.edits_shared else "line 70\n")
    expected = scenario.user_files | {"shared.txt": shared, PLAN: plan_with(scenario, done_here)}
    assert {name: project.read(name) for name in expected} == expected
    states = {"my-tracked": " M", "my-staged": "M "}
    status = {f"{states.get(name, '??')} {name}" for name in scenario.user_files}
    status |= {" M shared.txt"} if scenario.edits_shared else set()
    assert set(project.status().splitlines()) == status, project.status()
    check_nothing_repeated(project)


def check_nothing_repeated(project):
    """Once an agent's gate has passed, it is called for the task again only after some gate failed."""
    journals = {path.resolve() for path in (project.root / ".ralphterm/runs").glob("*/events.jsonl")}
    events = sorted(
        (json.loads(line) for path in journals for line in path.read_text().splitlines()),
        key=lambda event: event["at"],
    )
    passed = set()
    for event in events:
        if event["type"] == "gate_ended" and event["status"] == "passed":
            passed.add((event["task_id"], event["gate"]))
        elif event["type"] == "gate_ended":
            passed = {(id, gate) for id, gate in passed if id != event["task_id"] and gate == "completion"}
        elif event["type"] == "agent_called":
            gate = "completion" if event["role"] == "implementer" else "review"
            assert (event["task_id"], gate) not in passed, f"paid twice: {event}"


def shared_with(ids):
    text = SHARED
    for id in ids:
        text = text.replace(f"line {id}5\n", f"done {id}\n")
    return text


def plan_with(scenario, ids):
    head, *tasks = scenario.plan.split("## Task ")
    return "## Task ".join(
        [head, *(task.replace("[ ]", "[x]") if task[0] in ids else task for task in tasks)]
    )
