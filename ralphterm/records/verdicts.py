"""Where a plan's report or final review has passed. A pass on one branch is none on another."""

from collections.abc import Callable

from ralphterm.model import Model

_MOST_REMEMBERED = 20


class Verdicts(Model):
    not_passed_on: list[str] = []
    passed_on: str | None = None

    def note_asked(self, commit: str) -> None:
        self.not_passed_on = [*filter(commit.__ne__, self.not_passed_on), commit][-_MOST_REMEMBERED:]

    def note_passed(self, commit: str) -> None:
        self.not_passed_on, self.passed_on = list(filter(commit.__ne__, self.not_passed_on)), commit

    def has_lapsed(self, is_in_history: Callable[[str], bool]) -> bool:
        """Whether this history has a commit that did not pass, and lacks the one that did."""
        if not (self.passed_on and self.not_passed_on) or is_in_history(self.passed_on):
            return False
        return any(map(is_in_history, self.not_passed_on))
