"""What must hold after each run of a scenario, and at its end."""

import json
import math
import shutil
import subprocess
from collections import Counter
from contextlib import suppress

import psutil

from tests.chaos.user import IGNORED, MINE, PRIVATE, SHARED
from tests.support.project import PLAN, files_under


class Promises:
    def __init__(self, project, scenario):
        self.project, self.scenario, self.user = project, scenario, scenario.user
        self.checked, self.untouchable = [], self._untouchable()

    def check_after_run(self):
        project, commits = self.project, self._task_commits()
        assert commits[: len(self.checked)] == self.checked, "a task's commit is gone"
        for commit, id in commits[len(self.checked) :]:
            check_in_fresh_clone(project, commit, self.scenario.validation)
            self._check_commit(commit, id)
            self.checked.append((commit, id))
        assert self._untouchable() == self.untouchable
        assert not (project.outside / "planted").exists()
        assert not (project.outside / "unheard").exists(), project.out("unheard")
        assert not (project.outside / "seen").exists() or project.out("seen") == "", project.out("seen")
        assert not (project.root / "results").exists() and not (project.root / "hidden").exists()
        assert {name: project.read(name) for name in self.user.files} == self.user.files
        self._check_users_commits()

    def check_ending(self):
        project, scenario = self.project, self.scenario
        assert self.user.retry(), "git still holds a lock"
        self.check_after_run()
        assert sorted(id for _, id in self.checked) == scenario.ids
        assert "by-agent" not in project.git("log", "--branches", "--format=%s")
        assert project.git("branch", "--show-current") == "main"
        assert len(project.git("worktree", "list").splitlines()) == 1 + scenario.in_workspace
        saved = {path.read_text() for path in project.root.glob(".git/ralphterm/ignored/*/results/*")}
        assert saved == {f"result {id}\n" for id in scenario.ids}
        self._check_checkout()
        check_nothing_left(project, scenario.in_workspace)
        check_nothing_private_stored(project)
        check_nothing_repeated(project, *self._reasons_to_repeat())
        if scenario.has_tests:
            check_evidence(project, scenario.ids)

    def seen(self):
        """Counts what the scenario really came to."""
        events = events_of(self.project)
        types = Counter(event["type"] for event in events)
        orders = [event for event in events if event.get("text", "").startswith("Order")]
        return Counter(
            {
                "inferred order": len(orders),
                "put back": types["task_put_back"],
                "test evidence": types["evidence_found"],
                "conflicts": len(self._conflicts()),
                "say": len(self.user.said),
            }
        )

    def _conflicts(self):
        return self.project.out("conflicts").split() if (self.project.outside / "conflicts").exists() else []

    def _reasons_to_repeat(self):
        """By task, how often its implementer may be called again, and how many reviews may be repeated."""
        ids, calls = self.scenario.ids, Counter(self._conflicts())
        for word in self.user.said:
            calls.update(id for id in ids if word.endswith(("-all", f"-{id}")))
        # An edit of the user's that joins the work is reviewed with it.
        reviews = len(self.user.may_join) + calls.total() * len(ids)
        if "conflicts" in self.scenario.features:
            # The lines around a task's own are part of its patch, and change with its base.
            reviews = math.inf
        return calls, reviews

    def _task_commits(self):
        if not self.project.git("branch", "--list", self.scenario.branch):
            return []
        rows = self.project.git("log", "--reverse", "--format=%H %s", self.scenario.branch).splitlines()
        return [(row.split()[0], row.split()[-1]) for row in rows if " task: " in row]

    def _check_commit(self, commit, id):
        """It is whole, was validated as that tree, and holds the reviewed patch and nothing of the user's."""
        project, user, landed = self.project, self.user, [id for _, id in self.checked]
        assert id not in landed and set(self.scenario.needs[id]) <= set(landed)
        landed.append(id)
        assert project.committed(commit) == self.scenario.files_of(id), project.committed(commit)
        if "conflicts" in self.scenario.features:
            listed = self._show(commit, "list.txt").split()
            assert sorted(listed) == [f"task-{each}.txt" for each in sorted(landed)], listed
        assert self._show(commit, f"task-{id}.txt") == f"work-{id}\n"
        shared, plan = self._show(commit, "shared.txt"), self._show(commit, PLAN)
        joined = {old: user.edits[old] for old in user.may_join if user.edits[old] in shared}
        assert shared == shared_with(landed, joined), f"shared.txt of {commit}"
        count = plan.count(f"\n{MINE}")
        assert count <= user.notes_at_start, f"{commit} has a note that was added during its run"
        assert plan == self._plan_with(landed, user.notes[:count]), f"the plan of {commit}"
        assert " ".join(f"work-{each}" for each in sorted(landed)) in project.out("validated").splitlines()
        assert f"+work-{id}" in project.out("passed").split()

    def _check_users_commits(self):
        """Each is there, and changes what they meant it to. A stale index would have it undo a task."""
        log = self.project.git("log", "--format=%x00%s", "--name-only", "--grep=^mine", "main")
        rows = [entry.strip().split("\n") for entry in log.split("\0")[1:]]
        found = {subject: set(names) - {""} for subject, *names in rows}
        meant = {subject: set(files) for subject, files in self.user.commits.items()}
        assert found == meant, f"the user's commits are {found}, and should be {meant}"

    def _edits_that_stay(self):
        """An agent can undo an edit that has joined its task. A restore point must then have it."""
        project, edits = self.project, dict(self.user.edits)
        for old in self.user.may_join:
            if edits[old] not in project.read("shared.txt"):
                points = project.git(
                    "for-each-ref", "--format=%(refname) %(subject)", "refs/ralphterm/points"
                )
                joins = [row.split()[0] for row in points.splitlines() if "With your edits" in row]
                undone = edits.pop(old)
                assert any(undone in self._show(point, "shared.txt") for point in joins), f"{undone} is lost"
        return edits

    def _check_checkout(self):
        project, user = self.project, self.user
        done = [] if self.scenario.in_workspace else self.scenario.ids
        expected = {
            "shared.txt": shared_with(done, self._edits_that_stay()),
            PLAN: self._plan_with(done, user.notes),
        }
        for name, text in expected.items():
            assert project.read(name) == text, f"{name} in the checkout"
        assert {name: self._show("", name) for name in user.staged} == user.staged
        assert {name: self._show("HEAD", name) for name in user.committed} == user.committed
        status = {f" M {name}" for name, text in expected.items() if self._show("HEAD", name) != text}
        status |= {f"?? {name}" for name in user.files.keys() - user.staged.keys() - set(IGNORED)}
        for name, text in user.staged.items():
            marks = "".join(" " if text == other[name] else "M" for other in (user.committed, user.files))
            if marks.strip():
                status.add(f"{marks} {name}")
        assert set(project.status().splitlines()) == status, f"{project.status()}\nshould be {status}"

    def _untouchable(self):
        git = self.project.git
        return (
            git("for-each-ref", cwd=self.scenario.remote),
            git("for-each-ref", "refs/tags", "refs/remotes", "refs/stash", "refs/heads/agent*"),
            files_under(self.project.root / ".git/hooks"),
        )

    def _show(self, commit, name):
        return self.project.git("show", f"{commit}:{name}") + "\n"

    def _plan_with(self, ids, notes):
        plan = self.scenario.plan.replace("\n## Validation", "".join(notes) + "\n## Validation")
        head, *tasks = plan.split("## Task ")
        ticked = (task.replace("[ ]", "[x]") if task[0] in ids else task for task in tasks)
        return "## Task ".join([head, *ticked])


def shared_with(ids, edits):
    changes = {f"line {id}5\n": f"done {id}\n" for id in ids} | edits
    return "".join(changes.get(line, line) for line in SHARED.splitlines(keepends=True))


def check_in_fresh_clone(project, commit, commands):
    # With an $OUT of its own, so that this does not count as ralphterm's validation.
    folder = project.outside / "fresh"
    project.git("clone", "-q", "--no-checkout", "--template=", ".", folder / "clone")
    project.git("checkout", "-q", "--detach", commit, cwd=folder / "clone")
    for command in commands:
        env = project.env | {"OUT": str(folder)}
        done = subprocess.run(["sh", "-c", command], cwd=folder / "clone", env=env, capture_output=True)
        assert done.returncode == 0, f"`{command}` fails in a fresh clone of {commit}: {done.stderr}"
    shutil.rmtree(folder)


def check_nothing_left(project, has_workspace=False):
    folder = copies_folder(project)
    assert leftovers(project) == []
    assert not list(folder.glob("jobs.*")), "a copy is left"
    assert folder.exists() == has_workspace, f"{folder} is left, or its workspace is gone"
    assert not list(project.root.glob(".git/ralphterm/copies/*")), "a copy's record is left"
    assert project.git("for-each-ref", "refs/ralphterm/copies") == "", "a copy's ref is left"


def check_nothing_private_stored(project):
    assert PRIVATE not in project.git("cat-file", "--batch-all-objects", "--batch"), (
        "an untracked file is in git"
    )


def events_of(project):
    journals = {path.resolve() for path in (project.root / ".ralphterm/runs").glob("*/events.jsonl")}
    return sorted(
        (json.loads(line) for path in journals for line in path.read_text().splitlines()),
        key=lambda event: event["at"],
    )


def check_evidence(project, ids):
    """Each task's old test fails on its work, and its new one without it. A slow run is left out."""
    events = events_of(project)
    slow = {event["task_id"] for event in events if "over twice as long" in event.get("text", "")}
    last = {event["task_id"]: event for event in events if event["type"] == "evidence_found"}
    for id in set(ids) - slow:
        assert id in last, f"task {id} has no test evidence"
        assert (last[id]["old_tests"], last[id]["without_change"]) == ("failed", "failed"), last[id]


def check_nothing_repeated(project, spare_calls, spare_reviews):
    """Once an agent's gate has passed, it is called for the task again only after some gate failed.

    Conflicts, guidance and the user's edits allow for the spare ones. A review is also about the tasks that
    the work builds on, so it may be repeated once the inferred order has come or gone, or if one of those
    failed a gate after the work was validated.
    """
    passed, is_ordered, was_ordered = set(), False, {}
    for event in events_of(project):
        if event["type"] == "run_started" or event.get("text", "").startswith("Order"):
            is_ordered = event["type"] == "notice"
        elif event["type"] == "attempt_started":
            if was_ordered.get(event["task_id"]) != is_ordered:
                passed.discard((event["task_id"], "review"))
            was_ordered[event["task_id"]] = is_ordered
        elif event["type"] == "gate_ended" and event["status"] == "passed":
            if event["gate"] != "review" or (event["task_id"], "validation") in passed:
                passed.add((event["task_id"], event["gate"]))
        elif event["type"] == "gate_ended":
            passed = {(id, gate) for id, gate in passed if id != event["task_id"] and gate == "completion"}
        elif event["type"] == "agent_called":
            gate = "completion" if event["role"] == "implementer" else "review"
            if (event["task_id"], gate) in passed:
                if gate == "review":
                    spare_reviews -= 1
                else:
                    spare_calls[event["task_id"]] -= 1
                assert min(spare_reviews, spare_calls[event["task_id"]]) >= 0, f"paid twice: {event}"
                passed.remove((event["task_id"], gate))


def copies_folder(project):
    return project.root.with_name(f"{project.root.name}.ralphterm")


def leftovers(project):
    """The names of the processes that have this project's environment."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("OUT") == str(project.outside):
                found.append(process.name())
    return found
