"""Keeps the user's stash list as it was."""

from ralphterm.files import Signature, signature
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import OWN_IDENTITY


class Stash:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._seen: list[Signature] | None = None
        self._entries: list[str] = []

    def entries(self) -> list[str]:
        """A commit and its description each, newest first."""
        common = self._checkout.common_dir
        now = [signature(common / name) for name in ("logs/refs/stash", "reftable")]
        if now != self._seen:
            listed = self._checkout.git("stash", "list", "--format=%H %gs") if any(now) else ""
            self._seen, self._entries = now, [line for line in listed.split("\n") if line]
        return self._entries

    def bring_back(self, wanted: list[str]) -> None:
        """Store again the entries that were popped or dropped. Newer ones stay: they may be the user's."""
        present = {entry.split()[0] for entry in self.entries()}
        for entry in reversed(wanted):
            commit, _, description = entry.partition(" ")
            if commit not in present:
                self._checkout.git("stash", "store", "-m", description, commit, env=OWN_IDENTITY)

    def drop(self, commit: str) -> None:
        position = [entry.split()[0] for entry in self.entries()].index(commit)
        self._checkout.git("stash", "drop", "-q", f"stash@{{{position}}}")
