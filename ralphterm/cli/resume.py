"""Works out how to start a plan after an approval: as its held run was started, plus the new options."""

import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ralphterm.cli.invocation import Invocation
from ralphterm.cli.run import run_plan
from ralphterm.config import setting_variables, variable_of
from ralphterm.errors import Refusal
from ralphterm.features.plan_review.answers import waiting_diff
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.files import shown
from ralphterm.run.request import command_line
from ralphterm.state.documents import RunMark
from ralphterm.state.holds import HeldRuns, checkout_states
from ralphterm.state.launch import DRAFTED, Launch, flag_of, override_options, require_given, still_withheld
from ralphterm.state.store import Store
from ralphterm.ui.screen import Screen
from ralphterm.workspace.named.workspace import Workspace

_START_BY_HAND = "Approve without --run, and then start it with `ralphterm run` and its options."


class ResumeCommand:
    """The `ralphterm run` command that continues a plan.

    Make it before the approval, which removes the hold that tells which run is meant.
    """

    def __init__(
        self,
        invocation: Invocation,
        plan_review: PlanReview,
        given: Mapping[str, Any],
        task_ids: Collection[str] = (),
    ) -> None:
        self._invocation = invocation
        self._plan_review = plan_review
        self._given = dict(given)
        launches = plan_review.plan_store.read().launches
        keys = self._target_keys(task_ids) or launches.keys() & {DRAFTED}
        # None for a hold whose options are not known.
        self._launches = {key: launches.get(key) for key in sorted(keys)}

    @property
    def commands(self) -> list[str]:
        """The command line of each run that could be meant."""
        known = [self._command(launch) for launch in self._launches.values() if launch]
        return known or [self._command(None)]

    @property
    def edits(self) -> str | None:
        """The edit policy that the run would be given."""
        launch = next(iter(self._launches.values()), None)
        flags, variables = self._options(launch)
        return flags.get("edits") or variables.get("edits")

    def require_possible(self) -> Launch | None:
        """Refuse unless exactly one run can be started. Return how it was started before, if it was."""
        if len(self._launches) > 1:
            raise Refusal(
                "This plan has several unfinished runs.",
                "Name one with --workspace-id ID, or approve without --run and then start "
                f"{' or '.join(f'`{command}`' for command in self.commands)}.",
            )
        if not self._launches:
            return None
        if not (launch := next(iter(self._launches.values()))):
            raise Refusal("The options of the held run are not known.", _START_BY_HAND)
        if launch.is_imported:
            why = "of the imported run was left out, since a state file may not run commands"
        else:
            why = "held a secret, so it was not kept"
        require_given(
            launch.withheld, setting_variables(self._invocation.env) | override_options({}, self._given), why
        )
        if not self._folder(launch).is_dir():
            raise Refusal(f"The run was started in {self._folder(launch)}, which is gone.", _START_BY_HAND)
        return launch

    def run(self, screen: Screen) -> int:
        """Start the run in this terminal, and return its exit code."""
        launch = self.require_possible()
        self._require_not_running()
        flags, variables = self._options(launch)
        invocation, path = self._invocation, self._plan_review.path
        if launch:
            how = "Starting" if DRAFTED in self._launches else "Continuing with the options of its last run"
            screen.say(f"{how}: {self._command(launch)}")
            invocation = invocation.in_folder(self._folder(launch))
            path = self._plan_path_in(invocation)
        invocation = invocation.with_variables({variable_of(key): value for key, value in variables.items()})
        return run_plan(invocation, shown(path, invocation.cwd), flags)

    def _require_not_running(self) -> None:
        for state in checkout_states(self._plan_review.caller):
            is_meant = state.is_running and state.store.key in self._launches
            if is_meant and state.mark and state.mark.plan == self._plan_review.name:
                raise Refusal(
                    f"Run {state.mark.run_id} is still running and has your answer, so no other was started.",
                    "Follow it with `ralphterm logs --follow`.",
                )

    def _target_keys(self, task_ids: Collection[str]) -> set[str]:
        """Return the store keys of the checkouts and workspaces whose run is meant.

        That is the workspace that was named, else those that wait for this answer, else all that have an
        unfinished run.
        """
        plan_review = self._plan_review
        state = plan_review.plan_store.read()
        diffs = [waiting_diff(plan_review, state, task_id) for task_id in task_ids]
        with_diff = {
            key.partition("/")[0]
            for key, sign_off in state.sign_offs.items()
            if any(sign_off is diff for diff in diffs)
        }
        unfinished = state.launches.keys() - {DRAFTED}
        waiting = set()
        for store in Store.all_of(plan_review.caller):
            if hold := store.read_or_empty(HeldRuns).plans.get(plan_review.name):
                unfinished.add(store.key)
                # The approval of the whole plan has an empty task id.
                if {task_id for _, task_id in hold.asks} & set(task_ids or [""]):
                    waiting.add(store.key)
            elif (mark := store.read(RunMark)) and mark.plan == plan_review.name:
                waiting.add(store.key)
        if workspace_id := plan_review.settings.workspace_id:
            named = Workspace(plan_review.caller, workspace_id).store.key
            if named in unfinished:
                # That run may have been started inside the workspace, without the flag.
                self._given.pop("workspace_id", None)
                return {named}
        return with_diff or waiting or unfinished

    def _options(self, launch: Launch | None) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the run's flags, and its variables by the keys of their settings."""
        now = setting_variables(self._invocation.env)
        if not launch:
            return override_options({}, self._given), now
        flags, variables = dict(launch.flags), dict(launch.variables)
        state = self._plan_review.plan_store.read()
        for options in flags, variables:
            # Sign-off that was asked for since is not switched off by an older option.
            if options.get("edits") == "auto" and state.policy_changes != launch.policy_changes:
                del options["edits"]
        return override_options(flags, self._given), override_options(variables, now)

    def _command(self, launch: Launch | None) -> str:
        flags, variables = self._options(launch)
        now = setting_variables(self._invocation.env)
        folder = self._folder(launch) if launch else self._invocation.cwd
        words = []
        if folder != self._invocation.cwd:
            words.append(f"cd {shlex.quote(str(folder))} &&")
        for key, value in variables.items():
            if key not in now:
                words.append(f"{variable_of(key)}={shlex.quote(value)}")
        words.append(command_line(["run", shown(self._plan_review.path, folder)], flags))
        if launch:
            lacking = still_withheld(launch.withheld, now | override_options({}, self._given))
            words += [f"{flag_of(key)} ..." for key in lacking]
        return " ".join(words)

    def _folder(self, launch: Launch) -> Path:
        return launch.cwd(self._plan_review.caller.common_dir)

    def _plan_path_in(self, invocation: Invocation) -> Path:
        """Return the plan's path in that invocation's checkout, which may be another worktree."""
        plan_review = self._plan_review
        if invocation.cwd == self._invocation.cwd:
            return plan_review.path
        checkout = invocation.open_checkout()
        if checkout.common_dir != plan_review.caller.common_dir:
            raise Refusal(
                f"The run was started in {invocation.cwd}, which is not in this repository.",
                "Start it with `ralphterm run` and its options.",
            )
        if plan_review.caller.inside(plan_review.path):
            return checkout.root / plan_review.name
        return plan_review.path
