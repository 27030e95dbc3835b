"""Where a plan's report or final review has passed. A pass on one branch is none on another."""

from collections.abc import Callable

from ralphterm.model import Model

IsAncestor = Callable[[str, str], bool]


class Verdicts(Model):
    # The commits that were asked about and have not passed.
    failed_on: list[str] = []
    passed_on: str | None = None
    # Whether the commit that passed came after all of those, and so answers them.
    follows_failures: bool = True

    def note_asked(self, commit: str) -> None:
        self.failed_on = list(dict.fromkeys((*self.failed_on, commit)))

    def note_passed(self, commit: str, is_ancestor: IsAncestor) -> None:
        self.failed_on, self.passed_on = [each for each in self.failed_on if each != commit], commit
        self.follows_failures = all(is_ancestor(each, commit) for each in self.failed_on)

    def has_lapsed(self, tip: str, is_ancestor: IsAncestor) -> bool:
        """A history that the pass does not answer for may have the commit that failed, under any id."""
        if not (self.failed_on and self.passed_on):
            return False
        has_pass = is_ancestor(self.passed_on, tip)
        return not (has_pass and (self.follows_failures or is_ancestor(tip, self.passed_on)))
