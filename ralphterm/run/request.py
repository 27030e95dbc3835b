"""The command that started a run, and the stored copy with which an approval can start it again."""

import os
import shlex
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ralphterm.config import setting_variables
from ralphterm.git.checkout import Checkout
from ralphterm.secrets import Secrets
from ralphterm.state.launch import DRAFTED, Launch, override_options, still_withheld, storable_options
from ralphterm.state.plan_store import PlanStore


class RunRequest(NamedTuple):
    """What the user typed to start a run, with the folder and the environment."""

    # The plan as it was named, or the label of work that has none.
    plan: str
    flags: Mapping[str, Any]
    cwd: Path
    env: Mapping[str, str]
    command_to_continue: str
    # False if ralphterm wrote the `note` among the flags, which then answers no question.
    is_note_from_user: bool = True


def command_line(command: Iterable[str], flags: Mapping[str, Any]) -> str:
    """Return the command as it would be typed again, without the flags that are meant for one run."""
    words = ["ralphterm", *command]
    for key, value in flags.items():
        flag = key.replace("_", "-")
        if key in ("note", "verify_only") or value is None:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--{_opposite(flag)}")
        else:
            items = value if isinstance(value, list) else [value]
            words += [word for item in items for word in (f"--{flag}", str(item))]
    return shlex.join(words)


def launch_of(
    caller: Checkout, cwd: Path, flags: Mapping[str, Any], env: Mapping[str, str], secrets: Secrets
) -> Launch:
    """Return the options of a command in the form that is stored, which leaves out secrets."""
    kept_flags, withheld_flags = storable_options(flags, secrets)
    variables, withheld_variables = storable_options(setting_variables(env), secrets)
    return Launch(
        at=time.time(),
        folder=os.path.relpath(cwd, caller.common_dir),
        flags=kept_flags,
        variables=variables,
        withheld=[*withheld_flags, *still_withheld(withheld_variables, flags)],
    )


def note_run(plan_store: PlanStore, place: str, launch: Launch) -> None:
    """Store the options that the plan is run with in the target whose store's key is `place`."""
    with plan_store.editing(is_decision=False) as state:
        state.launches.pop(DRAFTED, None)
        state.is_finished = False
        state.launches[place] = launch.model_copy(update={"policy_changes": state.policy_changes})


def note_draft(plan_store: PlanStore, launch: Launch) -> None:
    """Store the options of a round of planning, on top of those of the rounds before."""
    with plan_store.editing(is_decision=False) as state:
        if earlier := state.launches.get(DRAFTED):
            lacking = still_withheld(earlier.withheld, launch.variables | launch.flags)
            launch.flags = override_options(earlier.flags, launch.flags)
            launch.variables = override_options(earlier.variables, launch.variables)
            launch.withheld = list(dict.fromkeys((*lacking, *launch.withheld)))
        state.launches[DRAFTED] = launch


def note_pass(plan_store: PlanStore, place: str, is_all_done: bool) -> None:
    """Note that a run of the plan has passed, so that nothing starts it again."""
    with plan_store.editing(is_decision=False) as state:
        state.is_finished = is_all_done and not state.owes_review
        state.launches.pop(place, None)
        if state.is_finished:
            state.found_commands = []


def _opposite(flag: str) -> str:
    return flag.removeprefix("no-") if flag.startswith("no-") else f"no-{flag}"
