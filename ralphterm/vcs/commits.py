"""Makes the commits that land on the user's branch."""

import os
import time
from collections.abc import Mapping
from functools import cached_property

from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.objects import Objects

_ROLES = ("AUTHOR", "COMMITTER")


class Committer:
    def __init__(self, checkout: Checkout, objects: Objects, identity: Mapping[str, str]) -> None:
        """`identity` stands in if git knows nobody."""
        self._checkout, self._objects, self._identity = checkout, objects, identity

    def commit(self, tree: str, parent: str, message: str) -> str:
        checkout, signed = self._checkout, self._checkout.is_enabled("commit.gpgsign")
        if (
            signed
            or "i18n.commitencoding" in checkout.config
            or any(f"GIT_{role}_DATE" in os.environ for role in _ROLES)
        ):
            options = ["-S"] * signed + ["-p", parent]
            return checkout.git(
                "commit-tree", *options, tree, stdin=message.encode(errors="replace"), env=self._identity
            )
        # A plain one needs no new process.
        now = time.time()
        stamp = f"{int(now)} {time.strftime('%z', time.localtime(now))}"
        author, committer = (f"{name} {stamp}" for name in self._names)
        return self._objects.write_commit(tree, [parent], author, committer, message)

    @cached_property
    def _names(self) -> list[str]:
        return [self._checkout.identity(role, self._identity) for role in _ROLES]
