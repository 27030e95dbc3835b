"""What the scheduler needs from the working trees that tasks are done in."""

from typing import NamedTuple, Protocol

from ralphterm.engine.custody.keeper import Post
from ralphterm.plan.model import Task


class Delivery(NamedTuple):
    """How a task's work gets into the run's checkout."""

    parent: str
    staged: str
    # The working tree there without and with the work, unless the work was done in it.
    switch: tuple[str, str] | None


class Places(Protocol):
    """Only `occupy` is awaited. The rest block."""

    # How many tasks can be under way at once.
    capacity: int

    def head(self) -> str:
        """The commit that a task builds on when nothing is queued."""

    async def occupy(self, task: Task, base: str) -> Post: ...

    def move(self, post: Post, base: str, with_conflicts: bool) -> bool:
        """Carry the work to another base. Unless conflicts are allowed, they leave it where it was."""

    def as_commit(self, post: Post) -> str:
        """The work as it stands, for another task to build on."""

    def delivery(self, post: Post) -> Delivery | None:
        """None if the branch is no longer what the work was validated on."""

    def vacate(self, post: Post, keep: bool) -> str | None:
        """Returns the path of a worktree that is kept with the work in it."""

    def close(self) -> None: ...
