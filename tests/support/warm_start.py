"""Starts ralphterm by forking a process that has already imported it. Imports are half of most tests' time.

Each start is still a process of its own, with its own session, folder, environment and streams.
"""

import atexit
import fcntl
import gc
import json
import os
import pkgutil
import select
import shutil
import signal
import socket
import subprocess
import sys
import termios
import threading
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

# These run a program, or load a large library that few tests need, which would slow every fork.
_NOT_LOADED = (
    "ralphterm.__main__",
    "ralphterm.agents.acp.client",
    "ralphterm.ui.reader.",
    "ralphterm.ui.rewind_picker",
)


class WarmStart:
    """The process that is forked. It is the parent of every start, and so it reports their ends."""

    def __init__(self, env):
        self._env, self._lock = env, threading.Lock()
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", __file__]
            self._server = subprocess.Popen(command, stdin=theirs, env=env, start_new_session=True)
        self._answers = self._socket.makefile()

    def serves(self, env):
        """Whether a forked start can have this environment.

        Python reads some variables only as it starts, and ralphterm looks for git only once.
        """
        early = ("LANG", "LC_", "PYTHON", "TZ", "GIT_PYTHON")
        if any(name.startswith(early) for name, _ in env.items() ^ self._env.items()):
            return False
        return shutil.which("git", path=env["PATH"]) == shutil.which("git", path=self._env["PATH"])

    def ask(self, request, descriptors=()):
        with self._lock:
            socket.send_fds(self._socket, [b"!"], descriptors)
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(self._answers.readline())

    def close(self):
        self._answers.close()
        self._socket.close()
        self._server.wait()


class ForkedProcess:
    """A start of ralphterm, with as much of `subprocess.Popen` in text mode as the tests use."""

    def __init__(self, server, args, cwd, env, *, stdin, stdout, stderr, takes_terminal=False):
        self._server, self.args, self.returncode = server, args, None
        self.stdin = self.stdout = self.stderr = None
        # Only the child holds the other end, so this one is readable once it has ended.
        self._alive, held = os.pipe()
        with ExitStack() as theirs:
            theirs.callback(os.close, held)
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            descriptors = [self._connect(name, stream, theirs) for name, stream in streams.items()]
            self.pid = server.ask([args, str(cwd), env, takes_terminal], [*descriptors, held])

    def _connect(self, name, stream, theirs):
        """Return the descriptor that the child gets as this stream."""
        if stream == subprocess.PIPE:
            reading, writing = os.pipe()
            ours, given, mode = (writing, reading, "w") if name == "stdin" else (reading, writing, "r")
            setattr(self, name, open(ours, mode))  # noqa: SIM115
        elif stream == subprocess.DEVNULL:
            given = os.open(os.devnull, os.O_RDWR)
        else:
            return stream if isinstance(stream, int) else stream.fileno()
        theirs.callback(os.close, given)
        return given

    def poll(self):
        if self.returncode is None and select.select([self._alive], [], [], 0)[0]:
            self.returncode = self._server.ask(self.pid)
            os.close(self._alive)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None and not select.select([self._alive], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self):
        if self.stdin:
            self.stdin.close()
        errors = []
        reader = threading.Thread(target=lambda: errors.append(_read_all(self.stderr)), daemon=True)
        reader.start()
        output = _read_all(self.stdout)
        reader.join()
        self.wait()
        return output, errors[0]

    def send_signal(self, number):
        # Until `poll` has had it reaped, the id is still its own.
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_all(stream):
    if stream and not stream.closed:
        with stream:
            return stream.read()
    return None


def _serve():
    """Fork for each request to start, and reap for each id. Only a child returns."""
    channel = socket.socket(fileno=0)
    while (received := socket.recv_fds(channel, 1, 4))[0]:
        with channel.makefile("rb") as requests:
            request, descriptors = json.loads(requests.readline()), received[1]
        if isinstance(request, int):
            answer = os.waitstatus_to_exitcode(os.waitpid(request, 0)[1])
        elif not (answer := os.fork()):
            channel.detach()
            return _become(descriptors, *request)
        for descriptor in descriptors:
            os.close(descriptor)
        channel.sendall(b"%d\n" % answer)
    sys.exit()


def _become(descriptors, arguments, cwd, env, takes_terminal):
    os.setsid()
    *streams, held = descriptors
    os.set_inheritable(held, False)
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    if takes_terminal:
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments


def _load_everything():
    """Do once what each start would: import, build the models, and compile templates and patterns."""
    import ralphterm
    from ralphterm.agents.prompts import NAMES, Prompts
    from ralphterm.model import Model
    from ralphterm.plan.parse import read_plan

    for module in pkgutil.walk_packages(ralphterm.__path__, "ralphterm."):
        if not module.name.startswith(_NOT_LOADED):
            import_module(module.name)
    import_module("git")
    models = [Model]
    for model in models:
        models += model.__subclasses__()
        model.model_rebuild()
    source = Path(__file__).parents[2]
    read_plan(source / "docs/plans/example.md", None)
    for name in NAMES:
        Prompts(source)._environment.get_template(name)


def _exit_without_teardown(codes):
    """Free no modules at the end. In a forked process that would copy most of its memory."""
    if codes:
        sys.stdout.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    codes = []
    # The first to be registered is the last to run.
    atexit.register(_exit_without_teardown, codes)
    _load_everything()
    gc.freeze()
    _serve()
    try:
        import_module("ralphterm.__main__")
    except SystemExit as ended:
        codes.append(ended.code or 0)
