"""What the `plan` commands share: the desk, the planner, and the review in a terminal."""

import os
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ralphterm.cli.place import callers_checkout
from ralphterm.config.load import load_settings
from ralphterm.engine.planning.desk import Desk
from ralphterm.engine.planning.docket import Docket
from ralphterm.errors import Interrupted, RalphtermError, Refusal
from ralphterm.files import shown
from ralphterm.plan.load import find_plan
from ralphterm.process.tags import new_token, run_prefix
from ralphterm.records.checkouts import checkout_states
from ralphterm.ui.asking import has_person
from ralphterm.ui.screen import Screen

if TYPE_CHECKING:
    from ralphterm.cli.going_on import GoingOn
    from ralphterm.engine.planning.planner import Planner


class Planning:
    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.flags, self._token = flags, new_token()
        self.caller = callers_checkout(self._token)
        self.settings = load_settings(flags, os.environ, self.caller.root)
        self.screen = Screen(os.environ, self.settings.as_json)

    @property
    def has_person(self) -> bool:
        return has_person(self.settings)

    @cached_property
    def planner(self) -> "Planner":
        from ralphterm.engine.planning.planner import Planner

        return Planner(
            self.caller, self.settings, Path.cwd(), dict(os.environ), self._token, self.screen.notice
        )

    def desk(self, plan: str) -> Desk:
        self._require_person()
        desk = Desk(self.caller, find_plan(plan, Path.cwd(), self.caller.root), self.settings)
        # A task's id must mean here what it meant to the run that waits.
        readings = {
            (each.variables | each.flags).get("tasks_by") for each in desk.ledger.read().launches.values()
        }
        if len(readings) == 1 and not self.settings.tasks_by:
            desk.settings = load_settings(
                {**self.flags, "tasks_by": readings.pop()}, os.environ, self.caller.root
            )
        return desk

    def docket(self, label: str) -> Docket:
        self._require_person()
        return Docket(self.caller, label, self.settings)

    def _require_person(self) -> None:
        tags = tuple(run_prefix(state.mark.token) for state in checkout_states(self.caller) if state.mark)
        if any(name.startswith(tags) for name in os.environ):
            raise Refusal(
                "This was started by a run's own agent or command, which cannot answer for a person."
            )

    def offer_review(self, desk: Desk, done: str) -> int:
        """After a draft or a revision."""
        from ralphterm.engine.planning.launches import launch_of, note_draft

        name = shown(desk.path, Path.cwd())
        self.screen.say(f"{done} {name}.")
        note_draft(
            desk.ledger, launch_of(self.caller, Path.cwd(), self.flags, os.environ, self.planner.secrets)
        )
        if self.has_person and self.settings.hold != "off":
            return self.review_and_run(desk)
        if self.screen.as_json:
            self.screen.document({"plan": desk.name, "status": desk.status, "round": desk.round})
        quoted = shlex.quote(name)
        self.screen.say(
            f"It is not approved. Read it with `ralphterm plan review {quoted}`, "
            f"or run `ralphterm plan approve {quoted}`."
        )
        return 0

    def review_and_run(self, desk: Desk) -> int:
        from ralphterm.cli.going_on import GoingOn

        going_on = GoingOn(desk, self.flags)
        verb, name = self.review(desk), shown(desk.path, Path.cwd())
        if verb == "execute":
            return going_on.run(self.screen)
        if verb == "approved":
            self.say_approved(desk, going_on, starts=False)
        else:
            self.screen.say(f"{name} is kept as it is, and is {desk.status}.")
        return 0

    def say_approved(self, desk: Desk, going_on: "GoingOn", starts: bool) -> None:
        name, edits = shlex.quote(shown(desk.path, Path.cwd())), going_on.edits or desk.edits
        policy = (
            "each task's diff waits for sign-off"
            if edits == "review"
            else "edits that pass the gates are committed"
        )
        self.screen.say(f"Approved {name} with the edit policy `{edits}`: {policy}.")
        if not starts:
            self.screen.say(f"Start it with {' or '.join(f'`{each}`' for each in going_on.commands)}.")

    def review(self, desk: Desk, message: str = "") -> str:
        """Round after round, until the person approves or leaves."""
        from ralphterm.engine.planning import drafting
        from ralphterm.ui.reader.app import read_plan
        from ralphterm.ui.reader_outcome import Opening

        opening = Opening(message=message)
        while (outcome := read_plan(desk, opening)).verb in ("submit", "reject", "ask"):
            message = ""
            try:
                if outcome.verb == "ask":
                    message = drafting.ask(self.planner, desk, outcome.text)
                elif outcome.verb == "reject":
                    drafting.withdraw_approval(desk)
                    drafting.reject(self.planner, desk, outcome.text)
                else:
                    drafting.revise(self.planner, desk, outcome.text)
            except RalphtermError as error:
                if isinstance(error, Interrupted) and error.exit_code != 130:
                    raise
                message = (
                    "The planner was stopped."
                    if isinstance(error, Interrupted)
                    else f"{error.cause} {error.remedy}"
                )
            opening = Opening(outcome.line, message)
        return outcome.verb
