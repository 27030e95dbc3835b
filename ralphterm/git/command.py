"""Runs git for one checkout."""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from ralphterm.errors import RalphtermError, Refusal
from ralphterm.process.environment import GIT_LOCATION_VARIABLES
from ralphterm.text import one_line

_NO_GIT = "Cannot run git.", "Install git 2.39 or newer and put it on PATH."

T = TypeVar("T")
_PROGRAM = shutil.which("git") or "git"
_NOT_FED = 3

# git would run these whenever it writes an index or a ref. The last two are for hooks in the config.
NO_HOOKS = (
    f"core.hooksPath={os.devnull}",
    "hook.post-index-change.enabled=false",
    "hook.reference-transaction.enabled=false",
)
# For an index of our own. These settings would hide a change, stop on a harmless one, or litter `.git`.
PRIVATE_INDEX = tuple(
    word
    for setting in (
        "core.checkStat=default",
        "core.fsmonitor=false",
        "core.ignoreStat=false",
        "core.safecrlf=false",
        "core.splitIndex=false",
        "core.trustctime=true",
        "core.untrackedCache=false",
        "index.sparse=false",
    )
    for word in ("-c", setting)
)
# For objects and refs that only ralphterm reads, which must not depend on the user's identity.
OWN_IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "ralphterm"), ("EMAIL", "ralphterm@localhost"))
}


class GitFailed(RalphtermError):
    """A git command exited with an unexpected code."""

    def __init__(self, arguments: Iterable[str], stderr: bytes) -> None:
        self.stderr = os.fsdecode(stderr).strip()
        command = next((word for word in arguments if word[0] != "-" and "=" not in word), "")
        full = "No space left" in self.stderr or "out of diskspace" in self.stderr.lower()
        super().__init__(
            f"git {command} failed: {one_line(self.stderr, 400)}",
            "Free some disk space."
            if full
            else "Fix the problem that git reports, and run the command again.",
        )


class Git:
    """Runs git commands in one working tree, with its hooks off. Calling it returns a command's output."""

    def __init__(self, root: Path, git_dir: Path | None, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        # Named outright, so that git can never fall back on an enclosing repository.
        location = ["--git-dir", str(git_dir), "--work-tree", str(root)] if git_dir else []
        self._options = ["-C", str(root), *location, "--literal-pathspecs"]
        self._options += [word for setting in NO_HOOKS for word in ("-c", setting)]

    def start(self, *arguments: str, env: Mapping[str, str] = {}) -> Any:
        """Start a command, and return GitPython's process. Most callers want `begin`."""
        try:
            # Not at the top, since GitPython cannot be imported without git, which some commands do without.
            from git import Git as GitPython  # noqa: PLC0415
            from git import GitCommandNotFound  # noqa: PLC0415
        except ImportError:
            raise Refusal(*_NO_GIT) from None
        # In a session of its own, Ctrl-C cannot stop git halfway, and git cannot wait on the terminal.
        try:
            return GitPython("/").execute(
                self._command_line(arguments, env),
                istream=subprocess.PIPE,
                as_process=True,
                env=self.env | dict(env),
                start_new_session=True,
            )
        except (GitCommandNotFound, PermissionError):
            raise Refusal(*_NO_GIT) from None

    def begin(self, *arguments: str, env: Mapping[str, str] = {}) -> "RunningGit":
        """Start a command without waiting for it, so that something else can be done meanwhile."""
        return RunningGit(arguments, self.start(*arguments, env=env))

    def attempt(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}, ok: Collection[int] = (0,)
    ) -> tuple[int, bytes]:
        """Run a command, and return its exit code and output. A code that is not in `ok` raises."""
        return self.begin(*arguments, env=env).finish(stdin, ok)

    def raw(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        """Run a command, and return its output as bytes."""
        return self.attempt(*arguments, stdin=stdin, env=env)[1]

    def __call__(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(self.raw(*arguments, stdin=stdin, env=env)).removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        """Run a command, and return its output, or None if it exits with 1, which is git's "no"."""
        code, stdout = self.attempt(*arguments, ok=(0, 1))
        return None if code else os.fsdecode(stdout).removesuffix("\n")

    def fields(self, *arguments: str, env: Mapping[str, str] = {}) -> list[str]:
        """Run a command that is given -z, and return the fields of its output."""
        return self.begin(*arguments, env=env).fields()

    def run_then_feed(self, arguments: Sequence[str], waiting: "RunningGit", file: Path) -> bool:
        """Run a command and, if it succeeds, give `waiting` the file, even if this process is killed.

        Raise if the command fails. Return False if only the file could not be given.
        """
        script = f'"$@" >&2 || exit 1; command -p cat "$0" || exit {_NOT_FED}'
        done = subprocess.run(
            ["/bin/sh", "-c", script, file, *self._command_line(arguments, {})],
            stdin=subprocess.DEVNULL,
            stdout=waiting.stdin,
            stderr=subprocess.PIPE,
            env=os.environ | self.env,
            start_new_session=True,
            check=False,
        )
        if done.returncode not in (0, _NOT_FED):
            raise GitFailed(arguments, done.stderr)
        return not done.returncode

    def _command_line(self, arguments: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """Return the words that start git without an inherited GIT_DIR or the like.

        GitPython passes on this process's environment and cannot unset a variable, so `env -u` does that.
        """
        inherited = [
            name
            for name in GIT_LOCATION_VARIABLES
            if name in os.environ and name not in self.env and name not in env
        ]
        if not inherited:
            return [_PROGRAM, *self._options, *arguments]
        unset = [word for name in inherited for word in ("-u", name)]
        # By name, since `env` would read a path with `=` in it as a variable.
        return ["/usr/bin/env", *unset, "git", *self._options, *arguments]


class RunningGit:
    """A git command that is running. Finish it before any `await`, since the event loop reaps children."""

    def __init__(self, arguments: Sequence[str], process: Any) -> None:
        self._arguments, self._process = arguments, process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def finish(self, stdin: bytes = b"", ok: Collection[int] = (0,)) -> tuple[int, bytes]:
        """Send the input, wait for the end, and return the exit code and output."""
        stdout, stderr = self._process.communicate(stdin)
        if self._process.returncode not in ok:
            raise GitFailed(self._arguments, stderr)
        return self._process.returncode, stdout

    def fields(self) -> list[str]:
        """Wait for a command that was given -z, and return the fields of its output."""
        return os.fsdecode(self.finish()[1]).split("\0")[:-1]

    @property
    def pid(self) -> int:
        return int(self._process.pid)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def stdin(self) -> IO[bytes]:
        stream: IO[bytes] = self._process.stdin
        return stream

    def close(self) -> None:
        """Close the command's input and wait for it, ignoring its result."""
        if self._process.returncode is None:
            self._process.communicate()


class BatchCommand:
    """A git command that keeps running and answers one request at a time.

    A request costs a tenth of what a new command does.
    """

    def __init__(self, git: Git, *arguments: str, env: Mapping[str, str] = {}) -> None:
        self._git, self._arguments, self._env = git, arguments, env
        self._process: Any = None
        self._lock = threading.Lock()

    def exchange(self, request: bytes, read: Callable[[BufferedReader], T]) -> T:
        """Send a request, and return what `read` makes of the answer. The first one starts git."""
        with self._lock:
            self._process = self._process or self._git.start(*self._arguments, env=self._env)
            try:
                self._process.stdin.write(request)
                self._process.stdin.flush()
                return read(self._process.stdout)
            except (BrokenPipeError, EOFError):
                raise GitFailed(self._arguments, self._finish()) from None

    def line(self, request: bytes) -> str:
        """Send a request, and return its answer of one line."""
        return self.exchange(request, read_line)

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._finish()

    def _finish(self) -> bytes:
        process, self._process = self._process, None
        with suppress(BrokenPipeError):
            process.stdin.close()
        stderr: bytes = process.stderr.read()
        process.proc.wait()
        return stderr


def read_line(stream: BufferedReader) -> str:
    """Read a line without its line end. Raise EOFError if git has exited."""
    line = stream.readline()
    if not line:
        raise EOFError
    return os.fsdecode(line[:-1])


def nul_separated(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))
