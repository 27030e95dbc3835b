"""Chooses the files that a working copy lacks while reviewers and the judge read it.

Each CLI obeys only its own rules on what may be read, but none can read a file that is not there.
"""

import os
from collections.abc import Callable
from functools import cached_property

from ralphterm.agents.read_rules import PathTest, is_env_file
from ralphterm.git.objects import Objects
from ralphterm.run.config import RunConfig
from ralphterm.workspace.copies.recipe import Recipe
from ralphterm.workspace.copies.untracked import UntrackedFile
from ralphterm.workspace.copies.working_copy import WorkingCopy

# Without these, git would take ignored files for new ones, and converted line endings for edits.
_FOR_GIT = (".gitattributes", ".gitignore", ".gitmodules")


class PrivateFiles:
    """The files that the implementer's rules keep from it, and `.env` files unless tests may need them.

    Packages, caches, build output and what git and the agents need are never private.
    """

    def __init__(
        self, config: RunConfig, recipe: Recipe, objects: Objects, is_for_agents: Callable[[str], bool]
    ) -> None:
        self._config, self._recipe, self._objects = config, recipe, objects
        self._is_for_agents = is_for_agents
        # Hooks often guard these, and a hook cannot be read as a rule. But a custom command may run the
        # tests, and in the sandbox any reader may.
        self._has_env_files = not config.settings.sandbox and any(each.adapter for each in config.readers)

    @cached_property
    def tracked(self) -> list[str]:
        """The private ones of the files that git tracked as the run began."""
        files = self._recipe.tracked if self._rules else []
        covered = list(filter(self._is_covered, files))
        # A rule for every file only takes a tool away, and the implementer then reads with another.
        return [] if len(covered) == len(files) else [path for path in covered if not self._is_needed(path)]

    def untracked_in(self, copy: WorkingCopy) -> list[str]:
        """Return the private files among those that the copy was set up with."""
        if not (self._rules or self._has_env_files):
            return []
        objects, tree = self._objects, copy.shown_tree
        return [
            path
            for path, file in copy.untracked.baseline.items()
            # The work may have put a file or a folder there.
            if self._is_private(path, file)
            and not (objects.lookup(tree, path) or objects.names_in(tree, path))
        ]

    @cached_property
    def _rules(self) -> list[PathTest]:
        """The rules of each agent that may implement, read from the checkout, where none can change them."""
        root, env = self._recipe.caller.root, self._config.request.env
        return [
            rule
            for agent in self._config.implementer.with_substitutes()
            if agent.adapter
            for rule in agent.adapter.read_rules(
                root, root / self._recipe.cwd, {**env, **dict(agent.variables)}
            )
        ]

    def _is_covered(self, path: str) -> bool:
        return any(rule(path) for rule in self._rules)

    def _is_needed(self, path: str) -> bool:
        return os.path.basename(path) in _FOR_GIT or (self._is_for_agents(path) and not is_env_file(path))

    def _is_private(self, path: str, file: UntrackedFile) -> bool:
        if file.kind != "data" or not file.is_file or self._is_needed(path):
            return False
        if self._has_env_files and is_env_file(path):
            return True
        # A link stands for all that it leads to.
        names = (path, f"{path}/file") if path in self._recipe.links else (path,)
        return any(map(self._is_covered, names))
