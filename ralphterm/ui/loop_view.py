"""`loop list`, for programs and for people."""

import time

from ralphterm.records.loops import Loop, Loops
from ralphterm.text import duration, one_line
from ralphterm.ui.screen import Screen
from ralphterm.ui.table import show_table


def loop_json(loops: Loops, loop: Loop) -> dict[str, object]:
    pid = loops.presence(loop).pid
    return {
        "id": loop.key,
        **loop.model_dump(exclude={"version", "key", "is_detached"}),
        "alive": pid is not None,
        "state": loop.state if pid else "dead",
        "next_pass_at": loop.next_pass_at if pid else None,
        "pid": pid,
        "expires_at": loop.expires_at,
        "log": str(loops.log_of(loop)) if loop.is_detached else None,
    }


def show_loops(loops: Loops, screen: Screen) -> None:
    listed = loops.all()
    if screen.as_json:
        screen.document([loop_json(loops, loop) for loop in listed])
    elif listed:
        heading = ("ID", "STATE", "EVERY", "PASSES", "LAST", "NEXT", "EXPIRES", "PROMPT")
        show_table(screen, heading, [_row(loop, loops.presence(loop).is_kept) for loop in listed])
    else:
        screen.say("There are no loops. `ralphterm loop start PROMPT` starts one.")


def _row(loop: Loop, is_alive: bool) -> list[str]:
    return [
        loop.key,
        loop.state if is_alive else "dead",
        duration(loop.every_s) if loop.every_s else "agent's pick",
        f"{loop.passes}/{loop.max_passes}" if loop.max_passes else str(loop.passes),
        loop.last_result or "-",
        f"in {duration(max(0, loop.next_pass_at - time.time()))}" if is_alive and loop.next_pass_at else "-",
        time.strftime("%Y-%m-%d", time.localtime(loop.expires_at)),
        one_line(loop.prompt or "(maintenance)", 50),
    ]
