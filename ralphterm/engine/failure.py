"""How a gate says no."""

from typing import Literal

from ralphterm.errors import RalphtermError

Budget = Literal["fix", "review"]


class GateFailed(RalphtermError):
    """Ends the attempt. Another follows if `budget` names retries and one is left."""

    def __init__(
        self,
        reason: str,
        detail: str = "",
        *,
        budget: Budget | None = "fix",
        remedy: str = "",
        blocked: bool = False,
    ) -> None:
        super().__init__(reason, remedy)
        self.detail, self.budget, self.blocked = detail, budget, blocked


class WorktreeVanished(RalphtermError):
    def __init__(self, path: object) -> None:
        super().__init__(
            f"The worktree {path} has vanished.", "The next run rebuilds it from its last restore point."
        )
