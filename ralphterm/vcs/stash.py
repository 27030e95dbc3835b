"""The stash list, which all worktrees of a repository share."""

from ralphterm.files import Signature, signature
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import OWN_IDENTITY


class Stash:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._seen: list[Signature] | None = None
        self._entries: list[str] = []

    @property
    def disturbed(self) -> bool:
        """Whether anyone may have used it since it was last listed."""
        return self._seen != self._signatures()

    def entries(self) -> list[str]:
        """A commit and its description each, newest first."""
        if (now := self._signatures()) != self._seen:
            listed = self._checkout.git("stash", "list", "--format=%H %gs") if any(now) else ""
            self._seen, self._entries = now, [line for line in listed.split("\n") if line]
        return self._entries

    def bring_back(self, wanted: list[str]) -> None:
        """Store again the entries that were popped or dropped."""
        for entry in reversed(wanted):
            if entry not in self.entries():
                commit, _, description = entry.partition(" ")
                self._checkout.git("stash", "store", "-m", description, commit, env=OWN_IDENTITY)

    def drop(self, unwanted: list[str]) -> None:
        for entry in unwanted:
            if entry in self.entries():
                self._checkout.git("stash", "drop", "-q", f"stash@{{{self.entries().index(entry)}}}")

    def _signatures(self) -> list[Signature]:
        return [signature(f"{self._checkout.common_dir}/{name}") for name in ("logs/refs/stash", "reftable")]


def is_made_on(entry: str, branch: str | None) -> bool:
    return f"n {branch or '(no branch)'}: " in entry
