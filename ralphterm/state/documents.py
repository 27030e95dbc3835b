"""The base class of the documents in the database, and those about a run and its checkout."""

from collections.abc import Callable
from typing import ClassVar, Literal, Self

from pydantic import ConfigDict

from ralphterm.model import EditPolicy, Model

FORMAT_VERSION = 2


class Document(Model):
    """One row in the database. A kind that has several in a checkout has a field `key`."""

    stored_as: ClassVar[str]

    version: int = FORMAT_VERSION

    @property
    def stored_key(self) -> str:
        return str(getattr(self, "key", ""))

    def redacted(self, redact: Callable[[str], str]) -> Self:
        """Return it as it is stored: with no secret in what it quotes from the plan or a command."""
        return self


class RunPolicy(Model):
    """The edit policy that a run was started with."""

    edits: EditPolicy
    was_given: bool
    changes_at_start: int


class RunMark(Document):
    """A run that has started and not yet cleaned up. One whose process is gone was killed."""

    stored_as = "run"

    run_id: str
    token: str
    pid: int
    process_started: float
    plan: str
    workspace_id: str | None
    command: str
    policy: RunPolicy
    temporary_folder: str
    copies_folder: str | None = None
    # The caller's root and the common git directory, since both may be moved or copied after a kill.
    roots: tuple[str, str]


class ConfigSignature(Document):
    """A signature of the user's config file. It is stored if the file changed during an agent's call."""

    stored_as = "suspect-config"

    path: str
    signature: str


class WorkspaceState(Document):
    """How far a named workspace is set up, and which files ralphterm has copied into it."""

    stored_as = "workspace"

    stage: Literal["creating", "created", "prepared"] = "creating"
    last_used: float = 0
    # For each plan, a digest of the caller's text when it was last copied in.
    carried: dict[str, str] = {}
    # Files that ralphterm or the setup put there, with their blobs. They are nobody's work.
    disposable: dict[str, str] = {}
    # The ticks of plans that git ignores, kept for as long as the branch is.
    ignored_plans: dict[str, str] = {}


class AcceptedUncommitted(Document):
    """HEAD's tree without and with the work that was accepted under --no-commit."""

    stored_as = "accepted-uncommitted"

    head: str
    tree: str


class ReworkCounts(Document):
    """How often each task's work had to be done again, by plan."""

    stored_as = "rework-counts"

    plans: dict[str, dict[str, int]] = {}


class HookedCommit(Document):
    """A task's commit on which the post-commit hook is running."""

    stored_as = "hooked-commit"

    task_id: str
    commit: str
    # The index before the hook, since an amend takes in what the user staged.
    staged: str
    # What the hook's git commands write in the reflog.
    mark: str


class FoundCommand(Model):
    """A project's own test command, and its folder from the repository's root."""

    model_config = ConfigDict(frozen=True)

    folder: str
    command: str


class SharingNote(Model):
    """Whether validation can run beside itself, and when that was found out."""

    at: float
    # Why it cannot, in words that follow "they". None if it can.
    obstacle: str | None


class ValidationNotes(Document):
    """What runs have found out about validating in a working copy."""

    stored_as = "validation-notes"

    # By plan, the ignored folders that an implementer rebuilt.
    rebuilt: dict[str, list[str]] = {}
    # By a digest of the commands, the build output that they need.
    needs_build: dict[str, list[str]] = {}
    # Digests of the commands that were seen to test the copy.
    proven: list[str] = []
    # By a digest of the commands.
    sharing: dict[str, SharingNote] = {}


class UsersPackages(Document):
    """The tree that the checkout's packages were installed for, as long as they are in this state."""

    stored_as = "users-packages"

    tree: str
    state: str
