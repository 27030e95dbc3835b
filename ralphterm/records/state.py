"""What outlives a run. Each class with a `version` is one JSON document in the store."""

from typing import ClassVar, Literal

from ralphterm.errors import Ask, subject_of
from ralphterm.model import Model
from ralphterm.words import EditPolicy

FORMAT_VERSION = 1


class Document(Model):
    changes_often: ClassVar[bool] = False

    version: int = FORMAT_VERSION


class RunPolicy(Model):
    """The edit policy that a run was started with."""

    edits: EditPolicy
    was_given: bool
    changes_at_start: int


class RunMark(Document):
    """Exists from a run's start until it has put everything in order."""

    run_id: str
    token: str
    pid: int
    process_started: float
    plan: str
    workspace_id: str | None
    command: str
    policy: RunPolicy
    temporary_folder: str
    # The caller's root and the common git directory, since both may be moved or copied after a kill.
    roots: tuple[str, str]


class PauseAsked(Document):
    # Of the run that was asked.
    token: str


class HookedCommit(Document):
    """Exists while the post-commit hook runs on a task's commit."""

    task_id: str
    commit: str
    # The index before the hook, since an amend takes in what the user staged.
    staged: str
    # What the hook's git commands write in the reflog.
    mark: str


class LastRewind(Document):
    at: float
    directory: str
    # The ids of the tasks whose boxes it changed.
    opened: list[str]
    ticked: list[str]


class Hold(Model):
    run_id: str
    workspace_id: str | None
    workspace: str | None = None
    since: float
    reason: str
    remedy: str
    # What a person can answer, and has not yet.
    asks: list[Ask]
    policy: RunPolicy


class Holds(Document):
    """The plans that wait for a person. Running a plan again is the answer."""

    plans: dict[str, Hold] = {}

    def withdraw(self, plan: str, ask: Ask) -> bool:
        """A hold stays until all that it asks is answered. False if it did not ask this."""
        if not ((hold := self.plans.get(plan)) and ask in hold.asks):
            return False
        hold.asks.remove(ask)
        about = f"{subject_of(ask)} ", f"{subject_of(ask)}: "
        hold.reason, hold.remedy = (
            "\n".join(line for line in text.split("\n") if not line.startswith(about))
            for text in (hold.reason, hold.remedy)
        )
        if not hold.asks:
            del self.plans[plan]
        return True


class Doubted(Document):
    """A state of the user's config. Stored, it is one that came about during an agent's call."""

    path: str
    signature: str


class WorkspaceState(Document):
    stage: Literal["creating", "created", "prepared"] = "creating"
    last_used: float = 0
    # For a pooled worktree, the checkout whose run made it, from the caller's root.
    lane_of: str | None = None
    # For each plan, a digest of the caller's text when it was last carried in.
    carried: dict[str, str] = {}
    # Files that ralphterm or the setup put there, with their blobs. They are nobody's work.
    disposable: dict[str, str] = {}
    # The ticks of plans that git ignores, kept for as long as the branch is.
    ignored_plans: dict[str, str] = {}
