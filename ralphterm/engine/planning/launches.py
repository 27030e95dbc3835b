"""Notes how a plan is started, from then until a run of it passes in that checkout."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ralphterm.config.kept import on_top, still_lacking, to_keep
from ralphterm.config.load import setting_variables
from ralphterm.records.launch import DRAFTED, Launch
from ralphterm.records.plan_ledger import PlanLedger
from ralphterm.secrets import Secrets
from ralphterm.vcs.checkout import Checkout


def launch_of(
    caller: Checkout, cwd: Path, flags: Mapping[str, Any], env: Mapping[str, str], secrets: Secrets
) -> Launch:
    kept_flags, withheld_flags = to_keep(flags, secrets)
    variables, withheld_variables = to_keep(setting_variables(env), secrets)
    return Launch(
        at=time.time(),
        folder=os.path.relpath(cwd, caller.common_dir),
        flags=kept_flags,
        variables=variables,
        withheld=[*withheld_flags, *still_lacking(withheld_variables, flags)],
    )


def note_run(ledger: PlanLedger, place: str, launch: Launch) -> None:
    with ledger.editing(is_decision=False) as state:
        state.launches.pop(DRAFTED, None)
        state.is_archived = state.is_finished = False
        state.launches[place] = launch.model_copy(update={"policy_changes": state.policy_changes})


def note_draft(ledger: PlanLedger, launch: Launch) -> None:
    """Each round's options go on top of those of the rounds before."""
    with ledger.editing(is_decision=False) as state:
        if earlier := state.launches.get(DRAFTED):
            lacking = still_lacking(earlier.withheld, launch.variables | launch.flags)
            launch.flags = on_top(earlier.flags, launch.flags)
            launch.variables = on_top(earlier.variables, launch.variables)
            launch.withheld = list(dict.fromkeys((*lacking, *launch.withheld)))
        state.launches[DRAFTED] = launch


def note_pass(ledger: PlanLedger, place: str, is_all_done: bool) -> None:
    with ledger.editing(is_decision=False) as state:
        state.is_finished = is_all_done and not state.owes_review
        state.launches.pop(place, None)
