"""One command to time, and the circumstances that some commands need."""

import errno
import json
import os
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass

from scripts.benchmarks.commands.scene import BASE, Scene
from scripts.benchmarks.sandbox import BARE_PYTHON, PROGRAMS, RALPHTERM, CannotRun, Command, RunFailed, Sample

CTRL_C = "\x03"

Timing = Callable[[Scene, Command], Sample]


@dataclass(frozen=True)
class Step:
    command: str
    arguments: str = ""
    # Proof that it did its work.
    prints: str = ""
    timed: Timing = Scene.time
    # Sets the scene for the steps after it.
    then: Callable[[Scene], object] = lambda _: None
    # It can be repeated, and should answer at once.
    only_shows: bool = False
    shows_history: bool = False

    def take(self, scene: Scene) -> Sample:
        words = [word for word in shlex.split(self.command) if not word.isupper()]
        sample = self.timed(scene, [RALPHTERM, *words, *shlex.split(self.arguments)])
        scene.require_output(self.prints)
        self.then(scene)
        return sample


def until_first_screen(scene: Scene, command: Command) -> Sample:
    return scene.time([*BARE_PYTHON, PROGRAMS / "in_terminal.py", "Submit review", CTRL_C, *command])


def with_first_id_of(listing: str) -> Timing:
    return lambda scene, command: scene.time([*command, json.loads(scene.type(f"{listing} --json"))[0]["id"]])


def after(line: str, exit_code: int) -> Timing:
    def timed(scene: Scene, command: Command) -> Sample:
        scene.type(line, exit_code)
        return scene.time(command)

    return timed


def without(file: str) -> Timing:
    def timed(scene: Scene, command: Command) -> Sample:
        (scene.repository / file).unlink()
        return scene.time(command)

    return timed


def during(line: str, timing: Timing = Scene.time) -> Timing:
    """While the implementer that `line` starts is at work."""

    def timed(scene: Scene, command: Command) -> Sample:
        pipe = scene.sandbox.folder / f"pipe-{time.monotonic_ns()}"
        os.mkfifo(pipe)
        with scene.in_background(line, BENCH_WAIT_ON=str(pipe)) as process:
            while (writer := _open_if_read(pipe)) is None:
                if process.poll() is not None:
                    raise RunFailed(f"`{line}` started no implementer")
                time.sleep(0.02)
            with open(writer, "wb"):
                return timing(scene, command)

    return timed


def with_github(scene: Scene, command: Command) -> Sample:
    scene.connect_to_github()
    return scene.time(command)


def in_sandbox(plan: str) -> Timing:
    """With a new plan of this name, on a machine where the sandbox works."""

    def timed(scene: Scene, command: Command) -> Sample:
        if "--sandbox would be refused" in scene.type("doctor"):
            raise CannotRun("`ralphterm doctor` says that the sandbox cannot work here")
        scene.add_plan(plan, scene.size.tasks)
        return scene.time(command)

    return timed


def in_another_clone(scene: Scene, command: Command) -> Sample:
    clone = scene.repository.with_name("clone")
    scene.git("clone", "-q", "--no-local", "--single-branch", f"--branch={BASE}", ".", str(clone))
    scene.sandbox.git(clone, "branch", "-m", "main")
    return scene.sandbox.time(command, clone)


def _open_if_read(pipe: os.PathLike[str]) -> int | None:
    try:
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
