"""A real repository with scripted agents, so that a test states a plan, a behaviour and what must result."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import psutil

from tests.support.isolation import bare_environment
from tests.support.warm_start import ForkedProcess

RALPHTERM = (sys.executable, "-m", "ralphterm")
PLAN = "docs/plans/plan.md"
# Does the task, whichever it is.
WORK = 'echo "work $RALPHTERM_TASK_ID" > "task-$RALPHTERM_TASK_ID.txt"; echo COMPLETED'
PASS = "echo REVIEW_PASS"
_TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(2, termios.TIOCSCTTY, 0); "
    "os.execvp(sys.argv[1], sys.argv[1:])"
)


def plan_text(tasks=1, validation=("true",)):
    commands = "".join(f"- `{command}`\n" for command in validation)
    section = f"## Validation Commands\n{commands}\n" if validation else ""
    steps = "".join(f"### Task {n}: Thing {n}\n- [ ] Make thing {n}\n\n" for n in range(1, tasks + 1))
    return f"# A plan\n\n{section}{steps}"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    def __init__(self, folder, tools, *init_options):
        self.root = folder / "repo"
        # Scripts see this as $OUT: a place outside the repository for what they want to tell a test.
        self.outside = folder / "outside"
        self.outside.mkdir(parents=True)
        self.root.mkdir()
        self.env = bare_environment(folder / "home", tools) | {
            "OUT": str(self.outside),
            "TMPDIR": str(folder),
        }
        # Most tests are about what happens once a run is under way. Those of holds take this out.
        self.env["RALPHTERM_HOLD"] = "off"
        self.flags = {}
        self.started = []
        self.warm_start = None
        self.git("init", "-q", "-b", "main", "--template=", *init_options)
        # A newer git does this in the background after a commit, while a test compares the folder's files.
        self.git("config", "maintenance.auto", "false")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.com")
        self.commit({"README.md": "A project\n", PLAN: plan_text()})

    def git(self, *arguments, cwd=None, stdin=None):
        done = subprocess.run(
            ["git", *arguments], cwd=cwd or self.root, env=self.env, input=stdin, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="surrogateescape").removesuffix("\n")

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files, message="setup"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-q", "--no-verify", "--allow-empty", "-m", message, "--", *files)

    def plan(self, tasks=1, validation=("true",)):
        self.commit({PLAN: plan_text(tasks, validation)})

    def script(self, path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{dedent(body)}\n")
        path.chmod(0o755)
        return path

    def hook(self, name, body):
        return self.script(self.root / ".git/hooks" / name, body)

    def agent(self, name, body):
        """The command of a scripted agent, which logs its call and then runs this shell script."""
        log = f'echo "{name} $RALPHTERM_TASK_ID $RALPHTERM_ATTEMPT" >> "$OUT/calls"\n'
        return shlex.quote(str(self.script(self.outside / name, log + dedent(body))))

    def agents(self, implementer=WORK, reviewer=PASS):
        self.flags = {"--agent-command": self.agent("implementer", implementer)}
        if reviewer is not None:
            self.flags["--review-command"] = self.agent("reviewer", reviewer)

    def start(self, *arguments, cwd=None, env=None, through=(), program=RALPHTERM, **options):
        """Start ralphterm in a session of its own. With `takes_terminal`, its stderr controls that."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options, arguments, cwd = pipes | options, list(map(str, arguments)), cwd or self.root
        env = {name: str(value) for name, value in (self.env | (env or {})).items()}
        is_plain = program == RALPHTERM and not through and options.keys() <= {*pipes, "takes_terminal"}
        if is_plain and self.warm_start and self.warm_start.serves(env):
            process = ForkedProcess(self.warm_start, arguments, cwd, env, **options)
        else:
            first = (sys.executable, "-S", "-c", _TAKE_TERMINAL) if options.pop("takes_terminal", 0) else ()
            command = list(map(str, (*first, *through, *program, *arguments)))
            process = subprocess.Popen(
                command, cwd=cwd, env=env, text=True, start_new_session=True, **options
            )
        self.started.append(process)
        return process

    def cli(self, *arguments, expect=0, **options):
        """Run ralphterm. The result also has `.output`: stdout, then stderr."""
        process = self.start(*arguments, **options)
        try:
            output = process.communicate()
        finally:
            # In case the test has timed out.
            process.kill()
        result = subprocess.CompletedProcess(process.args, process.returncode, *output)
        result.output = result.stdout + result.stderr
        has_crashed = "Traceback" in result.stderr or "crashed" in result.stderr
        assert not has_crashed, result.output + self._crash_logs()
        assert expect in (None, result.returncode), f"exit {result.returncode}\n{result.output}"
        return result

    @property
    def agent_flags(self):
        return [word for pair in self.flags.items() for word in pair]

    def run_arguments(self, *flags, plan=PLAN):
        return ["run", plan, *self.agent_flags, *flags]

    def run(self, *flags, plan=PLAN, **options):
        return self.cli(*self.run_arguments(*flags, plan=plan), **options)

    def run_until(self, flag_file, *flags, **options):
        """Start a run, and return its process once a script has made this file in $OUT."""
        process = self.start(*self.run_arguments(*flags), **options)
        wait_for(lambda: (self.outside / flag_file).exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        return process

    def pipe(self, name):
        """A script that reads this from $OUT waits until something is written to it."""
        os.mkfifo(self.outside / name)

    def out(self, name):
        return (self.outside / name).read_text().strip()

    @property
    def calls(self):
        return self.out("calls").splitlines() if (self.outside / "calls").exists() else []

    @property
    def records(self):
        return self.root / ".ralphterm/runs/latest"

    @property
    def summary(self):
        return json.loads((self.records / "summary.json").read_text())

    def record(self, name, task="1", attempt=1):
        return (self.records / f"tasks/{task}/attempt-{attempt}" / name).read_bytes().decode(errors="replace")

    def task_commits(self, ref="HEAD"):
        """The subjects of the commits that tests did not make, oldest first."""
        return [
            line for line in self.git("log", "--reverse", "--format=%s", ref).splitlines() if line != "setup"
        ]

    def committed(self, ref="HEAD"):
        return set(self.git("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", ref).split("\0")) - {""}

    @property
    def copies(self):
        """The folder for working copies."""
        return self.root.with_name(f"{self.root.name}.ralphterm")

    def clone(self):
        """A fresh clone of HEAD."""
        folder = self.outside / f"clone-{len(list(self.outside.glob('clone-*')))}"
        self.git("clone", "-q", str(self.root), str(folder))
        return folder

    def has_object_with(self, text):
        """Whether any object in the repository holds this text, be it reachable or not."""
        return text in self.git("cat-file", "--batch", "--batch-all-objects")

    def status(self):
        return self.git("status", "--porcelain", "--untracked-files=all")

    def stored(self, kind):
        """The checkouts that have a document of this kind in the database."""
        query = "SELECT checkout FROM documents WHERE kind = ?"
        with closing(sqlite3.connect(self.root / ".git/ralphterm/state.db")) as database:
            return [row[0] for row in database.execute(query, [kind])]

    def saved(self, text):
        """Whether a restore point holds this text."""
        commits = self.git("rev-list", "--glob=refs/ralphterm/points/*").split()
        found = subprocess.run(["git", "grep", "-qF", text, *commits], cwd=self.root, env=self.env)
        return bool(commits) and found.returncode == 0

    def stop_all(self):
        for process in self.started:
            if process.poll() is None:
                process.terminate()
            process.communicate()

    def _crash_logs(self):
        return "".join(path.read_text() for path in Path(self.env["TMPDIR"]).glob("ralphterm-crash-*"))


def files_under(folder):
    return {
        Path(place, name): Path(place, name).read_bytes()
        for place, _, names in os.walk(folder)
        for name in names
    }
