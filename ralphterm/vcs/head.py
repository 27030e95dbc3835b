"""Where HEAD is, and how it is put back after an agent moved it."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ralphterm.files import Signature, signature
from ralphterm.model import Model
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.objects import MOVE_REASON, Objects

_HISTORY_READ = "-n1000"
_PUT_BACK = "ralphterm: put back"
# How git's own commands describe themselves when they were not given a `GIT_REFLOG_ACTION`.
_BY_A_PERSON = re.compile(r"(commit|checkout|merge|pull|rebase|reset|cherry-pick|revert|am)\b")


class Head(Model):
    # A full ref name, or None when detached.
    branch: str | None
    commit: str
    # The newest line of HEAD's reflog, which tells later lines from earlier ones.
    last_move: str

    @property
    def branch_name(self) -> str | None:
        return self.branch and self.branch.removeprefix("refs/heads/")


@dataclass
class Moves:
    """What happened to HEAD and the branches since a known state."""

    # The commit that each ref is at, and the one that it goes back to.
    rewinds: dict[str, tuple[str, str]] = field(default_factory=dict)
    agent_commits: set[str] = field(default_factory=set)
    by_someone_else: bool = False


class HeadKeeper:
    def __init__(self, checkout: Checkout, objects: Objects, branches: dict[str, str]) -> None:
        self._checkout, self._git, self._objects = checkout, checkout.git, objects
        self._seen: list[Signature] | None = None
        self._head: Head | None = None
        self._files = cache(self._list_files)
        # Where each branch was when the run began.
        self.branches = branches

    def note_branches(self) -> None:
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads").split()
        self.branches.update(zip(rows[::2], rows[1::2], strict=True))

    def read(self) -> Head:
        if self._head is None or self.disturbed:
            commit, name = self._git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--").split("\n")[
                :2
            ]
            last_move = next(iter(self._reflog("HEAD", "-n1")), "")
            return self._remember(
                Head(branch=None if name == "HEAD" else name, commit=commit, last_move=last_move)
            )
        return self._head

    @property
    def last_known(self) -> Head | None:
        """Safe to ask while another thread moves HEAD, and it never starts git."""
        return self._head

    @property
    def disturbed(self) -> bool:
        """False only if nothing can have moved, which is known without starting git."""
        return self._seen != self._signatures()

    def advance(self, parent: str, commit: str, hooks: Path | None = None) -> None:
        """Move to the commit, unless someone else has moved HEAD meanwhile."""
        branch = self.read().branch
        if hooks or self._objects.git is not self._git:
            switched_on = ["-c", f"core.hooksPath={hooks}", "-c", "hook.reference-transaction.enabled=true"]
            options = switched_on if hooks else []
            self._git(*options, "update-ref", "-m", MOVE_REASON, "HEAD", commit, parent)
        else:
            self._objects.set_ref("HEAD", commit, parent)
        self._remember(Head(branch=branch, commit=commit, last_move=f"{commit} {MOVE_REASON}"))

    def moves_since(self, head: Head, mark: str, watched: bool, exclusive: bool) -> Moves:
        """The agent's git commands carry `mark`. In a call not `watched` to its end, only those count.

        In an `exclusive` worktree nobody else works, so every move is the agent's.
        """
        moves = Moves()
        recent = self._reflog("HEAD", _HISTORY_READ)
        recent = recent[: recent.index(head.last_move)] if head.last_move in recent else recent
        unmarked = [line.partition(" ")[2] for line in recent if mark not in line]
        moves.by_someone_else = not exclusive and any(
            not watched or _BY_A_PERSON.match(action)
            for action in unmarked
            if not action.startswith(_PUT_BACK)
        )
        moves.agent_commits = {line.split()[0] for line in recent if mark in line} - {head.commit}
        visited = [] if moves.by_someone_else else [self._git.ask("symbolic-ref", "-q", "HEAD")]
        for ref in filter(None, {*self._branches_at(moves.agent_commits), *visited}):
            if rewind := self.marked_tip(ref, mark):
                moves.rewinds[ref] = rewind
        if not moves.by_someone_else and (watched or recent or exclusive):
            own = head.branch or "HEAD"
            moves.rewinds[own] = self._git.ask("rev-parse", "-q", "--verify", own) or head.commit, head.commit
        return moves

    def marked_commits(self, mark: str) -> set[str]:
        return {line.split()[0] for line in self._reflog("HEAD", _HISTORY_READ) if mark in line}

    def marked_tip(self, ref: str, mark: str) -> tuple[str, str] | None:
        """If the agent was the last to move the branch: where it is, and where it was before."""
        lines = self._reflog(ref, _HISTORY_READ)
        earlier = next((line for line in lines if mark not in line), None)
        if not earlier:
            return None
        tip, (before, _, action) = lines[0].split()[0], earlier.partition(" ")
        # `git checkout -B` resets a branch without the mark.
        before = self.branches.get(ref, before) if action.startswith("branch: ") else before
        return (tip, before) if tip != before else None

    def put_back(self, head: Head, moves: Moves) -> None:
        # Unique, since `last_move` must not be taken for a later line of the same words.
        reason = ["-m", f"{_PUT_BACK} {os.urandom(4).hex()}"]
        for ref, (_, commit) in moves.rewinds.items():
            self._git("update-ref", "--no-deref", *reason, ref, commit)
        restoring = not moves.by_someone_else and head.branch in moves.rewinds
        if head.branch and restoring and self._git.ask("symbolic-ref", "-q", "HEAD") != head.branch:
            self._git("symbolic-ref", *reason, "HEAD", head.branch)
        self._head = None

    def is_ancestor(self, commit: str, descendant: str) -> bool:
        return self._checkout.is_ancestor(commit, descendant)

    def _branches_at(self, commits: set[str]) -> list[str]:
        tips = [f"--points-at={commit}" for commit in commits]
        return self._git("for-each-ref", "--format=%(refname)", *tips, "refs/heads").split() if tips else []

    def _reflog(self, ref: str, limit: str) -> list[str]:
        options = ["--walk-reflogs", "--no-show-signature", "--format=%H %gs", limit]
        output = self._git.attempt("log", *options, ref, "--", ok=(0, 128))[1]
        return [line for line in output.decode(errors="replace").split("\n") if line]

    def _remember(self, head: Head) -> Head:
        self._head = head
        self._seen = self._signatures()
        return head

    def _signatures(self) -> list[Signature]:
        return list(map(signature, self._files(self._head.branch if self._head else None)))

    def _list_files(self, branch: str | None) -> list[str]:
        own, common = self._checkout.git_dir, self._checkout.common_dir
        if (common / "reftable").exists():
            return [f"{own}/reftable", f"{common}/reftable"]
        return [
            f"{own}/HEAD",
            f"{own}/logs/HEAD",
            *(f"{common}/{name}" for name in (branch, "packed-refs") if name),
        ]
