"""The folder and the environment that a command works with."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ralphterm.config import wants_json
from ralphterm.events import Notice
from ralphterm.files import place_in_checkout
from ralphterm.git.checkout import WORKSPACES, Checkout
from ralphterm.process.environment import GIT_LOCATION_VARIABLES
from ralphterm.process.leftovers import git_tag, new_token
from ralphterm.ui.screen import Screen
from ralphterm.workspace.named.repair import repair_workspaces


@dataclass(frozen=True)
class Invocation:
    """A command's folder and environment.

    They can differ from the process's own, so resolve every path that the user gives against `cwd`.
    """

    cwd: Path
    env: Mapping[str, str]

    @staticmethod
    def current() -> "Invocation":
        """Return the invocation of this process.

        A working copy is disposable, so a command that is typed in one acts on the matching folder of
        its checkout.
        """
        env = {name: value for name, value in os.environ.items() if name not in GIT_LOCATION_VARIABLES}
        typed = Invocation(Path.cwd(), env)
        return typed.in_folder(place_in_checkout(typed.cwd) or typed.cwd)

    def in_folder(self, folder: Path) -> "Invocation":
        if folder == self.cwd:
            return self
        return Invocation(folder, {**self.env, "PWD": str(folder)})

    def with_variables(self, variables: Mapping[str, str]) -> "Invocation":
        return Invocation(self.cwd, {**self.env, **variables})

    def without_variable(self, name: str) -> "Invocation":
        return Invocation(self.cwd, {key: value for key, value in self.env.items() if key != name})

    def open_checkout(self, token: str | None = None) -> Checkout:
        """Return the checkout that holds the folder, after repairing its workspaces if it was moved.

        Its git commands are tagged with `token`, by which they can be found if this process is killed.
        """
        git_env = {git_tag(token or new_token()): "1", "GIT_TERMINAL_PROMPT": "0"}
        checkout = Checkout.usable_around(self.cwd, git_env)
        if os.path.lexists(checkout.root / WORKSPACES) or (checkout.common_dir / "worktrees").is_dir():
            repair_workspaces(checkout, lambda text: self.stderr().notice(Notice(text=text)))
        return checkout

    def screen(self, as_json: bool = False) -> Screen:
        return Screen(self.env, as_json)

    def stderr(self) -> Screen:
        """Return a screen that writes its lines on stderr, for when JSON may follow on stdout."""
        return Screen(self.env, as_json=True)

    def screen_for_showing(self, json_flag: bool | None) -> Screen:
        """Return the screen of a command that must work even if the config has a mistake."""
        return Screen(self.env, wants_json(json_flag, self.env))
