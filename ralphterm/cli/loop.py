"""`ralphterm loop ...`: repeating a prompt, in this terminal or detached from it."""

import subprocess
import sys
from typing import Annotated, Any, TextIO

import typer

from ralphterm.cli import options
from ralphterm.cli.execute import new_request, recover_unless_dry
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.loop_runner import LoopRunner
from ralphterm.cli.options import parse_duration, with_agent_options
from ralphterm.errors import Refusal
from ralphterm.features.loop import LoopPass
from ralphterm.state.loops import LIFETIME, Loop, LoopStore, label_of, new_key
from ralphterm.ui.goals_and_loops import loop_json
from ralphterm.ui.screen import Screen
from ralphterm.workspace.known_secrets import find_secrets

# Set for the detached process, to the id of the loop that it is to run.
_DETACHED_LOOP = "RALPHTERM_DETACHED_LOOP"


@with_agent_options
def start(
    flags: dict[str, Any],
    prompt: Annotated[
        str | None, typer.Argument(metavar="[PROMPT]", help="What to do in each pass (default: maintenance).")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="D", help="The time between the starts of passes (default: the agent picks)."),
    ] = None,
    max_passes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="End after this many passes.")
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Run in the background, even after this terminal closes.")
    ] = False,
    edits: options.Edits = None,
    note: options.Note = None,
    json: options.Json = None,
) -> int:
    """Repeat a prompt until it is done, cancelled or seven days old."""
    if prompt is not None and not prompt.strip():
        raise Refusal(
            "The prompt is empty.", "Say what each pass should do, or leave it out for maintenance."
        )
    flags |= {"edits": edits, "note": note, "json": json}
    invocation = Invocation.current()
    detached_key = invocation.env.get(_DETACHED_LOOP)
    # A loop that one of the agents starts must not take itself for this one.
    invocation = invocation.without_variable(_DETACHED_LOOP)
    caller = invocation.open_checkout()
    stored_prompt = prompt and find_secrets(caller, invocation.env).redact(prompt.strip())
    loop = Loop(
        key=new_key(stored_prompt),
        prompt=stored_prompt,
        every_s=None if every is None else _interval(every),
        max_passes=max_passes,
        directory=str(invocation.cwd),
        is_detached=detach,
    )
    request = new_request(invocation, label_of(loop), flags, _command_words(prompt, every, max_passes))
    recover_unless_dry(request, caller, invocation.stderr().notice)
    # Settings that would refuse every pass are refused now, while the user is still there.
    config = LoopPass(request, caller, loop, "").config
    loops = LoopStore(caller)
    if detached_key:
        # This process was started by `_detach`, and has inherited the loop's lock.
        stored = loops.read(detached_key)
        return LoopRunner(invocation, request, loops, stored, config.settings).run() if stored else 0
    screen = Screen(config.request.env, config.settings.as_json, config.secrets)
    loop.workspace_id = config.settings.workspace_id
    with loops.register(loop) as lock:
        screen.say(f"Loop {loop.key} has started. `ralphterm loop cancel {loop.key}` ends it.")
        if not detach:
            return LoopRunner(invocation, request, loops, loop, config.settings).run()
        _detach(invocation, loops, loop, lock)
    screen.say(f"It writes to {loops.log_of(loop)}")
    if screen.as_json:
        screen.document(loop_json(loops, loop))
    return 0


def cancel(
    loop_id: Annotated[str, typer.Argument(metavar="ID", help="A loop's id, or a prefix of it.")],
) -> None:
    """End a loop at once, or forget one whose process has died. `loop stop` does the same."""
    invocation = Invocation.current()
    loop = LoopStore(invocation.open_checkout()).cancel(loop_id)
    invocation.screen().say(f"Loop {loop.key} is cancelled.")


def _command_words(prompt: str | None, every: str | None, max_passes: int | None) -> list[str]:
    words = ["loop", "start"]
    if prompt:
        words.append(prompt)
    if every:
        words += ["--every", every]
    if max_passes:
        words += ["--max-passes", str(max_passes)]
    return words


def _detach(invocation: Invocation, loops: LoopStore, loop: Loop, lock: TextIO) -> None:
    """Run the same command again, with no terminal."""
    with loops.log_of(loop).open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ralphterm", *sys.argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=invocation.cwd,
            env={**invocation.env, _DETACHED_LOOP: loop.key},
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    loops.process_lock(loop).name(process.pid)


def _interval(every: str) -> float:
    interval = parse_duration("--every", every)
    if interval >= LIFETIME:
        raise Refusal(
            f"--every {every} is too long, since a loop expires after 7 days.", "Give a shorter duration."
        )
    return interval
