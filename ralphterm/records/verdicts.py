"""Where a plan's report or final review has passed. A pass on one branch is none on another."""

from collections.abc import Callable

from ralphterm.model import Model


class Verdicts(Model):
    # The commit that was last asked about, until it passes.
    asked_on: str | None = None
    passed_on: str | None = None
    # Whether some other commit was asked about and never passed.
    has_failed: bool = False

    def note_asked(self, commit: str) -> None:
        self.has_failed, self.asked_on = self.has_failed or self.asked_on not in (None, commit), commit

    def note_passed(self, commit: str) -> None:
        self.note_asked(commit)
        self.asked_on, self.passed_on = None, commit

    def has_lapsed(self, is_in_history: Callable[[str], bool]) -> bool:
        """A history that lacks the commit that passed may have the one that failed, under any id."""
        return bool(self.has_failed and self.passed_on and not is_in_history(self.passed_on))
